//! The embedded model's speed, on the test model. Each rate comes from the difference between two
//! runs, so loading is left out of it.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use depute_testkit::{Part, World};

use super::median;

const ROUNDS: usize = 3;
const PROMPT: &str = "Tell a very long story about a compiler.";

struct Sample {
    seconds: f64,
    read: f64,
    written: f64,
}

pub fn run(depute: &Path) -> Result<()> {
    crate::interop::install(&[Part::TEST_MODEL])?;
    let least = sample(depute, PROMPT, 1)?;
    let reading = sample(depute, &PROMPT.repeat(50), 1)?;
    let writing = sample(depute, PROMPT, 128)?;
    let rate = |tokens: f64, sample: &Sample| tokens / (sample.seconds - least.seconds);
    println!("| Model | To the first token, s | Reading, tokens/s | Writing, tokens/s |");
    println!("|---|---|---|---|");
    println!(
        "| SmolLM2-135M | {:.2} | {:.0} | {:.0} |",
        least.seconds,
        rate(reading.read - least.read, &reading),
        rate(writing.written - least.written, &writing)
    );
    Ok(())
}

fn sample(depute: &Path, prompt: &str, limit: u32) -> Result<Sample> {
    let world = World::new(depute);
    world.config(&format!(
        "[providers.embedded]\nmodels = {{ low = {:?} }}\nmax_output_tokens = {limit}\n",
        Part::TEST_MODEL.folder()
    ));
    let (mut times, mut answer) = (Vec::new(), serde_json::Value::Null);
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let run = world.depute(["subtask", "--json", prompt]);
        times.push(started.elapsed());
        answer = run.json();
    }
    let tokens = |kind: &str| {
        let count = answer["attempts"][0][kind].as_f64();
        count.with_context(|| format!("is the `embedded` feature built in? depute said {answer}"))
    };
    let seconds = median(times).as_secs_f64();
    Ok(Sample { seconds, read: tokens("prompt_tokens")?, written: tokens("completion_tokens")? })
}

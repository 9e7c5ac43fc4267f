//! Twenty SEARCH/REPLACE blocks on a large file, against aider's own functions.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use depute_testkit::{Part, World};

use super::{median, millis, time};

const FILE_BYTES: usize = 128 * 1024;
const BLOCKS: usize = 20;

/// What aider's `apply_edits` does for each block, without its file reads and writes.
const AIDER_SETUP: &str = "from aider.coders import editblock_coder as e; \
    old = open('file.py').read(); reply = 'file.py\\n' + open('reply').read()";
const AIDER_LOOP: [&str; 4] = [
    "text = old",
    "for path, search, replace in e.find_original_update_blocks(reply):",
    "  new = e.do_replace(path, text, search, replace, e.DEFAULT_FENCE)",
    "  text = new or (e.find_similar_lines(search, text), text)[1]",
];

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Match,
    Miss,
    /// Every line is the same, so each block fits everywhere.
    Identical,
}

pub fn run(depute: &Path) -> Result<()> {
    crate::interop::install(&[Part::AIDER])?;
    let world = World::new(depute);
    world.config(&format!("[edits]\nblocks_max_bytes = {}", FILE_BYTES * 10));
    println!(
        "| 20 blocks that | Engine | aider's engine | Ratio | Ten times the file | Whole command |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, job) in
        [("match", Job::Match), ("miss", Job::Miss), ("fit identical lines", Job::Identical)]
    {
        write_job(&world, job, FILE_BYTES * 10);
        let large = engine(&world)?;
        write_job(&world, job, FILE_BYTES);
        let (ours, theirs, whole) = (engine(&world)?, aider(&world)?, command(&world, job)?);
        let (ratio, growth) = (ours / theirs, large / ours);
        println!(
            "| {name} | {ours:.2} ms | {theirs:.1} ms | {ratio:.4} | {growth:.1} times | {whole:.1} ms |"
        );
    }
    Ok(())
}

fn write_job(world: &World, job: Job, bytes: usize) {
    let function = |n: usize| match job {
        Job::Identical => "    total = total + step\n".repeat(3),
        _ => format!("def step_{n:05}(total):\n    total += {n:05}\n    return total\n\n"),
    };
    let count = bytes / function(0).len();
    let block = |index: usize| {
        let old = function(count * (2 * index + 1) / (2 * BLOCKS));
        let search = if job == Job::Miss { old.replace("+=", "*=") } else { old.clone() };
        format!("<<<<<<< SEARCH\n{search}=======\n{}>>>>>>> REPLACE\n", old.replace('+', "-"))
    };
    world.file("file.py", (0..count).map(function).collect::<String>());
    world.file("reply", (0..BLOCKS).map(block).collect::<String>());
}

/// The library's best time in milliseconds, with its diff or its refusal's text.
fn engine(world: &World) -> Result<f64> {
    let mut cargo = crate::cargo();
    cargo.args(["run", "--quiet", "--release", "--package", "depute-edits", "--example", "timing"]);
    let seconds = crate::output(cargo.args([world.path("file.py"), world.path("reply")]))?;
    Ok(seconds.trim().parse::<f64>()? * 1000.0)
}

/// aider's best time in milliseconds, after its imports.
fn aider(world: &World) -> Result<f64> {
    let mut python = world.program(Part::AIDER.bin().join("python"));
    python.env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    python.args(["-m", "timeit", "-n", "1", "-r", "5", "-u", "msec", "-s", AIDER_SETUP]);
    let report = crate::output(python.args(AIDER_LOOP))?;
    let best = report.split_once("best of 5: ").and_then(|(_, rest)| rest.split(' ').next());
    Ok(best.with_context(|| format!("timeit printed {report:?}"))?.parse()?)
}

/// The median time in milliseconds of `depute apply --dry-run`, start-up included.
fn command(world: &World, job: Job) -> Result<f64> {
    let once = |_| {
        time(|| {
            let mut command = world.command(["apply", "--mode", "blocks", "--dry-run", "file.py"]);
            let output = command.stdin(std::fs::File::open(world.path("reply"))?).output()?;
            ensure!(output.status.success() == (job == Job::Match), "unexpected {output:?}");
            Ok(())
        })
    };
    Ok(millis(median((0..30).map(once).collect::<Result<Vec<_>>>()?)))
}

//! A long run of the parent agent: do time and memory stay flat, and the requests small?

use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use depute_testkit::{ModelServer, Reply, World};
use serde_json::json;

use super::{median, millis, status_kib};

const STEPS: usize = 300;
const STEPS_IN_A_ROW: usize = 50;
const WINDOW_TOKENS: usize = 32_000;
/// Prints 1.5 kB.
const COMMAND: &str = "printf '%s\\n' {1000..1299}";

/// What the server saw when a step's result arrived.
struct Sample {
    step: Duration,
    bare_command: Duration,
    request_bytes: usize,
    resident_kib: u64,
}

pub fn run(depute: &Path) -> Result<()> {
    let world = Arc::new(World::new(depute));
    let samples = Arc::new(Mutex::new(Vec::new()));
    let (pid, summaries) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicUsize::new(0)));
    let shared = (world.clone(), samples.clone(), pid.clone(), summaries.clone());
    let answered = Mutex::new(None::<Instant>);
    let server = ModelServer::new(move |request| {
        let (world, samples, pid, summaries) = &shared;
        if request.tools().is_empty() {
            summaries.fetch_add(1, Ordering::Relaxed);
            return Reply::text("Printed numbers.");
        }
        let (mut samples, mut answered) = (samples.lock().unwrap(), answered.lock().unwrap());
        if let Some(answered) = *answered {
            let started = Instant::now();
            world.run(world.program("bash").args(["-c", COMMAND]));
            samples.push(Sample {
                step: request.arrived - answered,
                bare_command: started.elapsed(),
                request_bytes: request.body.len(),
                resident_kib: status_kib(pid.load(Ordering::Relaxed), "VmRSS:").unwrap_or_default(),
            });
        }
        *answered = Some(Instant::now());
        match samples.len() {
            STEPS => Reply::text("Done."),
            _ => Reply::call("bash", json!({ "command": COMMAND })),
        }
    });
    let window = format!("context_window = {WINDOW_TOKENS}");
    world.provider_with("local", "openai-chat", &server, &window);
    world.config(&format!("[roles.parent]\nsteps = {}", STEPS * 2));
    let child = world.command(["run", "--approval", "auto", "Print numbers."]).spawn()?;
    pid.store(child.id(), Ordering::Relaxed);
    world.wait(child).success();

    println!("| Steps | Median step ms | Bare `bash -c` ms | Largest request kB | Resident MiB |");
    println!("|---|---:|---:|---:|---:|");
    for (row, samples) in samples.lock().unwrap().chunks(STEPS_IN_A_ROW).enumerate() {
        let median_ms = |time: fn(&Sample) -> Duration| millis(median(samples.iter().map(time)));
        println!(
            "| {} to {} | {:.2} | {:.2} | {} | {:.1} |",
            row * STEPS_IN_A_ROW + 1,
            (row + 1) * STEPS_IN_A_ROW,
            median_ms(|sample| sample.step),
            median_ms(|sample| sample.bare_command),
            samples.iter().map(|sample| sample.request_bytes).max().unwrap_or(0) / 1000,
            samples.iter().map(|sample| sample.resident_kib).max().unwrap_or(0) as f64 / 1024.0,
        );
    }
    println!("\nThe history restarted {} times.", summaries.load(Ordering::Relaxed));
    Ok(())
}

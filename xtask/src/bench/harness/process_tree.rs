//! CPU time and memory of everything that this process has started.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use depute_testkit::{Run, World};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

const SAMPLE_PERIOD: Duration = Duration::from_millis(20);

/// Makes helpers that outlive a harness this process's children, so that their time counts too.
pub fn adopt_orphans() -> Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    Ok(())
}

/// Runs `command`, ends what it left behind, and gives the CPU time of all of it.
pub fn run(world: &World, command: &mut Command, memory: &MemoryWatch) -> Result<(Run, Duration)> {
    let before = children_cpu()?;
    let output = std::thread::scope(|scope| {
        let running = scope.spawn(|| world.run(command));
        while memory.is_on && !running.is_finished() {
            memory.sample();
            std::thread::sleep(SAMPLE_PERIOD);
        }
        running.join().expect("the harness ran")
    });
    while let Some(&orphan) = children(Pid::this()).first() {
        kill(orphan, Signal::SIGKILL)?;
        waitpid(orphan, None)?;
    }
    Ok((output, children_cpu()? - before))
}

fn children_cpu() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros(
        (usage.user_time() + usage.system_time()).num_microseconds().try_into()?,
    ))
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
}

fn resident_kib(pid: Pid) -> u64 {
    let own = crate::bench::status_kib(pid, "VmRSS:");
    own.unwrap_or(0) + children(pid).into_iter().map(resident_kib).sum::<u64>()
}

/// The highest sum of resident memory seen over this process's descendants.
#[derive(Clone)]
pub struct MemoryWatch {
    is_on: bool,
    peak_kib: Arc<AtomicU64>,
}

impl MemoryWatch {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, peak_kib: Arc::default() }
    }

    pub fn sample(&self) {
        if self.is_on {
            self.peak_kib.fetch_max(
                children(Pid::this()).into_iter().map(resident_kib).sum(),
                Ordering::Relaxed,
            );
        }
    }

    pub fn peak_kib(&self) -> u64 {
        self.peak_kib.load(Ordering::Relaxed)
    }
}

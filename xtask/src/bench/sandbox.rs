//! What the sandbox costs: one start beside other sandboxes, each command after that, and memory.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use depute_protocol::{Confinement, SandboxLevel};
use depute_sandbox::{Launcher, Places, Sandbox, Settings};
use depute_testkit::{ModelServer, Part, Reply, World};
use tokio_util::sync::CancellationToken;

use super::{median, millis, time};

const START_ROUNDS: usize = 30;
const COMMAND_ROUNDS: usize = 300;

pub fn run(depute: &Path) -> Result<()> {
    crate::interop::install(&[
        Part::BUBBLEWRAP,
        Part::CODEX,
        Part::SRT,
        Part::SOCAT,
        Part::RIPGREP,
    ])?;
    crate::interop::isolate()?;
    start_up(depute)?;
    each_command(depute)?;
    endless_output(depute)
}

/// A repository, and a home folder with the secrets and caches that a developer's has.
fn world(depute: &Path) -> World {
    let world = World::new(depute);
    for name in [".ssh/id", ".aws/key", ".gnupg/key", ".npmrc", ".cache/a", ".cargo/a", ".npm/a"] {
        world.file(world.home().join(name), "");
    }
    world.file("README.md", "").commit();
    world
}

fn start_up(depute: &Path) -> Result<()> {
    let (world, reduced) = (world(depute), world(depute));
    reduced.config("[sandbox]\nmax_level = \"reduced\"");
    world.config("[sandbox]\nmin_level = \"full\"");
    for part in [Part::BUBBLEWRAP, Part::CODEX, Part::SRT, Part::SOCAT, Part::RIPGREP] {
        world.with_part(part);
    }
    world.add_to_path("/usr/bin").file(
        world.home().join(".srt-settings.json"),
        r#"{"network": {"allowedDomains": [], "deniedDomains": []},
            "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": [".", "/tmp"], "denyWrite": []}}"#,
    );
    let line = |text: &str| {
        let mut words = text.split_whitespace();
        let mut command = world.program(words.next().unwrap_or_default());
        command.args(words);
        command
    };
    let bubblewrap = format!(
        "bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp \
         --bind {0} {0} /bin/true",
        world.workspace().display()
    );
    let mut rows = [
        ("`depute sandbox`, level `full`", world.command(["sandbox", "--", "/bin/true"])),
        ("`depute sandbox`, level `reduced`", reduced.command(["sandbox", "--", "/bin/true"])),
        ("`depute --version`", world.command(["--version"])),
        ("no sandbox", line("/bin/true")),
        ("bubblewrap", line(&bubblewrap)),
        ("`codex sandbox`", line("codex sandbox -P :workspace /bin/true")),
        ("`srt`", line("srt /bin/true")),
    ]
    .map(|(name, command)| (name, command, Vec::new()));
    for _ in 0..START_ROUNDS {
        for (name, command, samples) in &mut rows {
            // The kernel clears a sandbox away after it has exited, which would slow the next row.
            std::thread::sleep(Duration::from_millis(50));
            samples.push(time(|| succeed(command).with_context(|| format!("{name} failed")))?);
        }
    }
    println!("Running `true`: medians of {START_ROUNDS} interleaved rounds.\n");
    println!("| In | ms | Times depute's |\n|---|--:|--:|");
    let ours = millis(median(rows[0].2.clone()));
    for (name, _, samples) in rows {
        let theirs = millis(median(samples));
        println!("| {name} | {theirs:.1} | {:.2} |", theirs / ours);
    }
    Ok(())
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn each_command(depute: &Path) -> Result<()> {
    let world = world(depute);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    println!(
        "\nAn agent's sandbox: medians of {COMMAND_ROUNDS} rounds, with the caller's side unoptimised.\n"
    );
    println!(
        "| Level | Set-up, ms | `echo`, ms | Bare `bash -c echo`, ms | Supervisor's RSS, MiB |"
    );
    println!("|---|--:|--:|--:|--:|");
    for level in [SandboxLevel::Full, SandboxLevel::Reduced] {
        let places = Places {
            workspace: world.workspace(),
            home: world.home(),
            config_file: world.config_path(),
            state_dir: world.state(),
        };
        let settings = Settings { min_level: level, max_level: level, ..Settings::default() };
        let env = [("HOME".into(), world.home().into()), ("PATH".into(), "/usr/bin:/bin".into())];
        let sandbox = Sandbox::new(places, settings)
            .with_launcher(Launcher::at(depute))
            .with_environment(env);
        let open = || Ok(sandbox.open(Confinement::Delegate)?);
        let set_ups = (0..COMMAND_ROUNDS).map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            time(open)
        });
        let set_up = median(set_ups.collect::<Result<Vec<_>>>()?);

        let (shell, cancel) = (open()?, CancellationToken::new());
        let (mut confined, mut bare) = (Vec::new(), Vec::new());
        for _ in 0..COMMAND_ROUNDS {
            confined.push(time(|| {
                let output = runtime.block_on(shell.run("echo", Duration::MAX, &cancel))?;
                ensure!(output.succeeded(), "{output:?}");
                Ok(())
            })?);
            bare.push(time(|| succeed(world.program("/bin/bash").args(["-c", "echo"])))?);
        }
        let children = fs::read_to_string("/proc/thread-self/children")?;
        let resident: f64 =
            children.split_whitespace().filter_map(|pid| mebibytes(pid, "VmRSS:")).sum();
        let [set_up, confined, bare] = [set_up, median(confined), median(bare)].map(millis);
        println!("| `{level}` | {set_up:.1} | {confined:.2} | {bare:.2} | {resident:.1} |");
    }
    Ok(())
}

fn endless_output(depute: &Path) -> Result<()> {
    let server = ModelServer::new(|_| Reply::text("new\n"));
    let peak = |gate: &str| -> Result<f64> {
        let world = world(depute);
        world.provider("local", "openai-chat", &server).config(r#"trust = ["yes", "false"]"#);
        let mut command = world.command(["subtask", "Write", "--target-file", "a", "--gate", gate]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut peak = 0.0;
        while child.try_wait()?.is_none() {
            peak = mebibytes(&child.id().to_string(), "VmHWM:").unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(peak)
    };
    let (quiet, endless) = (peak("false")?, peak("yes")?);
    println!(
        "\nPeak RSS of a subtask: {quiet:.1} MiB with the gate `false`, {endless:.1} MiB with `yes`."
    );
    Ok(())
}

fn mebibytes(pid: &str, field: &str) -> Option<f64> {
    Some(super::status_kib(pid, field)? as f64 / 1024.0)
}

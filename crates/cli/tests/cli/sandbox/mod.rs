//! The sandbox's promises, at each level that this machine gives. `docs/sandbox.md` numbers them.
//!
//! A denial is first seen to succeed unconfined, and its effect is then checked from outside.
#![cfg(target_os = "linux")]

mod files;
mod git;
mod isolation;
mod jobs;
mod levels;
mod network;
mod processes;
mod shell;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use depute_protocol::{CommandOutput, Confinement, SandboxLevel};
use depute_sandbox::{Enforcement, Launcher, Places, Sandbox, Settings, Shell};
use depute_testkit::{Run, World};
use tokio_util::sync::CancellationToken;

/// Names a copy of the binary that an ordinary user can reach.
const BINARY_VARIABLE: &str = "DEPUTE_TEST_BINARY";

const NOBODY: u32 = 65534;

fn binary() -> PathBuf {
    std::env::var_os(BINARY_VARIABLE).map_or(env!("CARGO_BIN_EXE_depute").into(), PathBuf::from)
}

/// Goes past the test harness's capture, so that a passing run shows what it did not check.
fn left_out(what: &str) {
    let _ = writeln!(std::io::stderr(), "left out on this machine: {what}");
}

/// A git repository, a folder beside it, and a config that caps the level.
struct Scene {
    world: World,
    level: SandboxLevel,
}

impl std::ops::Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Scene {
    fn new(level: SandboxLevel) -> Self {
        let world = World::new(binary());
        world.config(&format!("[sandbox]\nmax_level = \"{level}\""));
        world.file("../outside/file", "outside\n").file("file", "inside\n").commit();
        Self { world, level }
    }

    /// One for each level that works here.
    fn each() -> impl Iterator<Item = Self> {
        let levels = [SandboxLevel::Full, SandboxLevel::Reduced];
        levels.into_iter().filter(|level| enforcement(*level).is_some()).map(Self::new)
    }

    fn at(level: SandboxLevel) -> Option<Self> {
        enforcement(level).map(|_| Self::new(level))
    }

    fn is_full(&self) -> bool {
        self.level == SandboxLevel::Full
    }

    /// Adds a line to the config's `[sandbox]` table.
    fn set(&self, line: &str) {
        self.file(self.config_path(), self.read(self.config_path()) + line + "\n");
    }

    fn sandbox_command(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.command(["sandbox"]);
        command.args(flags).args(["--", "bash", "-c", &format!("echo started >&2\n{script}")]);
        command
    }

    #[track_caller]
    fn confined_with(&self, flags: &[&str], script: &str) -> Run {
        let run = self.run(&mut self.sandbox_command(flags, script));
        assert!(run.stderr.contains("started\n"), "at {}: {run}", self.level);
        run
    }

    #[track_caller]
    fn confined(&self, script: &str) -> Run {
        self.confined_with(&[], script)
    }

    #[track_caller]
    fn unconfined(&self, script: &str) -> Run {
        self.run(self.program("bash").args(["-ec", script])).success()
    }

    /// The library's sandbox for this scene, with the real binary as its supervisor.
    fn library(&self) -> Sandbox {
        let places = Places {
            workspace: self.workspace(),
            home: self.home(),
            config_file: self.config_path(),
            state_dir: self.state(),
        };
        let env = [("HOME".into(), self.home().into()), ("PATH".into(), self.bin().into())];
        Sandbox::new(places, Settings { max_level: self.level, ..Settings::default() })
            .with_launcher(Launcher::at(self.binary()))
            .with_environment(env)
    }

    fn shell(&self) -> Shell {
        self.library().open(Confinement::Delegate).unwrap()
    }
}

async fn run(shell: &Shell, command: &str) -> CommandOutput {
    shell.run(command, Duration::from_secs(600), &CancellationToken::new()).await.unwrap()
}

/// What `level` enforces here, or `None` if it cannot be had.
fn enforcement(level: SandboxLevel) -> Option<&'static Enforcement> {
    fn probe(level: SandboxLevel) -> Option<Enforcement> {
        let shell = Scene::new(level).library().open(Confinement::Delegate);
        let found = shell.map(|shell| shell.enforcement().clone());
        if !found.as_ref().is_ok_and(|found| found.level == level) {
            left_out(&format!("the sandbox's tests at level {level}: {found:?}"));
        }
        found.ok().filter(|found| found.level == level)
    }
    static FOUND: LazyLock<[Option<Enforcement>; 2]> =
        LazyLock::new(|| [SandboxLevel::Full, SandboxLevel::Reduced].map(probe));
    FOUND.iter().flatten().find(|found| found.level == level)
}

/// Links or copies a program. A child does it: a file that this process had open for writing while
/// another test forked could not be executed.
fn install(program: &Path, at: &Path) {
    if std::fs::hard_link(program, at).is_err() {
        assert!(Command::new("cp").arg(program).arg(at).status().unwrap().success());
    }
}

#[test]
fn every_promise_holds_for_an_ordinary_user_too() {
    if !nix::unistd::geteuid().is_root() {
        return;
    }
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let (tests, depute) = (folder.path().join("tests"), folder.path().join("depute"));
    install(&std::env::current_exe().unwrap(), &tests);
    install(&binary(), &depute);
    let mut command = Command::new(tests);
    command.env_clear().env("PATH", "/usr/bin:/bin").env(BINARY_VARIABLE, depute);
    command.arg("sandbox::").current_dir("/").uid(NOBODY).gid(NOBODY);
    let Ok(output) = command.output() else { return left_out("running as an ordinary user") };
    let _ = std::io::stderr().write_all(&output.stderr);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

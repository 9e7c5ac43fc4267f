//! A scratch machine in which to run the real binary.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::{McpClient, ModelServer, Run};

/// The system programs on a world's `PATH`, where this machine has them. No AI CLI is among them.
const PROGRAMS: &str = "awk basename bash cat chmod cmp cp cut date dd diff dirname echo env false \
    find git grep head id kill ln ls mkdir mkfifo mktemp mv printenv printf ps pwd readlink rm \
    rmdir sed seq setsid sh sleep sort stat tail tee test touch tr true uname wc xargs yes";

/// A scratch home, state folder and workspace, removed when dropped.
///
/// Commands start in the workspace with only `HOME`, `PATH`, `DEPUTE_CONFIG` and
/// `DEPUTE_STATE_DIR` set. The config starts as `discover = false`. File helpers take paths
/// relative to the workspace, or absolute ones such as `world.home().join(..)`.
pub struct World {
    binary: PathBuf,
    root: PathBuf,
    env: Mutex<BTreeMap<OsString, OsString>>,
    masks: Mutex<Vec<(String, String)>>,
    _folder: TempDir,
}

impl World {
    /// A world for the depute at `binary`, in the system's temporary folder.
    pub fn new(binary: impl AsRef<Path>) -> Self {
        Self::new_in(binary, env::temp_dir())
    }

    /// A world in a new folder inside `parent`.
    pub fn new_in(binary: impl AsRef<Path>, parent: impl AsRef<Path>) -> Self {
        let folder = TempDir::with_prefix_in("depute-test-", parent).expect("a scratch folder");
        let world = Self {
            binary: std::path::absolute(binary).unwrap(),
            root: folder.path().canonicalize().unwrap(),
            env: Mutex::default(),
            masks: Mutex::default(),
            _folder: folder,
        };
        let folders = [
            (world.workspace(), "[WORKSPACE]"),
            (world.home(), "[HOME]"),
            (world.state(), "[STATE]"),
            (world.bin(), "[BIN]"),
            (world.root.clone(), "[ROOT]"),
        ];
        for (path, shown) in folders {
            fs::create_dir_all(&path).unwrap();
            world.hide(&path.to_string_lossy(), shown);
        }
        world.hide(&world.binary.to_string_lossy(), "[DEPUTE]");
        for name in PROGRAMS.split_whitespace() {
            let mut places = ["/usr/bin", "/bin"].iter().map(|dir| Path::new(dir).join(name));
            if let Some(program) = places.find(|path| path.exists()) {
                world.link_program(program);
            }
        }
        world.env("HOME", world.home()).env("PATH", world.bin());
        world.env("DEPUTE_CONFIG", world.config_path()).env("DEPUTE_STATE_DIR", world.state());
        world.file(world.config_path(), "discover = false\n");
        world
    }

    /// The binary under test.
    pub fn binary(&self) -> &Path {
        &self.binary
    }

    /// The folder that holds all the others.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The workspace.
    pub fn workspace(&self) -> PathBuf {
        self.root.join("workspace")
    }

    /// The home folder.
    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// depute's state folder.
    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    /// The folder that is on `PATH`.
    pub fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// The user's config file.
    pub fn config_path(&self) -> PathBuf {
        self.home().join(".config/depute/config.toml")
    }

    /// The absolute form of a path in the workspace.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace().join(path)
    }

    /// Writes a file, and any folders above it.
    pub fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes an executable `sh` script with this body.
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> &Self {
        // A child writes it: had this process held it open while another test forked, running it
        // could fail with ETXTBSY.
        let write = r#"mkdir -p "${1%/*}" && rm -f "$1" && cat > "$1" && chmod 755 "$1""#;
        let mut command = Command::new("/bin/sh");
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command.args(["-c", write, "sh"]).arg(self.path(path));
        self.run_with_stdin(&mut command, format!("#!/bin/sh\n{body}\n")).success();
        self
    }

    /// Reads a text file.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.read_bytes(path)).expect("a UTF-8 file")
    }

    /// Reads any file.
    #[track_caller]
    pub fn read_bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(path);
        match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    /// Whether anything, even a dangling link, is at this path.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// The workspace's files, sorted and relative, apart from `.git`.
    pub fn files(&self) -> Vec<String> {
        let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.path(&folder)).unwrap().map(Result::unwrap) {
                let path = folder.join(entry.file_name());
                if !entry.file_type().unwrap().is_dir() {
                    files.push(path.to_string_lossy().into_owned());
                } else if entry.file_name() != ".git" {
                    folders.push(path);
                }
            }
        }
        files.sort();
        files
    }

    /// Runs git in the workspace, and asserts that it succeeds.
    #[track_caller]
    pub fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Run {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
        self.run(self.program("git").args(identity).args(args)).success()
    }

    /// Commits everything in the workspace, first making it a repository if need be.
    pub fn commit(&self) -> &Self {
        self.git(["init", "-q", "-b", "main"]);
        self.git(["add", "-A"]);
        self.git(["commit", "-q", "--allow-empty", "-m", "Set the scene"]);
        self
    }

    /// Adds TOML to the config. Text that starts with a `[table]` goes last; other text goes
    /// first, so that its keys are top-level ones.
    pub fn config(&self, toml: &str) -> &Self {
        let old = self.read(self.config_path());
        let text = match toml.find(|c: char| !c.is_whitespace()).map(|at| &toml[at..]) {
            Some(tables) if tables.starts_with('[') => format!("{old}{tables}\n"),
            _ => {
                let (keys, tables) = toml.split_at(toml.find("\n[").unwrap_or(toml.len()));
                format!("{keys}\n{old}{tables}\n")
            }
        };
        self.file(self.config_path(), text)
    }

    /// Adds a provider that speaks `api` to `server`, with the models `small`, `medium` and
    /// `large` for the three tiers.
    pub fn provider(&self, id: &str, api: &str, server: &ModelServer) -> &Self {
        self.provider_with(id, api, server, "")
    }

    /// Like [`World::provider`], with further lines in the provider's table.
    pub fn provider_with(&self, id: &str, api: &str, server: &ModelServer, more: &str) -> &Self {
        self.hide(&server.origin(), &format!("[{id}]"));
        let models = r#"models = { low = "small", medium = "medium", high = "large" }"#;
        let models = if more.lines().any(|line| line.starts_with("models")) { "" } else { models };
        let url = server.base_url();
        self.config(&format!(
            "[providers.{id}]\napi = \"{api}\"\nbase_url = \"{url}\"\n{models}\n{more}"
        ))
    }

    /// Sets a variable for every later command.
    pub fn env(&self, name: impl Into<OsString>, value: impl Into<OsString>) -> &Self {
        self.env.lock().unwrap().insert(name.into(), value.into());
        self
    }

    /// Puts a real program on `PATH`, under its own name.
    pub fn link_program(&self, program: impl AsRef<Path>) -> &Self {
        let link = self.bin().join(program.as_ref().file_name().unwrap());
        let _ = fs::remove_file(&link);
        symlink(program, link).unwrap();
        self
    }

    /// Puts a whole folder at the end of `PATH`.
    pub fn add_to_path(&self, folder: impl AsRef<Path>) -> &Self {
        let mut env = self.env.lock().unwrap();
        let path = env.entry("PATH".into()).or_default();
        path.push(":");
        path.push(folder.as_ref());
        self
    }

    /// Shows `actual` as `shown` wherever output is masked.
    pub fn hide(&self, actual: &str, shown: &str) -> &Self {
        self.masks.lock().unwrap().push((actual.to_owned(), shown.to_owned()));
        self
    }

    /// `text` with this world's temporary paths and ports masked.
    pub fn mask(&self, text: &str) -> String {
        crate::run::mask(text, &self.masks.lock().unwrap())
    }

    /// A command for any program, in this world's workspace and environment. Its stdin is empty
    /// and its output is piped.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.lock().unwrap().iter()).current_dir(self.workspace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// A command for depute, to adjust and then [run](World::run) or spawn.
    pub fn command<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    /// Runs depute.
    pub fn depute<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Run {
        self.run(&mut self.command(args))
    }

    /// Runs depute with this input.
    pub fn depute_with_stdin<S: AsRef<OsStr>>(
        &self,
        args: impl IntoIterator<Item = S>,
        stdin: impl AsRef<[u8]>,
    ) -> Run {
        self.run_with_stdin(&mut self.command(args), stdin)
    }

    /// Starts `depute mcp` and completes the handshake.
    pub fn mcp(&self) -> McpClient {
        let client = McpClient::spawn(&mut self.command(["mcp"]));
        client.initialize();
        client
    }

    /// Runs a command to its end.
    pub fn run(&self, command: &mut Command) -> Run {
        self.wait(spawn(command))
    }

    /// Runs a command to its end, with this input.
    pub fn run_with_stdin(&self, command: &mut Command, stdin: impl AsRef<[u8]>) -> Run {
        let mut child =
            spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
        let (mut pipe, bytes) = (child.stdin.take().unwrap(), stdin.as_ref());
        thread::scope(|scope| {
            // A command may exit without reading its input.
            scope.spawn(move || pipe.write_all(bytes).ok());
            self.wait(child)
        })
    }

    /// Waits for a spawned command.
    pub fn wait(&self, child: Child) -> Run {
        Run::new(&child.wait_with_output().unwrap(), self.masks.lock().unwrap().clone())
    }
}

pub(crate) fn spawn(command: &mut Command) -> Child {
    let program = command.get_program().to_owned();
    command.spawn().unwrap_or_else(|error| panic!("cannot start {}: {error}", program.display()))
}

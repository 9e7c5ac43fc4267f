//! How CLIs are started. This crate starts no process itself.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use async_trait::async_trait;

/// Starts programs.
pub trait Launcher: Send + Sync {
    /// Starts `job`, from within a tokio runtime.
    fn start(&self, job: Job) -> io::Result<Box<dyn Process>>;
}

/// A running program. Dropping it must end it and everything that it started.
#[async_trait]
pub trait Process: Send {
    /// Waits for what it does next.
    async fn next(&mut self) -> io::Result<Output>;
}

/// A program to run.
#[derive(Clone)]
pub struct Job {
    /// Its absolute path.
    pub program: PathBuf,
    /// The arguments after its name.
    pub args: Vec<OsString>,
    /// Its whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// The folder to start in.
    pub cwd: PathBuf,
    /// What it reads on stdin, which then closes.
    pub stdin: Vec<u8>,
    /// Its private folder, which may hold the prompt and a login. A program that is being ended can
    /// still write there, so the launcher removes it once the [`Process`] is dropped and has gone.
    pub scratch: PathBuf,
}

/// Something that a [`Process`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// It wrote these bytes to stdout.
    Stdout(Vec<u8>),
    /// It wrote these bytes to stderr.
    Stderr(Vec<u8>),
    /// It ended with this exit code, and all of its output has been delivered.
    Exited(i32),
}

//! Starts AI CLIs for the providers, as supervised processes.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use depute_providers::cli::{Job, Launcher, Output, Process};
use depute_sandbox::process::{self, Event, Spec};

pub fn connect() -> Arc<dyn Launcher> {
    Arc::new(Supervised)
}

struct Supervised;

impl Launcher for Supervised {
    fn start(&self, job: Job) -> io::Result<Box<dyn Process>> {
        let Job { program, args, env, cwd, stdin, scratch } = job;
        let spec = Spec { program: program.into(), args, env, cwd, stdin, scratch: Some(scratch) };
        Ok(Box::new(Running(process::Process::spawn(&depute_sandbox::Launcher::default(), spec)?)))
    }
}

struct Running(process::Process);

#[async_trait]
impl Process for Running {
    async fn next(&mut self) -> io::Result<Output> {
        Ok(match self.0.next().await? {
            Event::Stdout(bytes) => Output::Stdout(bytes),
            Event::Stderr(bytes) => Output::Stderr(bytes),
            Event::Exited(code) => Output::Exited(code),
        })
    }
}

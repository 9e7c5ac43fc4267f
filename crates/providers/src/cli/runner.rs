//! The one backend behind every CLI.

use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use depute_protocol::FailureClass;
use tokio::time::timeout;

use super::launch::Launch;
use super::reader::Feed;
use super::{Cli, Job, Launcher, Output};
use crate::{Backend, Call, Environment, Failure, ProviderSettings, Reply};

/// How long a CLI that has logged an error has to report it properly.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Runner {
    pub cli: &'static Cli,
    /// The program, or why there is none.
    pub program: Result<PathBuf, String>,
    pub settings: ProviderSettings,
    pub user: Environment,
    pub launcher: Arc<dyn Launcher>,
}

#[async_trait]
impl Backend for Runner {
    async fn call(&self, call: Call<'_>) -> Result<Reply, Failure> {
        match self.run(call).await {
            // Only the CLI knows which efforts each of its models takes.
            Err(failure) if call.effort.is_some() && rejects_effort(&failure) => {
                self.run(Call { effort: None, ..call }).await
            }
            result => result,
        }
    }
}

impl Runner {
    async fn run(&self, call: Call<'_>) -> Result<Reply, Failure> {
        let program =
            self.program.as_ref().map_err(|why| self.not_started(io::Error::other(why.clone())))?;
        let scratch = tempfile::Builder::new()
            .prefix("depute-cli-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|error| self.not_started(error))?;
        let job = Launch::new(&call, &self.settings, &self.user, scratch.path())
            .and_then(|mut launch| {
                (self.cli.prepare)(&mut launch).map(|()| launch.into_job(program))
            })
            .map_err(|error| self.not_started(error))?;

        let secrets = secrets(&job.env, &self.settings);
        self.follow(job, call).await.map_err(|mut failure| {
            // A stack trace may come with it, and the search for keys should stay short.
            failure.message.truncate(failure.message.floor_char_boundary(16 << 10));
            Failure { message: redact(&failure.message, &secrets, call.model), ..failure }
        })
    }

    async fn follow(&self, job: Job, call: Call<'_>) -> Result<Reply, Failure> {
        let scratch = job.scratch.clone();
        let mut process = self.launcher.start(job).map_err(|error| self.not_started(error))?;
        let mut feed = Feed::new((self.cli.reader)());
        loop {
            let output = match feed.pending() {
                Some(failure) => timeout(GRACE, process.next()).await.map_err(|_| failure)?,
                None => process.next().await,
            };
            match output.map_err(|error| self.not_started(error))? {
                Output::Stdout(bytes) => feed.stdout(&bytes, call.progress)?,
                Output::Stderr(bytes) => feed.stderr(&bytes)?,
                Output::Exited(code) => return feed.finish(code, &scratch),
            }
        }
    }

    fn not_started(&self, error: io::Error) -> Failure {
        Failure::new(FailureClass::Unreachable, format!("cannot run {}: {error}", self.cli.name))
            .with_remedy("check that it runs by itself in a terminal")
    }
}

fn rejects_effort(failure: &Failure) -> bool {
    let message = failure.message.to_lowercase();
    matches!(failure.class, FailureClass::BadRequest | FailureClass::BadOutput)
        && ["effort", "thinking level", "thinking_level"].iter().any(|sign| message.contains(sign))
}

/// The values among a CLI's variables that must not be repeated in an error.
fn secrets(env: &[(OsString, OsString)], settings: &ProviderSettings) -> Vec<String> {
    const MARKS: &[&str] = &["KEY", "TOKEN", "SECRET", "PASSWORD", "HEADER", "CREDENTIAL"];
    /// Anything shorter is a flag or a count, and hiding it would garble the message.
    const SHORTEST: usize = 8;

    let variables = env.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
    let secrets = variables.filter(|(name, value)| {
        let upper = name.to_uppercase();
        MARKS.iter().any(|mark| upper.contains(mark))
            || settings.api_key_env.as_deref() == Some(name)
            || (upper.ends_with("_PROXY") && value.contains('@'))
    });
    secrets.map(|(_, value)| value.trim().to_owned()).filter(|it| it.len() >= SHORTEST).collect()
}

/// Hides `secrets`, and any word shaped like a key: a CLI may repeat one from its stored login,
/// which depute has never seen.
fn redact(message: &str, secrets: &[String], model: &str) -> String {
    let is_key = |word: &&str| {
        word.len() >= 20
            && word.contains(|c: char| c.is_ascii_digit())
            && !word.contains(model)
            && !model.contains(word)
    };
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c));
    let hidden = secrets.iter().map(String::as_str).chain(words.filter(is_key));
    hidden.fold(message.to_owned(), |message, secret| message.replace(secret, "[redacted]"))
}

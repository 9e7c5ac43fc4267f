//! A command's output: all of it on disk, and an excerpt that is small enough for a model to read.

mod excerpt;
mod findings;
mod signs;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use depute_protocol::SandboxLevel;
use excerpt::Excerpt;

/// A command that prints more than this is ended.
const LIMIT_BYTES: u64 = 64 << 20;

/// Takes output as it comes, in bounded memory.
pub(crate) struct Capture<F> {
    excerpt: Excerpt,
    /// Makes the file, once the output is known to need one.
    create: Option<F>,
    saved: Option<io::Result<(File, PathBuf)>>,
    is_full: bool,
}

impl<F: FnOnce() -> io::Result<(File, PathBuf)>> Capture<F> {
    pub fn new(create: F) -> Self {
        Self { excerpt: Excerpt::default(), create: Some(create), saved: None, is_full: false }
    }

    /// Whether output has been dropped for being past the limit.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let room = usize::try_from(LIMIT_BYTES - self.excerpt.length()).unwrap_or(usize::MAX);
        self.is_full |= chunk.len() > room;
        let chunk = &chunk[..chunk.len().min(room)];
        if self.excerpt.length() + chunk.len() as u64 > excerpt::BUDGET as u64 {
            self.start_saving();
        }
        if let Some(Ok((file, _))) = &mut self.saved
            && let Err(error) = file.write_all(chunk)
        {
            self.saved = Some(Err(error));
        }
        self.excerpt.push(chunk);
    }

    /// Until this is called, the excerpt's head is all of the output.
    fn start_saving(&mut self) {
        if let Some(create) = self.create.take() {
            let write_head = |(mut file, path): (File, PathBuf)| {
                file.write_all(self.excerpt.head()).map(|()| (file, path))
            };
            self.saved = Some(create().and_then(write_head));
        }
    }

    /// The excerpt and, if that was cut, where the whole is.
    pub fn finish(mut self) -> (String, Option<PathBuf>) {
        if let Some(whole) = self.excerpt.whole() {
            return (whole, None);
        }
        self.start_saving();
        let mut text = self.excerpt.cut();
        if let Some(Err(error)) = &self.saved {
            text += &format!("\n[the whole output could not be saved: {error}]\n");
        }
        (text, self.saved.and_then(Result::ok).map(|(_, path)| path))
    }
}

/// A line that names the setting which would help, if a failure looks like the sandbox's doing.
pub(crate) fn hint(output: &str, level: SandboxLevel, has_network: bool) -> Option<&'static str> {
    const OFFLINE: [&str; 8] = [
        "network is unreachable",
        "could not resolve host",
        "couldn't resolve host",
        "failure in name resolution",
        "failed to lookup address",
        "eai_again",
        "enetunreach",
        "dial tcp: lookup",
    ];
    let output = output.to_ascii_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let is_reduced = level == SandboxLevel::Reduced;
    let refused_socket = is_reduced
        && says(&["operation not permitted", "eperm"])
        && says(&["socket", "listen", "connect", "bind"]);
    let refused_write = match is_reduced {
        true => says(&["permission denied", "eacces"]),
        false => says(&["read-only file system", "erofs"]),
    };
    if level == SandboxLevel::None {
        None
    } else if !has_network && (says(&OFFLINE) || refused_socket) {
        Some("sandbox: there is no network; the user can allow it with `sandbox.network`")
    } else if refused_write && !is_reduced && says(&[".git/"]) {
        Some(
            "sandbox: git's hooks and config are read-only, and for executors and gates all of .git is",
        )
    } else if refused_write {
        Some(
            "sandbox: only the workspace, less its protected files, and $TMPDIR can be written; \
             the user can add folders to `sandbox.writable`",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests;

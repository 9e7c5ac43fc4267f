//! The supervisor's own side. It has one thread, and lives until its socket closes.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use super::signals::{ENDING, Signals, Wake};
use super::tree::Tree;
use super::wire::{self, Ended, Job, Reply, Request};

pub(super) fn serve() -> io::Result<()> {
    close_inherited();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // A signal to the parent's process group must not take the supervisor with it.
    nix::unistd::setsid()?;
    #[cfg(target_os = "linux")]
    {
        nix::sys::prctl::set_child_subreaper(true)?;
        nix::sys::prctl::set_name(c"depute-watch")?;
    }
    let signals = Signals::catch(ENDING.into_iter().chain([Signal::SIGCHLD]))?;
    let mut scratch = Scratch(Vec::new());
    loop {
        let (request, stdio) = wire::receive(&socket)?;
        if let Request::RemoveAtExit(folder) = request {
            scratch.0.push(folder.into());
        } else if let Request::Run(job) = request {
            let reply = match start(&job, stdio) {
                Ok(mut tree) => {
                    let watched = watch(&mut tree, &socket, &signals);
                    let code = tree.end();
                    watched?;
                    Reply::Ended(Ended { code })
                }
                Err(error) => Reply::NotStarted(error.raw_os_error().unwrap_or(libc::EINVAL)),
            };
            wire::send(&socket, &reply, &[])?;
        }
    }
}

/// Folders that go when the supervisor does.
struct Scratch(Vec<std::path::PathBuf>);

impl Drop for Scratch {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}

/// Descriptors that the parent was itself given would otherwise reach every job.
fn close_inherited() {
    let open: Vec<i32> = (std::fs::read_dir("/dev/fd").into_iter().flatten().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        #[expect(unsafe_code)]
        // SAFETY: this runs at the top of `main`, when nothing in the process owns a descriptor.
        unsafe {
            libc::close(fd);
        }
    }
}

fn start(job: &Job, stdio: Vec<OwnedFd>) -> io::Result<Tree> {
    let mut stdio = stdio.into_iter();
    let mut next = || stdio.next().map_or_else(Stdio::null, Stdio::from);
    let mut command = Command::new(&job.program);
    command.args(&job.args).env_clear().envs(job.env.iter().cloned()).current_dir(&job.cwd);
    command.stdout(next()).stderr(next()).stdin(next());
    let detach = || {
        nix::unistd::setsid()?;
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        Ok(())
    };
    #[expect(unsafe_code)]
    // SAFETY: the supervisor has one thread, so its forked child may call anything.
    unsafe {
        command.pre_exec(detach);
    }
    Ok(Tree::new(command.spawn()?.id()))
}

/// Returns when the job's leader has ended, or the job has been asked to end and had time to.
fn watch(tree: &mut Tree, socket: &UnixStream, signals: &Signals) -> io::Result<()> {
    while !tree.leader_has_ended() {
        let signal = match signals.wait(Some(socket), None)? {
            Wake::Signal(Signal::SIGCHLD) | Wake::Timeout => continue,
            Wake::Signal(signal) => signal,
            Wake::Socket => match wire::receive(socket) {
                Ok((Request::Stop(signal), _)) => Signal::try_from(signal)?,
                // The parent has gone.
                _ => Signal::SIGTERM,
            },
        };
        return tree.ask_to_end(signal, signals);
    }
    Ok(())
}

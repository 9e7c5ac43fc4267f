//! Messages between a program and its supervisor: length-prefixed JSON, with descriptors attached.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Enforcement;
use crate::guard::Reverted;
use crate::plan::Plan;

/// A program to run.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Confines every later job. Answered by `Ready` or `Failed`, perhaps after `Moved`.
    Confine(Box<Plan>),
    /// Comes with stdout, stderr and, unless it is to be empty, stdin. Gets one reply.
    Run(Job),
    /// Sends this signal to the running job's processes, and kills them a second later.
    Stop(i32),
    /// Sent between jobs: removes this folder when the supervisor exits. Gets no reply.
    RemoveAtExit(OsString),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The supervisor goes on as another child of the same parent, with this process id.
    Moved(i32),
    /// Comes with the workspace's folder, if that is a copy.
    Ready(Enforcement),
    /// The sandbox could not be set up, or kept up, for this reason.
    Failed(String),
    /// The job could not start, with this error number.
    NotStarted(i32),
    /// Every process of the job has ended.
    Ended(Ended),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ended {
    /// The exit code, or 128 plus the signal.
    pub code: i32,
    pub reverted: Reverted,
}

pub(crate) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut frame = vec![0; 4];
    serde_json::to_writer(&mut frame, message)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_ne_bytes());

    let fds: Vec<RawFd> = fds.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&fds)];
    let control = if fds.is_empty() { &[][..] } else { &rights };
    let parts = [IoSlice::new(&frame)];
    let sent =
        retry(|| sendmsg::<()>(socket.as_raw_fd(), &parts, control, MsgFlags::empty(), None))?;
    socket.write_all(&frame[sent..])
}

/// Waits for the next message. The other side's going away is `UnexpectedEof`.
pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 4];
    let mut fds = Vec::new();
    let read = retry(|| {
        let mut parts = [IoSliceMut::new(&mut length)];
        let mut space = nix::cmsg_space!([RawFd; 3]);
        let message =
            recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::empty())?;
        for control in message.cmsgs()? {
            if let ControlMessageOwned::ScmRights(received) = control {
                #[expect(unsafe_code)]
                // SAFETY: the kernel has just made these descriptors, and nothing else holds them.
                fds.extend(received.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
            }
        }
        Ok(message.bytes)
    })?;
    for fd in &fds {
        fcntl(fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    socket.read_exact(&mut length[read..])?;
    let mut body = vec![0; u32::from_ne_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, fds))
}

/// Repeats a system call that a signal interrupted.
pub(crate) fn retry<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

//! Moves the supervisor into namespaces of its own, as their process 1.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{getegid, geteuid};

use crate::error::During;

/// Returns in a new process. The old one maps the new one's ids and exits, so that a sandbox costs
/// one process; the new one is made its sibling, so that depute remains the parent.
pub(super) fn enter(network: bool, announce: impl FnOnce(i32) -> io::Result<()>) -> io::Result<()> {
    let own_network = if network { 0 } else { libc::CLONE_NEWNET };
    let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
    let flags = libc::c_long::from(flags | own_network | libc::CLONE_PARENT | libc::SIGCHLD);
    let (mut verdict, mut mapper) = io::pipe()?;
    #[expect(unsafe_code)]
    // SAFETY: without a stack of its own `clone` is a fork, and this process has one thread.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
    let pid = Errno::result(pid).during("creating user namespaces")? as i32;
    if pid != 0 {
        let mapped = announce(pid).and_then(|()| map_ids(pid));
        let _ = mapper.write_all(&[mapped
            .map_or_else(|e| e.raw_os_error().unwrap_or(libc::EIO), |()| 0)
            as u8]);
        std::process::exit(0);
    }
    drop(mapper);
    let mut errno = [0];
    verdict.read_exact(&mut errno)?;
    if errno != [0] {
        return Err(Errno::from_raw(errno[0].into())).during("mapping ids in a user namespace");
    }
    if !network {
        raise_loopback().during("starting a private loopback")?;
    }
    Ok(())
}

/// Every id stays itself. Root can map them all; anyone else only their own.
fn map_ids(pid: i32) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    for (file, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let path = format!("/proc/{pid}/{file}");
        if !geteuid().is_root() || all_ids(file).and_then(|all| fs::write(&path, all)).is_err() {
            fs::write(&path, format!("{own} {own} 1"))?;
        }
    }
    Ok(())
}

fn all_ids(file: &str) -> io::Result<String> {
    let ours = fs::read_to_string(format!("/proc/self/{file}"))?;
    let identity = |line: &str| {
        let mut fields = line.split_whitespace();
        let (first, count) = (fields.next()?, fields.nth(1)?);
        Some(format!("{first} {first} {count}\n"))
    };
    Ok(ours.lines().filter_map(identity).collect())
}

fn raise_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
    #[expect(unsafe_code)]
    // SAFETY: zero is a valid `ifreq`, which is what SIOCSIFFLAGS reads.
    let result = unsafe {
        let mut request = libc::ifreq { ifr_name, ..std::mem::zeroed() };
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    };
    Errno::result(result).map(drop)
}

//! A network of loopback alone, so that no program under test can reach a real service.

use anyhow::Result;

/// Moves this process, and all that it starts from now on, into a new network namespace with only
/// loopback. Call it before starting any thread, and after any download.
#[cfg(target_os = "linux")]
pub fn isolate() -> Result<()> {
    use std::fs;

    use anyhow::Context;
    use nix::sched::{CloneFlags, unshare};
    use nix::unistd::{getgid, getuid};

    if unshare(CloneFlags::CLONE_NEWNET).is_err() {
        let (user, group) = (getuid(), getgid());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)
            .context("cannot make a network namespace: run as root or allow user namespaces")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    raise_loopback().context("cannot bring loopback up")
}

/// Fails: only Linux has network namespaces.
#[cfg(not(target_os = "linux"))]
pub fn isolate() -> Result<()> {
    anyhow::bail!("this task needs Linux, for its network namespaces")
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "setting an interface's flags has no safe wrapper")]
fn raise_loopback() -> Result<()> {
    use std::os::fd::AsRawFd;

    use nix::libc;

    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ };
    let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
    // SAFETY: the socket is open, and SIOCSIFFLAGS only reads the `ifreq`, which outlives the call.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    nix::errno::Errno::result(result)?;
    Ok(())
}

//! The kernel's descriptor-based mount calls (Linux 5.12), which the C library may not wrap.
#![expect(unsafe_code, reason = "raw system calls")]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_RECURSIVE, c_char, c_long, syscall};
use nix::errno::Errno;

const SET_FLAG: u32 = 0;
const SET_STRING: u32 = 1;
const CREATE: u32 = 6;
const RECONFIGURE: u32 = 7;
/// The close-on-exec flag of `fsopen`, `fsmount` and `fspick`.
const CLOEXEC: u32 = 1;

/// A mount, attached or not.
pub(super) struct Mount(pub OwnedFd);

impl Mount {
    /// A detached copy of what is at `path`, with the mounts beneath it.
    pub fn copy_of(path: &Path) -> io::Result<Self> {
        Self::open(path, libc::OPEN_TREE_CLONE | AT_RECURSIVE as u32)
    }

    /// The mount whose top is at `path`.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::open(path, 0)
    }

    fn open(path: &Path, flags: u32) -> io::Result<Self> {
        let (path, flags) = (c_path(path)?, flags | libc::OPEN_TREE_CLOEXEC);
        // SAFETY: the path is a live C string.
        owned(unsafe { syscall(libc::SYS_open_tree, AT_FDCWD, path.as_ptr(), flags) }).map(Self)
    }

    /// A new, detached file system. An option is `key=value` or a flag.
    pub fn create(kind: &CStr, options: &[&str]) -> io::Result<Self> {
        // SAFETY: the name is a live C string.
        let context = owned(unsafe { syscall(libc::SYS_fsopen, kind.as_ptr(), CLOEXEC) })?;
        configure(&context, SET_STRING, Some(c"source"), Some(kind))?;
        for option in options {
            match option.split_once('=') {
                Some((key, value)) => {
                    let (key, value) = (CString::new(key)?, CString::new(value)?);
                    configure(&context, SET_STRING, Some(&key), Some(&value))?;
                }
                None => configure(&context, SET_FLAG, Some(&CString::new(*option)?), None)?,
            }
        }
        configure(&context, CREATE, None, None)?;
        let attributes = libc::MOUNT_ATTR_NOSUID;
        // SAFETY: no pointer is passed.
        owned(unsafe { syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOEXEC, attributes) })
            .map(Self)
    }

    pub fn attach(&self, at: &Path) -> io::Result<()> {
        let (at, flags) = (c_path(at)?, libc::MOVE_MOUNT_F_EMPTY_PATH);
        // SAFETY: both paths are live C strings.
        done(unsafe {
            syscall(
                libc::SYS_move_mount,
                self.0.as_raw_fd(),
                c"".as_ptr(),
                AT_FDCWD,
                at.as_ptr(),
                flags,
            )
        })
    }

    /// Makes this mount read-only, and leaves those beneath it as they are.
    pub fn freeze_top(&self) -> io::Result<()> {
        self.set(libc::MOUNT_ATTR_RDONLY, 0, 0)
    }

    /// Sets `MOUNT_ATTR_*` flags on this mount and those beneath it.
    pub fn restrict(&self, attributes: u64) -> io::Result<()> {
        self.set(attributes, 0, AT_RECURSIVE)
    }

    /// Stops mounts from spreading to or from this mount and those beneath it.
    pub fn make_private(&self) -> io::Result<()> {
        self.set(0, libc::MS_PRIVATE as _, AT_RECURSIVE)
    }

    fn set(&self, attr_set: u64, propagation: u64, flags: i32) -> io::Result<()> {
        let change = libc::mount_attr { attr_set, attr_clr: 0, propagation, userns_fd: 0 };
        let (fd, flags, size) = (self.0.as_raw_fd(), flags | AT_EMPTY_PATH, size_of_val(&change));
        // SAFETY: the path is a live C string, and `change` has the size that is stated.
        done(unsafe {
            syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const change, size)
        })
    }

    /// Remounts with no change, which makes the kernel forget the names that it has looked up.
    pub fn forget_lookups(&self) -> io::Result<()> {
        let flags = CLOEXEC | libc::FSPICK_EMPTY_PATH;
        // SAFETY: the path is a live C string.
        let context =
            owned(unsafe { syscall(libc::SYS_fspick, self.0.as_raw_fd(), c"".as_ptr(), flags) })?;
        configure(&context, RECONFIGURE, None, None)
    }
}

fn configure(
    context: &OwnedFd,
    command: u32,
    key: Option<&CStr>,
    value: Option<&CStr>,
) -> io::Result<()> {
    let pointer = |text: Option<&CStr>| text.map_or(null::<c_char>(), CStr::as_ptr);
    // SAFETY: each pointer is null or a live C string.
    done(unsafe {
        syscall(libc::SYS_fsconfig, context.as_raw_fd(), command, pointer(key), pointer(value), 0)
    })
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn done(result: c_long) -> io::Result<()> {
    Errno::result(result)?;
    Ok(())
}

fn owned(result: c_long) -> io::Result<OwnedFd> {
    let fd = Errno::result(result)? as RawFd;
    // SAFETY: every caller passes the result of a call that makes a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

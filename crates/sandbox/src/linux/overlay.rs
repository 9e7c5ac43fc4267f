//! Copy-on-write views of a folder.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::unistd::{getegid, geteuid};
use rustix::fs::{XattrFlags, setxattr};

use super::mount::Mount;
use crate::files::owners::is_all_owned_by;

/// An overlay on `lower` that keeps its changes in `store/upper`.
pub(super) fn over(lower: &Path, store: &Path) -> io::Result<Mount> {
    let (upper, work) = (store.join("upper"), store.join("work"));
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    fs::set_permissions(&upper, lower.metadata()?.permissions())?;
    // Named by descriptor, since the options give meaning to `:`, `,` and `\`, and are short.
    let folders = [File::open(lower)?, File::open(upper)?, File::open(work)?];
    let option =
        |name, index: usize| format!("{name}=/proc/self/fd/{}", folders[index].as_raw_fd());
    let (lower, upper, work) = (option("lowerdir", 0), option("upperdir", 1), option("workdir", 2));
    // Without `volatile`, unmounting would sync the whole disk, for files about to be thrown away.
    Mount::create(c"overlay", &[&lower, &upper, &work, "userxattr", "volatile"])
}

/// Whether an overlay with its changes in `store` would behave as `workspace` does.
pub(crate) fn can_copy(workspace: &Path, store: &Path) -> bool {
    // A file can be copied up only if its owner and group are mapped, and only root maps others.
    let us = (geteuid().as_raw(), getegid().as_raw());
    has_extended_attributes(store) && (geteuid().is_root() || is_all_owned_by(workspace, us))
}

/// Without them an overlay mounts, but cannot replace a folder.
fn has_extended_attributes(folder: &Path) -> bool {
    setxattr(folder, "user.depute", b"1", XattrFlags::empty()).is_ok()
}

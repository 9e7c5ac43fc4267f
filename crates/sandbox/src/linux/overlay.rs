//! Copy-on-write views of a folder.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{getegid, geteuid};

use super::mount::Mount;
use crate::paths::entries;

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
    has_extended_attributes(store) && (geteuid().is_root() || is_all_ours(workspace))
}

/// Without them an overlay mounts, but cannot replace a folder.
fn has_extended_attributes(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|folder| {
        #[expect(unsafe_code)]
        // SAFETY: the name is a C string, and the value is one readable byte.
        let result = unsafe {
            libc::fsetxattr(folder.as_raw_fd(), c"user.depute".as_ptr(), c"1".as_ptr().cast(), 1, 0)
        };
        result == 0
    })
}

/// A file can be copied up only if its owner and group are mapped, and only ours are. Of an ignored
/// folder at the top only the folder is checked, since there may be a great deal in it.
fn is_all_ours(workspace: &Path) -> bool {
    let us = (geteuid().as_raw(), getegid().as_raw());
    let is_ours =
        |path: &Path| path.symlink_metadata().map_or(true, |it| (it.uid(), it.gid()) == us);
    let mut walk = ignore::WalkBuilder::new(workspace);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    entries(workspace).all(|path| is_ours(&path))
        && walk.build().flatten().all(|it| is_ours(it.path()))
}

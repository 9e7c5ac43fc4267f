//! Small file-system routines that both sides of the supervisor use.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// Where an absolute path leads, whether or not anything is there, and the symlinks on the way.
pub(crate) fn trace(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    fn follow(path: &Path, real: &mut PathBuf, links: &mut Vec<PathBuf>) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                component => {
                    real.push(component);
                    if links.len() < MAX_LINKS
                        && let Ok(target) = fs::read_link(&real)
                    {
                        links.push(real.clone());
                        real.pop();
                        follow(&target, real, links);
                    }
                }
            }
        }
    }
    let (mut real, mut links) = (PathBuf::new(), Vec::new());
    follow(path, &mut real, &mut links);
    (real, links)
}

pub(crate) fn real(path: &Path) -> PathBuf {
    trace(path).0
}

/// Whether `path` is inside `folder`, and not `folder` itself.
pub(crate) fn is_beneath(path: &Path, folder: &Path) -> bool {
    path.starts_with(folder) && path != folder
}

/// The paths in a folder. One that cannot be read has none.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Gives the owner full access to every folder from `path` down.
pub(crate) fn unlock_tree(path: &Path) {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        if let Ok(metadata) = path.symlink_metadata()
            && metadata.is_dir()
        {
            let _ = fs::set_permissions(
                &path,
                Permissions::from_mode(metadata.permissions().mode() | 0o700),
            );
            pending.extend(entries(&path));
        }
    }
}

/// Removes a file or a folder, read-only folders inside it included.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    fs::remove_dir_all(path).or_else(|_| {
        unlock_tree(path);
        fs::remove_dir_all(path)
    })
}

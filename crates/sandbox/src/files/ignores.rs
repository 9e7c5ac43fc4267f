//! Which files are ignored.
//!
//! The `ignore` crate matches the patterns. Its walker is not used, because that opens by path: it
//! could be led through a symlink, block on a pipe named `.gitignore`, and not see an isolated copy.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use super::entry::{self, Stamp};
use super::tree::{Tree, split};

pub(super) const GIT: &str = ".git";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The user's own list, for every repository.
static GLOBAL: LazyLock<Option<PathBuf>> = LazyLock::new(gitconfig_excludes_path);

/// What the rules are for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Search,
    /// `.ignore` does not count here: it hides committed files, whose changes matter.
    Tracking,
}

impl Purpose {
    /// The ignore files, weakest first.
    fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::Search => &[".gitignore", ".ignore"],
            Self::Tracking => &[".gitignore"],
        }
    }
}

/// The rules in force in one folder, strongest last.
#[derive(Clone, Debug, Default)]
pub(super) struct Rules(Arc<[Arc<Gitignore>]>);

impl Rules {
    /// The rules that the folder `path` inherits.
    ///
    /// They start at the enclosing repository's top, or else at the workspace's root. A repository
    /// that ignores the whole workspace, as one for a home folder may, has no say in it.
    pub fn above(tree: &Tree, path: &Path, purpose: Purpose) -> Self {
        let root = if path.starts_with(&tree.root) { &tree.root } else { path };
        let is_repository = |folder: &&Path| folder.join(GIT).exists();
        let top = root.ancestors().find(is_repository).unwrap_or(root);
        let fresh = || Self::default().with(root, [GLOBAL.as_deref().and_then(read_path)]);
        // A repository's top brings the global list in by itself.
        let mut rules = if is_repository(&top) { Self::default() } else { fresh() };
        let mut folders: Vec<_> = path.ancestors().take_while(|up| up.starts_with(top)).collect();
        while let Some(folder) = folders.pop() {
            if folder != top && root.starts_with(folder) && rules.ignores(folder, true) {
                rules = fresh();
                folders.retain(|below| below.starts_with(root));
                if folder != root {
                    continue;
                }
            }
            if folder != path
                && let Ok(Some(open)) = tree.folder(folder)
            {
                rules = rules.inside(open.as_fd(), folder, purpose, |_| true);
            }
        }
        rules
    }

    /// The rules inside a folder that inherits these. `may_have` saves looking for absent names.
    pub fn inside(
        &self,
        folder: BorrowedFd<'_>,
        path: &Path,
        purpose: Purpose,
        may_have: impl Fn(&str) -> bool,
    ) -> Self {
        let own = purpose.file_names().iter().filter(|name| may_have(name));
        let own = own.map(|name| read_entry(folder, name.as_ref(), path));
        if may_have(GIT) && matches!(Stamp::of(folder, GIT.as_ref(), path), Ok(Some(_))) {
            let shared = [GLOBAL.as_deref().and_then(read_path), read_excludes(path)];
            return Self::default().with(path, shared.into_iter().chain(own));
        }
        self.with(path, own)
    }

    /// These rules, overruled by those in `files`, which are relative to `folder`.
    fn with(&self, folder: &Path, files: impl IntoIterator<Item = Option<Arc<[u8]>>>) -> Self {
        let mut files = files.into_iter().flatten().peekable();
        if files.peek().is_none() {
            return self.clone();
        }
        let mut builder = GitignoreBuilder::new(folder);
        for file in files {
            for line in String::from_utf8_lossy(&file).trim_start_matches('\u{feff}').lines() {
                // As in git, a bad pattern matches nothing.
                let _ = builder.add_line(None, line);
            }
        }
        Self(self.0.iter().cloned().chain(builder.build().ok().map(Arc::new)).collect())
    }

    /// Whether an entry of this folder is ignored.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn read_entry(folder: BorrowedFd<'_>, name: &OsStr, path: &Path) -> Option<Arc<[u8]>> {
    let (contents, stamp) = entry::read(folder, name, path, MAX_FILE_BYTES).ok()??;
    stamp.file_type.is_file().then_some(contents.bytes)
}

fn read_path(path: &Path) -> Option<Arc<[u8]>> {
    let path = path.canonicalize().ok()?;
    let (parent, name) = split(&path).ok()?;
    let folder = Tree::real("/".into()).folder(parent).ok()??;
    read_entry(folder.as_fd(), name, &path)
}

/// A repository's `info/exclude`. In a linked worktree or a submodule, files point the way to it.
fn read_excludes(top: &Path) -> Option<Arc<[u8]>> {
    let follow = |from: &Path, file: &str, prefix: &[u8]| {
        let text = read_path(&from.join(file))?;
        Some(from.join(OsStr::from_bytes(text.strip_prefix(prefix)?.trim_ascii())))
    };
    let git = follow(top, GIT, b"gitdir:").unwrap_or_else(|| top.join(GIT));
    read_path(&follow(&git, "commondir", b"").unwrap_or(git).join("info/exclude"))
}

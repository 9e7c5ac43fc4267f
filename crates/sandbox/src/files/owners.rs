//! Whether a workspace has files that belong to someone else.

use std::path::Path;

use super::Result;
use super::entry::Stamp;
use super::error::refusal;
use super::ignores::Purpose;
use super::tree::Tree;
use super::walk::{Folder, Listed, Visitor, walk};

/// Whether all that is in `root` has this user and group. Of an ignored folder only the folder is
/// checked, since there may be a great deal in it.
pub(crate) fn is_all_owned_by(root: &Path, owner: (u32, u32)) -> bool {
    rustix::fs::stat(root).is_ok_and(|stat| Stamp::from(stat).owner == owner)
        && walk(&Tree::real(root.into()), root, &Owner(owner)).is_ok()
}

struct Owner((u32, u32));

impl Visitor for Owner {
    type Scratch = ();
    const PURPOSE: Purpose = Purpose::Tracking;
    const TAKES_FILES: bool = false;

    fn scratch(&self) {}

    fn listed(&self, folder: &Folder, entries: &[Listed]) -> Result<()> {
        let stamp = |(name, _): &Listed| Stamp::of(&folder.fd, name, &folder.path).ok().flatten();
        match entries.iter().filter_map(stamp).all(|stamp| stamp.owner == self.0) {
            true => Ok(()),
            false => Err(refusal(&folder.path, "holds another owner's file")),
        }
    }
}

//! Size limits, and the choice of mode that follows from them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EditTarget, Mode, Refusal, text};

/// The largest file that each edit mode takes. `write` and `patch` have no limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EditSettings {
    /// The largest file, in bytes, that `rewrite` mode takes.
    pub rewrite_max_bytes: usize,
    /// The largest file, in bytes, that `blocks` mode takes.
    pub blocks_max_bytes: usize,
}

impl Default for EditSettings {
    fn default() -> Self {
        Self { rewrite_max_bytes: 32 * 1024, blocks_max_bytes: 128 * 1024 }
    }
}

impl EditSettings {
    /// The mode to ask a model for: `asked` if it suits the file, or else the default.
    ///
    /// The default is `write` for a new or empty file, and otherwise the first of `rewrite`,
    /// `blocks` and `patch` that takes its size.
    pub fn choose_mode(
        &self,
        asked: Option<Mode>,
        target: EditTarget<'_>,
    ) -> Result<Mode, Refusal> {
        let size = text::decode(target)?.len();
        match asked {
            Some(Mode::Patch) if target.old.is_none() => {
                Err(Refusal::NoFile { path: target.path.to_owned() })
            }
            Some(mode) => self.check_size(mode, target).map(|()| mode),
            None if size == 0 => Ok(Mode::Write),
            None => Ok(self.first_fit(size)),
        }
    }

    pub(crate) fn check_size(&self, mode: Mode, target: EditTarget<'_>) -> Result<(), Refusal> {
        let (size, limit) = (target.old.map_or(0, <[u8]>::len), self.limit(mode));
        if size <= limit {
            return Ok(());
        }
        let (path, fits) = (target.path.to_owned(), self.first_fit(size));
        Err(Refusal::FileTooLarge { path, size, mode, limit, fits })
    }

    fn first_fit(&self, size: usize) -> Mode {
        let mut limited = [Mode::Rewrite, Mode::Blocks].into_iter();
        limited.find(|&mode| size <= self.limit(mode)).unwrap_or(Mode::Patch)
    }

    fn limit(&self, mode: Mode) -> usize {
        match mode {
            Mode::Rewrite => self.rewrite_max_bytes,
            Mode::Blocks => self.blocks_max_bytes,
            Mode::Write | Mode::Patch => usize::MAX,
        }
    }
}

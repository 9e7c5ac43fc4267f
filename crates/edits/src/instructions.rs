//! What to tell a model so that its reply applies.

use crate::text::{self, BOM};
use crate::{EditTarget, Mode, Refusal, fence};

const BLOCKS: &str = "\
Reply with one block for each change, all inside one code fence:
<<<<<<< SEARCH
old lines
=======
new lines
>>>>>>> REPLACE
Copy the old lines whole and exactly, just enough of them to match only one place.";

const PATCH: &str = "\
Reply with a unified diff of this file, inside one code fence. Start each hunk with an @@ line, \
and put three unchanged lines before and after each change.";

/// The part of a prompt that follows the task: the file, where the mode shows it, and how to reply.
///
/// Every mode asks for a code fence, since a missing closing fence shows that a reply was cut off.
/// The whole-file modes show no template, which a small model would copy.
pub fn instructions(mode: Mode, target: EditTarget<'_>) -> Result<String, Refusal> {
    let old = text::decode(target)?.trim_start_matches(BOM);
    let path = target.path;
    let how = match mode {
        Mode::Blocks if old.is_empty() => {
            return Ok(format!("{path} is empty, so give no old lines.\n{BLOCKS}"));
        }
        Mode::Blocks => BLOCKS,
        Mode::Patch => PATCH,
        Mode::Rewrite if !old.is_empty() => {
            "Reply with the whole updated file in one code block. Leave nothing out."
        }
        Mode::Write | Mode::Rewrite => {
            return Ok(format!("Reply with the complete contents of {path} in one code block."));
        }
    };
    Ok(format!("This is {path}:\n{}\n\n{how}", fence(&old.replace("\r\n", "\n"))))
}

//! Edits that give the whole file.

use crate::align::Change;
use crate::engine::Source;
use crate::reply::{gutter, unwrap};
use crate::text::{self, Document, is_blank};
use crate::{EditTarget, Edited, Mode, Refusal, placeholder};

/// Makes `content` the whole file, as an agent's `write` tool does.
///
/// Nothing is unwrapped, but an existing file keeps its line endings and BOM, and a "rest
/// unchanged" comment is refused.
pub fn overwrite(target: EditTarget<'_>, content: &str) -> Result<Edited, Refusal> {
    crate::check_new_text(content)?;
    let old = Document::parse(text::decode(target)?);
    let (new, changes) = old.restyle(Document::parse(content));
    placeholder::check(&Source::new(target, &old), &new.lines, &changes)?;
    Ok(crate::edited(target, new.render()))
}

/// The new text that a `write` or `rewrite` reply gives.
pub(crate) fn apply(source: &Source<'_>, reply: &str, mode: Mode) -> Result<String, Refusal> {
    let old = source.document;
    let content = unwrap::file(reply, source)?;
    let mut new = Document::parse(content.text);
    // A new file of data or prose may well have numbered lines, and `1: one` is YAML.
    let cannot_be_numbered = source.file_type.is_code() && !source.file_type.has_tag("yaml");
    let numbered = (mode == Mode::Rewrite && !old.is_blank() || cannot_be_numbered)
        && gutter::is_on_most(&new.texts())
        && !gutter::is_on_most(&old.texts());
    if numbered {
        let bare = gutter::strip(&new.texts()).ok_or_else(|| {
            Refusal::Malformed("The lines are numbered. Send the file without numbers.".into())
        })?;
        new.lines.iter_mut().zip(bare).for_each(|(line, text)| line.text = text);
    }
    let verbatim = (mode == Mode::Write).then(|| new.render());
    let (mut new, changes) = old.restyle(new);
    placeholder::check(source, &new.lines, &changes)?;
    if !content.fenced && stops_short(source, &new, &changes) {
        return Err(Refusal::CutOff("it stops before the end of the file".into()));
    }
    // A fence forces a final newline and providers trim one, so neither is the model's choice.
    if !old.lines.is_empty() && (content.fenced || !new.final_newline) {
        new.final_newline = old.final_newline;
    }
    Ok(verbatim.unwrap_or_else(|| new.render()))
}

/// Whether a reply with no fence to close shows other signs of a cut.
fn stops_short(source: &Source<'_>, new: &Document<'_>, changes: &[Change]) -> bool {
    let old = source.document;
    let (Some(last), Some(change)) = (new.lines.last(), changes.last()) else { return false };
    if change.old.end < old.lines.len() {
        return false;
    }
    let lost = &old.lines[change.old.clone()];
    if new.final_newline {
        let is_start_of_old = change.new.is_empty() && open_brackets(old) == 0;
        return source.file_type.is_code() && is_start_of_old && open_brackets(new) > 0;
    }
    let in_mid_line = lost.len() > 1
        && !change.new.is_empty()
        && (is_blank(last.text)
            || lost[..lost.len() - 1].iter().any(|line| line.text.starts_with(last.text)));
    in_mid_line || source.file_type.is_code() && open_brackets(new) > open_brackets(old).max(0)
}

fn open_brackets(document: &Document<'_>) -> isize {
    let bytes = document.lines.iter().flat_map(|line| line.text.bytes());
    bytes
        .map(|byte| isize::from(b"([{".contains(&byte)) - isize::from(b")]}".contains(&byte)))
        .sum()
}

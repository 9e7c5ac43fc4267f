//! An agent's `edit` tool: old text to new text.

use std::iter::successors;

use crate::engine::{self, Hunk, Source};
use crate::text::{self, BOM, Document};
use crate::{EditTarget, Edited, Mismatch, Part, Problem, Refusal, placeholder};

/// Replaces `old` with `new`: its one occurrence, or with `all` every exact one.
///
/// `old` may be part of a line. If it is not there exactly, it is matched as whole lines, with the
/// same tolerance as a SEARCH block.
pub fn replace(target: EditTarget<'_>, old: &str, new: &str, all: bool) -> Result<Edited, Refusal> {
    crate::check_new_text(old)?;
    crate::check_new_text(new)?;
    let text = text::decode_lines(target)?;
    let document = Document::parse(text);
    let source = Source::new(target, &document);
    let [text, old, new] =
        [text, old, new].map(|text| text.trim_start_matches(BOM).replace("\r\n", "\n"));
    if old == new {
        let message = "The old and new text are the same, so there is nothing to change.";
        return Err(Refusal::Malformed(message.into()));
    }
    if old.is_empty() || !text.contains(&old) {
        let lines = [&old, &new].map(|text| text.lines().collect::<Vec<_>>());
        let hunk = Hunk::between(Part::OldText, &lines[0], &lines[1]);
        return Ok(crate::edited(target, engine::apply(&source, &[hunk])?));
    }
    let replaced = if all {
        if text.matches(&old).count().saturating_mul(new.len())
            > text.len() + 4 * crate::MAX_REPLY_BYTES
        {
            return Err(Refusal::ReplyTooLarge);
        }
        text.replace(&old, &new)
    } else {
        let at = only_occurrence(&text, &old)?;
        [&text[..at], &new, &text[at + old.len()..]].concat()
    };
    let (replaced, changes) = document.restyle(Document::parse(&replaced));
    placeholder::check(&source, &replaced.lines, &changes)?;
    Ok(crate::edited(target, replaced.render()))
}

/// Where `old`, which is in `text`, occurs once, or else once as whole lines.
fn only_occurrence(text: &str, old: &str) -> Result<usize, Refusal> {
    let places = occurrences(text, old);
    if let [only] = places[..] {
        return Ok(only);
    }
    let whole_lines = format!("\n{}\n", old.strip_suffix('\n').unwrap_or(old));
    if let [only] = occurrences(&format!("\n{text}\n"), &whole_lines)[..]
        && text.get(only..).is_some_and(|rest| rest.starts_with(old))
    {
        return Ok(only);
    }
    let lines = places.iter().map(|&at| text[..at].matches('\n').count() + 1).collect();
    let problem = Problem::Ambiguous(lines);
    Err(Refusal::NoMatch(vec![Mismatch { part: Part::OldText, problem, nearest: Vec::new() }]))
}

/// The first few places of `part`, overlapping ones too.
fn occurrences(text: &str, part: &str) -> Vec<usize> {
    let step = part.chars().next().map_or(1, char::len_utf8);
    let next = |&at: &usize| Some(at + step + text[at + step..].find(part)?);
    successors(text.find(part), next).take(engine::LISTED_PLACES).collect()
}

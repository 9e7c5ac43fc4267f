//! Removes the reasoning that some models put before their answer.

use super::blocks;
use super::fence::Fences;
use crate::Refusal;
use crate::engine::Source;
use crate::text::is_blank;

const TAGS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
];

/// The answer. Tags that are further in, or that the file itself has, are content.
pub(crate) fn strip<'a>(reply: &'a str, source: &Source<'_>) -> Result<&'a str, Refusal> {
    let first_old = source.document.lines.first().map(|line| line.text);
    let start = reply.trim_start_matches(crate::text::BOM).trim_start();
    let opened = TAGS.iter().find(|(open, _)| {
        start.starts_with(open) && !first_old.is_some_and(|line| line.starts_with(open))
    });
    let end = match opened {
        Some((_, close)) => {
            let end = closing_tag_end(reply, close);
            Some(end.ok_or_else(|| Refusal::CutOff("it ends while still reasoning".into()))?)
        }
        None => lone_closing_tag_end(reply, source),
    };
    let Some(end) = end else { return Ok(reply) };
    let mut lines = reply[end..].split_inclusive('\n');
    let blank_in_file = source.document.lines.iter().take_while(|line| is_blank(line.text)).count();
    let blank: Vec<&str> = lines.by_ref().take_while(|line| is_blank(line)).collect();
    let dropped = blank.len().saturating_sub(blank_in_file).max(1);
    Ok(&reply[end + blank.iter().take(dropped).map(|line| line.len()).sum::<usize>()..])
}

/// Reasoning may quote the tag, so one that starts or ends a line counts first.
fn closing_tag_end(reply: &str, close: &str) -> Option<usize> {
    let mut places = reply.match_indices(close).map(|(at, _)| (at, at + close.len()));
    let first = places.clone().next()?;
    let at_edge = |&(at, end): &(usize, usize)| {
        reply[..at].ends_with('\n') || reply[end..].starts_with(['\n', '\r', '`'])
    };
    Some(places.find(at_edge).unwrap_or(first).1)
}

/// Some servers put the opening tag in the prompt, so that the reply has only the closing one.
fn lone_closing_tag_end(reply: &str, source: &Source<'_>) -> Option<usize> {
    let (open, close) = TAGS[0];
    if !reply.contains(close) || source.has_line(close) {
        return None;
    }
    let (mut at, mut fences, mut in_block, mut in_string) = (0, Fences::default(), false, false);
    for line in reply.split_inclusive('\n') {
        if line.contains(open) {
            return None;
        }
        if line.trim_end() == close && fences.open.is_none() && !in_block && !in_string {
            return Some(at + close.len());
        }
        in_block = blocks::is_search_marker(line) || in_block && !blocks::is_replace_marker(line);
        in_string ^= line.matches("\"\"\"").count() % 2 == 1;
        if !in_block {
            fences.see(line);
        }
        at += line.len();
    }
    None
}

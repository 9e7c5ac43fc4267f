//! Removes the reasoning that some models put before their answer.

use super::fence::Fences;
use super::{blocks, chat};
use crate::Refusal;
use crate::engine::Source;
use crate::text::{BOM, filled, is_blank};

const TAGS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
];

/// The most passages of reasoning that are removed from one reply.
const MAX_PASSAGES: usize = 4;

/// The answer. Tags that are further in, or that the file itself has, are content.
pub(crate) fn strip<'a>(reply: &'a str, source: &Source<'_>) -> Result<&'a str, Refusal> {
    let mut answer = reply;
    for _ in 0..MAX_PASSAGES {
        let Some(close) = opened(answer, source) else { break };
        let end = closing_tag_end(answer, close)
            .ok_or_else(|| Refusal::CutOff("it ends while still reasoning".into()))?;
        answer = after(answer, end, source);
    }
    if answer.len() < reply.len() {
        return Ok(answer);
    }
    Ok(lone_closing_tag_end(reply, source).map_or(reply, |end| after(reply, end, source)))
}

/// The tag that closes the reasoning with which `reply` starts, a greeting aside.
fn opened(reply: &str, source: &Source<'_>) -> Option<&'static str> {
    let first_old = source.document.lines.first().map_or("", |line| line.text);
    let opening = filled(reply.trim_start_matches(BOM)).take(2);
    let start = opening.map(str::trim_start).find(|line| !chat::is_lead_in(line, source))?;
    let opens = |open| start.starts_with(open) && !first_old.starts_with(open);
    TAGS.into_iter().find_map(|(open, close)| opens(open).then_some(close))
}

/// What follows the tag that ends at `end`, less the blank lines that set it off.
fn after<'a>(reply: &'a str, end: usize, source: &Source<'_>) -> &'a str {
    let mut lines = reply[end..].split_inclusive('\n');
    let blank_in_file = source.document.lines.iter().take_while(|line| is_blank(line.text)).count();
    let blank: Vec<&str> = lines.by_ref().take_while(|line| is_blank(line)).collect();
    let dropped = blank.len().saturating_sub(blank_in_file).max(1);
    &reply[end + blank.iter().take(dropped).map(|line| line.len()).sum::<usize>()..]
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
        if let Some(before) = line.trim_end().strip_suffix(close)
            && (before.is_empty() || chat::is_sentence(before) && !source.has_line(line))
            && fences.open.is_none()
            && !(in_block || in_string)
        {
            return Some(at + before.len() + close.len());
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

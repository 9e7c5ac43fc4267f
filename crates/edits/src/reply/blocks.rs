//! Parses SEARCH/REPLACE blocks.

use super::fence::Fences;
use super::gutter;
use crate::engine::{Hunk, MAX_HUNKS, Source, too_many_hunks};
use crate::file_type::{path_line, same_file};
use crate::text::{BOM, indent_of, is_blank};
use crate::{Part, Refusal};

/// The most lines in one block that are weighed as its divider.
const MAX_DIVIDERS: usize = 32;

/// The number of marks in a marker line such as `<<<<<<< SEARCH`.
fn marker(line: &str, marks: [char; 2], word: &str) -> Option<usize> {
    let line = line.trim_start_matches(BOM).trim();
    let mark = line.chars().next().filter(|c| marks.contains(c))?;
    let rest = line.trim_start_matches(mark);
    let count = line.len() - rest.len();
    let rest = rest.trim_matches([' ', '>', ':']);
    // `--- search` is a diff's header, and `---- Search` a heading.
    let named = if mark == marks[0] {
        count >= 3 && rest.eq_ignore_ascii_case(word)
    } else {
        count >= 4 && rest == word
    };
    named.then_some(count)
}

pub(crate) fn is_search_marker(line: &str) -> bool {
    marker(line, ['<', '-'], "SEARCH").is_some()
}

pub(crate) fn is_replace_marker(line: &str) -> bool {
    marker(line, ['>', '+'], "REPLACE").is_some()
}

pub(crate) fn parse<'a>(reply: &'a str, source: &Source<'_>) -> Result<Vec<Hunk<'a>>, Refusal> {
    let mut hunks = Vec::new();
    let mut fences = Fences::default();
    let mut lines = reply.lines();
    let mut heading = None;
    while let Some(line) = lines.next() {
        let part = Part::Block(hunks.len() + 1);
        if is_search_marker(line) {
            if let Some(path) = heading
                .take()
                .and_then(path_line)
                .filter(|path| !same_file(path, source.target.path))
            {
                return Err(super::other_file(path, source));
            }
            if hunks.len() == MAX_HUNKS {
                return Err(too_many_hunks());
            }
            let body = body(&mut lines, part)?;
            let divider = divider(line, &body, part, source)?;
            hunks.push(hunk(part, &body[..divider], &body[divider + 1..], source));
        } else if is_replace_marker(line) {
            return Err(malformed(part, "has no <<<<<<< SEARCH line"));
        } else if is_marker_start(line) && lines.clone().all(is_blank) {
            return Err(Refusal::CutOff(format!("{part} stops in its first line")));
        } else if !fences.see(line) && !is_blank(line) {
            heading = Some(line);
        }
    }
    fences.finish()?;
    Ok(hunks)
}

fn is_marker_start(line: &str) -> bool {
    let line = line.trim();
    let is_start = |mark| {
        line.starts_with(mark) && "SEARCH".starts_with(line.trim_start_matches(mark).trim_start())
    };
    is_start('<') || is_start('-') && line != "---" || matches!(line, "`" | "``")
}

fn malformed(part: Part, fault: &str) -> Refusal {
    Refusal::Malformed(format!(
        "{part} {fault}. A block is: <<<<<<< SEARCH, old lines, =======, new lines, >>>>>>> REPLACE."
    ))
}

/// The lines up to the closing marker.
fn body<'a>(lines: &mut std::str::Lines<'a>, part: Part) -> Result<Vec<&'a str>, Refusal> {
    let mut body = Vec::new();
    for line in lines {
        if is_replace_marker(line) {
            return Ok(body);
        }
        if is_search_marker(line) {
            return Err(malformed(part, "has no >>>>>>> REPLACE line"));
        }
        body.push(line);
    }
    Err(Refusal::CutOff(format!("{part} has no >>>>>>> REPLACE line")))
}

/// Which line divides old from new. Underlines and conflict markers look the same, so the file
/// decides: the old lines run on for as long as the file has them.
fn divider(
    opening: &str,
    body: &[&str],
    part: Part,
    source: &Source<'_>,
) -> Result<usize, Refusal> {
    let width = marker(opening, ['<', '-'], "SEARCH").unwrap_or(7);
    let length = |at: usize| body[at].trim().len();
    let is_rule = |&at: &usize| {
        ((5..=9).contains(&length(at)) || length(at) == width)
            && body[at].trim().bytes().all(|byte| byte == b'=')
            && indent_of(body[at]).len() <= indent_of(opening).len()
    };
    let mut rules: Vec<usize> = (0..body.len()).filter(is_rule).collect();
    if width == 7 && rules.iter().any(|&at| length(at) == width) {
        rules.retain(|&at| length(at) == width);
    }
    match rules[..] {
        [] => return Err(malformed(part, "has no ======= line")),
        [only] => return Ok(only),
        _ => {}
    }
    let unclear = || {
        malformed(
            part,
            "has several ======= lines, and the file does not show which one divides it",
        )
    };
    let in_file = |&&at: &&usize| {
        if at == 0 { source.document.is_blank() } else { source.reading_for(&body[..at]).is_some() }
    };
    let at = *rules
        .iter()
        .take(MAX_DIVIDERS)
        .take_while(|at| **at == 0 || in_file(at))
        .last()
        .filter(in_file)
        .ok_or_else(unclear)?;
    let more_follow = rules.last() != Some(&at);
    let file_goes_on = source.reading_for(&body[..=at]).is_some();
    // A spare divider must not end up in the file as if it were an underline.
    let is_spare = |&rule: &usize| {
        rule > at
            && !source.has_line(body[rule])
            && (source.file_type.is_code() || rule + 1 == body.len() || rule == at + 1)
    };
    if more_follow && file_goes_on || rules.iter().any(is_spare) {
        return Err(unclear());
    }
    Ok(at)
}

fn hunk<'a>(part: Part, old: &[&'a str], new: &[&'a str], source: &Source<'_>) -> Hunk<'a> {
    if source.document.lines.is_empty() && old.iter().all(|line| is_blank(line)) {
        return Hunk::between(part, &[], new);
    }
    let without_numbers = || {
        let bare_old = gutter::strip(old).filter(|_| source.reading_for(old).is_none())?;
        let numbered = new.iter().any(|line| gutter::is_numbered(line));
        let bare_new = if numbered { gutter::strip(new)? } else { new.to_vec() };
        Some(Hunk::between(part, &bare_old, &bare_new))
    };
    without_numbers().unwrap_or_else(|| Hunk::between(part, old, new))
}

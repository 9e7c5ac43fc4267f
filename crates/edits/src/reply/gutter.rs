//! Line numbers that a model copied from a listing.

use crate::text::is_blank;

/// What listings put between the number and the line.
const SEPARATORS: [&str; 6] = [" | ", "| ", "|", "\t", "→", ": "];

fn split<'a>(line: &'a str, separator: &str) -> Option<(usize, &'a str)> {
    let line = line.trim_start_matches(' ');
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = line[..line.len() - rest.len()].parse().ok()?;
    let text =
        rest.strip_prefix(separator).or_else(|| (rest == separator.trim_end()).then_some(""))?;
    Some((number, text))
}

pub(crate) fn is_numbered(line: &str) -> bool {
    SEPARATORS.iter().any(|separator| {
        split(line, separator)
            .is_some_and(|_| !line.trim().bytes().all(|byte| byte.is_ascii_digit()))
    })
}

pub(crate) fn is_on_most(lines: &[&str]) -> bool {
    lines.iter().filter(|line| is_numbered(line)).count() * 2 > lines.len()
}

/// Whether the numbers are keys, as in `404: "gone",`. A listing has one on its first line, or
/// counts from the top of the file.
pub(crate) fn is_keyed_table(lines: &[&str]) -> bool {
    let is_key = |line: &&str| split(line, ": ").is_some_and(|(number, _)| number > 2);
    lines.iter().find(|line| !is_blank(line)).is_some_and(|line| !is_numbered(line))
        && lines.iter().filter(|line| is_numbered(line)).all(is_key)
}

/// The lines without their numbers, if all have one and they count up by one.
pub(crate) fn strip<'a>(lines: &[&'a str]) -> Option<Vec<&'a str>> {
    SEPARATORS.iter().find_map(|separator| {
        let (first, _) = split(lines.first()?, separator)?;
        let text = |(offset, line): (usize, &&'a str)| {
            split(line, separator)
                .filter(|(number, _)| number.checked_sub(offset) == Some(first))
                .map(|(_, text)| text)
        };
        lines.iter().enumerate().map(text).collect()
    })
}

//! Reads the rows of one hunk. Its header's counts are evidence, never authority.

use crate::Refusal;
use crate::engine::{Hunk, Reading, Row, Sign, Source};
use crate::text::{excerpt, indent_of, is_blank};

/// How many lines a hunk has on each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub old: usize,
    pub new: usize,
}

impl Counts {
    pub fn of(lines: &[&str]) -> Self {
        lines.iter().fold(Self::default(), |counts, line| counts.with(line))
    }

    fn with(self, line: &str) -> Self {
        let old = self.old + usize::from(!line.starts_with(['+', '\\']));
        Self { old, new: self.new + usize::from(!line.starts_with(['-', '\\'])) }
    }
}

/// The lines from a hunk's header to the next header, closing fence or end of the reply.
pub(super) struct Body<'a, 'b> {
    pub lines: &'b [&'a str],
    pub counts: Option<Counts>,
    /// Whether a fence or envelope shows where the patch ends.
    pub enclosed: bool,
    /// Whether any hunk of the patch has an unchanged line with no space before it.
    pub has_bare_context: bool,
    pub is_last: bool,
    pub ends_in_newline: bool,
}

/// Whether `line` is a line of the file with no sign before it.
pub(super) fn is_bare_context(line: &str, source: &Source<'_>) -> bool {
    !line.starts_with([' ', '+', '-', '@', '`', '~', '\\'])
        && !is_blank(line)
        && source.has_line(line)
}

/// Whether `line`, met among prose, must be a row of a hunk and not an item of a list.
pub(super) fn is_change(line: &str, source: &Source<'_>) -> bool {
    match line.split_at_checked(1) {
        Some(("+", _)) => true,
        Some(("-", rest)) => rest.contains(char::is_alphanumeric) && source.has_line(rest),
        _ => false,
    }
}

/// Fills in `hunk`, and gives the number of lines that it took. Prose may follow them.
pub(super) fn read<'a>(
    body: &Body<'a, '_>,
    hunk: &mut Hunk<'a>,
    source: &Source<'_>,
) -> Result<usize, Refusal> {
    let taken = extent(body, hunk, source)?;
    let mut lines = &body.lines[..taken];
    // Empty lines at the end are spacing, unless the header counts them.
    let filled = lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
    let mut seen = Counts::of(&lines[..filled]);
    let spacing = body.counts.and_then(|counts| {
        let missing =
            counts.old.checked_sub(seen.old).filter(|missing| filled + missing <= taken)?;
        (counts.new == seen.new + missing).then_some(missing)
    });
    lines = &lines[..filled + spacing.unwrap_or(0)];
    seen = Counts::of(lines);

    for line in lines {
        let row = match line.split_at_checked(1) {
            Some(("+", text)) => Row::new(Sign::Add, text),
            Some(("-", text)) => Row::new(Sign::Remove, text),
            Some((" ", text)) => Row::new(Sign::Keep, text),
            Some(("\\", _)) if is_newline_note(line) => {
                hunk.at_end_of_file = true;
                match hunk.rows.last().map(|row| row.sign) {
                    Some(Sign::Add) => hunk.final_newline = Some(false),
                    Some(Sign::Remove) => hunk.final_newline = hunk.final_newline.or(Some(true)),
                    _ => {}
                }
                continue;
            }
            None if line.is_empty() && source.document.lines.is_empty() => Row::new(Sign::Add, ""),
            _ => Row::new(Sign::Keep, line),
        };
        hunk.rows.push(row);
    }
    restore_first_column(body, hunk, source)?;
    // With no old line to check it against, a line number counts only if the header agrees.
    if seen.old == 0 && body.counts.is_none_or(|counts| counts.old != 0) {
        hunk.old_start = None;
    }
    if body.is_last && taken == body.lines.len() && !body.enclosed {
        check_end(body, seen, hunk, source)?;
    }
    Ok(taken)
}

fn is_newline_note(line: &str) -> bool {
    line.starts_with("\\ ") || line.starts_with("\\No newline")
}

/// How many lines are rows.
fn extent(body: &Body<'_, '_>, hunk: &Hunk<'_>, source: &Source<'_>) -> Result<usize, Refusal> {
    let (mut seen, mut complete) = (Counts::default(), false);
    for (at, line) in body.lines.iter().enumerate() {
        let after_gap = at > 0 && body.lines[at - 1].is_empty();
        let has_sign =
            line.is_empty() || line.starts_with([' ', '+', '-']) || is_newline_note(line);
        let is_bullet =
            line.starts_with("- ") && after_gap && complete && !source.has_line(&line[1..]);
        if is_bullet && !body.enclosed {
            return Ok(at);
        }
        if !has_sign && !source.has_line(line) && line.trim() != "..." {
            if body.is_last && at + 1 == body.lines.len() && line.starts_with(['@', '\\']) {
                return Err(Refusal::CutOff("it ends in a header".into()));
            }
            if complete || after_gap && !body.enclosed {
                return Ok(at);
            }
            return Err(Refusal::Malformed(format!(
                "{} has the line `{}`, which is not in the file. Start each line with a space, - or +.",
                hunk.part,
                excerpt(line)
            )));
        }
        seen = seen.with(line);
        complete = Some(seen) == body.counts || complete && line.is_empty();
    }
    Ok(body.lines.len())
}

/// If unchanged lines came without their leading space, the first column is indentation.
fn restore_first_column<'a>(
    body: &Body<'a, '_>,
    hunk: &mut Hunk<'a>,
    source: &Source<'_>,
) -> Result<(), Refusal> {
    let fits = |hunk: &Hunk<'_>| {
        let old = hunk.old_lines();
        hunk.old_start.is_some_and(|start| source.matches_at(start, &old, Reading::TrailingSpace))
            || [Reading::Exact, Reading::TrailingSpace]
                .iter()
                .any(|&reading| source.find(&old, reading).next().is_some())
    };
    if hunk.lines(Sign::Keep).all(is_blank) || fits(hunk) {
        return Ok(());
    }
    let mut whole = hunk.clone();
    for (row, line) in
        whole.rows.iter_mut().zip(body.lines.iter().filter(|line| !is_newline_note(line)))
    {
        if row.sign == Sign::Keep {
            row.text = line;
        }
    }
    let unclear =
        Refusal::Malformed(format!("In {}, start each unchanged line with a space.", hunk.part));
    if !fits(&whole) {
        // A looser match would take the lost column for a shift, and misplace every new line.
        let misleads = body.has_bare_context && source.reading_for(&hunk.old_lines()).is_some();
        return if misleads { Err(unclear) } else { Ok(()) };
    }
    // An insertion that is one column short throughout, as with a comment's ` * ` lines, looks
    // the same. What its first new line lines up with tells the two apart.
    let depth = |line: &str| (!is_blank(line)).then(|| indent_of(line).len());
    let lines_up = |hunk: &Hunk<'_>| {
        let first_added = hunk.lines(Sign::Add).find_map(depth);
        hunk.lines(Sign::Keep).filter_map(depth).any(|kept| Some(kept) == first_added)
    };
    if !body.has_bare_context && hunk.lines(Sign::Remove).all(is_blank) && lines_up(hunk) {
        return if lines_up(&whole) { Err(unclear) } else { Ok(()) };
    }
    *hunk = whole;
    Ok(())
}

/// Looks for signs of a cut in a last hunk that nothing closes.
fn check_end(
    body: &Body<'_, '_>,
    seen: Counts,
    hunk: &mut Hunk<'_>,
    source: &Source<'_>,
) -> Result<(), Refusal> {
    let cut = |how: &str| Err(Refusal::CutOff(format!("{} {how}", hunk.part)));
    let Some(last) = hunk.rows.last().filter(|_| !hunk.changes_nothing()) else {
        return cut("has no changed line");
    };
    let complete = body.counts == Some(seen);
    let short =
        body.counts.filter(|counts| !complete && counts.old >= seen.old && counts.new >= seen.new);
    if !body.ends_in_newline {
        let noted = body
            .lines
            .last()
            .is_some_and(|line| line.ends_with("at end of file") && is_newline_note(line));
        let ends_in_context = last.sign == Sign::Keep && !is_blank(last.text) && short.is_none();
        let in_note = !noted && body.lines.last().is_some_and(|line| is_newline_note(line));
        if in_note || !(noted || ends_in_context || complete && last.sign != Sign::Add) {
            return cut("stops in the middle of a line");
        }
    }
    let Some(counts) = short else { return Ok(()) };
    if last.sign != Sign::Keep
        && counts.old == seen.old
        && !hunk.at_end_of_file
        && !source.document.lines.is_empty()
    {
        return cut("is shorter than its header says");
    }
    let is_context = |row: &&Row<'_>| row.sign == Sign::Keep;
    let leading = hunk.rows.iter().take_while(is_context).count();
    let trailing = hunk.rows.iter().rev().take_while(is_context).count();
    let lacks_only_context = counts.old - seen.old == counts.new - seen.new;
    // With no context at all, the removed lines come first, so a cut would not leave them short.
    let has_no_context = leading == 0 && last.sign == Sign::Add && hunk.old_start != Some(0);
    hunk.maybe_cut =
        trailing == 0 && !has_no_context || trailing < leading.min(3) && !lacks_only_context;
    Ok(())
}

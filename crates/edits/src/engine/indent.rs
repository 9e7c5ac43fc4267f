//! Gives new lines the file's indentation.

use std::borrow::Cow;

use foldhash::HashMap;

use super::locate::locate;
use super::{Hunk, Sign, Source};
use crate::text::{indent_of, is_blank};

/// How the file as a whole is indented.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    tab_lines: usize,
    space_lines: usize,
    /// The commonest step, in spaces, from one line to the next.
    step: usize,
}

impl Style {
    fn of(source: &Source<'_>) -> Self {
        *source.indent_style.get_or_init(|| {
            let (mut tab_lines, mut space_lines, mut steps, mut previous) = (0, 0, [0_usize; 9], 0);
            for line in source.document.lines.iter().filter(|line| !is_blank(line.text)) {
                let indent = indent_of(line.text);
                tab_lines += usize::from(indent.starts_with('\t'));
                space_lines += usize::from(indent.starts_with("  "));
                if let Some(count) = steps.get_mut(indent.len().saturating_sub(previous)) {
                    *count += 1;
                }
                previous = indent.len();
            }
            let step = [8, 3, 2, 4].into_iter().max_by_key(|&step| steps[step]).unwrap_or(4);
            Self { tab_lines, space_lines, step }
        })
    }
}

/// One rule that turns the reply's indentation into the file's.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shift<'a> {
    /// Take one prefix off and put another on. At most one of the two is not empty.
    Prefix { off: &'a str, on: &'a str },
    /// Count columns, with tabs of this width, move by some, and write tabs or spaces.
    Columns { tab_width: usize, by: isize, tabs: bool },
}

impl Shift<'_> {
    fn apply(self, indent: &str) -> Option<String> {
        match self {
            Self::Prefix { off, on } => Some([on, indent.strip_prefix(off)?].concat()),
            Self::Columns { tab_width, by, tabs } => {
                let width = columns(indent, tab_width).checked_add_signed(by)?;
                let tab_count = if tabs { width / tab_width } else { 0 };
                Some("\t".repeat(tab_count) + &" ".repeat(width - tab_count * tab_width))
            }
        }
    }
}

fn columns(indent: &str, tab_width: usize) -> usize {
    indent.bytes().map(|byte| if byte == b'\t' { tab_width } else { 1 }).sum()
}

/// The exchange of tabs and spaces that some hunk shows, if another has no indented old line.
pub(super) fn swap(source: &Source<'_>, hunks: &[Hunk<'_>]) -> Option<Shift<'static>> {
    let is_flat = |line: &str| is_blank(line) || indent_of(line).is_empty();
    let (flat, telling): (Vec<_>, Vec<_>) =
        hunks.iter().partition(|hunk| hunk.old_lines().into_iter().all(is_flat));
    flat.iter().find(|hunk| !hunk.lines(Sign::Add).all(is_flat))?;
    telling.into_iter().find_map(|hunk| {
        let pairs = pairs(source, hunk, locate(source, hunk).ok()?);
        pairs.iter().find(|(reply, file)| reply != file)?;
        match explain(source, &pairs, &[])? {
            Shift::Columns { tab_width, tabs, .. } => {
                Some(Shift::Columns { tab_width, by: 0, tabs })
            }
            Shift::Prefix { .. } => None,
        }
    })
}

fn pairs<'a>(source: &Source<'a>, hunk: &Hunk<'a>, start: usize) -> Vec<Pair<'a>> {
    let old = hunk.old_lines().into_iter().zip(start..).filter(|(line, _)| !is_blank(line));
    old.map(|(line, at)| (indent_of(line), indent_of(source.line(at)))).collect()
}

/// The hunk's added lines as they belong in the file, or `None` if no one rule explains the
/// indentation of its old lines, which are at `start`.
pub(super) fn added_lines<'a>(
    source: &Source<'_>,
    hunk: &Hunk<'a>,
    start: usize,
    swap: Option<Shift<'static>>,
) -> Option<Vec<Cow<'a, str>>> {
    let pairs = pairs(source, hunk, start);
    let added: Vec<&str> =
        hunk.lines(Sign::Add).filter(|line| !is_blank(line)).map(indent_of).collect();
    let shift = if added.is_empty() {
        None
    } else if pairs.iter().all(|(reply, file)| reply == file) {
        let is_flat = pairs.iter().all(|(_, file)| file.is_empty());
        swap.filter(|_| is_flat).or_else(|| required_shift(source, hunk))
    } else {
        // Only the old lines lost their indentation, or the new ones are meant to go deeper.
        let keeps_nothing = hunk.lines(Sign::Keep).all(is_blank);
        if keeps_nothing && added[0] == pairs[0].1 && added[0] != pairs[0].0 {
            return None;
        }
        Some(explain(source, &pairs, &added)?)
    };
    let rewrite = |line: Cow<'a, str>| match shift.filter(|_| !is_blank(&line)) {
        None => Some(line),
        Some(shift) => {
            let indent = indent_of(&line);
            // An old line at the same depth shows the file's own mix of tabs and spaces.
            let model = pairs.iter().take(64).find(|(reply, _)| *reply == indent);
            let new = model.map(|(_, file)| (*file).to_owned()).or_else(|| shift.apply(indent))?;
            Some((new + &line[indent.len()..]).into())
        }
    };
    corrected(source, hunk, start).into_iter().map(rewrite).collect()
}

/// The hunk's added lines. One that repeats a misquoted old line gets the file's text.
fn corrected<'a>(source: &Source<'_>, hunk: &Hunk<'a>, start: usize) -> Vec<Cow<'a, str>> {
    let old = hunk.old_lines().into_iter().zip(start..).map(|(line, at)| (line, source.line(at)));
    let is_misquoted = |&(line, real): &(&str, &str)| {
        if is_blank(line) {
            !line.is_empty() && real.is_empty()
        } else {
            !real.trim_start().starts_with(line.trim_start())
        }
    };
    let misquoted: HashMap<&str, &str> = old.filter(is_misquoted).collect();
    let correct = |line: &'a str| match misquoted.get(line) {
        Some(&"") => "".into(),
        Some(real) => [indent_of(line), real.trim_start()].concat().into(),
        None => line.into(),
    };
    hunk.lines(Sign::Add).map(correct).collect()
}

/// An old line's indentation in the reply, and in the file.
type Pair<'a> = (&'a str, &'a str);

fn explain<'a>(source: &Source<'_>, pairs: &[Pair<'a>], added: &[&'a str]) -> Option<Shift<'a>> {
    let style = Style::of(source);
    let in_reply = || pairs.iter().map(|pair| pair.0).chain(added.iter().copied());
    let reply_tabs = in_reply().any(|indent| indent.contains('\t'));
    let file_tabs = pairs.iter().any(|pair| pair.1.contains('\t'))
        || pairs.iter().all(|pair| pair.1.is_empty()) && style.tab_lines > style.space_lines;

    let (reply, file) = pairs[0];
    let prefix = [(reply.strip_suffix(file), Some("")), (Some(""), file.strip_suffix(reply))]
        .into_iter()
        .find_map(|(off, on)| Some(Shift::Prefix { off: off?, on: on? }))
        .filter(|shift| {
            pairs.iter().all(|(reply, file)| shift.apply(reply).as_deref() == Some(file))
        });
    if let Some(shift) = prefix {
        let shifted: Vec<String> =
            added.iter().map(|indent| shift.apply(indent)).collect::<Option<_>>()?;
        let foreign = if file_tabs {
            !reply_tabs
                && pairs.iter().all(|pair| !pair.1.contains(' '))
                && shifted.iter().any(|indent| indent.contains(' '))
                && added.iter().all(|indent| indent.len() % 4 == 0)
        } else {
            style.tab_lines == 0 && shifted.iter().any(|indent| indent.contains('\t'))
        };
        if !foreign {
            return (file_tabs || !may_be_rescaled(pairs, added, &shifted, style.step))
                .then_some(shift);
        }
    }
    if !reply_tabs && !file_tabs {
        return None;
    }
    let steps_by_four =
        in_reply().all(|indent| indent.len() % 4 == 0) && in_reply().any(|indent| indent != reply);
    let widths = if file_tabs { [4, 8, 2, 3] } else { [style.step, 4, 2, 8] };
    let fits = widths.into_iter().filter_map(|tab_width| {
        let gap = |(reply, file): &Pair<'_>| {
            columns(file, tab_width) as isize - columns(reply, tab_width) as isize
        };
        let by = gap(&pairs[0]);
        let plausible = !(file_tabs && tab_width == 2 && steps_by_four);
        (plausible && pairs.iter().all(|pair| gap(pair) == by)).then_some((tab_width, by))
    });
    let (tab_width, by) = fits.min_by_key(|&(_, by)| by != 0)?;
    Some(Shift::Columns { tab_width, by, tabs: file_tabs })
}

/// Whether the reply may use another indentation width, so that a shift would misplace new lines.
fn may_be_rescaled(pairs: &[Pair<'_>], added: &[&str], shifted: &[String], step: usize) -> bool {
    let (reply, file) = (pairs[0].0.len(), pairs[0].1.len());
    if reply == 0 || file == 0 || pairs.iter().any(|pair| pair.0.len() != reply) {
        return false;
    }
    let scales = added.iter().all(|indent| (indent.len() * file).is_multiple_of(reply * step));
    let off_grid = shifted.iter().any(|indent| !indent.len().is_multiple_of(step));
    let skips_levels = reply == 2 * file && added.iter().any(|indent| indent.len() != reply);
    scales && (off_grid || skips_levels)
}

/// A reply that quotes the file's indentation exactly is taken at its word, except where the
/// language leaves no choice: recipes and Go take tabs, and Python cannot mix them with spaces.
fn required_shift(source: &Source<'_>, hunk: &Hunk<'_>) -> Option<Shift<'static>> {
    let new = hunk.new_lines();
    let pair = new.windows(2).find(|pair| !indent_of(pair[1]).is_empty())?;
    let (opener, indent, file_type) = (pair[0], indent_of(pair[1]), &source.file_type);
    let opens = |words: &[&str]| words.iter().any(|word| opener.starts_with(word));
    if indent == "\t" && file_type.is_python() && opens(&["def ", "async def ", "class "]) {
        let Style { tab_lines, space_lines, step } = Style::of(source);
        return (tab_lines == 0 && space_lines > 0).then_some(Shift::Columns {
            tab_width: step,
            by: 0,
            tabs: false,
        });
    }
    let is_rule = opener.contains(':') && !opener.contains('=') && !opener.ends_with('\\');
    let needs_tabs =
        file_type.is_makefile() && is_rule || file_type.has_tag("go") && opens(&["func ", "type "]);
    (indent == "    " && needs_tabs && Style::of(source).space_lines == 0)
        .then_some(Shift::Columns { tab_width: 4, by: 0, tabs: true })
}

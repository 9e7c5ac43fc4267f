//! Shows a model the real lines that it most likely meant. Nothing here decides where an edit goes.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use super::{Hunk, Reading, Source};
use crate::text::{excerpt, is_blank};
use crate::{Mismatch, Problem};

const SHOWN_LINES: usize = 12;
/// A line that is commoner than this says nothing about the place.
const COMMON: usize = 32;

pub(super) fn describe(source: &Source<'_>, hunk: &Hunk<'_>, problem: Problem) -> Mismatch {
    let old = hunk.old_lines();
    let (problem, shown) = match problem {
        Problem::NotFound(_) => not_found(source, hunk, &old),
        Problem::Indentation => {
            let start = likeliest_start(source, &old).unwrap_or(0);
            (problem, numbered(source, start..start + old.len()))
        }
        Problem::Ambiguous(ref lines) => {
            let around = |&line: &usize| numbered(source, line.saturating_sub(3)..line);
            let mut shown: Vec<_> = lines.iter().take(3).flat_map(around).collect();
            shown.sort();
            shown.dedup();
            (problem, shown)
        }
        _ => (problem, Vec::new()),
    };
    Mismatch { part: hunk.part, problem, nearest: shown }
}

fn not_found(
    source: &Source<'_>,
    hunk: &Hunk<'_>,
    old: &[&str],
) -> (Problem, Vec<(usize, String)>) {
    let new = hunk.new_lines();
    if new.iter().any(|line| line.contains(char::is_alphanumeric))
        && let [at] = source.find(&new, Reading::Exact).take(2).collect::<Vec<_>>()[..]
        && hunk.lines(super::Sign::Add).next().is_some()
    {
        return (Problem::AlreadyApplied(at + 1), numbered(source, at..at + new.len()));
    }
    let start = likeliest_start(source, old);
    let differs = |&row: &usize| {
        start.is_none_or(|start| {
            !source.matches_at(start + row, &old[row..=row], Reading::Typography)
        })
    };
    let row = (0..old.len()).find(differs).unwrap_or(0);
    let shown =
        start.map(|start| numbered(source, (start + row).saturating_sub(3)..start + old.len() + 2));
    let line = old.get(row).map_or_else(String::new, |line| excerpt(line.trim()));
    (Problem::NotFound(line), shown.unwrap_or_default())
}

/// The start on which most of `old` agrees, or else the one that shares most words with it.
fn likeliest_start(source: &Source<'_>, old: &[&str]) -> Option<usize> {
    let mut votes: HashMap<usize, usize> = HashMap::default();
    for (row, line) in
        old.iter().enumerate().filter(|(_, line)| line.contains(char::is_alphanumeric))
    {
        let places: Vec<usize> = source.find(&[line], Reading::Typography).take(COMMON).collect();
        for at in &places {
            *votes.entry(at.saturating_sub(row)).or_default() += COMMON / places.len();
        }
    }
    let voted = votes.into_iter().max_by_key(|&(start, votes)| (votes, Reverse(start)));
    voted.map(|(start, _)| start).or_else(|| {
        let (row, line) = old.iter().enumerate().find(|(_, line)| !is_blank(line))?;
        let words: Vec<&str> = line
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .take(8)
            .collect();
        let shared = |at: usize| -> usize {
            words
                .iter()
                .filter(|word| source.line(at).contains(**word))
                .map(|word| word.len())
                .sum()
        };
        let (score, Reverse(at)) = (0..source.len()).map(|at| (shared(at), Reverse(at))).max()?;
        (score > 0).then(|| at.saturating_sub(row))
    })
}

fn numbered(source: &Source<'_>, lines: Range<usize>) -> Vec<(usize, String)> {
    let lines = lines.take(SHOWN_LINES).take_while(|&at| at < source.len());
    lines.map(|at| (at + 1, excerpt(source.line(at)))).collect()
}

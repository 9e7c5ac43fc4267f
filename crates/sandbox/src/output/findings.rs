//! Collects the lines that look like errors, in bounded memory, and chooses among them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::excerpt::readable;
use super::signs::{Sign, changes_subject, sign};

/// How many findings of each kind are held from the start of the output, and from its end.
const HELD: usize = 32;

/// How many lines may differ only in their numbers before more of them count as noise.
const ALIKE: usize = 3;

/// The lines after an error that are kept with it: they say where it is and what was expected.
const CONTEXT: usize = 8;

const SHOWN_BYTES: usize = 240;

#[derive(Clone)]
pub(super) struct Line {
    pub number: u64,
    pub text: String,
}

impl Line {
    fn new(number: u64, text: &str) -> Self {
        let text = text.trim();
        let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
        Self { number, text: if shown == text { text.into() } else { format!("{shown}…") } }
    }

    /// Its size in an excerpt, with its number.
    pub fn cost(&self) -> usize {
        self.text.len() + self.number.max(1).ilog10() as usize + 4
    }
}

struct Finding {
    line: Line,
    /// The same for lines that differ only in their numbers.
    shape: u64,
    context: Vec<Line>,
}

#[derive(Default)]
pub(super) struct Findings {
    /// Indexed by sign, strongest first.
    by_sign: [VecDeque<Finding>; 3],
    /// The sign whose newest finding still takes context.
    open: Option<Sign>,
}

impl Findings {
    pub fn see(&mut self, number: u64, line: &[u8]) {
        if line.len() < 3 {
            return;
        }
        let text = readable(line);
        let sign = sign(&text);
        let is_new = sign.is_some_and(|sign| self.add(sign, number, &text));
        if is_new && sign != Some(Sign::Mention) {
            self.open = sign;
        } else if self.open.is_some() && changes_subject(&text) {
            self.open = None;
        } else if let Some(finding) = self.open.and_then(|it| self.by_sign[it as usize].back_mut())
        {
            if text.contains(char::is_alphanumeric) {
                finding.context.push(Line::new(number, &text));
            }
            if finding.context.len() == CONTEXT {
                self.open = None;
            }
        }
    }

    fn add(&mut self, sign: Sign, number: u64, text: &str) -> bool {
        let letters = text.bytes().filter(|byte| !byte.is_ascii_digit());
        let shape =
            letters.fold(0, |hash: u64, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
        let held = &mut self.by_sign[sign as usize];
        if held.iter().filter(|finding| finding.shape == shape).count() >= ALIKE {
            return false;
        }
        if held.len() == 2 * HELD {
            held.remove(HELD);
        }
        held.push_back(Finding { line: Line::new(number, text), shape, context: Vec::new() });
        true
    }

    /// The most telling lines among those numbered `within`, in order, up to `budget` bytes.
    pub fn choose(&self, within: RangeInclusive<u64>, budget: usize) -> Vec<Line> {
        let [failures, errors, mentions] = self.by_sign.each_ref().map(|held| {
            let held: Vec<_> = held.iter().filter(|it| it.line.number <= *within.end()).collect();
            // The first error is the likeliest cause, and the last is what stopped the run.
            let from_both_ends = held.iter().zip(held.iter().rev()).flat_map(|(a, b)| [*a, *b]);
            from_both_ends.take(held.len()).collect::<Vec<_>>()
        });
        // Taken in turn, so that a flood of one kind cannot crowd out the other.
        let strong: Vec<&Finding> = (0..2 * HELD)
            .flat_map(|index| [failures.get(index), errors.get(index)])
            .filter_map(|finding| finding.copied())
            .collect();

        let (mut chosen, mut used) = (BTreeMap::new(), 0);
        let mut take = |line: &Line, limit: usize| {
            if within.contains(&line.number)
                && used + line.cost() <= limit
                && !chosen.contains_key(&line.number)
            {
                used += line.cost();
                chosen.insert(line.number, line.clone());
            }
        };
        strong.iter().for_each(|finding| take(&finding.line, budget / 2));
        mentions.iter().take(2).for_each(|finding| take(&finding.line, budget * 2 / 3));
        for finding in &strong {
            take(&finding.line, budget);
            finding.context.iter().for_each(|line| take(line, budget));
        }
        mentions.iter().take(10).for_each(|finding| take(&finding.line, budget));
        chosen.into_values().collect()
    }
}

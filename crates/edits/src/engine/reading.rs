//! When two lines count as the same.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

/// How much of a difference between two lines is forgiven, from none to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reading {
    Exact,
    TrailingSpace,
    Indentation,
    Typography,
}

impl Reading {
    pub const ALL: [Self; 4] =
        [Self::Exact, Self::TrailingSpace, Self::Indentation, Self::Typography];

    pub fn key(self, line: &str) -> Cow<'_, str> {
        match self {
            Self::Exact => line.into(),
            Self::TrailingSpace => line.trim_end().into(),
            Self::Typography if !line.is_ascii() || line.trim().contains('\t') => {
                fold(line.trim()).into()
            }
            Self::Indentation | Self::Typography => line.trim().into(),
        }
    }

    pub fn hash(self, line: &str) -> u64 {
        FixedState::default().hash_one(self.key(line))
    }
}

fn fold(line: &str) -> String {
    let mut plain = String::with_capacity(line.len());
    for c in line.chars() {
        match c {
            '\u{2018}'..='\u{201b}' => plain.push('\''),
            '\u{201c}'..='\u{201f}' => plain.push('"'),
            '\u{2010}'..='\u{2015}' | '\u{2212}' => plain.push('-'),
            '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => {
                plain.push(' ')
            }
            '\u{2026}' => plain.push_str("..."),
            '\t' => plain.push_str("    "),
            c => plain.push(c),
        }
    }
    plain
}

//! The file being edited, and the search for runs of lines in it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::EditTarget;
use crate::file_type::FileType;
use crate::text::Document;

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

    fn hash(self, line: &str) -> u64 {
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

/// Lists the places of each line, and compares a run of any length in constant time.
struct Index {
    /// For each line's hash, its first place and how many it has.
    first: HashMap<u64, (usize, usize)>,
    /// For each line, the next place with its hash, or the number of lines.
    next: Vec<usize>,
    /// The polynomial hash of the first `n` lines.
    prefixes: Vec<u64>,
}

const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

fn extend(prefix: u64, hash: u64) -> u64 {
    prefix.wrapping_mul(BASE).wrapping_add(hash)
}

impl Index {
    fn new(document: &Document<'_>, reading: Reading) -> Self {
        let hashes: Vec<u64> = document.lines.iter().map(|line| reading.hash(line.text)).collect();
        let mut first = HashMap::with_capacity_and_hasher(hashes.len(), Default::default());
        let mut next = vec![0; hashes.len()];
        for (at, &hash) in hashes.iter().enumerate().rev() {
            let (place, count) = first.entry(hash).or_insert((hashes.len(), 0));
            next[at] = std::mem::replace(place, at);
            *count += 1;
        }
        let mut prefixes = vec![0; hashes.len() + 1];
        for (at, &hash) in hashes.iter().enumerate() {
            prefixes[at + 1] = extend(prefixes[at], hash);
        }
        Self { first, next, prefixes }
    }
}

pub(crate) struct Source<'a> {
    pub target: EditTarget<'a>,
    pub document: &'a Document<'a>,
    pub file_type: FileType,
    indexes: [OnceCell<Index>; 4],
    pub(super) indent_style: OnceCell<super::indent::Style>,
}

impl<'a> Source<'a> {
    pub fn new(target: EditTarget<'a>, document: &'a Document<'a>) -> Self {
        let file_type = FileType::of(target.path);
        Self {
            target,
            document,
            file_type,
            indexes: Default::default(),
            indent_style: OnceCell::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.document.lines.len()
    }

    pub fn line(&self, at: usize) -> &'a str {
        self.document.lines[at].text
    }

    /// Whether the file has this line, white space aside.
    pub fn has_line(&self, line: &str) -> bool {
        self.find(&[line], Reading::Indentation).next().is_some()
    }

    pub fn matches_at(&self, start: usize, lines: &[&str], reading: Reading) -> bool {
        let here = self.document.lines.get(start..).and_then(|rest| rest.get(..lines.len()));
        here.is_some_and(|here| {
            here.iter().zip(lines).all(|(a, b)| reading.key(a.text) == reading.key(b))
        })
    }

    /// Where `lines` start, in order. This goes by hashes: confirm a place with `matches_at`.
    pub fn find(
        &self,
        lines: &[&str],
        reading: Reading,
    ) -> impl Iterator<Item = usize> + use<'_, 'a> {
        let index =
            self.indexes[reading as usize].get_or_init(|| Index::new(self.document, reading));
        let (mut wanted, mut scale) = (0, 1_u64);
        // Only the places of the rarest line need a look.
        let (mut fewest, mut first, mut offset) = (usize::MAX, self.len(), 0);
        for (at, line) in lines.iter().enumerate() {
            let hash = reading.hash(line);
            (wanted, scale) = (extend(wanted, hash), scale.wrapping_mul(BASE));
            let (place, count) = index.first.get(&hash).copied().unwrap_or((self.len(), 0));
            if count < fewest {
                (fewest, first, offset) = (count, place, at);
            }
        }
        let length = lines.len();
        std::iter::successors(Some(first), |&at| index.next.get(at).copied())
            .take_while(|&at| at < index.next.len())
            .filter_map(move |at| at.checked_sub(offset))
            .filter(move |&start| {
                let before = index.prefixes[start].wrapping_mul(scale);
                index
                    .prefixes
                    .get(start + length)
                    .is_some_and(|end| end.wrapping_sub(before) == wanted)
            })
    }

    /// The strictest reading under which `lines` are in the file.
    pub fn reading_for(&self, lines: &[&str]) -> Option<Reading> {
        Reading::ALL.into_iter().find(|&reading| self.find(lines, reading).next().is_some())
    }
}

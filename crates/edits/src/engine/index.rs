//! Tables that keep a search for lines from reading the whole file.

use super::Reading;
use crate::text::Document;

/// Where each line may be, under any reading.
///
/// One small table serves them all, since lines that are the same under a strict reading are the
/// same under the loosest. Different lines may share a bucket, so a place is only a candidate.
pub(super) struct Places {
    buckets: Vec<Bucket>,
    /// For each line, the next one in its bucket.
    next: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Bucket {
    first: u32,
    pub count: u32,
}

impl Places {
    pub fn new(document: &Document<'_>) -> Self {
        let length = document.lines.len();
        let buckets = vec![Bucket::default(); length.next_power_of_two()];
        let mut places = Self { buckets, next: Vec::new() };
        // Hashing first lets the writes to scattered buckets overlap.
        places.next = document.lines.iter().map(|line| places.slot(line.text) as u32).collect();
        for (at, link) in places.next.iter_mut().enumerate().rev() {
            let bucket = &mut places.buckets[*link as usize];
            *link = std::mem::replace(&mut bucket.first, at as u32);
            bucket.count += 1;
        }
        places
    }

    fn slot(&self, line: &str) -> usize {
        Reading::Typography.hash(line) as usize & (self.buckets.len() - 1)
    }

    pub fn bucket(&self, line: &str) -> Bucket {
        self.buckets[self.slot(line)]
    }

    /// The lines in `bucket`, in order.
    pub fn lines(&self, bucket: Bucket) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(bucket.first), |&at| self.next.get(at as usize).copied())
            .take(bucket.count as usize)
            .map(|at| at as usize)
    }
}

/// The polynomial hash of each prefix of the file, which compares a run of any length at once.
pub(super) struct RunHashes {
    reading: Reading,
    prefixes: Vec<u64>,
}

const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

fn extend(prefix: u64, hash: u64) -> u64 {
    prefix.wrapping_mul(BASE).wrapping_add(hash)
}

impl RunHashes {
    pub fn new(document: &Document<'_>, reading: Reading) -> Self {
        let mut prefixes = vec![0; document.lines.len() + 1];
        for (at, line) in document.lines.iter().enumerate() {
            prefixes[at + 1] = extend(prefixes[at], reading.hash(line.text));
        }
        Self { reading, prefixes }
    }

    /// A test of whether the run that begins at a line has the hash of `lines`.
    pub fn matcher(&self, lines: &[&str]) -> impl Fn(usize) -> bool + use<'_> {
        let wanted = lines.iter().map(|line| self.reading.hash(line)).fold(0, extend);
        let (length, scale) = (lines.len(), BASE.wrapping_pow(lines.len() as u32));
        move |start| {
            let before = self.prefixes[start].wrapping_mul(scale);
            self.prefixes.get(start + length).is_some_and(|end| end.wrapping_sub(before) == wanted)
        }
    }
}

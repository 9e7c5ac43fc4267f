//! A three-way merge of lines.

use std::ops::Range;

use crate::align;
use crate::text::raw_lines;

/// Combines two changes to `base`.
///
/// Gives `None` if they differ on the same or adjacent lines, as git does, or if both changed a
/// binary file. A change that both sides made is taken once.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if ours == theirs || theirs == base {
        return Some(ours.to_vec());
    }
    if ours == base {
        return Some(theirs.to_vec());
    }
    if [base, ours, theirs].iter().any(|bytes| bytes.contains(&0)) {
        return None;
    }
    let base = raw_lines(base);
    let sides = [raw_lines(ours), raw_lines(theirs)];
    let mut edits: Vec<(Range<usize>, &[&[u8]])> = Vec::new();
    for side in &sides {
        let changes = align::changes(&base, side);
        edits.extend(changes.into_iter().map(|change| (change.old, &side[change.new])));
    }
    edits.sort_by_key(|(old, _)| (old.start, old.end));
    edits.dedup();
    if edits.windows(2).any(|pair| pair[1].0.start <= pair[0].0.end) {
        return None;
    }
    let mut merged: Vec<&[u8]> = Vec::new();
    let mut at = 0;
    for (old, new) in edits {
        merged.extend(&base[at..old.start]);
        merged.extend(new);
        at = old.end;
    }
    merged.extend(&base[at..]);
    Some(merged.concat())
}

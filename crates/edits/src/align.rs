//! Finds the runs of lines in which two texts differ, in near-linear time on any input.
//!
//! Myers's search gives a shortest answer while the texts are close. Past a fixed effort, lines
//! that occur once in each text pin the two together, and the search runs between the pins,
//! settling for its best partial path whenever the effort is spent again. No clock is read, so one
//! input always gives one answer.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;

/// The most insertions and deletions that one search explores.
const EFFORT: usize = 256;

/// The `old` lines give way to the `new` lines. One of the two may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The changes in order, with at least one common line between any two.
pub(crate) fn changes<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Change> {
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tails = old[head..].iter().rev().zip(new[head..].iter().rev());
    let tail = tails.take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[head..old.len() - tail], &new[head..new.len() - tail]);

    let mut common = Vec::new();
    if search(old, new, (0, 0), &mut common) != (old.len(), new.len()) {
        common = common_between_pins(old, new);
    }
    let mut changes = Vec::new();
    let (mut x, mut y) = (0, 0);
    for (next_x, next_y) in common.into_iter().chain([(old.len(), new.len())]) {
        if (x, y) != (next_x, next_y) {
            changes.push(Change { old: head + x..head + next_x, new: head + y..head + next_y });
        }
        (x, y) = (next_x + 1, next_y + 1);
    }
    changes
}

type Point = (usize, usize);

/// Extends `common` from `from` towards the ends of both texts, and gives the point reached.
fn search<T: Eq>(old: &[T], new: &[T], from: Point, common: &mut Vec<Point>) -> Point {
    let (a, b) = (&old[from.0..], &new[from.1..]);
    if a.is_empty() || b.is_empty() {
        return (old.len(), new.len());
    }
    // Row `cost`, column `deletions`: how far into `a` such a path gets. A path may run off an
    // edge, where nothing matches, so that it never beats one that stays inside.
    let mut rows: Vec<usize> = Vec::new();
    let row = |cost: usize| cost * (cost + 1) / 2;
    let entry = |rows: &[usize], cost: usize, deletions: usize| {
        let Some(before) = cost.checked_sub(1).map(row) else { return (0, 0) };
        let by_deleting = deletions.checked_sub(1).map(|d| (rows[before + d] + 1, d));
        let by_inserting = (deletions < cost).then(|| (rows[before + deletions], deletions));
        by_deleting.max(by_inserting).unwrap_or_default()
    };
    let (mut best, mut best_progress) = ((0, 0), 0);
    'search: for cost in 0..=EFFORT {
        for deletions in 0..=cost {
            let (mut x, _) = entry(&rows, cost, deletions);
            let mut y = x + cost - 2 * deletions;
            while x < a.len() && y < b.len() && a[x] == b[y] {
                (x, y) = (x + 1, y + 1);
            }
            rows.push(x);
            if x <= a.len() && y <= b.len() && x + y > best_progress {
                (best, best_progress) = ((cost, deletions), x + y);
                if best_progress == a.len() + b.len() {
                    break 'search;
                }
            }
        }
    }
    let (last_cost, mut deletions) = best;
    let reached = rows[row(last_cost) + deletions];
    let first_new = common.len();
    for cost in (0..=last_cost).rev() {
        let (start, earlier) = entry(&rows, cost, deletions);
        let run = (start..rows[row(cost) + deletions]).rev();
        common.extend(run.map(|x| (from.0 + x, from.1 + x + cost - 2 * deletions)));
        deletions = earlier;
    }
    common[first_new..].reverse();
    (from.0 + reached, from.1 + best_progress - reached)
}

fn common_between_pins<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Point> {
    let mut ids = HashMap::default();
    let mut counts: Vec<[usize; 2]> = Vec::new();
    let numbered = [(0, old), (1, new)].map(|(side, lines)| {
        let number = |line| {
            let id = *ids.entry(line).or_insert(counts.len());
            counts.resize(ids.len(), [0, 0]);
            counts[id][side] += 1;
            id
        };
        lines.iter().map(number).collect::<Vec<usize>>()
    });
    // A line that only one text has cannot be common, and would only use up effort.
    let [(old_places, old), (new_places, new)]: [(Vec<usize>, Vec<usize>); 2] = numbered
        .map(|ids| ids.into_iter().enumerate().filter(|&(_, id)| !counts[id].contains(&0)).unzip());

    let mut place_in_new = vec![0; counts.len()];
    new.iter().enumerate().for_each(|(y, &id)| place_in_new[id] = y);
    let unique = old.iter().enumerate().filter(|&(_, &id)| counts[id] == [1, 1]);
    let pins = longest_rising(&unique.map(|(x, &id)| (x, place_in_new[id])).collect::<Vec<_>>());

    let mut common = Vec::new();
    let mut at = (0, 0);
    for end in pins.into_iter().map(|(x, y)| (x + 1, y + 1)).chain([(old.len(), new.len())]) {
        while at != end {
            at = search(&old[..end.0], &new[..end.1], at, &mut common);
        }
    }
    common.into_iter().map(|(x, y)| (old_places[x], new_places[y])).collect()
}

/// The longest subsequence of `points` whose second coordinates rise.
fn longest_rising(points: &[Point]) -> Vec<Point> {
    let mut ends: Vec<usize> = Vec::new();
    let mut previous = Vec::with_capacity(points.len());
    for (index, point) in points.iter().enumerate() {
        let length = ends.partition_point(|&end| points[end].1 < point.1);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let chain = std::iter::successors(ends.last().copied(), |&index| previous[index]);
    let mut chain: Vec<Point> = chain.map(|index| points[index]).collect();
    chain.reverse();
    chain
}

//! Tells a barrier that only some of the ranks share, as the replicas of one stage do.
//!
//! ```text
//! rank 0   [ work ]···················│      Several come at different times, and all leave at once.
//! rank 1   [ work ······ ]············│
//! rank 2   [ work ·················· ]│
//! rank 3   [ work ··· ]│
//! ```

use super::grid::{Grid, Interval, Segment};

/// Ranks leave at once within this share of a step. They must have come this many times as far apart.
const TOGETHER_SHARE: f64 = 0.003;
const APART: f64 = 10.0;
/// A group has at least so many ranks, and this part of all. Most of them stay long.
const FEWEST_RANKS: usize = 3;
const MOST_GROUPS: usize = 16;
/// This share of the segment's time must be in such groups.
const LEAST_GROUPED: f64 = 0.75;
/// Less than this share of all ranks' steps is not worth telling apart.
const LEAST_SHARE: f64 = 0.02;

pub(super) fn meet_in_groups(grid: &Grid, segment: Segment) -> bool {
    let together_ns = TOGETHER_SHARE * grid.median_cycle_ns;
    let apart_ns = APART * together_ns;
    let mut total_ns = 0.0;
    let mut grouped_ns = 0.0;
    for row in &grid.rows {
        let mut stays = Vec::from_iter(row.iter().filter_map(|cell| cell.interval(segment)));
        stays.sort_by(|a, b| a.end_ns.total_cmp(&b.end_ns));
        let mut rest = &stays[..];
        while let Some(first) = rest.first() {
            let (group, later) = rest
                .split_at(rest.partition_point(|stay| stay.end_ns <= first.end_ns + together_ns));
            let lengths = group.iter().map(|stay: &Interval| stay.self_ns);
            let spread_ns =
                lengths.clone().fold(0.0, f64::max) - lengths.clone().fold(f64::MAX, f64::min);
            let long = lengths.clone().filter(|ns| *ns > together_ns).count();
            let is_group =
                group.len() >= FEWEST_RANKS.max(row.len() / MOST_GROUPS) && 2 * long > group.len();
            let ns: f64 = lengths.sum();
            total_ns += ns;
            grouped_ns += if is_group && spread_ns >= apart_ns { ns } else { 0.0 };
            rest = later;
        }
    }
    let all_ns = grid.rows.iter().map(Vec::len).sum::<usize>() as f64 * grid.median_cycle_ns;
    grouped_ns >= (LEAST_GROUPED * total_ns).max(LEAST_SHARE * all_ns)
}

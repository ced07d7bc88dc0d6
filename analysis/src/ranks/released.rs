//! Tells a range in which a rank waits for a few others, and not for all: a halo exchange, or a receive.
//!
//! ```text
//! rank 0   [ sweep ][ halo ··········· ]     It is short at times. When it is long, it ends just after
//! rank 1   [ sweep ·················· ][]    another rank has come to some edge of the same step.
//! ```

use super::grid::{Cell, Grid, Segment};
use super::step_log::Name;
use foldhash::HashSet;

/// A stay is long if it exceeds the shortest by this share of a step, and this many times over.
const LONG_SHARE: f64 = 0.03;
const LONG_TIMES: f64 = 3.0;
/// A rank wakes within this share of its wait, beside the transfer itself.
const WAKING_SHARE: f64 = 0.1;
/// This share of the long stays' time must end just after another rank's edge.
const LEAST_RELEASED: f64 = 0.6;
const EDGES_SEARCHED: usize = 256;

/// The first start or the last end of a name in a step.
struct Edge<'a> {
    ns: f64,
    rank: u32,
    name: &'a Name,
    is_start: bool,
    self_ns: f64,
}

fn edges<'a>(row: &[Cell<'a>]) -> Vec<Edge<'a>> {
    let mut edges = Vec::new();
    for cell in row {
        for (name, stay) in cell.ranges() {
            let edge =
                |ns, is_start| Edge { ns, rank: cell.rank, name, is_start, self_ns: stay.self_ns };
            edges.extend([edge(stay.start_ns, true), edge(stay.end_ns, false)]);
        }
    }
    edges.sort_by(|a, b| a.ns.total_cmp(&b.ns));
    edges
}

/// One name, as a candidate for waiting.
pub(super) struct Candidate<'a> {
    pub name: &'a Name,
    floor_ns: f64,
    least_excess_ns: f64,
    /// The time of all its long stays, beyond the floor.
    pub excess_ns: f64,
}

impl<'a> Candidate<'a> {
    /// A name that says that it waits need never be short.
    pub fn new(grid: &Grid<'a>, name: &'a Name, is_hinted: bool) -> Self {
        let floor_ns = if is_hinted { 0.0 } else { grid.floor_ns(name) };
        let least_excess_ns = (LONG_SHARE * grid.median_cycle_ns).max(LONG_TIMES * floor_ns);
        let mut candidate = Self { name, floor_ns, least_excess_ns, excess_ns: 0.0 };
        let long = grid.rows.iter().flatten().filter_map(|cell| candidate.long_stay(cell));
        candidate.excess_ns = long.map(|(_, ns)| ns).sum();
        candidate
    }

    /// Its end and its excess.
    fn long_stay(&self, cell: &Cell) -> Option<(f64, f64)> {
        let stay = cell.interval(Segment::Range(self.name))?;
        Some((stay.end_ns, stay.self_ns - self.floor_ns))
            .filter(|(_, ns)| *ns > self.least_excess_ns)
    }

    fn is_released_by(
        &self,
        near: &[Edge],
        rank: u32,
        end_ns: f64,
        excess_ns: f64,
        known: &[Segment],
    ) -> bool {
        // A rank that ends the same long range now does the same work. One that begins a long wait now waits for this one.
        let is_no_cause = |edge: &&Edge| {
            let is_same = if edge.is_start {
                known.contains(&Segment::Range(edge.name))
            } else {
                edge.name == self.name
            };
            is_same && 2.0 * edge.self_ns > excess_ns
        };
        let excluded = HashSet::from_iter(near.iter().filter(is_no_cause).map(|edge| edge.rank));
        let mut causes = near.iter().filter(|edge| edge.rank != rank && edge.ns < end_ns);
        causes.any(|edge| edge.is_start && edge.name == self.name || !excluded.contains(&edge.rank))
    }

    /// `known` are the waits that have been found already.
    pub fn is_released(&self, grid: &Grid, known: &[Segment]) -> bool {
        let mut released_ns = 0.0;
        for row in
            grid.rows.iter().filter(|row| row.iter().any(|cell| self.long_stay(cell).is_some()))
        {
            let edges = edges(row);
            for cell in row {
                let Some((end_ns, excess_ns)) = self.long_stay(cell) else { continue };
                let waking_ns = self.floor_ns + WAKING_SHARE * excess_ns;
                let index_at = |ns: f64| edges.partition_point(|edge| edge.ns < ns);
                let middle = index_at(end_ns);
                let first = index_at(end_ns - waking_ns).max(middle.saturating_sub(EDGES_SEARCHED));
                let last = index_at(end_ns + waking_ns).min(middle + EDGES_SEARCHED);
                if self.is_released_by(&edges[first..last], cell.rank, end_ns, excess_ns, known) {
                    released_ns += excess_ns;
                }
            }
        }
        self.excess_ns > 0.0 && released_ns >= LEAST_RELEASED * self.excess_ns
    }
}

//! Tells a range in which a rank waits for a few others, and not for all: a halo exchange, or a receive.
//!
//! ```text
//! rank 0   [ sweep ][ halo ··········· ]     It is short at times. When it is long, it ends just after
//! rank 1   [ sweep ·················· ][]    the same peer has come to the same edge of the same step.
//! ```
//!
//! Among many ranks some edge is always near. So the search is made again a little earlier, where it must fail.

use super::grid::{Cell, Grid, Interval, Segment};
use super::step_log::Name;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

/// A stay is long if it exceeds the shortest by this share of a step, and this many times over.
const LONG_SHARE: f64 = 0.03;
const LONG_TIMES: f64 = 3.0;
/// A rank wakes within one of these times. Each is a share of a step's transfers, and a share of its wait.
const WAKINGS: [(f64, f64); 4] = [(0.2, 0.001), (1.0, 0.002), (1.0, 0.02), (1.0, 0.1)];
/// The first of each pair is a share of the long stays' time that must end just after a peer's edge, and the second the most
/// that may by chance. Among many ranks chance gives more.
const RELEASED_AND_BY_CHANCE: [(f64, f64); 2] = [(0.6, 0.3), (0.99, 0.6)];
/// The search for chance is made so many wakings earlier.
const EARLIER: f64 = 1.5;
/// So many ranks are looked at, and each may have so many peers.
const RANKS_CHECKED: usize = 16;
const PEERS: usize = 2;
/// Some edge is near any one stay, so a peer must end at least so many.
const FEWEST_STAYS: usize = 3;

/// The first start or the last end of a name in a rank's step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place<'a> {
    rank: u32,
    name: &'a Name,
    is_start: bool,
}

struct Edge<'a> {
    place: Place<'a>,
    ns: f64,
    self_ns: f64,
}

struct Stay {
    row: usize,
    end_ns: f64,
    /// Its time beyond the floor.
    excess_ns: f64,
}

fn edges<'a>(row: &[Cell<'a>]) -> Vec<Edge<'a>> {
    let mut edges = Vec::new();
    for cell in row {
        for (name, stay) in cell.ranges() {
            let edge = |ns, is_start| Edge {
                place: Place { rank: cell.rank, name, is_start },
                ns,
                self_ns: stay.self_ns,
            };
            edges.extend([edge(stay.start_ns, true), edge(stay.end_ns, false)]);
        }
    }
    edges.sort_by(|a, b| a.ns.total_cmp(&b.ns));
    edges
}

fn excess_ns(stays: &[Stay]) -> f64 {
    stays.iter().map(|stay| stay.excess_ns).sum()
}

/// The long stays of the ranks that have the most.
type Stays = Vec<(u32, Vec<Stay>)>;

/// One name, as a candidate for waiting.
pub(super) struct Candidate<'a> {
    pub name: &'a Name,
    floor_ns: f64,
    /// The excess of the long stays of all ranks.
    pub excess_ns: f64,
    /// Two ways to see them: each step's instances as one, and only that which opens the step, as a stage's first receive does.
    views: [Stays; 2],
}

impl<'a> Candidate<'a> {
    /// A name that says that it waits need never be short.
    pub fn new(grid: &Grid<'a>, name: &'a Name, is_hinted: bool) -> Self {
        let floor_ns = grid.floor_ns(name);
        let is_short_at_times = |stay: &Stay| is_hinted || stay.excess_ns > LONG_TIMES * floor_ns;
        let floor_ns =
            if is_hinted { floor_ns.min(LONG_SHARE * grid.median_cycle_ns) } else { floor_ns };
        let view = |interval: &dyn Fn(&Cell) -> Option<Interval>| {
            let long_stay = |(row, cell): (usize, &Cell)| {
                let own = interval(cell)?;
                let stay = Stay { row, end_ns: own.end_ns, excess_ns: own.self_ns - floor_ns };
                (stay.excess_ns > LONG_SHARE * grid.median_cycle_ns && is_short_at_times(&stay))
                    .then_some((cell.rank, stay))
            };
            let rows = grid.rows.iter().enumerate();
            let cells = rows.flat_map(|(row, cells)| cells.iter().map(move |cell| (row, cell)));
            let mut stays = Stays::from_iter(cells.filter_map(long_stay).into_group_map());
            stays.sort_by_cached_key(|(rank, own)| {
                (std::cmp::Reverse(excess_ns(own) as u64), *rank)
            });
            stays
        };
        let mut views =
            [view(&|cell| cell.interval(Segment::Range(name))), view(&|cell| cell.opening(name))];
        let all_ns = views[0].iter().map(|(_, own)| excess_ns(own)).sum();
        views.iter_mut().for_each(|stays| stays.truncate(RANKS_CHECKED));
        Self { name, floor_ns, excess_ns: all_ns, views }
    }

    /// The places of other ranks that could have ended a stay, had it ended at `end_ns`.
    fn causes<'e>(
        &self,
        edges: &[Edge<'e>],
        stay: &Stay,
        (end_ns, waking_ns): (f64, f64),
        known: &[Segment],
    ) -> Vec<Place<'e>> {
        let index_at = |ns: f64| edges.partition_point(|edge| edge.ns < ns);
        let near = &edges[index_at(end_ns - waking_ns)..index_at(end_ns + waking_ns)];
        // A rank that ends the same long range now does the same work. One that begins a long wait now waits for this one.
        let is_no_cause = |Edge { place, self_ns, .. }: &&Edge| {
            let is_telling = if place.is_start {
                known.contains(&Segment::Range(place.name))
            } else {
                place.name == self.name
            };
            is_telling && 2.0 * self_ns > stay.excess_ns
        };
        let excluded =
            HashSet::from_iter(near.iter().filter(is_no_cause).map(|edge| edge.place.rank));
        let places = near.iter().filter(|edge| edge.ns < end_ns).map(|edge| edge.place);
        places
            .filter(|place| {
                place.is_start && place.name == self.name || !excluded.contains(&place.rank)
            })
            .collect()
    }

    /// The share of the stays' time that the likeliest peers end, when the search is made so many wakings earlier.
    fn released(
        &self,
        all: &Stays,
        edges: &[Vec<Edge>],
        (of_transfers, of_wait): (f64, f64),
        earlier: f64,
        known: &[Segment],
    ) -> f64 {
        let mut released_ns = 0.0;
        for (rank, stays) in all {
            let with_causes = |stay: &Stay| {
                let waking_ns = of_transfers * self.floor_ns + of_wait * stay.excess_ns;
                let mut causes = self.causes(
                    &edges[stay.row],
                    stay,
                    (stay.end_ns - earlier * waking_ns, waking_ns),
                    known,
                );
                // Work that ends with a known wait inside it ends just after a peer too, and is still work.
                let is_own_wait = |place: &Place| {
                    place.rank == *rank
                        && !place.is_start
                        && known.contains(&Segment::Range(place.name))
                };
                let own_end = (stay.end_ns - waking_ns)..=stay.end_ns;
                let ends_with_wait = edges[stay.row]
                    .iter()
                    .any(|edge| own_end.contains(&edge.ns) && is_own_wait(&edge.place));
                causes.retain(|place| place.rank != *rank && !ends_with_wait);
                (stay.excess_ns, causes)
            };
            let mut left = Vec::from_iter(stays.iter().map(with_causes));
            for _ in 0..PEERS {
                let mut totals_ns = HashMap::<Place, f64>::default();
                for (place, ns) in left
                    .iter()
                    .flat_map(|(ns, causes)| causes.iter().map(move |place| (*place, *ns)))
                {
                    *totals_ns.entry(place).or_default() += ns;
                }
                let best = totals_ns
                    .into_iter()
                    .max_by_key(|(place, ns)| (*ns as u64, place.rank, place.name, place.is_start));
                let Some((best, ns)) = best else { break };
                let ended = left.extract_if(.., |(_, causes)| causes.contains(&best)).count();
                released_ns += if ended >= FEWEST_STAYS { ns } else { 0.0 };
            }
        }
        released_ns / all.iter().map(|(_, own)| excess_ns(own)).sum::<f64>()
    }

    /// `known` are the waits that have been found already.
    pub fn is_released(&self, grid: &Grid, known: &[Segment]) -> bool {
        if self.views[0].is_empty() {
            return false;
        }
        let edges = Vec::from_iter(grid.rows.iter().map(|row| edges(row)));
        let views = self.views.iter().filter(|stays| !stays.is_empty());
        views.cartesian_product(WAKINGS).any(|(stays, waking)| {
            let released = |earlier| self.released(stays, &edges, waking, earlier, known);
            let share = released(0.0);
            RELEASED_AND_BY_CHANCE
                .iter()
                .any(|(least, most)| share >= *least && released(EARLIER) <= *most)
        })
    }
}

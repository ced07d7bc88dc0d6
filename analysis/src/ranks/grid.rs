//! Lays the ranks' sampled steps side by side.

use super::part::Part;
use super::step_log::{Cycle, Name, StepLog};
use crate::durations::median;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// With fewer steps in common, ranks are compared by their totals.
const FEWEST_STEPS: usize = 3;

/// One rank's part of one step.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub rank: u32,
    /// On the job's clock.
    pub start_ns: f64,
    pub log: &'a StepLog,
    cycle: &'a Cycle,
}

/// A part of a step in which a rank may wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Segment<'a> {
    Range(&'a Name),
    /// The time before a range in which no other begins or ends.
    Before(&'a Name),
    /// The time before the next step in which no range begins or ends.
    AtEnd,
}

/// A rank's time in one [`Segment`] of a step, on the job's clock.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub start_ns: f64,
    pub end_ns: f64,
    pub self_ns: f64,
}

pub(super) struct Grid<'a> {
    pub step: &'a Name,
    /// Each step that at least two ranks have.
    pub rows: Vec<Vec<Cell<'a>>>,
    /// How many steps of the job each row stands for.
    pub weights: Vec<f64>,
    /// Whether steps were left out of the sample.
    pub is_partial: bool,
    pub median_cycle_ns: f64,
    /// By how much hosts' clocks are ahead, where steps show that to be more than a step.
    pub skews_ns: BTreeMap<&'a str, f64>,
}

impl<'a> Cell<'a> {
    pub fn length_ns(&self) -> f64 {
        self.cycle.length_ns as f64
    }

    /// The names that it entered, with the times of each.
    pub fn ranges(&self) -> impl Iterator<Item = (&'a Name, Interval)> + Clone + use<'a> {
        let start_ns = self.start_ns;
        self.log.names.iter().zip(&self.cycle.visits).filter_map(move |(name, visit)| {
            let [from, to, self_ns] = <[u64; 3]>::from((*visit)?).map(|ns| ns as f64);
            Some((name, Interval { start_ns: start_ns + from, end_ns: start_ns + to, self_ns }))
        })
    }

    /// Those of the stepping thread itself.
    fn own_ranges(&self) -> impl Iterator<Item = (&'a Name, Interval)> + Clone + use<'a> {
        let log = self.log;
        self.ranges().filter(move |(name, _)| !log.is_offloaded(name))
    }

    pub fn interval(&self, segment: Segment) -> Option<Interval> {
        let range = |wanted| self.ranges().find(|(name, _)| *name == wanted).map(|(_, stay)| stay);
        let (next, end_ns) = match segment {
            Segment::Range(name) => return range(name),
            Segment::Before(name) => (name, range(name)?.start_ns),
            Segment::AtEnd => (&self.log.step, self.start_ns + self.length_ns()),
        };
        let others = || self.own_ranges().filter(|(name, _)| *name != next);
        // In a loop with no range around its body, the step is one more of the body's ranges.
        let step = range(&self.log.step)
            .filter(|step| others().all(|(_, other)| other.start_ns >= step.end_ns));
        let edges = others()
            .map(|(_, stay)| stay)
            .chain(step)
            .flat_map(|stay| [stay.start_ns, stay.end_ns]);
        let awaited = self
            .ranges()
            .filter(|(name, _)| *name != next && name.2.is_range() && self.log.is_offloaded(name));
        let edges = edges.chain(awaited.map(|(_, stay)| stay.end_ns));
        let start_ns = edges.filter(|edge| *edge <= end_ns).fold(self.start_ns, f64::max);
        // Of a name that repeats in a step only the first start and the last end are known, and between those lies no gap.
        let until_ns = range(next).map_or(end_ns, |stay| stay.end_ns);
        let is_inside = |(name, other): (&Name, Interval)| {
            *name != self.log.step
                && other.start_ns <= start_ns
                && other.end_ns > start_ns
                && (other.start_ns == start_ns || other.end_ns < until_ns)
        };
        let self_ns = if others().any(is_inside) { 0.0 } else { end_ns - start_ns };
        Some(Interval { start_ns, end_ns, self_ns })
    }

    /// Whether a name takes turns with another, and so has several instances.
    pub fn interleaves(&self, name: &Name) -> bool {
        let crosses = |a: &Interval, b: &Interval| {
            a.start_ns < b.start_ns && b.start_ns < a.end_ns && a.end_ns < b.end_ns
        };
        self.interval(Segment::Range(name)).is_some_and(|own| {
            self.own_ranges().any(|(_, other)| crosses(&own, &other) || crosses(&other, &own))
        })
    }

    /// If a name opens the step, its time until another begins.
    pub fn opening(&self, name: &Name) -> Option<Interval> {
        let own = self.interval(Segment::Range(name))?;
        let others = self
            .ranges()
            .filter(|(other, _)| other.2.is_range() && ![name, &self.log.step].contains(other));
        let end_ns = others.map(|(_, stay)| stay.start_ns).fold(own.end_ns, f64::min);
        (end_ns > own.start_ns).then_some(Interval {
            end_ns,
            self_ns: end_ns - own.start_ns,
            ..own
        })
    }

    /// A range's self time, less the ranges of other domains inside it.
    pub fn own_ns(&self, name: &Name) -> f64 {
        let around = |(inner, stay): &(&Name, Interval)| {
            let holds = |(outer, other): &(&Name, Interval)| {
                outer != inner && other.start_ns <= stay.start_ns && stay.end_ns <= other.end_ns
            };
            let length = |stay: &Interval| stay.end_ns - stay.start_ns;
            self.own_ranges()
                .filter(holds)
                .min_by(|a, b| length(&a.1).total_cmp(&length(&b.1)))
                .map(|(outer, _)| outer)
        };
        let foreign =
            self.own_ranges().filter(|inner| inner.0.1 != name.1 && around(inner) == Some(name));
        let own = self.interval(Segment::Range(name)).map_or(0.0, |stay| stay.self_ns);
        (own - foreign.map(|(_, stay)| stay.self_ns).sum::<f64>()).max(0.0)
    }
}

impl<'a> Grid<'a> {
    /// Of the ranks that have the most usual step. `origin` is zero on the job's clock.
    pub fn of(ranks: &'a BTreeMap<u32, Vec<Part>>, origin: i128) -> Option<Self> {
        let longest = |(rank, parts): (&u32, &'a Vec<Part>)| {
            let part = Part::stepping(parts)?;
            Some((*rank, part, part.steps.as_ref()?))
        };
        let mut logs: Vec<_> = ranks.iter().filter_map(longest).collect();
        let mut votes = BTreeMap::<&Name, usize>::new();
        logs.iter().for_each(|(.., log)| *votes.entry(&log.step).or_default() += 1);
        let (step, _) = votes.into_iter().max_by_key(|(_, votes)| *votes)?;
        logs.retain(|(.., log)| log.step == *step);
        let cells = |&(rank, part, log): &(u32, &Part, &'a StepLog)| -> Vec<Cell<'a>> {
            let start_ns = |cycle: &Cycle| (part.start - origin) as f64 + cycle.start_ns as f64;
            log.sample
                .iter()
                .map(|cycle| Cell { rank, start_ns: start_ns(cycle), log, cycle })
                .collect()
        };
        let mut columns: Vec<_> = logs.iter().map(cells).collect();
        let median_cycle_ns = median(columns.iter().flatten().map(Cell::length_ns))?;

        let first = columns.iter().max_by_key(|column| column.len())?.clone();
        let is_wrapped = logs.iter().any(|(.., log)| log.is_wrapped);
        let mut gaps = BTreeMap::<&str, Vec<f64>>::new();
        for (column, (_, part, _)) in columns.iter().zip(&logs).filter(|_| !is_wrapped) {
            let same = |cell: &Cell| {
                first.binary_search_by_key(&cell.cycle.number, |other| other.cycle.number).ok()
            };
            let gap = |cell: &Cell| Some(cell.start_ns - first[same(cell)?].start_ns);
            gaps.entry(&part.host).or_default().extend(column.iter().filter_map(gap));
        }
        let has_several_hosts = gaps.len() > 1;
        let skews = gaps.into_iter().filter_map(|(host, gaps)| Some((host, median(gaps)?)));
        let skews_ns: BTreeMap<_, _> =
            skews.filter(|(_, skew)| has_several_hosts && skew.abs() > median_cycle_ns).collect();

        let mut rows = BTreeMap::<u64, Vec<Cell>>::new();
        for (column, (_, part, _)) in columns.iter_mut().zip(&logs) {
            for cell in column {
                cell.start_ns -= skews_ns.get(&*part.host).unwrap_or(&0.0);
                // Where numbers have been overwritten, steps belong together by their time.
                let middle = cell.start_ns + cell.length_ns() / 2.0;
                let is_around = |other: &&Cell| {
                    (other.start_ns..other.start_ns + other.length_ns()).contains(&middle)
                };
                let numbered = if is_wrapped { first.iter().find(is_around) } else { Some(&*cell) };
                if let Some(numbered) = numbered {
                    rows.entry(numbered.cycle.number).or_default().push(*cell);
                }
            }
        }
        let cycles = median(logs.iter().map(|(.., log)| log.cycles as f64))?;
        // A rank that has more steps than others draws another sample, and few ranks tell little.
        rows.retain(|_, row| row.len() > (logs.len() / 2).max(1));
        let is_partial = cycles > first.len() as f64;
        let sampled = rows.len();
        // Ranks start apart, and the first step waits for that.
        if sampled > FEWEST_STEPS {
            rows.remove(&0);
        }
        let even_weight = if is_partial { cycles / rows.len() as f64 } else { 1.0 };
        // A step that is long on some rank stands only for the few that are as long.
        let weight = |row: &Vec<Cell>| {
            let weights = row.iter().map(|cell| cell.cycle.weight.unwrap_or(even_weight));
            weights.filter(|weight| *weight > 0.0).reduce(f64::min).unwrap_or(0.0)
        };
        (sampled >= FEWEST_STEPS).then(|| Self {
            step,
            weights: rows.values().map(weight).collect(),
            rows: rows.into_values().collect(),
            is_partial,
            median_cycle_ns,
            skews_ns,
        })
    }

    /// Each rank's log.
    pub fn logs(&self) -> impl Iterator<Item = (u32, &'a StepLog)> {
        self.rows.iter().flatten().map(|cell| (cell.rank, cell.log)).unique_by(|(rank, _)| *rank)
    }

    /// The least that a name could take in a step.
    pub fn floor_ns(&self, name: &Name) -> f64 {
        let of_log = |(_, log): (u32, &StepLog)| {
            log.floors_ns.get(log.names.iter().position(|own| own == name)?).map(|ns| *ns as f64)
        };
        let stays =
            self.rows.iter().flatten().filter_map(|cell| cell.interval(Segment::Range(name)));
        stays
            .map(|stay| stay.self_ns)
            .chain(self.logs().filter_map(of_log))
            .fold(f64::MAX, f64::min)
    }

    /// The time of all cells in a segment.
    pub fn total_ns(&self, segment: Segment) -> f64 {
        self.rows
            .iter()
            .flatten()
            .filter_map(|cell| cell.interval(segment))
            .map(|stay| stay.self_ns)
            .sum()
    }

    /// How long the steps took that the rows stand for.
    pub fn whole_ns(&self) -> f64 {
        let mean_ns =
            |row: &Vec<Cell>| row.iter().map(Cell::length_ns).sum::<f64>() / row.len() as f64;
        self.rows.iter().zip(&self.weights).map(|(row, weight)| weight * mean_ns(row)).sum()
    }

    pub fn names(&self) -> BTreeSet<&'a Name> {
        self.rows.iter().flatten().flat_map(Cell::ranges).map(|(name, _)| name).collect()
    }
}

//! The ranks that others wait for, from their steps alone.

use super::grid::{Cell, Grid, Segment};
use super::part::Part;
use super::step_log::{Name, StepLog};
use super::stragglers::Stragglers;
use super::waiting::Waiting;
use crate::filter::Given;
use std::collections::BTreeMap;

pub struct Late {
    /// The worst first.
    pub ranks: Vec<u32>,
    /// The late rank is another in each step.
    pub changes: bool,
    /// The range in which each of them is late. If they change, all have the same.
    pub causes: Vec<Option<Name>>,
    /// Where the others wait the longest.
    pub waiting: Option<Name>,
    /// The ranges that are work, although their names suggest waiting.
    pub overruled: Vec<Name>,
    /// What the job lost, in how many steps, and how long those took.
    pub cost_ns: f64,
    pub steps: f64,
    /// In how many steps the job waited.
    pub late_steps: f64,
    pub whole_ns: f64,
    /// The step in which the worst rank works the longest.
    pub worst_unix_ns: [u64; 2],
}

/// Each log comes with its rank, its host and the start of its trace.
pub fn late_ranks(
    logs: impl Iterator<Item = (u32, String, u64, StepLog)>,
    given: &Given,
) -> Option<Late> {
    let part = |(rank, host, start, log): (u32, _, u64, _)| {
        (
            rank,
            vec![Part {
                host,
                start: start.into(),
                span_ns: 0,
                names: BTreeMap::new(),
                steps: Some(log),
                last_seen: None,
            }],
        )
    };
    let parts = BTreeMap::from_iter(logs.map(part));
    let origin = parts.values().flatten().map(|part| part.start).min()?;
    let grid = Grid::of(&parts, origin)?;
    let waiting = Waiting::of(&grid, given);
    let found = Stragglers::of(&grid, &waiting);
    let mut late = Vec::from_iter(found.ranks.iter().filter(|(_, own)| own.straggles));
    late.sort_by(|a, b| b.1.delay_ns.total_cmp(&a.1.delay_ns));
    let (worst, _) = *late.first()?;
    let cells = || grid.rows.iter().flatten();
    let longest = cells()
        .filter(|cell| cell.rank == *worst)
        .max_by(|a, b| waiting.work_ns(a).total_cmp(&waiting.work_ns(b)))?;
    let waited_ns = |segment: &&Segment| {
        cells().filter_map(|cell| cell.interval(**segment)).map(|stay| stay.self_ns).sum::<f64>()
            as u64
    };
    let time_of_row = |(row, weight): (&Vec<Cell>, &f64)| {
        weight * row.iter().map(Cell::length_ns).sum::<f64>() / row.len() as f64
    };
    Some(Late {
        ranks: late.iter().map(|(rank, _)| **rank).collect(),
        changes: found.changing.is_some(),
        causes: late.iter().map(|(_, own)| found.changing.unwrap_or(own.cause).cloned()).collect(),
        waiting: match waiting.segments.iter().max_by_key(waited_ns) {
            Some(Segment::Range(name)) => Some((*name).clone()),
            _ => None,
        },
        overruled: waiting.overruled.iter().copied().cloned().collect(),
        cost_ns: found.cost_ns,
        late_steps: found.late_steps,
        steps: grid.weights.iter().sum(),
        whole_ns: grid.rows.iter().zip(&grid.weights).map(time_of_row).sum(),
        worst_unix_ns: [longest.start_ns, longest.start_ns + longest.length_ns()]
            .map(|ns| (origin + ns as i128) as u64),
    })
}

//! The ranks that others wait for, from their steps alone.

use super::bubble::Bubble;
use super::grid::{Grid, Segment};
use super::part::Part;
use super::step_log::{Name, StepLog};
use super::stragglers::Stragglers;
use super::waiting::Waiting;
use crate::filter::Given;
use crate::graph::Wait;
use crate::job::{Job, RangeName};
use nvtx_trace::model::DomainId;
use std::collections::BTreeMap;

pub struct Late {
    /// The worst first.
    pub ranks: Vec<u32>,
    /// The late rank is another in each step.
    pub changes: bool,
    /// The range in which each of them is late. If they change, all have the same.
    pub causes: Vec<Option<Name>>,
    /// For each of them, the sampled function that holds most of its delay.
    pub functions: Vec<Option<String>>,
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
fn parts_of(logs: impl Iterator<Item = (u32, String, u64, StepLog)>) -> BTreeMap<u32, Vec<Part>> {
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
    logs.map(part).collect()
}

/// Where a job's ranks wait for each other, given each one's log. `None` if they have no steps to compare.
pub fn waits_in_steps(job: &Job, logs: impl Iterator<Item = Option<StepLog>>) -> Option<Vec<Wait>> {
    let logs = job.ranks.iter().zip(logs);
    let parts =
        parts_of(logs.filter_map(|(rank, log)| {
            Some((rank.members.rank?, rank.members.host.clone(), 0, log?))
        }));
    let grid = Grid::of(&parts, 0)?;
    let waiting = Waiting::of(&grid, &job.given);
    let range_name = |(name, domain, kind): &Name| {
        let domain = job.trace.domains.iter().position(|own| own == domain)? as DomainId;
        Some(RangeName { name: name.clone(), domain, kind: *kind })
    };
    let wait = |segment: &Segment| {
        let (name, is_before) = match *segment {
            Segment::Range(name) => (name, false),
            Segment::Before(name) => (name, true),
            Segment::AtEnd => (grid.step, true),
        };
        Some(Wait {
            name: range_name(name)?,
            is_before,
            holds_work: is_before || name == grid.step || waiting.mixed == Some(name),
            is_collective: is_before || !waiting.pairwise.contains(&name),
        })
    };
    Some(waiting.segments.iter().filter_map(wait).collect())
}

/// The late ranks, and a pipeline's bubble. The times of that count from the start of the earliest trace.
pub fn late_ranks(
    logs: impl Iterator<Item = (u32, String, u64, StepLog)>,
    given: &Given,
) -> (Option<Late>, Option<Bubble>) {
    let parts = parts_of(logs);
    let origin = parts.values().flatten().map(|part| part.start).min().unwrap_or(0);
    let Some(grid) = Grid::of(&parts, origin) else { return (None, None) };
    let waiting = Waiting::of(&grid, given);
    (late_in(&grid, &waiting, origin), Bubble::of(&grid, &waiting))
}

fn late_in(grid: &Grid, waiting: &Waiting, origin: i128) -> Option<Late> {
    let found = Stragglers::of(grid, waiting);
    let mut late = Vec::from_iter(found.ranks.iter().filter(|(_, own)| own.straggles));
    late.sort_by(|a, b| b.1.delay_ns.total_cmp(&a.1.delay_ns));
    let (worst, _) = *late.first()?;
    let cells = || grid.rows.iter().flatten();
    let longest = cells()
        .filter(|cell| cell.rank == *worst)
        .max_by(|a, b| waiting.work_ns(a).total_cmp(&waiting.work_ns(b)))?;
    Some(Late {
        ranks: late.iter().map(|(rank, _)| **rank).collect(),
        changes: found.changing.is_some(),
        causes: late.iter().map(|(_, own)| found.changing.unwrap_or(own.cause).cloned()).collect(),
        functions: late.iter().map(|(_, own)| own.function.map(String::from)).collect(),
        waiting: match waiting.segments.iter().max_by_key(|segment| grid.total_ns(**segment) as u64)
        {
            Some(Segment::Range(name)) if *name != grid.step => Some((*name).clone()),
            _ => None,
        },
        overruled: waiting.overruled.iter().copied().cloned().collect(),
        cost_ns: found.cost_ns,
        late_steps: found.late_steps,
        steps: grid.weights.iter().sum(),
        whole_ns: grid.whole_ns(),
        worst_unix_ns: [longest.start_ns, longest.start_ns + longest.length_ns()]
            .map(|ns| (origin + ns as i128) as u64),
    })
}

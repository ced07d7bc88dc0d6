//! Gives each finding the cost that a replay without its cause saves.
//!
//! Two cures may save the same time, as when either would keep a GPU busy. So a finding costs what its cure saves alone, but no
//! more than it adds to the cures of the rules before it.

use super::super::finding::Finding;
use crate::graph::{Change, Extent, Graph, Path};
use crate::job::Spans;

/// A finding is dropped if its replay saves less than this part of what its rule asks for.
const LEAST_PART: f64 = 0.5;

/// What a replay changes, to be rid of a finding's cause.
pub enum Cure {
    /// The rule has measured the loss itself, by comparing steps. It holds the time that was claimed.
    Measured(Spans),
    /// The host loses its work at these times.
    Work(Spans),
    /// It loses its waits for other threads as well.
    Time(Spans),
    NoSynchronization,
    /// The copies of each site take at most so long, and their calls stage nothing.
    Pinned(Vec<(usize, f64)>),
    /// The operations of these sites take no time.
    Without(Vec<usize>),
}

pub struct Unpriced {
    pub finding: Finding,
    pub cure: Cure,
    /// The least cost that its rule reports.
    pub least_ns: f64,
}

impl Cure {
    fn add_to(&self, graph: &Graph, change: &mut Change) {
        match self {
            Self::Measured(spans) | Self::Work(spans) => change.remove_work(spans),
            Self::Time(spans) => {
                change.remove_work(spans);
                change.remove_waits(graph, spans);
            }
            Self::NoSynchronization => change.remove_synchronizations(),
            Self::Pinned(sites) => {
                sites.iter().for_each(|(site, ns)| change.limit_site(*site, *ns))
            }
            Self::Without(sites) => sites.iter().for_each(|site| change.limit_site(*site, 0.0)),
        }
    }
}

/// Also returns the rank's critical path, which comes from the same tasks.
pub fn price(graph: &Graph, all: Vec<Unpriced>) -> (Vec<Finding>, Path) {
    // The first change is none. Each finding then has two: its cure alone, and after the earlier ones.
    let mut changes = vec![Change::default()];
    let mut together = Change::default();
    for Unpriced { cure, .. } in &all {
        let mut alone = Change::default();
        cure.add_to(graph, &mut alone);
        cure.add_to(graph, &mut together);
        changes.extend([alone, together.clone()]);
    }
    let mut outcomes = graph.replay(Extent::Working, &changes, 1);
    let time_ns = |change: usize| outcomes[change].replayed_ns;
    let priced = |(index, Unpriced { mut finding, cure, least_ns }): (usize, Unpriced)| {
        if matches!(cure, Cure::Measured(_)) {
            return Some(finding);
        }
        let alone_ns = time_ns(0).saturating_sub(time_ns(2 * index + 1));
        let added_ns = time_ns(2 * index).saturating_sub(time_ns(2 * index + 2));
        finding.set_cost(alone_ns.min(added_ns));
        (finding.cost_ns as f64 > LEAST_PART * least_ns).then_some(finding)
    };
    let findings = all.into_iter().enumerate().filter_map(priced).collect();
    (findings, outcomes.remove(0).path)
}

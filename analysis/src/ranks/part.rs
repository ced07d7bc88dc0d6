//! What one file says of one rank. A rank that is spread over files has several parts.

use super::last_seen::LastSeen;
use super::step_log::{Name, StepLog};
use super::summary::RankStats;
use crate::job::Attempt;
use nvtx_trace::model::Ending;
use std::collections::BTreeMap;

pub(super) struct Part {
    pub host: String,
    /// The start of its trace, in Unix nanoseconds.
    pub start: i128,
    pub span_ns: u64,
    pub names: BTreeMap<Name, PartStats>,
    pub steps: Option<StepLog>,
    pub last_seen: Option<LastSeen>,
}

impl Part {
    /// Of a rank's parts, the one that stands for it.
    pub fn stepping(parts: &[Self]) -> Option<&Self> {
        let with_threads =
            parts.iter().filter(|part| part.last_seen.is_some() || part.steps.is_some());
        with_threads.max_by_key(|part| Attempt {
            is_running: part.steps.is_some()
                && part.last_seen.as_ref().is_some_and(|seen| seen.ending == Ending::Running),
            has_steps: part.steps.is_some(),
            length_ns: part.span_ns,
        })
    }
}

pub(super) struct PartStats {
    /// Its sketch is emptied to save memory, and only the median is kept.
    pub stats: RankStats,
    pub median_ns: Option<f64>,
}

pub(super) fn stats_of<'a>(
    parts: &'a [Part],
    name: &'a Name,
) -> impl Iterator<Item = (&'a Part, &'a RankStats)> {
    parts.iter().filter_map(move |part| Some((part, &part.names.get(name)?.stats)))
}

pub(super) fn sum(parts: &[Part], name: &Name, field: fn(&RankStats) -> u64) -> u64 {
    stats_of(parts, name).fold(0, |sum, (_, stats)| sum.saturating_add(field(stats)))
}

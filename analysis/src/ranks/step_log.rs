//! A sample of one rank's steps.

use nvtx_trace::model::EventKind;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A range's name, domain and kind.
pub type Name = (Arc<str>, Arc<str>, EventKind);

/// Times count from the start of the summary.
#[derive(Clone, Serialize, Deserialize)]
pub struct StepLog {
    pub step: Name,
    /// A summary of version 2 has none.
    pub pace: Option<Pace>,
    /// How many cycles the sample stands for.
    pub cycles: u64,
    /// The rank's first steps were overwritten or left out, so its numbers do not match those of other ranks.
    pub is_wrapped: bool,
    /// The longest ranges of the stepping thread, and then the `offloaded` names.
    pub names: Vec<Name>,
    /// How many names are of kernels, or of what the thread waited for on others. Before version 3 a
    /// summary has none of this field and the next two.
    #[serde(default)]
    pub offloaded: usize,
    /// For each of the thread's own names, its time in a step if every instance were as short as the shortest.
    #[serde(default)]
    pub floors_ns: Vec<u64>,
    /// The functions that were sampled the most, each with its time in a step.
    #[serde(default)]
    pub functions: Vec<(String, u64)>,
    pub sample: Vec<Cycle>,
}

/// The figures of all of a rank's steps, as `explain` gives them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pace {
    pub count: u64,
    pub mean_period_ns: f64,
    pub median_ns: f64,
}

/// From the start of one step to the start of the next.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cycle {
    pub number: u64,
    pub start_ns: u64,
    pub length_ns: u64,
    /// How many steps it stands for. In a summary of version 2 all stand for as many.
    pub weight: Option<f64>,
    /// One for each of the log's names.
    pub visits: Vec<Option<Visit>>,
}

/// The instances of one name in one cycle. Times count from the cycle's start.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub struct Visit {
    pub start_ns: u64,
    pub end_ns: u64,
    pub self_ns: u64,
}

impl StepLog {
    pub fn is_offloaded(&self, name: &Name) -> bool {
        self.names.iter().rev().take(self.offloaded).any(|own| own == name)
    }
}

impl Cycle {
    pub fn span(&self) -> (u64, u64) {
        (self.start_ns, self.start_ns.saturating_add(self.length_ns))
    }
}

impl Visit {
    pub fn merged(self, other: Self) -> Self {
        Self {
            start_ns: self.start_ns.min(other.start_ns),
            end_ns: self.end_ns.max(other.end_ns),
            self_ns: self.self_ns.saturating_add(other.self_ns),
        }
    }
}

impl From<[u64; 3]> for Visit {
    fn from([start_ns, end_ns, self_ns]: [u64; 3]) -> Self {
        Self { start_ns, end_ns, self_ns }
    }
}

impl From<Visit> for [u64; 3] {
    fn from(visit: Visit) -> Self {
        [visit.start_ns, visit.end_ns, visit.self_ns]
    }
}

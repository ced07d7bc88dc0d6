//! What a diagnosis says. Summaries store these, so a field may be added and none removed.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    Recompilation,
    GarbageCollection,
    GilContention,
    CpuStarved,
    Throttled,
    SlowingDown,
    SlowSteps,
    DataLoading,
    PageableCopies,
    HostSync,
    LaunchBound,
    GpuIdle,
    ExposedCommunication,
    Straggler,
}

impl Code {
    /// In the order in which the rules run. Time that one has explained is not charged again.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    /// The evidence.
    pub message: String,
    /// What the whole run would save without it.
    pub cost_ns: u64,
    /// The same, of the time of all steps.
    pub share: f64,
    pub advice: String,
    /// Where it shows best.
    pub start_ns: u64,
    pub end_ns: u64,
    pub rank: Option<u32>,
    /// The range and the function to look at, where one stands out.
    pub range: Option<String>,
    pub function: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub domain: String,
    pub mean_ns: f64,
    pub share: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepProfile {
    pub name: String,
    pub domain: String,
    /// With those of the warm-up, which the other figures leave out.
    pub count: u64,
    pub warm_up: u64,
    pub median_ns: f64,
    /// The mean of the range, and of what a loop does between two of them.
    pub length_ns: f64,
    /// The largest first. They add up to `length_ns`.
    pub breakdown: Vec<Part>,
}

/// Something that the trace lacks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hint {
    Steps,
    Samples,
    GpuWork,
    Telemetry,
    /// Its summary is from a release that made no diagnosis.
    OldSummary,
    /// It is an excerpt with gaps, so no finding was looked for.
    WholeTrace,
}

impl Hint {
    pub fn text(self) -> &'static str {
        match self {
            Self::Steps => "--annotate torch, or a range around the loop's body, would show steps",
            Self::Samples => "--sample would show functions, the GIL and waits for a core",
            Self::GpuWork => "--gpu-activity would show what a GPU waits for, if the job uses one",
            Self::Telemetry => "--gpu-telemetry would show throttling",
            Self::WholeTrace => "the whole trace, or a cut by time alone, would show findings",
            Self::OldSummary => "summaries made anew with `reduce` would show more than stragglers",
        }
    }
}

/// Of one rank, or of a job that has none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Diagnosis {
    pub step: Option<StepProfile>,
    pub findings: Vec<Finding>,
    pub hints: BTreeSet<Hint>,
}

//! What a diagnosis says. Summaries store these, so a field may be added and none removed.

use crate::graph::Path;
use crate::job::{RunProfile, StepProfile};
use crate::stacks::Place;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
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
    PipelineBubble,
    Hang,
    HotFunction,
    Evaluation,
    Checkpoints,
    StartUp,
    BlockedEventLoop,
    MemoryGrowth,
}

impl Code {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Imports,
    SetUp,
    WarmUp,
    /// Also the work of a run that has no steps.
    #[default]
    Steps,
    Evaluation,
    Ending,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    /// The evidence.
    pub message: String,
    /// What the whole run would save without it.
    pub cost_ns: u64,
    /// The cost as a share of the steps after the warm-up, or with no steps, of the whole run.
    pub share: f64,
    /// The cost as a share of all the time that was recorded. A summary of version 2 has none.
    pub share_of_run: Option<f64>,
    pub advice: String,
    /// The time that shows it best.
    pub start_ns: u64,
    pub end_ns: u64,
    pub rank: Option<u32>,
    /// The range and the code to look at, where one stands out.
    pub range: Option<String>,
    #[serde(flatten)]
    pub place: Place,
    /// Where its cost lies. Outside the steps, both shares are of the run.
    #[serde(default)]
    pub phase: Phase,
}

impl Finding {
    /// Findings are listed by this. Imports and the warm-up come last, since they do not grow with the run.
    /// A hot function counts half: it may be the job's own work, which can shrink but not vanish.
    pub(super) fn order(&self) -> (bool, Reverse<u64>) {
        let weight_ns =
            if self.code == Code::HotFunction { self.cost_ns / 2 } else { self.cost_ns };
        ([Phase::Imports, Phase::WarmUp].contains(&self.phase), Reverse(weight_ns))
    }

    /// Its shares follow.
    pub(super) fn set_cost(&mut self, cost_ns: u64) {
        let scale = cost_ns as f64 / self.cost_ns.max(1) as f64;
        self.cost_ns = cost_ns;
        self.share *= scale;
        self.share_of_run = self.share_of_run.map(|share| scale * share);
    }
}

/// A `memory_growth`. It has no cost, so the other fields say which rank's is the worst.
#[derive(Clone, Serialize, Deserialize)]
pub struct MemoryFinding {
    pub finding: Finding,
    pub is_on_gpu: bool,
    pub is_killed: bool,
    pub runs_out_soon: bool,
    pub bytes_per_second: u64,
}

/// Something that the trace lacks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hint {
    Steps,
    /// The program uses PyTorch, and was not annotated.
    Annotation,
    Samples,
    GpuWork,
    Telemetry,
    /// The rank's summary is from a release that made no diagnosis.
    OldSummary,
    /// The trace is an excerpt with gaps, so no finding was looked for.
    WholeTrace,
    /// A running program was sampled only briefly.
    MoreSamples,
}

impl Hint {
    pub fn text(self) -> &'static str {
        match self {
            Self::Steps => "a range around the loop's body would show steps",
            Self::Annotation => "--annotate torch would show the steps and their parts",
            Self::Samples => "--sample would show functions, the GIL and waits for a core",
            Self::GpuWork => "--gpu-activity would show what a GPU waits for, if the job uses one",
            Self::Telemetry => "--gpu-telemetry would show throttling",
            Self::WholeTrace => "the whole trace, or a cut by time alone, would show findings",
            Self::MoreSamples => {
                "so few samples show little; record for longer, or with a higher --sample"
            }
            Self::OldSummary => "summaries made anew with `reduce` would show more than stragglers",
        }
    }
}

/// The diagnosis of one rank, or of a job that has none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Diagnosis {
    pub run: Option<RunProfile>,
    pub step: Option<StepProfile>,
    /// That of this rank alone. Before version 3 a summary has none.
    #[serde(default)]
    pub path: Path,
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<MemoryFinding>,
    pub hints: BTreeSet<Hint>,
    /// Where a rank spends the most of its steps. If it straggles, one of these is why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
}

//! What the comparison of two groups of runs says.

use super::RunStats;
use super::change::Change;
use super::gpu_changes::GpuChanges;
use super::id::Id;
use super::shift::Verdict;
use super::whole_change::{RunChange, StepChange};
use crate::stats::median;
use nvtx_trace::Warning;
use nvtx_trace::model::EventKind;
use serde::Serialize;

/// Keeps a percentage finite.
const MOST_PERCENT: f64 = 1e9;

#[derive(Serialize)]
pub struct Comparison<'a> {
    /// `None` unless both sides have a step.
    pub step: Option<StepChange<'a>>,
    /// `None` if a baseline lacks the run's time, or a trace has gaps.
    pub run: Option<RunChange>,
    /// The cause first, and then the slower, by what each adds itself.
    pub ranges: Vec<Change<'a>>,
    pub new_ranges: Vec<OneSided<'a>>,
    pub vanished_ranges: Vec<OneSided<'a>>,
    pub cause: Option<Cause<'a>>,
    #[serde(flatten)]
    pub gpu: Option<GpuChanges<'a>>,
    pub runs: [usize; 2],
    pub threshold: f64,
    pub warnings: Vec<Warning>,
    /// Whether most of the new runs' critical path is the host's work.
    #[serde(skip)]
    pub(super) is_paced_by_host: bool,
    #[serde(skip)]
    pub(super) has_ranks: bool,
    /// Whether both sides have something to tell that they are of one program.
    #[serde(skip)]
    pub(super) has_common_ground: bool,
}

#[derive(Serialize)]
pub struct Cause<'a> {
    /// A range, an operation of a GPU, or a `function()`. Anything else is in parentheses.
    pub name: String,
    pub domain: &'a str,
    pub reason: String,
    /// What it adds to a run of the base's number of steps. It is above zero.
    pub added_ns: f64,
    #[serde(skip)]
    pub is_on_gpu: bool,
}

/// A range that only one side has.
#[derive(Serialize)]
pub struct OneSided<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub style: EventKind,
    /// The median over the side's runs.
    pub total_ns: f64,
    pub is_in_every_run: bool,
}

/// `10%`, as a fraction.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| (0.0..MOST_PERCENT).contains(number))
        .map(|number| number / 100.0)
        .ok_or_else(|| format!("{text:.40} is not a percentage such as 10%"))
}

impl<'a> OneSided<'a> {
    pub(super) fn new(((name, domain, style), runs): (Id<'a>, Vec<Option<&RunStats>>)) -> Self {
        let totals = runs.iter().map(|stats| stats.map_or(0.0, |stats| stats.total_ns));
        let is_in_every_run = runs.iter().all(Option::is_some);
        Self { name, domain, style, total_ns: median(totals).unwrap_or(0.0), is_in_every_run }
    }
}

impl<'a> Comparison<'a> {
    /// The step, if both sides have the same.
    pub fn same_step(&self) -> Option<&StepChange<'a>> {
        self.step.as_ref().filter(|step| step.other_step.is_none())
    }

    pub fn slower_ranges(&self) -> impl Iterator<Item = &Change<'a>> {
        self.ranges.iter().filter(|change| change.time.verdict == Verdict::Slower)
    }

    pub(super) fn put_cause_first(&mut self) {
        let Some(cause) = &self.cause else { return };
        let is_cause =
            |change: &Change| (change.name, change.domain) == (&cause.name, cause.domain);
        if let Some(place) = self.ranges.iter().position(is_cause) {
            self.ranges[..=place].rotate_right(1);
        }
    }
}

//! What is known of a rank's steps. [`super::steps`] finds them.

use super::outline::RangeName;
use super::roles::SERVING_STEPS;
use super::spans::{Span, Spans};
use crate::durations::median_of_counted;
use serde::{Deserialize, Serialize};

/// How the steps were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepSource {
    /// `--step` names the range.
    Given,
    /// A profiler or a framework calls the range a step.
    Declared,
    /// The outermost range that repeats.
    Range,
    /// The first of several ranges that take turns.
    Loop,
    Kernels,
    Stacks,
}

/// One step, or in a long run several that are alike.
#[derive(Clone, Copy)]
pub struct Step {
    pub span: Span,
    pub count: u64,
    /// The time of `span` that is neither idle nor evaluation.
    pub length_ns: u64,
    /// With any prefill, which is no more a part of it.
    pub evaluation_ns: u64,
    /// The instances of the range that marks it, and the time in them.
    pub range: Span,
    pub range_ns: u64,
    pub thread: usize,
    /// Whether the next step begins where this one ends.
    pub is_followed: bool,
    /// Whether the recording stopped before the step had lasted its usual time.
    pub is_cut: bool,
}

impl Step {
    pub fn mean_ns(&self) -> f64 {
        self.length_ns as f64 / self.count as f64
    }

    pub fn period_ns(&self) -> f64 {
        (self.span.1 - self.span.0 - self.evaluation_ns) as f64 / self.count as f64
    }

    /// The time after its range. Of several steps, it is all their gaps laid end to end.
    pub fn gap(&self) -> Span {
        (self.span.1.min(self.range.0 + self.range_ns), self.span.1)
    }

    pub fn gap_ns(&self) -> f64 {
        (self.span.1 - self.gap().0) as f64 / self.count as f64
    }
}

/// The median over steps of a figure that each [`Step`] gives for one of them.
pub fn usual<'a>(
    steps: impl IntoIterator<Item = &'a Step>,
    figure: impl Fn(&Step) -> f64,
) -> Option<f64> {
    median_of_counted(steps.into_iter().map(|step| (figure(step), step.count)))
}

pub struct Steps {
    pub name: RangeName,
    pub source: StepSource,
    /// In order of time. Evaluation is not among them.
    pub all: Vec<Step>,
    /// If a range marks steps that are timed on the GPU: its instances, each until the next.
    pub on_host: Vec<Step>,
    /// How many of `all` are the warm-up.
    pub warm_up: usize,
    /// The time of the other steps, without what is idle or evaluation.
    pub steady_time: Spans,
    pub evaluation: Spans,
    /// Where the steps decode, the passes of `generate()` that read a prompt.
    pub prefill: Spans,
    /// The time in which the thread waited for work from outside.
    pub idle: Spans,
    /// The time in which the host waited for steps that it had queued earlier.
    pub queued: Spans,
    /// The passes without gradients with which steps begin, as a teacher's or a rollout's.
    pub lead_ins: Spans,
    /// How often a step or an evaluation step has begun, and when for the last time.
    pub begun: u64,
    pub last_start_ns: u64,
    /// Whether each is a request. Those overlap, and come when their clients please.
    pub are_requests: bool,
    /// Whether any step has a backward pass or an optimizer.
    pub trains: bool,
    /// If only the times tell evaluation apart, the range that it lacks. It may then be no evaluation.
    pub lacking_in_evaluation: Option<String>,
    /// Whether the times are those at which the GPU ran each step.
    pub is_on_gpu: bool,
    /// If several threads take turns at the steps, the times of each.
    pub turns: Vec<(usize, Spans)>,
}

impl Steps {
    pub fn is_serving(&self) -> bool {
        self.are_requests || SERVING_STEPS.contains(&&*self.name.name)
    }

    /// The steps as the host made them.
    pub fn of_host(&self) -> &[Step] {
        if self.on_host.is_empty() { &self.all } else { &self.on_host }
    }

    pub fn steady(&self) -> &[Step] {
        &self.all[self.warm_up..]
    }

    pub fn count(&self) -> u64 {
        self.all.iter().map(|step| step.count).sum()
    }

    pub fn steady_count(&self) -> u64 {
        self.steady().iter().map(|step| step.count).sum()
    }

    /// The whole steps after the warm-up, or if none is whole, all of them.
    pub fn with_periods(&self) -> impl Iterator<Item = &Step> + Clone {
        let has_whole = self.steady().iter().any(|step| !step.is_cut);
        self.steady().iter().filter(move |step| !step.is_cut || !has_whole)
    }

    /// The median time from one start to the next.
    pub fn period_ns(&self) -> f64 {
        usual(self.with_periods(), Step::period_ns).unwrap_or(0.0)
    }

    pub fn mean_period_ns(&self) -> f64 {
        let total_ns: u64 =
            self.with_periods().map(|step| step.span.1 - step.span.0 - step.evaluation_ns).sum();
        total_ns as f64 / self.with_periods().map(|step| step.count).sum::<u64>() as f64
    }

    /// Whether one range stands for the whole step, so that there is a time between steps.
    pub fn has_own_range(&self) -> bool {
        !self.is_on_gpu
            && [StepSource::Given, StepSource::Declared, StepSource::Range].contains(&self.source)
    }

    /// The median of the step's range, or where it has none, of the step.
    pub fn median_ns(&self) -> f64 {
        let range_ns = usual(self.steady(), |step| step.range_ns as f64 / step.count as f64);
        range_ns.filter(|_| self.has_own_range()).unwrap_or_else(|| self.period_ns())
    }
}

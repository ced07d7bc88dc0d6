//! A rank's steps. Something marks where each begins, and it lasts until the next begins.
//!
//! ```text
//! ranges     [step]  log  [step]  log  [step][step][step]  [step]      [step]  log
//! backward     ▪            ▪                                 ▪           ▪
//! steps      └─ warm-up ─┘└─── 1 ─────┘└─── evaluation ───┘└─ 2 ─┘idle └─── 3 ────┘
//! ```
//!
//! [`choice`] finds a range that marks them, and [`period`] a kernel or a function. [`pauses`] takes
//! out evaluation and a server's idle time. The last step has no successor, so it gets the time that
//! usually follows a step's range.

mod choice;
mod pauses;
mod period;

pub use choice::{Choice, is_named_by};

use super::Rank;
use super::batch::{Batch, Batching};
use super::outline::{RangeName, Sums};
use super::plan::STEP_BUDGET;
use super::ranges::{KeptName, Placement};
use super::roles::{Evidence, Role};
use super::spans::{Span, Spans};
use crate::durations::median_of_counted;
use nvtx_trace::model::EventKind;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The first steps are warm-up while they take this many times the median, up to this share of all.
const WARM_UP_RATIO: f64 = 1.5;
const MOST_WARM_UP: f64 = 0.2;
/// A range that was only guessed to be the step must fill this share of its loop, and have this
/// share of the GPU's work launched in that loop. Else the kernels are asked too.
const LEAST_FILLED: f64 = 0.1;
const LEAST_LAUNCHED: f64 = 0.5;
/// The host has run ahead of its GPU if that works on for so many steps, and this share of the loop.
const QUEUED_STEPS: f64 = 2.0;
const QUEUED_SHARE: f64 = 0.25;

/// A last step with more than this share of its usual time is whole.
const WHOLE_STEP: f64 = 0.95;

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
    /// The time of `span` that is not idle.
    pub length_ns: u64,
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

    fn period_ns(&self) -> f64 {
        (self.span.1 - self.span.0) as f64 / self.count as f64
    }

    /// The time after its range. Of several steps, it is all their gaps laid end to end.
    pub fn gap(&self) -> Span {
        (self.span.1.min(self.range.0 + self.range_ns), self.span.1)
    }

    fn gap_ns(&self) -> f64 {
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
    /// How many of `all` are the warm-up.
    pub warm_up: usize,
    /// The time of the other steps, without what is idle.
    pub steady_time: Spans,
    pub evaluation: Spans,
    /// The time in which the thread waited for work from outside.
    pub idle: Spans,
    /// The passes without gradients with which steps begin, as a teacher's or a rollout's.
    pub lead_ins: Spans,
    /// How often a step or an evaluation step has begun, and when for the last time.
    pub begun: u64,
    pub last_start_ns: u64,
    /// Whether any step has a backward pass or an optimizer.
    pub trains: bool,
    /// Whether the times are those at which the GPU ran each step.
    pub is_on_gpu: bool,
    /// If several threads take turns at the steps, the times of each.
    pub turns: Vec<(usize, Spans)>,
}

/// What marks the starts of steps.
struct Marker {
    name: RangeName,
    source: StepSource,
    batches: Vec<Batch>,
    is_on_gpu: bool,
}

impl Marker {
    /// From `count` instants within the rank's run, in about the order of time.
    fn of_instants(
        rank: &Rank,
        name: RangeName,
        source: StepSource,
        starts: impl Iterator<Item = u64>,
        count: u64,
    ) -> Self {
        let is_on_gpu = source == StepSource::Kernels;
        let (first_start_ns, last_start_ns) =
            rank.gpu.span().filter(|_| is_on_gpu).unwrap_or(rank.span);
        let sums = Sums { count, first_start_ns, last_start_ns, ..Sums::default() };
        let batching = Batching::new(sums, STEP_BUDGET, sums.period_ns());
        let mut batches = Vec::new();
        let mut latest_ns = 0;
        for start_ns in starts {
            latest_ns = start_ns.max(latest_ns);
            batching.add(
                &mut batches,
                Batch::one(rank.thread.unwrap_or(0), (latest_ns, latest_ns), 0),
                true,
            );
        }
        Self { name, source, batches, is_on_gpu }
    }

    fn of_kernels(rank: &Rank) -> Option<Self> {
        let (example, starts, count) = period::of_kernels(&rank.gpu, rank.span)?;
        let site = rank.trace.gpus().site(&example);
        let name = RangeName { name: site.name.clone(), domain: 0, kind: site.kind };
        Some(Self::of_instants(rank, name, StepSource::Kernels, starts, count))
    }

    fn of_stacks(rank: &Rank) -> Option<Self> {
        let samples = rank.trace.samples();
        let (function, starts) = period::of_stacks(samples, rank.thread?, rank.span)?;
        let name = RangeName {
            name: samples.title(function).into(),
            domain: 0,
            kind: EventKind::ThreadState,
        };
        Some(Self::of_instants(
            rank,
            name,
            StepSource::Stacks,
            starts.iter().copied(),
            starts.len() as u64,
        ))
    }

    fn count(&self) -> u64 {
        self.batches.iter().map(|batch| u64::from(batch.count)).sum()
    }

    fn hull(&self) -> Option<Span> {
        Some((self.batches.first()?.start_ns, self.batches.last()?.end_ns))
    }

    /// Gives way to the kernels if the range is only a call that each step makes several times, or
    /// if it repeats outside the loop that does the work.
    fn checked_by_kernels(self, rank: &Rank) -> Option<Self> {
        if is_among_operators(rank) {
            return Self::of_kernels(rank);
        }
        let (from_ns, to_ns) = self.hull()?;
        let filled_ns: f64 = self.batches.iter().map(|batch| batch.total_ns as f64).sum();
        let communicates = rank.ranges.names[0].has_role(Role::Communication);
        let is_call = self.source == StepSource::Range
            && (communicates || filled_ns < LEAST_FILLED * (to_ns - from_ns) as f64);
        let with_last_gap = (from_ns, to_ns + (to_ns - from_ns) / self.count());
        let launched = |span| rank.gpu.launched_in(span).count() as f64;
        let is_elsewhere = launched(with_last_gap) < LEAST_LAUNCHED * launched(rank.span);
        let kernels = if is_call || is_elsewhere { Self::of_kernels(rank) } else { None };
        let is_better = |kernels: &Self| is_elsewhere || 2 * kernels.count() <= self.count();
        Some(kernels.filter(is_better).unwrap_or(self))
    }

    /// A host that only queues its steps does not set their pace. They then begin when their work does.
    fn moved_to_gpu_if_queued(mut self, rank: &Rank) -> Option<Self> {
        let (from_ns, to_ns) = self.hull()?;
        let done_ns =
            rank.gpu.launched_in((from_ns, to_ns)).map(|operation| operation.end_ns).max();
        let queued_share =
            done_ns.unwrap_or(0).saturating_sub(to_ns) as f64 / (to_ns - from_ns).max(1) as f64;
        if queued_share > QUEUED_SHARE.max(QUEUED_STEPS / self.count() as f64) {
            let on_gpu =
                |ns| rank.gpu.launched_in((ns, to_ns)).next().map(|operation| operation.start_ns);
            for batch in &mut self.batches {
                batch.start_ns = on_gpu(batch.start_ns).or(done_ns)?;
                batch.last_start_ns = on_gpu(batch.last_start_ns).or(done_ns)?.max(batch.start_ns);
                *batch = Batch { end_ns: batch.last_start_ns, total_ns: 0, ..*batch };
            }
            self.batches.sort_by_key(|batch| batch.start_ns);
            self.is_on_gpu = true;
        }
        Some(self)
    }

    fn find(rank: &Rank, choice: Option<Choice>) -> Option<Self> {
        let is_whole = !rank.trace.has_gaps();
        let Some(Choice { source, .. }) = choice else {
            return is_whole.then(|| Self::of_kernels(rank).or_else(|| Self::of_stacks(rank)))?;
        };
        let step = &rank.ranges.names[0];
        let mut marker = Self {
            name: step.name.clone(),
            source,
            batches: step.batches.clone(),
            is_on_gpu: false,
        };
        if is_whole && [StepSource::Range, StepSource::Loop].contains(&source) {
            marker = marker.checked_by_kernels(rank)?;
        }
        if is_whole && !marker.is_on_gpu {
            marker.moved_to_gpu_if_queued(rank)
        } else {
            Some(marker)
        }
    }

    /// Each lasts until the next begins. One that has no successor lasts until the recording pauses
    /// or ends.
    fn passes(&self, rank: &Rank) -> Vec<Step> {
        let mut passes = Vec::new();
        for batch in &self.batches {
            // What follows a batch may be a long pause, which belongs to its last instance alone.
            let last_ns = batch.total_ns.min(batch.end_ns - batch.last_start_ns);
            let pass = |range: Span, count, range_ns| Step {
                span: range,
                count,
                length_ns: 0,
                range,
                range_ns,
                thread: batch.thread as usize,
                is_followed: false,
                is_cut: false,
            };
            if batch.count > 1 {
                passes.push(pass(
                    (batch.start_ns, batch.last_start_ns),
                    u64::from(batch.count) - 1,
                    batch.total_ns - last_ns,
                ));
            }
            passes.push(pass((batch.last_start_ns, batch.end_ns), 1, last_ns));
        }
        passes.retain(|pass| pass.span.0 >= rank.span.0 && pass.span.0 <= rank.span.1);
        passes.sort_by_key(|pass| pass.span.0);
        let end_ns =
            rank.gpu.span().filter(|_| self.is_on_gpu).unwrap_or(rank.span).1.min(rank.span.1);
        let mut next_ns = rank.ranges.unfinished_step_ns.filter(|_| !self.is_on_gpu);
        for pass in passes.iter_mut().rev() {
            let limit_ns = rank
                .holes
                .inside((pass.span.0, end_ns))
                .next()
                .map_or(end_ns, |hole| hole.0)
                .max(pass.span.0);
            let successor_ns = next_ns.filter(|ns| (pass.span.0..=limit_ns).contains(ns));
            pass.span.1 = successor_ns.unwrap_or(limit_ns);
            pass.is_followed = successor_ns.is_some();
            next_ns = Some(pass.span.0);
        }
        passes
    }
}

/// A trace of PyTorch with no step still has ranges that repeat, as a model's layers do. But most of
/// its operators lie outside them, and no loader or optimizer takes turns with them.
fn is_among_operators(rank: &Rank) -> bool {
    let outermost = rank
        .ranges
        .names
        .iter()
        .filter(|kept| [Placement::Step, Placement::Sibling].contains(&kept.placement));
    let (operators, own): (Vec<_>, Vec<_>) = outermost.partition(|kept| kept.is_library);
    let total_ns =
        |names: &[&KeptName]| names.iter().map(|kept| kept.spans().total_ns()).sum::<u64>();
    let has_role = own
        .iter()
        .any(|kept| kept.role.is_some_and(|(_, evidence)| evidence == Evidence::Recorded));
    total_ns(&operators) > total_ns(&own) && !has_role
}

/// Gives each step that has no successor the usual time after its range. A lone step lasts until the
/// GPU has done its work.
fn end_last_steps(rank: &Rank, steps: &mut [Step]) {
    let gap_ns = usual(steps.iter().filter(|step| step.is_followed), Step::gap_ns);
    let count = steps.len();
    for step in steps.iter_mut().filter(|step| !step.is_followed) {
        let launched =
            rank.gpu.launched_in(if step.range_ns == 0 { rank.span } else { step.range });
        let gpu_done_ns = || launched.map(|operation| operation.end_ns).max();
        let usual_end_ns = gap_ns.map(|ns| step.range.1 + ns as u64).or_else(gpu_done_ns);
        let mut end_ns = usual_end_ns.unwrap_or(0).max(step.range.1);
        for kept in rank.ranges.names.iter().filter(|kept| kept.is_beside_steps()) {
            let begun =
                &kept.batches[..kept.batches.partition_point(|batch| batch.start_ns < end_ns)];
            match begun {
                // What the loop never did, such as MPI_Finalize, comes after it.
                [first, ..] if first.start_ns >= step.range.1 && count > 1 => {
                    step.span.1 = step.span.1.min(first.start_ns)
                }
                // What most steps do is not cut in two.
                [.., last] if 2 * begun.len() > count && last.count == 1 => {
                    end_ns = end_ns.max(last.end_ns)
                }
                _ => {}
            }
        }
        step.is_cut =
            (step.span.1 - step.span.0) as f64 <= WHOLE_STEP * (end_ns - step.span.0) as f64;
        step.span.1 = step.span.1.min(end_ns);
    }
}

/// How many of the first steps are slow. One that compiles again is no warm-up: that is a finding.
fn warm_up(rank: &Rank, steps: &[Step]) -> usize {
    let usual_ns = usual(steps, Step::mean_ns).unwrap_or(0.0);
    let compiling = rank.ranges.spans_with_role(Role::Compilation);
    let most = (MOST_WARM_UP * steps.len() as f64).ceil() as usize;
    let warms_up = |(index, step): &(usize, &Step)| {
        step.mean_ns() > WARM_UP_RATIO * usual_ns && (*index == 0 || !compiling.touches(step.span))
    };
    steps.iter().enumerate().take(most).take_while(warms_up).count()
}

impl Steps {
    /// At least the first `skip` are warm-up, though one step is always left.
    pub(super) fn of(rank: &Rank, choice: Option<Choice>, skip: usize) -> Option<Self> {
        let marker = Marker::find(rank, choice)?;
        let unfinished_ns = rank.ranges.unfinished_step_ns.filter(|_| !marker.is_on_gpu);
        let mut steps = Self {
            begun: marker.count() + u64::from(unfinished_ns.is_some()),
            last_start_ns: marker.batches.last()?.last_start_ns.max(unfinished_ns.unwrap_or(0)),
            all: marker.passes(rank),
            name: marker.name,
            source: marker.source,
            warm_up: 0,
            steady_time: Spans::default(),
            evaluation: Spans::default(),
            idle: Spans::default(),
            lead_ins: Spans::default(),
            trains: false,
            is_on_gpu: marker.is_on_gpu,
            turns: Vec::new(),
        };
        if steps.all.is_empty() {
            return None;
        }
        let is_whole = !rank.trace.has_gaps();
        if is_whole {
            pauses::take_out_evaluation_steps(rank, &mut steps);
        }
        end_last_steps(rank, &mut steps.all);
        if is_whole {
            pauses::take_out_evaluation_between(rank, &mut steps);
            steps.idle = pauses::idle_time(rank, &steps);
        }
        for step in &mut steps.all {
            step.length_ns = step.span.1 - step.span.0 - steps.idle.ns_inside(step.span);
        }
        let mut skipped = 0;
        let is_skipped = |step: &&Step| {
            skipped += step.count;
            skipped <= skip as u64
        };
        let skipped = steps.all.iter().take_while(is_skipped).count();
        steps.warm_up = warm_up(rank, &steps.all).max(skipped).min(steps.all.len() - 1);
        steps.steady_time =
            Spans::from_iter(steps.steady().iter().map(|step| step.span)).without(&steps.idle);
        steps.turns = steps.turns_of_threads(rank);
        Some(steps)
    }

    fn turns_of_threads(&self, rank: &Rank) -> Vec<(usize, Spans)> {
        if self.all.iter().all(|step| Some(step.thread) == rank.thread) {
            return Vec::new();
        }
        let mut turns = BTreeMap::<usize, Vec<Span>>::new();
        for step in &self.all {
            turns.entry(step.thread).or_default().push(step.span);
        }
        turns.into_iter().map(|(thread, spans)| (thread, spans.into())).collect()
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
    fn with_periods(&self) -> impl Iterator<Item = &Step> + Clone {
        let has_whole = self.steady().iter().any(|step| !step.is_cut);
        self.steady().iter().filter(move |step| !step.is_cut || !has_whole)
    }

    /// The median time from one start to the next.
    pub fn period_ns(&self) -> f64 {
        usual(self.with_periods(), Step::period_ns).unwrap_or(0.0)
    }

    pub fn mean_period_ns(&self) -> f64 {
        let total_ns: u64 = self.with_periods().map(|step| step.span.1 - step.span.0).sum();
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

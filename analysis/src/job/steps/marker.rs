//! What marks the start of each step: the chosen range, or a kernel or a function that repeats.

use super::super::batch::{Batch, Batcher, STEP_BUDGET};
use super::super::choice::Choice;
use super::super::devices::GpuClass;
use super::super::outline::{RangeName, Sums};
use super::super::ranges::{KeptName, Placement};
use super::super::ranks::Rank;
use super::super::roles::{Evidence, Role};
use super::super::spans::Span;
use super::super::step::{Step, StepSource, usual};
use super::period;
use nvtx_trace::model::EventKind;

/// A range that was only guessed to be the step must fill this share of its loop, and have this
/// share of the GPU's work launched in that loop. Else the kernels are asked too.
const LEAST_FILLED: f64 = 0.1;
const LEAST_LAUNCHED: f64 = 0.5;
/// The host runs ahead if this share of the steps have work that is not done so many steps later.
/// It does too if a step's range is under that share of the step, and its work goes on for most of the rest.
const QUEUED_SHARE: f64 = 0.25;
const QUEUED_STEPS: f64 = 1.5;
const STEPS_CHECKED: usize = 500;

pub struct Marker {
    pub name: RangeName,
    pub source: StepSource,
    pub batches: Vec<Batch>,
    pub is_on_gpu: bool,
}

impl Marker {
    /// From instants in order of time.
    fn of_instants(
        rank: &Rank,
        name: RangeName,
        source: StepSource,
        starts: &[u64],
    ) -> Option<Self> {
        let sums = Sums {
            count: starts.len() as u64,
            first_start_ns: *starts.first()?,
            last_start_ns: *starts.last()?,
            ..Sums::default()
        };
        let mut batcher = Batcher::new(sums, STEP_BUDGET, sums.period_ns());
        for instant in starts.iter().map(|ns| Batch::one(rank.thread.unwrap_or(0), (*ns, *ns), 0)) {
            if !batcher.try_to_join(&instant) {
                batcher.begin(instant);
            }
        }
        let batches = batcher.finish();
        Some(Self { name, source, batches, is_on_gpu: source == StepSource::Kernels })
    }

    fn of_kernels(rank: &Rank) -> Option<Self> {
        let (example, starts) = period::of_kernels(rank)?;
        let site = rank.trace.gpus().site(&example);
        let name = RangeName { name: site.name.clone(), domain: 0, kind: site.kind };
        Self::of_instants(rank, name, StepSource::Kernels, &starts)
    }

    fn of_stacks(rank: &Rank) -> Option<Self> {
        let samples = rank.trace.samples();
        let (function, starts) = period::of_stacks(samples, rank.thread?, rank.span)?;
        let name = RangeName {
            name: samples.title(function).into(),
            domain: 0,
            kind: EventKind::ThreadState,
        };
        Self::of_instants(rank, name, StepSource::Stacks, &starts)
    }

    pub fn count(&self) -> u64 {
        self.batches.iter().map(|batch| u64::from(batch.count)).sum()
    }

    fn hull(&self) -> Option<Span> {
        Some((self.batches.first()?.start_ns, self.batches.last()?.end_ns))
    }

    /// Gives way to the kernels if the range is only a call that each step makes several times, if
    /// it runs only now and then beside them, or if it repeats outside the loop that does the work.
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
        let launches = |batch: &Batch| rank.gpu.kernels_launched_in(batch.hull()).next().is_some();
        let is_aside = is_elsewhere || !communicates && !self.batches.iter().any(launches);
        let is_better = |kernels: &Self| {
            2 * kernels.count() <= self.count()
                || is_aside && (is_elsewhere || kernels.count() >= 2 * self.count())
        };
        Some(kernels.filter(is_better).unwrap_or(self))
    }

    /// A host that only queues its steps does not set their pace. They then begin when their work does.
    pub fn moved_to_gpu(&self, rank: &Rank, passes: &[Step]) -> Option<Self> {
        let may_move =
            !self.is_on_gpu && !rank.trace.has_gaps() && rank.ranges.requests().is_none();
        let (from_ns, to_ns) = self.hull().filter(|_| may_move)?;
        let period_ns = usual(passes.iter().filter(|pass| pass.is_followed), Step::period_ns);
        let period_ns = period_ns.unwrap_or((to_ns - from_ns) as f64);
        let is_queued = |pass: &&Step| {
            let launching = if pass.is_followed { pass.span } else { pass.range };
            let done_ns = rank.gpu.done_ns(launching).unwrap_or(0);
            let next_ns = if pass.is_followed { pass.span.1 } else { pass.range.1 };
            let only_launches = (pass.range_ns as f64)
                < QUEUED_SHARE * period_ns * pass.count as f64
                && done_ns.saturating_sub(pass.range.1) as f64 > period_ns / 2.0
                && self.source != StepSource::Loop;
            only_launches || done_ns.saturating_sub(next_ns) as f64 > QUEUED_STEPS * period_ns
        };
        let checked = passes.iter().step_by(passes.len() / STEPS_CHECKED + 1);
        if checked.clone().filter(is_queued).count() as f64 <= QUEUED_SHARE * checked.count() as f64
        {
            return None;
        }
        let done_ns = rank.gpu.done_ns((from_ns, to_ns))?;
        let mut latest_ns = 0;
        let mut on_gpu = |ns| {
            let first = rank
                .gpu
                .launched_in((ns, to_ns))
                .find(|operation| rank.gpu.traits(operation).class == GpuClass::Compute);
            latest_ns = first.map_or(done_ns, |operation| operation.start_ns).max(latest_ns);
            latest_ns
        };
        let moved = |batch: &Batch| {
            let start_ns = on_gpu(batch.start_ns);
            let last_start_ns = on_gpu(batch.last_start_ns);
            Batch { start_ns, last_start_ns, end_ns: last_start_ns, total_ns: 0, ..*batch }
        };
        Some(Self {
            name: self.name.clone(),
            source: self.source,
            batches: self.batches.iter().map(moved).collect(),
            is_on_gpu: true,
        })
    }

    pub fn find(rank: &Rank, choice: Option<Choice>, is_asked: bool) -> Option<Self> {
        let may_guess = !rank.trace.has_gaps() && !is_asked;
        let Some(Choice { source, .. }) = choice else {
            return may_guess.then(|| Self::of_kernels(rank).or_else(|| Self::of_stacks(rank)))?;
        };
        let step = &rank.ranges.names[0];
        let marker = Self {
            name: step.name.clone(),
            source,
            batches: step.batches.clone(),
            is_on_gpu: false,
        };
        if may_guess && source != StepSource::Declared {
            marker.checked_by_kernels(rank)
        } else {
            Some(marker)
        }
    }

    /// Each lasts until the next begins. One that has no successor lasts until the recording pauses
    /// or ends.
    pub fn passes(&self, rank: &Rank) -> Vec<Step> {
        let mut passes = Vec::new();
        for batch in &self.batches {
            // What follows a batch may be a long pause, which belongs to its last instance alone.
            let last_ns = batch.total_ns.min(batch.end_ns - batch.last_start_ns);
            let pass = |range: Span, count, range_ns| Step {
                span: range,
                count,
                length_ns: 0,
                evaluation_ns: 0,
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

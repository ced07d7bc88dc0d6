//! What marks the start of each step: the chosen range, or a kernel or a function that repeats.

use super::super::batch::{Batch, Batching, STEP_BUDGET};
use super::super::choice::Choice;
use super::super::outline::{RangeName, Sums};
use super::super::ranges::{KeptName, Placement};
use super::super::ranks::Rank;
use super::super::roles::{Evidence, Role};
use super::super::spans::Span;
use super::super::step::{Step, StepSource};
use super::period;
use nvtx_trace::model::EventKind;

/// A range that was only guessed to be the step must fill this share of its loop, and have this
/// share of the GPU's work launched in that loop. Else the kernels are asked too.
const LEAST_FILLED: f64 = 0.1;
const LEAST_LAUNCHED: f64 = 0.5;
/// The host has run ahead of its GPU if that works on for so many steps, and this share of the loop.
const QUEUED_STEPS: f64 = 2.0;
const QUEUED_SHARE: f64 = 0.25;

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
        let batching = Batching::new(sums, STEP_BUDGET, sums.period_ns());
        let mut batches = Vec::new();
        for &ns in starts {
            batching.add(&mut batches, Batch::one(rank.thread.unwrap_or(0), (ns, ns), 0), true);
        }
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

    pub fn find(rank: &Rank, choice: Option<Choice>) -> Option<Self> {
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
    pub fn passes(&self, rank: &Rank) -> Vec<Step> {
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

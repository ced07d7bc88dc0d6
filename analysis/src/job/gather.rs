//! Gathers the instances that each rank's plan asks for, in one walk.

use super::batch::{Batch, Batching};
use super::members::Members;
use super::outline::Outline;
use super::plan::Plan;
use super::ranges::{Placement, Ranges};
use super::roles::Role;
use crate::filter::Given;
use nvtx_trace::model::{EventKind, Range, Site, Trace, Visitor};
use nvtx_trace::{Progress, Warning};
use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// Threads take turns at the steps if at most this share of the steps overlap the one before.
const MOST_OVERLAPPING: f64 = 0.1;

#[derive(Clone, Default)]
struct Slot {
    batches: Vec<Batch>,
    /// The walk's sequence from which the last batch came.
    sequence: Option<u64>,
    unfinished_ns: Option<u64>,
}

struct Gatherer<'a> {
    trace: &'a Trace,
    given: &'a Given,
    plans: &'a [Plan],
    /// By process.
    rank_of: &'a [Option<usize>],
    /// By rank.
    slots: Vec<Vec<Slot>>,
    sequences_begun: u64,
    sequence: Option<u64>,
}

impl Gatherer<'_> {
    #[cold]
    fn look_up(&self, site: &Site) -> Option<(usize, usize, Batching)> {
        let rank = self.rank_of[self.trace.track_groups[site.thread].process]?;
        let slot = self.plans[rank].slot(self.trace, self.given, site)?;
        Some((rank, slot, self.plans[rank].batchings[slot]))
    }
}

impl Visitor for Gatherer<'_> {
    /// The site's rank and slot, once they have been looked up.
    type Memo = Option<Option<(usize, usize, Batching)>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let Some((rank, slot, batching)) = memo.get_or_insert_with(|| self.look_up(site)) else {
            return;
        };
        let slot = &mut self.slots[*rank][*slot];
        if !range.is_finished() {
            slot.unfinished_ns = slot.unfinished_ns.max(Some(range.start_ns));
            return;
        }
        // Only within a sequence do push/pop ranges come with none missing between them.
        let may_join = slot.sequence == self.sequence
            && (self.sequence.is_some() || site.kind == EventKind::StartEnd);
        slot.sequence = self.sequence;
        let instance = Batch::one(site.thread, (range.start_ns, range.end_ns), range.self_ns());
        batching.add(&mut slot.batches, instance, may_join);
    }

    fn begin_sequence(&mut self, _: RangeInclusive<u64>) {
        self.sequences_begun += 1;
        self.sequence = Some(self.sequences_begun);
    }

    fn end_sequence(&mut self) {
        self.sequence = None;
    }
}

fn finish(plan: Plan, mut slots: Vec<Slot>) -> Ranges {
    let mut training = slots.pop().map(|slot| slot.batches).unwrap_or_default();
    let mut ranges = Ranges { names: plan.names, parallel_threads: 1, ..Ranges::default() };
    for (kept, slot) in ranges.names.iter_mut().zip(slots) {
        kept.batches = slot.batches;
        kept.batches.sort_by_key(|batch| (batch.start_ns, Reverse(batch.end_ns)));
        if kept.has_role(Role::Training) {
            training.extend(&kept.batches);
        }
        if kept.placement == Placement::Step {
            ranges.unfinished_step_ns = slot.unfinished_ns;
            if kept.name.kind == EventKind::PushPop {
                // A step that calls itself is one step.
                kept.batches.dedup_by(|inner, outer| {
                    inner.thread == outer.thread
                        && inner.start_ns < outer.end_ns
                        && inner.end_ns <= outer.end_ns
                });
            }
            let overlap = |pair: &&[Batch]| {
                pair[0].thread != pair[1].thread && pair[1].start_ns < pair[0].end_ns
            };
            if kept.batches.windows(2).filter(overlap).count() as f64
                > MOST_OVERLAPPING * kept.batches.len() as f64
            {
                ranges.parallel_threads = plan.threads.len();
            }
        }
        if ranges.parallel_threads > 1 && !kept.has_role(Role::Collection) {
            kept.batches.retain(|batch| batch.thread as usize == plan.threads[0]);
        }
    }
    ranges.training = training.iter().map(Batch::hull).collect();
    ranges
}

/// Each rank's ranges, from one walk.
pub fn gather(
    trace: &Trace,
    outline: &Outline,
    given: &Given,
    ranks: &[Members],
    plans: Vec<Plan>,
    progress: &dyn Progress,
) -> (Vec<Ranges>, Vec<Warning>) {
    let mut rank_of = vec![None; trace.processes.len()];
    for (rank, members) in ranks.iter().enumerate() {
        for process in &members.processes {
            rank_of[*process] = Some(rank);
        }
    }
    let empty =
        || Vec::from_iter(plans.iter().map(|plan| vec![Slot::default(); plan.batchings.len()]));
    let gatherer = || Gatherer {
        trace,
        given,
        plans: &plans,
        rank_of: &rank_of,
        slots: empty(),
        sequences_begun: 0,
        sequence: None,
    };
    let (visitors, walked) = outline.filter.walk(trace, gatherer, progress);
    let mut slots = empty();
    for visitor in visitors {
        for (slot, more) in slots.iter_mut().flatten().zip(visitor.slots.into_iter().flatten()) {
            slot.batches.extend(more.batches);
            slot.unfinished_ns = slot.unfinished_ns.max(more.unfinished_ns);
        }
    }
    (
        plans.into_iter().zip(slots).map(|(plan, slots)| finish(plan, slots)).collect(),
        walked.warnings,
    )
}

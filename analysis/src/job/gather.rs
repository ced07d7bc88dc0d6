//! Gathers the instances that each rank's plan asks for, in one walk.

use super::batch::{Batch, Batcher};
use super::members::Members;
use super::outline::Outline;
use super::plan::Plan;
use super::ranges::{Placement, Ranges};
use super::roles::Role;
use super::service::Service;
use crate::filter::Given;
use itertools::izip;
use nvtx_trace::model::{EventKind, Range, Site, Trace, Visitor};
use nvtx_trace::{Progress, Warning};
use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// Threads take turns at the steps if at most this share of the steps overlap the one before.
const MOST_OVERLAPPING: f64 = 0.1;

/// What is gathered for one slot of a plan.
#[derive(Clone, Default)]
struct Slot {
    batches: Vec<Batch>,
    unfinished_ns: Option<u64>,
}

/// The slots of all ranks are in one list, which is quicker to reach.
struct Gatherer<'a> {
    trace: &'a Trace,
    given: &'a Given,
    /// By process: its rank's plan, and the index of that plan's first slot.
    plans: &'a [Option<(&'a Plan, usize)>],
    batchers: Vec<Batcher>,
    unfinished_ns: Vec<Option<u64>>,
    /// Only within a sequence do push/pop ranges come with none missing between them.
    is_in_sequence: bool,
    /// The slots whose batches must be closed when the sequence ends.
    opened: Vec<usize>,
}

impl Gatherer<'_> {
    #[cold]
    fn look_up(&self, site: &Site) -> Option<usize> {
        let (plan, first_slot) = self.plans[self.trace.track_groups[site.thread].process]?;
        Some(first_slot + plan.slot(self.trace, self.given, site)?)
    }

    #[inline(never)]
    fn begin_batch(&mut self, slot: usize, kind: EventKind, instance: Batch) {
        self.batchers[slot].begin(instance);
        if self.is_in_sequence {
            self.opened.push(slot);
        } else if kind == EventKind::PushPop {
            self.batchers[slot].close();
        }
    }

    fn set_in_sequence(&mut self, is_in_sequence: bool) {
        self.is_in_sequence = is_in_sequence;
        for slot in self.opened.drain(..) {
            self.batchers[slot].close();
        }
    }
}

impl Visitor for Gatherer<'_> {
    /// The site's slot, once it has been looked up.
    type Memo = Option<Option<usize>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let Some(slot) = *memo.get_or_insert_with(|| self.look_up(site)) else { return };
        let instance = Batch::one(site.thread, (range.start_ns, range.end_ns), range.self_ns());
        if !range.is_finished() {
            self.unfinished_ns[slot] = self.unfinished_ns[slot].max(Some(range.start_ns));
        } else if !self.batchers[slot].try_to_join(&instance) {
            self.begin_batch(slot, site.kind, instance);
        }
    }

    fn begin_sequence(&mut self, _: RangeInclusive<u64>) {
        self.set_in_sequence(true);
    }

    fn end_sequence(&mut self) {
        self.set_in_sequence(false);
    }
}

fn finish(plan: Plan, mut slots: Vec<Slot>, service: Service) -> Ranges {
    let mut training = slots.pop().map(|slot| slot.batches).unwrap_or_default();
    let mut ranges =
        Ranges { names: plan.names, parallel_threads: 1, service, ..Ranges::default() };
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
    let mut by_process = vec![None; trace.processes.len()];
    let mut batchers = Vec::new();
    for (members, plan) in ranks.iter().zip(&plans) {
        for process in &members.processes {
            by_process[*process] = Some((plan, batchers.len()));
        }
        batchers.extend_from_slice(&plan.batchers);
    }
    let gatherer = || Gatherer {
        trace,
        given,
        plans: &by_process,
        batchers: batchers.clone(),
        unfinished_ns: vec![None; batchers.len()],
        is_in_sequence: false,
        opened: Vec::new(),
    };
    let (visitors, walked) = outline.filter.walk(trace, gatherer, progress);
    let mut slots = vec![Slot::default(); batchers.len()];
    for visitor in visitors {
        for (slot, batcher, unfinished_ns) in
            izip!(&mut slots, visitor.batchers, visitor.unfinished_ns)
        {
            slot.batches.extend(batcher.finish());
            slot.unfinished_ns = slot.unfinished_ns.max(unfinished_ns);
        }
    }
    let mut slots = slots.into_iter();
    let of_rank = |(plan, service): (Plan, Service)| {
        let own = slots.by_ref().take(plan.batchers.len()).collect();
        finish(plan, own, service)
    };
    let services = Service::of_each_rank(trace, outline, ranks, progress);
    (plans.into_iter().zip(services).map(of_rank).collect(), walked.warnings)
}

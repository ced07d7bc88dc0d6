//! Stands in for a loader's workers where only the host was recorded, as by PyTorch's profiler.
//!
//! If the host waits for a batch again soon after the last wait, the workers cannot have rested between the two:
//!
//! ```text
//! host      [ wait ····· ] step [] step [ wait ··· ] step
//! workers                 [ making batches ······· ]
//! ```

use super::super::ranks::Rank;
use super::super::roles::{self, Role};
use super::{Handoff, Instance, NameId, Thread, Threads};
use crate::keyed::place;
use itertools::Itertools;

/// Taking a batch that is ready costs less than this time, or than this share of a step.
const READY_NS: f64 = 2e6;
const READY_SHARE: f64 = 0.05;
/// Workers that have delivered more batches in time may have been idle.
const MOST_BATCHES_BETWEEN: usize = 16;

pub fn add_unrecorded_workers(threads: &mut Threads, rank: &Rank, own: &mut Vec<Thread>) {
    let mut loaders = rank.ranges.with_role(Role::Input);
    let Some(loader) = loaders.find(|kept| roles::has_workers(&kept.name.name)) else { return };
    let Some(steps) = rank.steps.as_ref().filter(|_| own.iter().all(|one| !one.feeds_input)) else {
        return;
    };
    let name = place(&mut threads.names, loader.name.clone(), || loader.role) as NameId;
    let least_ns = READY_NS.max(READY_SHARE * steps.period_ns());
    let batches = loader.batches.iter().enumerate();
    let waits = batches.filter(|(_, batch)| batch.count == 1 && batch.total_ns as f64 > least_ns);
    let mut workers = Thread { is_needed: true, feeds_input: true, ..Thread::default() };
    let mut busy_until_ns = 0;
    for ((earlier, before), (later, wait)) in waits.tuple_windows() {
        if later - earlier > MOST_BATCHES_BETWEEN || before.end_ns > wait.start_ns {
            continue;
        }
        if busy_until_ns < before.end_ns {
            let rest = (busy_until_ns, before.end_ns);
            workers.handoffs.push(Handoff { wait: rest, from: 0, from_ns: before.end_ns });
        }
        busy_until_ns = wait.end_ns;
        workers.instances.push(Instance { span: (before.end_ns, wait.end_ns), name });
        let from = own.len();
        own[0].handoffs.push(Handoff { wait: wait.hull(), from, from_ns: wait.end_ns });
    }
    if !workers.instances.is_empty() {
        own[0].handoffs.sort_by_key(|handoff| handoff.wait);
        own.push(workers);
    }
}

//! Ties a loader's workers to the host even where they were always early, so that a faster host can catch up with them.
//!
//! ```text
//! workers   [ batch 0 ][ batch 1 ][ batch 2 ]
//!                     ╲          ╲              The host cannot take its nth batch before n have been made.
//! host                   [ take ]·····[ take ]
//! ```

use super::super::roles::{self, Role};
use super::{Handoff, Instance, Thread, Threads};
use itertools::Itertools;

/// The host's handoffs. None of them has waited.
pub fn handoffs(names: &Threads, threads: &[Thread]) -> Vec<Handoff> {
    let makes_batch = Vec::from_iter(names.names.keys().map(|name| roles::makes_batch(&name.name)));
    let batches = threads.iter().enumerate().skip(1).flat_map(|(lane, worker)| {
        let own = worker.instances.iter().filter(|one| makes_batch[one.name as usize]);
        own.map(move |one| (one.span.1, lane))
    });
    let mut batches = batches.sorted_unstable().peekable();
    let inputs =
        threads[0].instances.iter().filter(|one| names.role(one.name) == Some(Role::Input));
    // Starting a loader is input too, but takes no batch.
    let counts = inputs.clone().counts_by(|one| one.name);
    let taking =
        counts.into_iter().max_by_key(|(name, count)| (*count, *name)).map(|(name, _)| name);
    let handoff = |take: &Instance| {
        let end_ns = take.span.1;
        let (from_ns, from) = batches.next_if(|(made_ns, _)| *made_ns <= end_ns)?;
        Some(Handoff { wait: (end_ns, end_ns), from, from_ns })
    };
    inputs.filter(|one| Some(one.name) == taking).filter_map(handoff).collect()
}

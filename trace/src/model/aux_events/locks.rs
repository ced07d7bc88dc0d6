//! The program's own locks, as the spans in which threads waited for them and held them.

use crate::model::layout::Layout;
use crate::model::{EventKind, Range, Site};
use foldhash::HashMap;
use nvtx_protocol::aux_events::{LockStep, Step, definition_of};

pub fn lay_out(mut steps: Vec<(u32, LockStep)>, layout: &mut Layout) {
    steps.sort_by_key(|(_, step)| step.ticks);
    let (process, mut sites) = (layout.process, HashMap::default());
    let mut add =
        |layout: &mut Layout, kind, handle, (thread, start_ns), end: Option<(usize, u64)>| {
            let site = *sites.entry((thread, kind, definition_of(handle))).or_insert_with(|| {
                let (domain, name) = process.definitions.object(handle);
                layout.tables.add_site(Site {
                    domain: process.domain(domain),
                    ..Site::plain(thread, kind, name.into())
                })
            });
            let end_ns = end.map_or(process.until_ns, |(_, time)| time).max(start_ns);
            layout.tables.add_span(
                site,
                Range {
                    start_ns,
                    end_ns,
                    end_thread: end.map(|(thread, _)| thread),
                    ..Range::default()
                },
                None,
            );
        };
    let (mut waits, mut holds) = (HashMap::default(), HashMap::<u64, Vec<(usize, u64)>>::default());
    for (number, LockStep { ticks, handle, step }) in steps {
        let now @ (thread, time) = (layout.thread(number), process.clock.ns(ticks));
        match step {
            Step::Wait => _ = waits.insert((handle, thread), time),
            Step::Fail | Step::Hold => {
                let kind =
                    if step == Step::Fail { EventKind::LockFailure } else { EventKind::LockWait };
                if let Some(since) =
                    waits.remove(&(handle, thread)).or((step == Step::Fail).then_some(time))
                {
                    add(layout, kind, handle, (thread, since), Some(now));
                }
                holds.entry(handle).or_default().extend((step == Step::Hold).then_some(now));
            }
            Step::Release => {
                let held = holds.entry(handle).or_default();
                // A semaphore is often given back by another thread.
                if let Some(at) = held
                    .iter()
                    .rposition(|(holder, _)| *holder == thread)
                    .or(held.len().checked_sub(1))
                {
                    add(layout, EventKind::LockHold, handle, held.remove(at), Some(now));
                }
                if held.is_empty() {
                    holds.remove(&handle);
                }
            }
        }
    }
    let waiting = waits
        .into_iter()
        .map(|((handle, thread), since)| (since, thread, EventKind::LockWait, handle));
    let holding = holds.into_iter().flat_map(|(handle, held)| {
        held.into_iter().map(move |(thread, since)| (since, thread, EventKind::LockHold, handle))
    });
    let mut open: Vec<_> = waiting.chain(holding).collect();
    open.sort_unstable();
    open.into_iter()
        .for_each(|(since, thread, kind, handle)| add(layout, kind, handle, (thread, since), None));
}

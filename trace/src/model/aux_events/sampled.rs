//! Puts each sampled thread's samples on its track group.

use crate::index::{ThreadRuns, Ticks};
use crate::model::TrackGroupKind;
use crate::model::layout::Layout;
use crate::model::samples::ThreadSamples;
use foldhash::HashMap;
use std::sync::Arc;

/// By how long the first sample precedes the process's first call, at `origin_ns`.
pub fn sample_lead_ns(sampled: &[(Arc<Ticks>, ThreadRuns)], origin_ns: u64) -> u64 {
    let firsts = sampled
        .iter()
        .filter_map(|(ticks, thread)| Some(ticks.times[thread.runs.first()?.first_tick as usize]));
    firsts.min().map_or(0, |first| origin_ns.saturating_sub(first))
}

/// `origin_ns` is the process's first call, on the monotonic clock.
pub fn lay_out_samples(
    sampled: Vec<(Arc<Ticks>, ThreadRuns)>,
    origin_ns: u64,
    layout: &mut Layout,
) {
    let mut by_tid = HashMap::<u32, Vec<usize>>::default();
    for thread in (layout.thread(0)..layout.threads.len()).filter(|_| !sampled.is_empty()) {
        by_tid.entry(layout.threads[thread].tid).or_default().push(thread);
    }
    let main = sampled.iter().map(|(_, thread)| &thread.about).find(|about| about.tid == about.pid);
    let inherited = main.map(|about| about.name.clone());
    for (ticks, ThreadRuns { about, runs }) in sampled {
        let offset_ns = (layout.origin_ns as i64).saturating_sub_unsigned(origin_ns);
        let mut own = ThreadSamples { thread: 0, ticks, offset_ns, runs };
        let first_ns = own.time_ns(own.all_ticks().start);
        let candidates = by_tid.get(&about.tid).into_iter().flatten().copied();
        let recorded =
            candidates.min_by_key(|thread| layout.threads[*thread].first_ns.abs_diff(first_ns));
        own.thread = recorded
            .unwrap_or_else(|| layout.track_group(TrackGroupKind::Thread, about.tid, &about.name));
        // The system has only the start of Python's name for a thread, or else its process's.
        let group = &mut layout.threads[own.thread];
        if group
            .name
            .as_deref()
            .is_none_or(|name| about.name.starts_with(name) || Some(name) == inherited.as_deref())
        {
            group.name = Some(about.name.into());
        }
        layout.tables.samples.threads.push(own);
    }
}

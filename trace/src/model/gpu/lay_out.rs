//! Adds one process's GPU records to the tables.

use super::sites::GpuSites;
use super::{counters, telemetry};
use crate::gpu::{self, Tail};
use crate::index::GpuRecords;
use crate::model::Ending;
use crate::model::layout::Layout;
use nvtx_protocol::diagnostic::Diagnostic;

fn tail_of(layout: &Layout) -> Tail {
    let has = |diagnostic: Diagnostic| layout.stats.counters[diagnostic as usize] > 0;
    // What CUPTI dropped, or the trace had no room for, may have finished long before.
    if has(Diagnostic::DroppedGpuRecord) || layout.stats.stopped {
        return Tail::Meaningless;
    }
    match layout.process.ending {
        Ending::CutShort(_) | Ending::Replaced => Tail::CutShort,
        Ending::Running => Tail::Pending,
        // At an exit, CUPTI hands over what is unfinished without times.
        _ if has(Diagnostic::UntimedGpuRecord) => Tail::Pending,
        _ => Tail::Meaningless,
    }
}

pub fn lay_out(mut records: GpuRecords, layout: &mut Layout) {
    records.has_window |= layout.stats.was_paused;
    let process = layout.process.for_gpu();
    let tail = tail_of(layout);
    let mut sites = GpuSites::new(layout, &mut records);

    records.telemetry.sort_by_key(|reading| (reading.device, reading.ticks));
    for readings in records.telemetry.chunk_by(|a, b| a.device == b.device) {
        telemetry::lay_out(readings, sites.device(readings[0].device), sites.layout);
    }
    let joined = gpu::join(process, &mut records, tail, &mut sites);
    records.allocations.sort_by_key(|one| (one.device, one.ticks));
    for own in records.allocations.chunk_by(|a, b| a.device == b.device) {
        counters::lay_out_allocations(own, sites.device(own[0].device), sites.layout);
    }
    records
        .pm_samples
        .sort_by_key(|some| (some.device, some.samples.first().map(|first| first.start)));
    for own in records.pm_samples.chunk_by(|a, b| a.device == b.device) {
        counters::lay_out_pm_samples(own, sites.device(own[0].device), sites.layout);
    }

    let stats = &mut *layout.stats;
    stats.unknown_records += joined.work.unknown;
    stats.unlaunched += joined.work.unlaunched;
    stats.lost_kernel_times = stats.lost_kernel_times.saturating_add(joined.unfinished.lost_times);
    let gpus = &mut layout.tables.gpus;
    if records.is_traced {
        gpus.traced.push(layout.index);
    }
    if !joined.calls.is_empty() {
        gpus.with_calls.push(layout.index);
    }
    gpus.calls.append(joined.calls);
    gpus.operations.append(joined.work.operations);
    gpus.syncs.append(joined.work.syncs);
    gpus.event_waits.append(joined.work.event_waits);
    gpus.unfinished.extend(joined.unfinished.kernels);
}

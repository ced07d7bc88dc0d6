//! Writes CUPTI's records into the trace, on whichever thread it delivers them.

use super::ticks::Ticks;
use super::warning::warn_unavailable;
use super::{calls, names};
use crate::process::Process;
use crate::thread_state::{self, count, with_recorder};
use crate::{definitions, os};
use nvtx_devices::MetricsError;
use nvtx_devices::activity::{self, Activity, ApiCall, HeldGraphs, Observer, Resources};
use nvtx_protocol::definition::Definition;
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::gpu::{
    self, Allocation, CudaEvent, Delay, Kernel, Memcpy, NO_DEVICE, Operation, Properties,
    RunningGraph, Work,
};
use nvtx_protocol::record::Record;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The most that one entry of a record's list takes.
const ENTRY_BYTES: usize = 96;
const RECORD_BYTES: usize = 16 << 10;

pub struct TraceWriter;

impl Observer for TraceWriter {
    fn call(&self, call: &ApiCall) {
        thread_state::started_process().inspect(|process| calls::note(process, call));
    }

    fn activities(&self, all: &[Activity], dropped: u64) {
        os::with_signals_blocked(|| {
            thread_state::process().map(|process| write_all(process, all, dropped))
        });
    }

    fn finished(&self, correlations: &[u32]) {
        thread_state::started_process()
            .inspect(|process| write_list(process, correlations, Record::Finished));
    }

    fn held_graphs(&self, held: &HeldGraphs) {
        if let Some(process) = thread_state::started_process() {
            os::with_signals_blocked(|| write_held_graphs(process, held));
        }
    }

    fn interrupted(&self, cause: &MetricsError) {
        warn_unavailable("some GPU work is not recorded", cause);
    }
}

fn room(process: &Process) -> usize {
    process.limits.payload_bytes.min(RECORD_BYTES)
}

fn write(needs: &[u32], record: Record) {
    with_recorder((), |recorder| recorder.write_aux_event(0, needs, |_| record))
}

/// Writes as many records as it takes. No entry may be larger than [`ENTRY_BYTES`].
fn write_list<T: Clone>(process: &Process, all: &[T], record: impl Fn(Vec<T>) -> Record) {
    all.chunks((room(process) / ENTRY_BYTES).max(1))
        .for_each(|some| write(&[], record(some.into())));
}

fn write_held_graphs(process: &Process, held: &HeldGraphs) {
    static REVISION: AtomicU64 = AtomicU64::new(0);
    let mut batch = Batch::default();
    let mut running = Vec::new();
    for (correlation, name) in &held.running {
        if batch.bytes >= room(process) {
            break;
        }
        let named = Some(name).filter(|name| !name.is_empty());
        let kernel = named.and_then(|name| names::number(name, process.limits.name_bytes));
        batch.need(kernel);
        batch.bytes += ENTRY_BYTES;
        running.push(RunningGraph { correlation: *correlation, kernel });
    }
    let revision = REVISION.fetch_add(1, Relaxed);
    let held = gpu::HeldGraphs { revision, ended_kernels: held.ended_kernels, running };
    write(&batch.needs, Record::HeldGraphs(held));
}

fn define(resources: Resources) -> Option<u32> {
    let Resources {
        context,
        graph,
        registers,
        shared_bytes,
        dynamic_shared_bytes,
        local_bytes,
        source,
        destination,
    } = resources;
    let properties = Properties {
        context,
        graph,
        registers,
        shared_bytes,
        dynamic_shared_bytes,
        local_bytes,
        source,
        destination,
        ..Properties::default()
    };
    let defined = definitions::register(0, 0, Definition::Operation(properties));
    defined.map_err(count).ok().map(|defined| defined.number)
}

/// Operations that go into one record, with the definitions that they need.
#[derive(Default)]
struct Batch {
    operations: Vec<Operation>,
    needs: Vec<u32>,
    bytes: usize,
}

impl Batch {
    fn need(&mut self, number: Option<u32>) {
        let fresh = number.filter(|number| !self.needs.contains(number));
        if let Some(known) = fresh.and_then(definitions::by_number) {
            self.needs.push(known.defined.number);
            self.bytes += known.encoded.len();
        }
    }

    fn write(&mut self) {
        let Self { operations, needs, .. } = std::mem::take(self);
        if !operations.is_empty() {
            write(&needs, Record::Operations(operations));
        }
    }
}

fn write_all(process: &Process, all: &[Activity], dropped: u64) {
    process.sink.count(Diagnostic::DroppedGpuRecord, dropped);
    let (ticks, mut batch, mut properties) =
        (Ticks::of(process), Batch::default(), BTreeMap::new());
    let (mut events, mut allocations) = (Vec::new(), Vec::new());
    let mut delays = Vec::new();
    for activity in all {
        let activity::Operation { correlation, times, device, stream, work, resources } =
            match *activity {
                Activity::Operation(operation) => operation,
                Activity::Event { correlation, stream, event } => {
                    events.push(CudaEvent { correlation, stream, event, ticks: None });
                    continue;
                }
                Activity::Allocation { ns, device, kind, bytes } => {
                    allocations.push(Allocation { ticks: ticks.at(ns), device, kind, bytes });
                    continue;
                }
                Activity::Delay { correlation, times, cause } => {
                    let (start, length) = ticks.span(times);
                    delays.push(Delay { correlation, start, length, cause: cause as u8 });
                    continue;
                }
            };
        if correlation.is_some_and(|id| calls::is_after_window(process, id)) {
            continue;
        }
        let Some((start, length)) = times.map(|times| ticks.span(times)) else {
            process.sink.count(Diagnostic::UntimedGpuRecord, 1);
            continue;
        };
        let (work, event) = match work {
            activity::Work::Memcpy { direction, bytes } => {
                (Work::Memcpy(Memcpy { direction, bytes }), None)
            }
            activity::Work::Memset { bytes } => (Work::Memset(bytes), None),
            activity::Work::Wait { kind, event } => (Work::Sync(kind), event),
            activity::Work::Kernel { name, grid, block } => {
                let number = names::number(name, process.limits.name_bytes);
                batch.need(number);
                let name = number.unwrap_or(u32::MAX);
                (Work::Kernel(Kernel { name, grid: grid.into(), block: block.into() }), None)
            }
        };
        let properties = *properties.entry(resources).or_insert_with(|| define(resources));
        batch.need(properties);
        batch.operations.push(Operation {
            correlation: correlation.unwrap_or(0),
            device: device.unwrap_or(NO_DEVICE),
            stream,
            start,
            length,
            work: Variant::Known(work),
            properties,
            event,
        });
        batch.bytes += ENTRY_BYTES;
        if batch.bytes >= room(process) {
            batch.write();
        }
    }
    batch.write();
    write_list(process, &delays, Record::Delays);
    write_list(process, &events, Record::CudaEvents);
    write_list(process, &allocations, Record::Allocations);
}

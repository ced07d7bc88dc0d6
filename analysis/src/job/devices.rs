//! A rank's GPU work, and what each of its devices did at each instant. The operations stay in the
//! trace's table, which may be on disk.

use super::roles;
use super::spans::{Span, Spans};
use crate::filter::Given;
use foldhash::HashMap;
use nvtx_trace::model::{EventKind, Operation, Site, Trace};
use nvtx_trace::protocol::gpu::{DIRECTIONS, MEMORY_KINDS, Work};
use nvtx_trace::spill::Table;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A smaller copy, such as that of one number, costs its wait and not its bytes.
const SMALLEST_COPY: u64 = 64 << 10;

const LAUNCHES_SAMPLED: usize = 10_000;

/// What an operation's time counts as. Where several overlap, the first of these wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum GpuClass {
    Compute,
    Communication,
    Copy,
}

impl GpuClass {
    pub fn of(given: &Given, site: &Site) -> Self {
        match site.kind {
            EventKind::Memcpy | EventKind::Memset => Self::Copy,
            _ if roles::is_communication_kernel(given, &site.name) => Self::Communication,
            _ => Self::Compute,
        }
    }
}

/// What is known of all operations of one site. A trace has far fewer sites than operations.
#[derive(Clone, Copy)]
pub struct Traits {
    pub class: GpuClass,
    pub copied_bytes: u64,
    /// These two are false for a small copy.
    pub is_pageable: bool,
    pub is_upload: bool,
    is_backward: bool,
    pub synchronizes: bool,
    /// Sites with the same name have the same number.
    pub name: u32,
}

impl Traits {
    pub fn of_each_site(trace: &Trace, given: &Given) -> Arc<[Self]> {
        let mut by_name = HashMap::<&str, Self>::default();
        let mut traits = Vec::new();
        for site in trace.gpus().sites() {
            let name = by_name.len() as u32;
            let mut own = *by_name.entry(&site.name).or_insert_with(|| Self {
                class: GpuClass::of(given, site),
                copied_bytes: 0,
                is_pageable: false,
                is_upload: false,
                is_backward: roles::is_backward_kernel(&site.name),
                synchronizes: roles::is_synchronizing_call(&site.name),
                name,
            });
            if let Some(gpu) = site.gpu()
                && let Work::Memcpy(copy) = gpu.work
            {
                let is_large = copy.bytes >= SMALLEST_COPY;
                let mut memories =
                    [gpu.properties.source, gpu.properties.destination].into_iter().flatten();
                own.copied_bytes = copy.bytes;
                own.is_pageable = is_large
                    && memories
                        .any(|kind| MEMORY_KINDS.get(usize::from(kind)) == Some(&"pageable"));
                own.is_upload =
                    is_large && DIRECTIONS.get(usize::from(copy.direction)) == Some(&"HtoD");
            }
            traits.push(own);
        }
        traits.into()
    }
}

/// What one device did in the time that was looked at. The first three do not overlap, and in the
/// rest of that time it computed.
pub struct DeviceTime {
    /// An index into the trace's devices.
    pub device: usize,
    pub communication: Spans,
    pub copies: Spans,
    pub idle: Spans,
    /// The copies of pageable memory, and the idle time in which the host staged them.
    pub pageable: Spans,
    /// The idle times that end with a large copy to the device.
    pub before_uploads: Spans,
    /// For each of `idle`, whether the next work had been launched as it began.
    were_queued: Vec<bool>,
}

impl DeviceTime {
    /// The gaps in which the device had nothing to run. The others are its own.
    pub fn starved(&self) -> impl Iterator<Item = Span> {
        self.idle
            .iter()
            .zip(&self.were_queued)
            .filter(|(_, was_queued)| !**was_queued)
            .map(|(gap, _)| gap)
    }
}

/// The GPU work of one process. It has none if the rank uses no GPU.
pub struct GpuWork<'a> {
    trace: &'a Trace,
    traits: Arc<[Traits]>,
    pub process: usize,
    rows: Range<usize>,
    span: Option<Span>,
}

fn span_of(operation: &Operation) -> Span {
    (operation.start_ns, operation.end_ns)
}

/// When an operation was launched, or if that was not recorded, when it began.
pub fn launch_ns(operation: &Operation) -> u64 {
    operation.launch().map_or(operation.start_ns, |launch| launch.start_ns)
}

fn process_of(trace: &Trace, operation: &Operation) -> usize {
    trace.track_groups[trace.gpus().site(operation).thread].process
}

fn rows_of(trace: &Trace, table: &Table<Operation>, process: usize) -> Range<usize> {
    let first_of =
        |process: usize| table.cursor().partition_point(0, |row| process_of(trace, row) < process);
    first_of(process)..first_of(process + 1)
}

impl<'a> GpuWork<'a> {
    /// The work of `preferred` if that has any, or else of the process that has the most.
    pub fn of(
        trace: &'a Trace,
        traits: Arc<[Traits]>,
        processes: &[usize],
        preferred: Option<usize>,
    ) -> Self {
        let operations = &trace.gpus().operations;
        let each = processes.iter().map(|process| (*process, rows_of(trace, operations, *process)));
        let best = each.max_by_key(|(process, rows)| {
            (!rows.is_empty() && preferred == Some(*process), rows.len())
        });
        let (process, rows) = best.unwrap_or_default();
        let spans = operations.rows(rows.clone()).map(|operation| span_of(&operation));
        let span = spans.reduce(|hull, span| (hull.0.min(span.0), hull.1.max(span.1)));
        Self { trace, traits, process, rows, span }
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// From the start of the first operation to the end of the last.
    pub fn span(&self) -> Option<Span> {
        self.span
    }

    pub fn traits(&self, operation: &Operation) -> Traits {
        self.traits[operation.site_index()]
    }

    /// In order of launch.
    pub fn operations(&self) -> impl Iterator<Item = Operation> + use<'a> {
        self.trace.gpus().operations.rows(self.rows.clone())
    }

    /// The one that was launched last.
    pub fn last(&self) -> Option<Operation> {
        self.trace.gpus().operations.get(self.rows.clone().next_back()?)
    }

    pub fn operations_in(&self, window: &Spans) -> impl Iterator<Item = Operation> {
        self.operations().filter(|operation| window.contains(operation.start_ns))
    }

    pub fn launched_in(&self, span: Span) -> impl Iterator<Item = Operation> + use<'a> {
        self.operations_by(launch_ns, span)
    }

    /// The operations whose `time` is in a span. That must be their launch, or in about its order.
    pub fn operations_by(
        &self,
        time: fn(&Operation) -> u64,
        (from_ns, to_ns): Span,
    ) -> impl Iterator<Item = Operation> + use<'a> {
        let operations = &self.trace.gpus().operations;
        let is_earlier =
            |row: &Operation| (process_of(self.trace, row), time(row)) < (self.process, from_ns);
        let first =
            operations.cursor().partition_point(self.rows.start, is_earlier).min(self.rows.end);
        operations.rows(first..self.rows.end).take_while(move |operation| time(operation) < to_ns)
    }

    /// The threads that launch kernels, among a sample of the operations.
    pub fn launchers(&self) -> foldhash::HashSet<usize> {
        let mut cursor = self.trace.gpus().operations.cursor();
        let sample = self.rows.clone().step_by((self.count() / LAUNCHES_SAMPLED) | 1);
        let kernels =
            sample.map(|row| cursor.at(row)).filter(|one| self.traits(one).class != GpuClass::Copy);
        kernels.filter_map(|kernel| Some(kernel.launch()?.thread)).collect()
    }

    /// The rows of the trace's calls or waits that the process began in a span.
    pub fn begun_in(
        &self,
        table: &'a Table<Operation>,
        (from_ns, to_ns): Span,
    ) -> impl Iterator<Item = Operation> + use<'a> {
        let rows = rows_of(self.trace, table, self.process);
        let is_earlier = |row: &Operation| {
            (process_of(self.trace, row), launch_ns(row)) < (self.process, from_ns)
        };
        let first = table.cursor().partition_point(rows.start, is_earlier).min(rows.end);
        table.rows(first..rows.end).take_while(move |row| launch_ns(row) < to_ns)
    }

    /// When the GPU had done all that was launched in a span.
    pub fn done_ns(&self, span: Span) -> Option<u64> {
        self.launched_in(span).map(|operation| operation.end_ns).max()
    }

    pub fn kernels_launched_in(&self, span: Span) -> impl Iterator<Item = Operation> {
        self.launched_in(span).filter(|operation| self.traits(operation).class != GpuClass::Copy)
    }

    /// Whether PyTorch's autograd launched it, or its name is that of a backward pass.
    pub fn is_backward(&self, operation: &Operation) -> bool {
        self.traits(operation).is_backward
            || operation
                .launch()
                .is_some_and(|launch| self.trace.track_groups[launch.thread].is_autograd)
    }

    /// The calls in which the host waited for a GPU.
    pub fn waits(&self, window: &Spans) -> impl Iterator<Item = Operation> {
        let calls = &self.trace.gpus().calls;
        let copies =
            self.operations().filter(|operation| self.traits(operation).class == GpuClass::Copy);
        // A copy's call has waited unless it returned before the copy had run.
        let blocking =
            copies.filter(|copy| copy.launch().is_some_and(|launch| copy.end_ns <= launch.end_ns));
        let blocking = foldhash::HashSet::from_iter(blocking.map(|copy| launch_ns(&copy)));
        calls.rows(rows_of(self.trace, calls, self.process)).filter(move |call| {
            (self.traits(call).synchronizes || blocking.contains(&call.start_ns))
                && window.touches(span_of(call))
        })
    }

    /// What each device that works in a window did in it.
    pub fn device_times(&self, window: &Spans) -> Vec<DeviceTime> {
        #[derive(Default)]
        struct Busy {
            by_class: [Vec<Span>; 3],
            pageable: Vec<Span>,
            staging: Vec<Span>,
        }
        let gpus = self.trace.gpus();
        let hull = window.hull().unwrap_or_default();
        let mut devices = BTreeMap::<usize, Busy>::new();
        for operation in
            self.operations().filter(|one| one.end_ns >= hull.0 && one.start_ns <= hull.1)
        {
            let busy = devices.entry(gpus.device_of(&operation)).or_default();
            let traits = self.traits(&operation);
            busy.by_class[traits.class as usize].push(span_of(&operation));
            if traits.is_pageable {
                busy.pageable.push(span_of(&operation));
                busy.staging
                    .extend(operation.launch().map(|launch| (launch.start_ns, launch.end_ns)));
            }
        }
        let split = |(device, busy): (usize, Busy)| {
            let [compute, others @ ..] = busy.by_class;
            let mut left = window.without(&compute.into());
            let [communication, copies] = others.map(|spans| {
                let spans = Spans::from(spans);
                let exposed = spans.and(&left);
                left = left.without(&spans);
                exposed
            });
            let pageable =
                Spans::from(busy.pageable).and(&copies).or(&Spans::from(busy.staging).and(&left));
            self.with_gaps_told_apart(DeviceTime {
                device,
                communication,
                copies,
                idle: left,
                pageable,
                before_uploads: Spans::default(),
                were_queued: Vec::new(),
            })
        };
        devices.into_iter().map(split).collect()
    }

    /// Looks at the operation that ends each gap.
    fn with_gaps_told_apart(&self, mut time: DeviceTime) -> DeviceTime {
        time.were_queued = vec![false; time.idle.iter().len()];
        let mut before_uploads = Vec::new();
        let gpus = self.trace.gpus();
        for operation in
            self.operations().filter(|operation| gpus.device_of(operation) == time.device)
        {
            let Some((index, gap)) = time.idle.ending_at(operation.start_ns) else { continue };
            time.were_queued[index] |=
                operation.launch().is_some_and(|launch| launch.end_ns <= gap.0);
            if self.traits(&operation).is_upload {
                before_uploads.push(gap);
            }
        }
        DeviceTime { before_uploads: before_uploads.into(), ..time }
    }
}

//! The memory that one process holds on one device, from the best counters that the trace has.

use crate::job::Span;
use itertools::{EitherOrBoth, Itertools};
use nvtx_trace::model::{MemoryCounter, MemoryMeasure, Trace};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The first of these that a device has stands for it.
const PREFERRED: [MemoryMeasure; 3] =
    [MemoryMeasure::Resident, MemoryMeasure::Allocated, MemoryMeasure::FromDriver];

pub const HOST: &str = "host";

/// A time, and the bytes from then on.
pub type Reading = (u64, u64);

pub struct Device<'a> {
    pub process: usize,
    /// `None` for the host.
    pub gpu: Option<u32>,
    pub(super) level: MemoryCounter<'a>,
    /// All counters of this process and device.
    counters: Vec<MemoryCounter<'a>>,
}

/// The readings that hold within a span. One from before it counts from its start.
fn within(readings: impl Iterator<Item = Reading>, span: Span) -> impl Iterator<Item = Reading> {
    readings
        .take_while(move |(ns, _)| *ns <= span.1)
        .map(move |(ns, bytes)| (ns.max(span.0), bytes))
}

/// The first of the highest.
fn highest(readings: impl Iterator<Item = Reading>) -> Option<Reading> {
    readings.min_by_key(|(_, bytes)| Reverse(*bytes))
}

impl<'a> Device<'a> {
    pub fn all(trace: &'a Trace) -> Vec<Self> {
        let mut grouped = BTreeMap::<_, Vec<_>>::new();
        for counter in trace.memory_counters() {
            grouped.entry((counter.process, counter.gpu)).or_default().push(counter);
        }
        let device = |((process, gpu), counters): (_, Vec<MemoryCounter<'a>>)| {
            let with = |measure| counters.iter().copied().find(|one| one.measure == measure);
            Some(Self { process, gpu, level: PREFERRED.into_iter().find_map(with)?, counters })
        };
        grouped.into_iter().filter_map(device).collect()
    }

    /// `GPU 0`, or `host`.
    pub fn name(&self) -> String {
        self.gpu.map_or(HOST.into(), |index| format!("GPU {index}"))
    }

    pub fn measure(&self) -> MemoryMeasure {
        self.level.measure
    }

    pub(super) fn counter(&self, measure: MemoryMeasure) -> Option<MemoryCounter<'a>> {
        self.counters.iter().copied().find(|one| one.measure == measure)
    }

    /// The part of a span in which the process is known to have held memory.
    pub(super) fn life_in(&self, trace: &Trace, span: Span) -> Option<Span> {
        let (first_ns, _) = self.level.since(0).next()?;
        let (last_ns, _) = self.level.since(u64::MAX).next()?;
        let until_ns = trace.processes[self.process].until_ns.max(last_ns);
        Some((first_ns.max(span.0), until_ns.min(span.1))).filter(|(from, to)| from <= to)
    }

    /// Mapped files do not choose the moment. As CUDA's libraries are unloaded, they map hundreds of
    /// megabytes, which would put every job's peak in its ending.
    pub(super) fn peak(&self, span: Span) -> Option<Reading> {
        if self.measure() == MemoryMeasure::Resident {
            let (time_ns, _) = highest(self.held(span))?;
            return Some((time_ns, self.level.since(time_ns).next()?.1));
        }
        // Such a sample tells of the time before it, so one from before the span does not count.
        let between = self.counter(MemoryMeasure::PeakAllocated).into_iter();
        let between = between.flat_map(|all| all.since(span.0).filter(|(ns, _)| *ns >= span.0));
        highest(within(between, span).chain(within(self.level.since(span.0), span)))
    }

    pub(super) fn file_bytes_at(&self, time_ns: u64) -> Option<u64> {
        Some(self.counter(MemoryMeasure::ResidentFiles)?.since(time_ns).next()?.1)
    }

    pub(super) fn most_reserved(&self, span: Span) -> Option<u64> {
        let reserved = self.counter(MemoryMeasure::Reserved)?;
        Some(highest(within(reserved.since(span.0), span))?.1)
    }

    /// What it holds and cannot be made to give up. The kernel takes mapped files back when it must.
    pub(super) fn held(&self, span: Span) -> impl Iterator<Item = Reading> + 'a {
        let files = self.counter(MemoryMeasure::ResidentFiles).into_iter();
        let files = files.flat_map(move |files| files.since(span.0));
        let both = self.level.since(span.0).merge_join_by(files, |a, b| a.0.cmp(&b.0));
        let mut file_bytes = 0;
        let without_files = move |either: EitherOrBoth<Reading, Reading>| {
            let (level, files) = either.left_and_right();
            file_bytes = files.map_or(file_bytes, |(_, bytes)| bytes);
            level.map(|(ns, bytes)| (ns, bytes.saturating_sub(file_bytes)))
        };
        within(both.filter_map(without_files), span)
    }
}

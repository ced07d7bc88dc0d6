//! Splits each device's time into work and idle time, and finds the longest gaps.

use super::time_split::Sweep;
use crate::filter::Given;
use crate::job::{GpuClass, Span};
use nvtx_trace::model::{Ending, Operation, Trace};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const GAPS_KEPT: usize = 100;

/// A time in which a device ran nothing. They are ordered by their length.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct IdleSpan {
    pub duration_ns: u64,
    pub start_ns: u64,
    pub device: usize,
    /// The thread that launched the operation after it.
    pub launcher: Option<usize>,
}

/// The part of a window in which it is known whether a device worked. `active` is from the start of
/// its first operation to the end of its last.
pub fn known_part(trace: &Trace, device: usize, active: Span, window: Span) -> Span {
    let index = trace.gpus().devices[device].process;
    let process = &trace.processes[index];
    // An excerpt lacks the work that was under way at its edges.
    let mut known = active;
    if !trace.is_cut_out() {
        known.0 = known.0.min(process.recorded.0);
        // The last work of a process that hangs, was killed or still runs has no times.
        let mut unfinished = trace.gpus().unfinished.iter();
        let has_unfinished = unfinished.any(|one| trace.track_groups[one.thread].process == index);
        if process.ending == Ending::Exited && !has_unfinished {
            known.1 = known.1.max(process.recorded.1);
        }
    }
    let held = trace.held.unwrap_or(trace.span);
    (known.0.max(held.0).max(window.0), known.1.min(held.1).min(window.1))
}

/// Give it all operations in order of start. It leaves out the holes between a profiler's cycles.
pub struct IdleMeter<'a> {
    trace: &'a Trace,
    /// By index of the site.
    classes: Vec<GpuClass>,
    /// By device, the time that is split. `None` if nothing is known of it.
    bases: Vec<Option<Span>>,
    sweeps: Vec<Sweep>,
    longest: BinaryHeap<Reverse<IdleSpan>>,
}

impl<'a> IdleMeter<'a> {
    pub fn new(trace: &'a Trace, given: &Given, bases: Vec<Option<Span>>) -> Self {
        let classes = trace.gpus().sites().iter().map(|site| GpuClass::of(given, site)).collect();
        let sweeps = vec![Sweep::default(); bases.len()];
        Self { trace, classes, bases, sweeps, longest: BinaryHeap::new() }
    }

    fn recorded_parts(&self, device: usize, span: Span) -> impl Iterator<Item = Span> + use<'a> {
        self.trace.processes[self.trace.gpus().devices[device].process].recorded_parts(span)
    }

    fn add_gap(&mut self, device: usize, span: Span, launcher: Option<usize>) {
        for (start_ns, end_ns) in self.recorded_parts(device, span) {
            let duration_ns = end_ns - start_ns;
            if self.longest.len() == GAPS_KEPT {
                if self.longest.peek().is_some_and(|least| least.0.duration_ns >= duration_ns) {
                    continue;
                }
                self.longest.pop();
            }
            self.longest.push(Reverse(IdleSpan { duration_ns, start_ns, device, launcher }));
        }
    }

    pub fn add(&mut self, mut operation: Operation) {
        let device = self.trace.gpus().device_of(&operation);
        let Some((from_ns, to_ns)) = self.bases[device] else { return };
        operation.start_ns = operation.start_ns.clamp(from_ns, to_ns);
        operation.end_ns = operation.end_ns.clamp(from_ns, to_ns);
        let busy_until = self.sweeps[device].busy_until().unwrap_or(from_ns);
        let launcher = operation.launch().map(|launch| launch.thread);
        self.add_gap(device, (busy_until, operation.start_ns), launcher);
        self.sweeps[device].add(self.classes[operation.site_index()], &operation);
    }

    /// Each device's parts, as [`super::TimeSplit`] orders them, and the longest gaps.
    pub fn finish(mut self) -> (Vec<Option<[u64; 4]>>, Vec<IdleSpan>) {
        let splits = (0..self.bases.len()).map(|device| self.finish_device(device)).collect();
        (splits, self.longest.into_iter().map(|Reverse(gap)| gap).collect())
    }

    fn finish_device(&mut self, device: usize) -> Option<[u64; 4]> {
        let (from_ns, to_ns) = self.bases[device]?;
        let busy_until = self.sweeps[device].busy_until().unwrap_or(from_ns);
        self.add_gap(device, (busy_until, to_ns), None);
        let parts = self.recorded_parts(device, (from_ns, to_ns));
        let recorded_ns: u64 = parts.map(|(start, end)| end - start).sum();
        if recorded_ns == 0 && from_ns < to_ns {
            return None;
        }
        let [compute, communication, copies, _] = self.sweeps[device].split().unwrap_or_default();
        let idle = recorded_ns.saturating_sub(compute + communication + copies);
        Some([compute, communication, copies, idle])
    }
}

//! The limit that a device's memory would meet, and how soon.

use super::device::Device;
use super::growth::Growth;
use nvtx_trace::model::{MemoryCounter, MemoryMeasure, Trace};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Cgroup,
    Machine,
    Gpu,
}

#[derive(Clone, Copy)]
pub struct Outlook {
    pub limit: Limit,
    pub limit_bytes: u64,
    /// From the end of the growth that was measured, at its rate. `None` without a leak.
    pub runs_out_ns: Option<f64>,
}

/// The process's counter of available memory, or that of the nearest ancestor.
fn available(trace: &Trace, process: usize) -> Option<MemoryCounter<'_>> {
    let host = &trace.processes[process].host;
    let is_available = |one: &MemoryCounter| matches!(one.measure, MemoryMeasure::Available { .. });
    let with_pid = |pid: u32| {
        let indices = 0..trace.processes.len();
        indices
            .filter(move |at| (trace.processes[*at].pid, &trace.processes[*at].host) == (pid, host))
    };
    let parent = |pid: &u32| with_pid(*pid).find_map(|at| trace.processes[at].parent_pid);
    let lineage = std::iter::successors(Some(trace.processes[process].pid), parent);
    let of = |at: usize| trace.memory_counters().find(|one| one.process == at && is_available(one));
    of(process).or_else(|| lineage.take(trace.processes.len()).flat_map(with_pid).find_map(of))
}

impl Outlook {
    /// `shared_rate` is the bytes a second by which all of the job's processes on its host grow.
    pub(super) fn of(
        trace: &Trace,
        device: &Device,
        growth: Option<&Growth>,
        shared_rate: f64,
    ) -> Option<Self> {
        let leak = growth.filter(|growth| growth.is_leak);
        // What a step takes only for a while must still fit.
        let last_peak = |leak: &Growth| {
            let (from_ns, to_ns) = leak.span;
            Some(device.peak((to_ns - (to_ns - from_ns) / 4, to_ns))?.1 as f64)
        };
        if device.gpu.is_some() {
            let limit_bytes = device.counter(MemoryMeasure::Reserved)?.limit_bytes?;
            let seconds =
                |leak| Some((limit_bytes as f64 - last_peak(leak)?) / leak.bytes_per_second);
            let runs_out_ns = leak.and_then(seconds).map(|seconds| 1e9 * seconds.max(0.0));
            return Some(Self { limit: Limit::Gpu, limit_bytes, runs_out_ns });
        }
        let counter = available(trace, device.process)?;
        let seconds = |leak: &Growth| {
            let (read_ns, left_bytes) = counter.since(leak.span.1).next()?;
            let (_, bytes_then) = device.level.since(read_ns).next()?;
            let of_others = (shared_rate - leak.bytes_per_second) / 1e9;
            let taken_since = last_peak(leak)? - bytes_then as f64
                + of_others * (leak.span.1 as f64 - read_ns as f64);
            Some((left_bytes as f64 - taken_since) / shared_rate)
        };
        let is_cgroup = counter.measure == MemoryMeasure::Available { is_cgroup: true };
        Some(Self {
            limit: if is_cgroup { Limit::Cgroup } else { Limit::Machine },
            limit_bytes: counter.limit_bytes?,
            runs_out_ns: leak.and_then(seconds).map(|seconds| 1e9 * seconds.max(0.0)),
        })
    }
}

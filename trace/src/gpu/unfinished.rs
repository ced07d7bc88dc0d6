//! Finds the kernels that were launched, and of whose end the trace knows nothing.

use super::launches::Launches;
use super::process::GpuProcess;
use super::tracks::Tracks;
use crate::index::GpuRecords;
use foldhash::HashSet;
use nvtx_protocol::gpu::Launch;
use std::sync::Arc;

/// What it means that a launch has no operation, given how its process ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Tail {
    /// Nothing can be told from it.
    Meaningless,
    /// Its kernel had not finished, unless the trace says that it had.
    Pending,
    /// The same, and the times of those that had finished are lost for good.
    CutShort,
}

/// A kernel or a graph that was launched, and not seen to finish.
pub struct UnfinishedKernel {
    pub name: Arc<str>,
    pub thread: usize,
    pub launch_ns: u64,
}

#[derive(Default)]
pub struct Unfinished {
    /// In order of launch.
    pub kernels: Vec<UnfinishedKernel>,
    /// How many others finished, while CUPTI still held their times.
    pub lost_times: u64,
}

pub fn find_unfinished(
    process: GpuProcess,
    records: &GpuRecords,
    mut launches: Launches,
    tail: Tail,
    tracks: &mut impl Tracks,
) -> Unfinished {
    if tail == Tail::Meaningless {
        return Unfinished::default();
    }
    // Part of a graph's work may have come, so its launch is judged by what CUPTI held.
    let held = records.held_graphs.as_ref();
    let running_graphs = held.iter().flat_map(|held| &held.running);
    let mut pending = Vec::from_iter(running_graphs.filter_map(|graph| {
        let launch = launches.of(graph.correlation, u64::MAX)?;
        Some(Launch { kernel: Some(graph.kernel.or(launch.kernel)?), ..launch })
    }));
    let launches = Vec::from_iter(launches.without_work());
    let mut running = HashSet::from_iter(launches.iter().map(|launch| launch.correlation));
    for correlation in records.finished.iter() {
        running.remove(&correlation);
    }
    let mut lost = held.map_or(0, |held| held.ended_kernels);
    for launch in launches {
        if running.contains(&launch.correlation) {
            pending.push(launch);
        } else if held.is_none() || !process.launches_graph(&launch) {
            lost = lost.saturating_add(1);
        }
    }
    pending.sort_by_key(|launch| launch.start);
    let kernel = |launch: Launch| {
        let launch_ns = process.clock.ns(launch.start);
        let name = tracks.kernel_name(launch.kernel.unwrap_or_default());
        UnfinishedKernel { name, thread: tracks.thread(launch.tid, launch_ns), launch_ns }
    };
    Unfinished {
        kernels: pending.into_iter().map(kernel).collect(),
        lost_times: if tail == Tail::CutShort { lost } else { 0 },
    }
}

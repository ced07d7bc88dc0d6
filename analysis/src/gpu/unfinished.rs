//! The kernels that each process had launched, and was not seen to finish.

use nvtx_trace::model::{Trace, UnfinishedKernel};
use serde::Serialize;
use std::sync::Arc;

#[derive(Serialize)]
pub struct UnfinishedRow {
    pub host: String,
    pub pid: u32,
    pub tid: u32,
    pub name: Arc<str>,
    pub launch_ns: u64,
}

/// By process, in order of launch. In a hang, a process's first is the one that hangs.
pub fn unfinished_rows(trace: &Trace) -> Vec<UnfinishedRow> {
    let row = |kernel: &UnfinishedKernel| UnfinishedRow {
        host: trace.process_of(kernel.thread).host.clone(),
        pid: trace.process_of(kernel.thread).pid,
        tid: trace.track_groups[kernel.thread].tid,
        name: kernel.name.clone(),
        launch_ns: kernel.launch_ns,
    };
    trace.gpus().unfinished.iter().map(row).collect()
}

/// The unfinished kernels of one process, in order of launch.
pub fn unfinished_of(trace: &Trace, process: usize) -> &[UnfinishedKernel] {
    let kernels = &trace.gpus().unfinished;
    let process_of = |kernel: &UnfinishedKernel| trace.track_groups[kernel.thread].process;
    let start_of = |process| kernels.partition_point(|kernel| process_of(kernel) < process);
    &kernels[start_of(process)..start_of(process + 1)]
}

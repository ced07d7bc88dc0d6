//! Auxiliary events: all that is not a thread's own range or mark. They must be sorted or joined
//! over a whole process, so the index keeps their records for the model to lay out.

use super::logs::{LaunchRow, OperationLog, SampleLog};
use super::samples::{ThreadRuns, Ticks};
use crate::spill::Table;
use nvtx_protocol::aux_events::{LockStep, MemoryChange, Submitted, TimeSync};
use nvtx_protocol::gpu::{Allocation, CudaEvent, Delay, GpuName, HeldGraphs, PmSamples, Telemetry};
use std::sync::Arc;

/// One process's records. A `u32` beside one is the number of the thread that wrote it.
#[derive(Default)]
pub struct AuxRecords {
    pub syncs: Vec<(u32, TimeSync)>,
    pub submitted: Vec<(u32, Submitted)>,
    pub samples: SampleLog,
    pub locks: Vec<(u32, LockStep)>,
    pub memory: Vec<MemoryChange>,
    pub gpu: GpuRecords,
    pub sampled: Vec<(Arc<Ticks>, ThreadRuns)>,
}

#[derive(Default)]
pub struct GpuRecords {
    /// GPU work was being recorded, even if there was none.
    pub is_traced: bool,
    /// Only part of the run was recorded, so work without a launch was launched outside that part.
    pub has_window: bool,
    /// The ticks at which a profiler's later cycles began. Correlation ids may begin again in each.
    pub cycle_starts: Vec<u64>,
    pub launches: Table<LaunchRow>,
    pub operations: OperationLog,
    /// The correlation ids of work that has finished, and may lack its operation.
    pub finished: Table<u32>,
    /// The newest one.
    pub held_graphs: Option<HeldGraphs>,
    pub delays: Vec<Delay>,
    pub events: Vec<CudaEvent>,
    pub allocations: Vec<Allocation>,
    pub pm_samples: Vec<PmSamples>,
    pub names: Vec<GpuName>,
    /// By tid, the names of threads that made no NVTX call.
    pub thread_names: foldhash::HashMap<u32, String>,
    pub telemetry: Vec<Telemetry>,
}

impl GpuRecords {
    pub fn note_held_graphs(&mut self, held: HeldGraphs) {
        if self.held_graphs.as_ref().is_none_or(|known| known.revision < held.revision) {
            self.held_graphs = Some(held);
        }
    }
}

//! One process's GPU records, which the index keeps for [`crate::gpu`] to join.

use super::logs::{LaunchRow, OperationLog};
use crate::spill::Table;
use nvtx_protocol::gpu::{Allocation, CudaEvent, Delay, GpuName, HeldGraphs, PmSamples, Telemetry};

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

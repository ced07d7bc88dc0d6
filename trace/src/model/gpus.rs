//! What a trace knows of its GPUs.

use super::Site;
use crate::gpu::{EventWait, Operation, UnfinishedKernel};
use crate::spill::Table;

/// One GPU, as one process sees it.
pub struct Device {
    pub process: usize,
    /// CUDA's number for it.
    pub index: u32,
    /// The index of the track group that holds its tracks.
    pub thread: usize,
    pub product: Option<String>,
    pub uuid: Option<String>,
    /// Whether its telemetry says when it was throttled.
    pub reports_throttling: bool,
    /// The starts and ends of the times in which it was throttled, in order.
    pub throttled: Vec<(u64, u64)>,
    /// Times, and the joules that it had used by then.
    pub energy: Vec<(u64, f64)>,
}

#[derive(Default)]
pub struct Gpus {
    pub devices: Vec<Device>,
    /// By process, in order of launch.
    pub operations: Table<Operation>,
    /// The waits, in the same order.
    pub syncs: Table<Operation>,
    /// For each of those that waits for an event, which one. By process, in order of `wait_ns`.
    pub event_waits: Table<EventWait>,
    /// By process, in order of start.
    pub calls: Table<Operation>,
    /// The processes that have `calls`, in order. Their launches are among those.
    pub with_calls: Vec<usize>,
    /// By process, in order of launch.
    pub unfinished: Vec<UnfinishedKernel>,
    pub(super) sites: Vec<Site>,
    /// The processes whose work was recorded, even if they launched none.
    pub traced: Vec<usize>,
}

impl Gpus {
    /// The work, the waits and the calls.
    pub fn all(&self) -> impl Iterator<Item = Operation> {
        self.operations.iter().chain(self.syncs.iter()).chain(self.calls.iter())
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    pub fn site(&self, operation: &Operation) -> &Site {
        &self.sites[operation.site as usize]
    }

    pub fn device_of(&self, operation: &Operation) -> usize {
        self.site(operation).gpu().map_or(0, |site| site.device)
    }
}

//! What a trace knows of its GPUs.

use super::Site;
use crate::spill::Table;
use std::sync::Arc;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A kernel, a copy, a memset, a wait or an API call. Its site says which.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Operation {
    pub start_ns: u64,
    pub end_ns: u64,
    pub(super) launch_ns: u64,
    pub(super) launch_length: u32,
    /// `u32::MAX` if the launch is not in the trace.
    pub(super) launcher: u32,
    pub(super) site: u32,
    pub correlation: u32,
    /// As in [`super::Identity`]. A walk sets it.
    pub id: u64,
}

/// The call that launched an operation.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub thread: usize,
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Operation {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }

    /// An index into [`Gpus::sites`].
    pub fn site_index(&self) -> usize {
        self.site as usize
    }

    /// From the return of its launch to its start. Zero if it started before that.
    pub fn launch_delay_ns(&self) -> Option<u64> {
        Some(self.start_ns.saturating_sub(self.launch()?.end_ns))
    }

    pub fn launch(&self) -> Option<Launch> {
        let (thread, start_ns) = (self.launcher as usize, self.launch_ns);
        (self.launcher != u32::MAX).then_some(Launch {
            thread,
            start_ns,
            end_ns: start_ns + u64::from(self.launch_length),
        })
    }
}

/// A kernel or a graph that was launched, and not seen to finish.
pub struct UnfinishedKernel {
    pub name: Arc<str>,
    pub thread: usize,
    pub launch_ns: u64,
}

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

//! The row that the join gives for each operation and each call.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(super) const NO_LAUNCHER: u32 = u32::MAX;

/// A kernel, a copy, a memset, a wait or an API call. Its site says which.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Operation {
    pub start_ns: u64,
    pub end_ns: u64,
    pub(crate) launch_ns: u64,
    pub(crate) launch_length: u32,
    /// [`NO_LAUNCHER`] if the launch is not in the trace.
    pub(crate) launcher: u32,
    pub(crate) site: u32,
    pub correlation: u32,
    /// As in [`crate::model::Identity`]. A walk sets it.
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

    /// An index into [`crate::model::Gpus::sites`].
    pub fn site_index(&self) -> usize {
        self.site as usize
    }

    /// From the return of its launch to its start. Zero if it started before that.
    pub fn launch_delay_ns(&self) -> Option<u64> {
        Some(self.start_ns.saturating_sub(self.launch()?.end_ns))
    }

    pub fn launch(&self) -> Option<Launch> {
        (self.launcher != NO_LAUNCHER).then_some(Launch {
            thread: self.launcher as usize,
            start_ns: self.launch_ns,
            end_ns: self.launch_ns + u64::from(self.launch_length),
        })
    }
}

//! What events belong to: a thread, or something that is shown like one.

use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TrackGroupKind {
    Thread,
    /// An NVTX scope, or the process's counters or memory.
    Scope,
    /// A device's index, and a stream's id if the group is one of its streams.
    Gpu(u32, Option<u32>),
}

pub struct TrackGroup {
    pub kind: TrackGroupKind,
    pub process: usize,
    /// Zero if the group belongs to no thread.
    pub tid: u32,
    /// The name given through NVTX, else the operating system's.
    pub name: Option<Arc<str>>,
    pub events: u64,
    pub first_ns: u64,
    /// The last time at which the thread is known to have lived.
    pub last_ns: u64,
    /// It is one of the threads on which PyTorch runs `backward()`.
    pub is_autograd: bool,
    /// The library's number for the thread, which is also the high bits of its range ids.
    pub number: u32,
}

impl TrackGroup {
    /// Above the number of every real thread.
    pub(super) const FIRST_SYNTHETIC: u32 = nvtx_protocol::limits::THREADS + 1;

    /// Begins the name of each thread on which PyTorch runs `backward()`.
    pub(super) const AUTOGRAD_PREFIX: &str = "pt_autograd_";

    pub(super) fn is_autograd_name(name: &str) -> bool {
        name.starts_with(Self::AUTOGRAD_PREFIX)
    }

    pub fn known_tid(&self) -> Option<u32> {
        Some(self.tid).filter(|tid| *tid != 0)
    }
}

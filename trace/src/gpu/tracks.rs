//! What the join needs from the model.

use nvtx_protocol::gpu::Work;
use std::sync::Arc;

/// What the operations of one site have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WorkKey {
    pub device: u32,
    pub stream: u32,
    pub work: Work,
    /// The number of a definition.
    pub properties: Option<u32>,
    /// The stream whose event a wait waits for.
    pub awaited: Option<u32>,
}

/// Numbers one process's threads and sites. Each `add_` makes a new site, so its caller remembers the
/// answer. A `u32` that names something is the number of a definition.
pub trait Tracks: Send {
    /// The index of the process.
    fn process(&self) -> u32;

    /// The index of the thread that had `tid` at that time.
    fn thread(&mut self, tid: u32, time_ns: u64) -> usize;

    fn add_work(&mut self, key: WorkKey) -> u32;

    fn add_call(&mut self, thread: usize, function: u32) -> u32;

    /// For what held up a call.
    fn add_delay(&mut self, thread: usize, cause: &str) -> u32;

    /// Demangled.
    fn kernel_name(&mut self, name: u32) -> Arc<str>;
}

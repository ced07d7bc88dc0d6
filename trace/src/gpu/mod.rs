//! GPU work: joins each operation to the call that launched it.
//!
//! A trace has calls and operations as separate lists, in any order, and only a correlation id ties
//! them together. So they are joined over a whole process, when the trace is opened.
//!
//! This module knows nothing of how the model shows the result. It asks [`Tracks`] for the number of
//! each site and thread, and `model::gpu` answers.

mod calls;
mod event_waits;
mod join;
mod launches;
mod occupancy;
mod operation;
mod payload;
mod process;
mod tracks;
mod unfinished;
mod work;

pub use event_waits::EventWait;
pub use join::join;
pub use operation::{Launch, Operation};
pub use payload::payload;
pub use process::GpuProcess;
pub use tracks::{Tracks, WorkKey};
pub use unfinished::{Tail, UnfinishedKernel};

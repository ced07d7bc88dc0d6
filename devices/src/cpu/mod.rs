//! Counters of the calling thread. They tell a range that computed from one that waited.

mod counters;
#[allow(unsafe_code)]
mod os;
mod thread_counters;

pub use counters::{COUNTERS, Counter, PREFIX, counter, metric};
pub(crate) use os::this_thread;
pub use thread_counters::{Counters, StartCounts};

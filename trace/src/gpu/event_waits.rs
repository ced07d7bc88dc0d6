//! Ties each wait for a CUDA event to the call that put the event into its stream.

use super::launches::Launches;
use super::process::GpuProcess;
use nvtx_protocol::gpu::{CudaEvent, EVENT_SYNC, Launch, NO_STREAM, Work};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// In the name of each function that asks for an event's state, and returns at once.
const POLL: &str = "EventQuery";

/// A stream or the host waits for all that was put into another stream before `recorded_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct EventWait {
    pub process: u32,
    /// As in [`crate::model::GpuSite`]. [`NO_STREAM`] if the host waits.
    pub waiting_stream: u32,
    pub awaited_stream: u32,
    /// That of the call that waits.
    pub correlation: u32,
    /// The start of that call.
    pub wait_ns: u64,
    /// The start of the call that recorded the event. Where a file names only the stream, it is
    /// `wait_ns`, the latest that it can be.
    pub recorded_ns: u64,
}

/// One wait, and the event that it waits for.
pub struct Waiting {
    pub call: Launch,
    pub work: Work,
    pub stream: u32,
    pub event: CudaEvent,
}

impl Waiting {
    /// `None` for a poll, and if the event was recorded before the trace began. `index` is the
    /// process's.
    pub fn resolve(
        self,
        index: u32,
        process: GpuProcess,
        launches: &mut Launches,
        cycle_starts: &[u64],
    ) -> Option<EventWait> {
        let Self { call, work, stream, event } = self;
        if call.name.is_some_and(|name| process.symbol(name).contains(POLL)) {
            return None;
        }
        let recorded = match event.ticks {
            Some(ticks) => ticks,
            None => launches.in_cycle(event.correlation, call.start, cycle_starts)?.start,
        };
        (recorded <= call.start).then(|| EventWait {
            process: index,
            waiting_stream: if work == Work::Sync(EVENT_SYNC) { NO_STREAM } else { stream },
            awaited_stream: event.stream,
            correlation: call.correlation,
            wait_ns: process.clock.ns(call.start),
            recorded_ns: process.clock.ns(recorded),
        })
    }
}

//! One thread's recorder. [`quick`] is its hot path, and [`calls`] does all that is left.

mod calls;
mod chunks;
mod define;
mod key;
mod memo;
mod notes;
mod prologue;
mod quick;
mod sites;
mod stack;

use crate::os::{Chunk, Clock};
use crate::process::Process;
use chunks::Lifecycle;
use define::Definitions;
use nvtx_headers::RangeId;
use nvtx_protocol::record::starter_of;
use sites::{Found, Sites};
use stack::Stack;

/// An event that was written, or dropped for want of room.
#[derive(Clone, Copy)]
struct Recorded {
    site: Found,
    ticks: u64,
    payload: u64,
}

pub struct Recorder {
    chunk: Chunk,
    clock: Clock,
    /// The time of the last event written. Events hold only the ticks since.
    last_ticks: u64,
    clock_pair_due: u64,
    sites: Sites,
    stack: Stack,
    last_range_id: RangeId,
    process: &'static Process,
    definitions: Definitions,
    lifecycle: Lifecycle,
    /// Whether the thread can reach [`quick`], so that filling the memo is of any use.
    pub takes_quick_path: bool,
}

impl Recorder {
    #[inline(always)]
    fn started_here(&self, id: RangeId) -> bool {
        starter_of(id ^ self.last_range_id) == 0
    }
}

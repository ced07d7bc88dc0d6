//! One thread's recorder. [`quick`] is its hot path, and [`calls`] does all that is left.

mod aside;
mod calls;
mod chunks;
mod define;
mod key;
mod measure;
mod memo;
mod notes;
mod prologue;
mod quick;
mod sites;
mod stack;
mod watch;

use crate::os::{Chunk, Clock};
use crate::process::Process;
use chunks::Lifecycle;
use define::Definitions;
use measure::Gauge;
use nvtx_headers::RangeId;
use sites::{Found, Sites};
use stack::Stack;
use watch::{WATCHED_ID, Watch};

/// What the program gets for a start/end range that the settings leave out.
pub const UNRECORDED_ID: RangeId = RangeId::MAX;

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
    watch: Watch,
    aside: aside::State,
    gauge: Option<Box<Gauge>>,
    /// Whether the thread can reach [`quick`], so that filling the memo is of any use.
    pub takes_quick_path: bool,
}

impl Recorder {
    /// False for a watched range's id as the program has it.
    #[inline(always)]
    fn started_here(&self, id: RangeId) -> bool {
        id ^ self.last_range_id < WATCHED_ID
    }
}

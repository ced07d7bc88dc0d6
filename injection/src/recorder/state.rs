//! A recorder's fields. Its methods are in the files beside this one.

use super::chunk_definitions::ChunkDefinitions;
use super::site_cache::SiteCache;
use super::stack::Stack;
use super::thread_metrics::ThreadMetrics;
use super::watch_list::WatchList;
use crate::os::{Chunk, Clock};
use crate::process::Process;
use crate::validate;
use nvtx_headers::{DomainHandle, RangeId};
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::record::RANGE_COUNT_BITS;
use nvtx_protocol::tally::Tally;
use std::time::Instant;

/// What the program gets for a start/end range that the settings leave out.
pub const UNRECORDED_ID: RangeId = RangeId::MAX;
/// Set in the id that the program gets for a watched start/end range, so that its end leaves the
/// fast path. The trace has the id without it.
pub const WATCHED_ID: RangeId = 1 << (RANGE_COUNT_BITS - 1);

pub struct Recorder {
    pub(super) chunk: Chunk,
    pub(super) clock: Clock,
    /// The time of the last event written. Events hold only the ticks since.
    pub(super) last_ticks: u64,
    /// The time that events get in the place of the present, while [`Recorder::as_of`] runs.
    pub(super) backdated_to: Option<u64>,
    /// The time from which an event is followed by a new clock pair.
    pub(super) clock_pair_due: u64,
    pub(super) deadlines: Deadlines,
    pub(super) sites: SiteCache,
    pub(super) stack: Stack,
    pub(super) last_range_id: RangeId,
    pub(super) process: &'static Process,
    pub(super) definitions: ChunkDefinitions,
    pub(super) counts: ChunkCounts,
    pub(super) thread: ThreadInfo,
    pub(super) watch: WatchList,
    pub(super) aux: AuxState,
    pub(super) checks: CheckSchedule,
    pub(super) metrics: Option<Box<ThreadMetrics>>,
    /// Whether this thread can take the fast path. If not, filling the call cache is wasted work.
    pub has_fast_path: bool,
}

impl Recorder {
    #[inline(always)]
    pub(super) fn domain_id(&self, handle: DomainHandle) -> u32 {
        validate::domain_id(handle, self.process.counter())
    }

    /// Whether this thread issued `id`. False while it has [`WATCHED_ID`] set.
    #[inline(always)]
    pub(super) fn started_here(&self, id: RangeId) -> bool {
        id ^ self.last_range_id < WATCHED_ID
    }
}

/// For the current chunk's tally, beside [`Stack::next_id`], which counts all that begins.
#[derive(Default)]
pub struct ChunkCounts {
    pub(super) marks: u64,
    /// Of this, `ends`, `ended_ids` and `records` are kept up to date.
    pub(super) tally: Tally,
    /// How many ranges the chunk continues.
    pub(super) carried: u64,
    pub(super) head_ticks: u64,
    /// The thread's latest range id, less the starts that the chunk has.
    pub(super) id_before_first: RangeId,
}

/// The times that take a call off the fast path.
#[derive(Default)]
pub struct Deadlines {
    /// The most ticks since the last event.
    pub longest_pause: u64,
    /// The earlier of the next clock pair and the next look at the host.
    pub next: u64,
}

#[derive(Default)]
pub struct CheckSchedule {
    pub due: u64,
    /// The time of the last call that left the fast path, which need not have written an event.
    pub last_call: u64,
    /// When the budget will be whole again.
    pub refilled_at: u64,
}

/// The thread's ids and names, and what carries over from one of its chunks to the next.
pub struct ThreadInfo {
    /// `None` past the limit on threads.
    pub(super) number: Option<u32>,
    pub tid: u32,
    /// The number of its next chunk.
    pub(super) sequence: u32,
    pub(super) next_chunk_bytes: usize,
    /// Why and when the sink last refused a chunk.
    pub(super) refused: Option<(Diagnostic, Instant)>,
    /// Events were dropped since the last chunk. The next skips a sequence number to show that.
    pub(super) has_gap: bool,
    /// Spent on giving up the last chunk, and not yet recorded.
    pub(super) stalled_ticks: u64,
    pub os_name: String,
    /// The name given through NVTX, and when.
    pub name: Option<(String, u64)>,
}

#[derive(Default)]
pub struct AuxState {
    /// The handles of the locks that the thread is recorded as waiting for or holding.
    pub(super) locks: Vec<u64>,
    /// When other clocks were last compared with ours.
    pub(super) last_sync_ns: u64,
    /// Identifies the program's own clocks that were among them.
    pub(super) synced_sources: u64,
}

//! One recorded process.

use super::ending::Ending;
use super::overhead::Overhead;
use crate::clock::Clock;
use crate::gpu::GpuProcess;
use crate::index::Definitions;
use foldhash::HashMap;
use nvtx_protocol::record::{self, Ended, Head, StartedRange};
use std::sync::Arc;

/// An index into [`super::Trace::domains`]. Zero is the default domain.
pub type DomainId = u32;

pub struct Process {
    /// Random, and the same each time that the trace is opened.
    pub id: u64,
    pub host: String,
    pub pid: u32,
    pub program: String,
    /// Empty if the chunk that held it is lost.
    pub command: Vec<String>,
    pub parent_pid: Option<u32>,
    /// Its rank in a distributed job.
    pub rank: Option<u32>,
    /// How many ranks that job has.
    pub ranks: Option<u32>,
    pub ending: Ending,
    /// A worker may exit in good order without them.
    pub(super) ran_exit_handlers: bool,
    /// Its newest events were held in memory, so an abrupt end may have lost them.
    pub buffered: bool,
    /// The time of its last event.
    pub last_ns: u64,
    /// The last time at which it is known to have lived. Its open ranges last until then.
    pub until_ns: u64,
    /// Whether something outside it saw it live, so that `until_ns` is near its end.
    pub is_watched: bool,
    /// It made no NVTX call, and only the sampler saw it.
    pub is_only_sampled: bool,
    /// The first and the last time at which it is known to have been recorded.
    pub recorded: (u64, u64),
    /// The times between the cycles of a profiler, in order. Nothing is known of them.
    pub holes: Vec<(u64, u64)>,
    /// The name of the range that its profiler marks as a step, as JAX's does with `step_num`.
    pub declared_step: Option<Arc<str>>,
    pub overhead: Overhead,
    /// As the trace has them, for an excerpt.
    pub(super) head: Head,
    pub(super) description: Option<record::Process>,
    pub(super) ended: Option<Ended>,
    /// The time of its first call.
    pub(super) origin_ns: u64,
    pub(super) clock: Clock,
    pub(super) definitions: Definitions,
    pub(super) domains: HashMap<u32, DomainId>,
    pub(super) categories: HashMap<(u32, u32), Arc<str>>,
    /// Start/end ranges that are known only from a copy, since their start was overwritten.
    pub(super) copied_starts: Vec<StartedRange>,
    /// The id of the first of those.
    pub(super) first_copied_id: u64,
    /// Each start/end range has its start and one end.
    pub(super) are_starts_matched: bool,
    /// The time of the newest full list of open start/end ranges, and the sorted ids in it.
    pub(super) newest_listing: Option<(u64, Vec<u64>)>,
    /// The multi-pass measurements that never got their last pass.
    pub(super) unfinished_series: std::collections::BTreeSet<u64>,
}

impl Process {
    /// Whether the trace says so. Else only its lock tells, which another host may not see.
    pub fn is_known_to_have_ended(&self) -> bool {
        self.ran_exit_handlers || self.ended.is_some() || self.ending == Ending::Replaced
    }

    /// Equal for processes that share a monotonic clock.
    pub fn boot(&self) -> u64 {
        self.head.boot
    }

    /// The parts of a span that lie outside the holes, in order.
    pub fn recorded_parts(&self, (from, to): (u64, u64)) -> impl Iterator<Item = (u64, u64)> {
        let later = &self.holes[self.holes.partition_point(|hole| hole.1 <= from)..];
        let inside = later.iter().take_while(move |hole| hole.0 < to);
        let starts = std::iter::once(from).chain(inside.clone().map(|hole| hole.1));
        let ends = inside.map(|hole| hole.0).chain([to]);
        starts.zip(ends).filter(|(start, end)| start < end)
    }

    /// A time of the trace, on the process's monotonic clock.
    pub(super) fn monotonic_ns(&self, time_ns: u64) -> i64 {
        self.head.clock.origin.ns.wrapping_add(time_ns).wrapping_sub(self.origin_ns) as i64
    }

    pub(super) fn for_gpu(&self) -> GpuProcess<'_> {
        GpuProcess { clock: &self.clock, definitions: &self.definitions }
    }

    pub(super) fn domain(&self, id: u32) -> DomainId {
        self.domains.get(&id).copied().unwrap_or(0)
    }
}

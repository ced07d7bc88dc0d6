//! An opened trace.

use super::flows::Flow;
use super::gpus::Gpus;
use super::overhead::Overhead;
use super::process::{DomainId, Process};
use super::samples::Samples;
use super::shortening::Hiding;
use super::tables::Tables;
use super::track_group::TrackGroup;
use crate::gpu::{Launch, Operation};
use crate::index::{Contents, ThreadKey};
use crate::input::{Part, Source};
use crate::spill::Table;
use crate::warning::Warning;
use nvtx_protocol::frame::ChunkId;
use nvtx_protocol::tally::Extent;
use std::sync::Arc;

const MANY_NAMES: u64 = 150_000;

pub struct Trace {
    pub processes: Vec<Process>,
    /// Sorted by process, then by first chunk.
    pub track_groups: Vec<TrackGroup>,
    /// Equal names are one domain, in every process. The default one is "".
    pub domains: Vec<Arc<str>>,
    /// The same, as they are shown.
    pub(super) shown_domains: Vec<Arc<str>>,
    /// Set by [`Self::hide_users`].
    pub(super) hiding: Option<Hiding>,
    /// The times of the first and the last event, or of the end of an open range. For an export of
    /// nsys, it also covers the session.
    pub span: (u64, u64),
    /// If a flight recorder has overwritten events, the span of which it still has all.
    pub held: Option<(u64, u64)>,
    /// Unix time of the trace's start, from which all other times count.
    pub start_unix_ns: u64,
    /// The warnings found on opening, before any walk.
    pub warnings: Vec<Warning>,
    /// Those of them that the trace's writers put into it.
    pub(super) recorded_warnings: Vec<Warning>,
    pub sources: Vec<Source>,
    /// For each source, whether opening found that it ends early.
    pub(super) were_cut: Vec<bool>,
    /// The settings that left events out, each with its value.
    pub filters: std::collections::BTreeSet<(String, String)>,
    /// By how much each host's clock was set back, if they were aligned on an event.
    pub clock_offsets: std::collections::BTreeMap<String, i64>,
    pub tables: Tables,
    /// The arrows between threads that an imported file had, in order of `to_ns`.
    pub flows: Table<Flow>,
    /// Sorted by start time.
    pub(super) chunks: Vec<Chunk>,
    /// Whether events are known to be missing, so that half a range is no fault of the program.
    pub(super) lost_events: bool,
    /// How many payloads in `tables` were kept partly as bytes, since no schema fits.
    pub(super) undecoded: u64,
    /// The first id after those of the events in chunks.
    pub(super) chunk_ids: u64,
    /// Roughly how many different names it has, and how many of those have no `op_id`.
    pub(super) names: [u64; 2],
    /// Whether any range has metrics.
    pub is_measured: bool,
    /// Older chunks were left unread.
    pub is_partial: bool,
    pub(super) sampler_chunks: Vec<(ChunkId, Vec<Part>)>,
}

pub(super) struct Chunk {
    pub(super) thread: usize,
    pub(super) sequence: u32,
    pub(super) parts: Vec<Part>,
    /// It begins no earlier than the thread's chunk before.
    pub(super) span: (u64, u64),
    /// The time of its first event, even if that is before `span`.
    pub(super) earliest_ns: u64,
    /// The id of its first range or mark. The others follow in order of start.
    pub(super) first_id: u64,
    /// The ids of the ranges that it continues.
    pub(super) carried_ids: Vec<u64>,
    /// The push/pop ranges that outlast it.
    pub(super) open: Vec<Outlasting>,
    pub(super) contents: Contents,
    /// Where its records lie, if that is in few places.
    pub(super) records: Option<Vec<Extent>>,
}

pub(super) struct Outlasting {
    pub(super) id: u64,
    pub(super) start_ns: u64,
}

impl Chunk {
    pub(super) fn overlaps(&self, window: &std::ops::Range<u64>) -> bool {
        self.earliest_ns < window.end && self.span.1 >= window.start
    }

    pub(super) fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| u64::from(part.length)).sum()
    }
}

impl Trace {
    /// The entry of [`Self::filters`] that says what an excerpt holds.
    pub const EXCERPT_SETTING: &str = "excerpt";

    pub fn process_of(&self, thread: usize) -> &Process {
        &self.processes[self.track_groups[thread].process]
    }

    /// The same in every opening.
    pub fn thread_key(&self, thread: usize) -> ThreadKey {
        (self.process_of(thread).id, self.track_groups[thread].number)
    }

    pub(super) fn chunk_id(&self, chunk: &Chunk) -> ChunkId {
        let (process, thread) = self.thread_key(chunk.thread);
        ChunkId { process, thread, sequence: chunk.sequence }
    }

    pub fn domain_name(&self, domain: DomainId) -> &Arc<str> {
        &self.shown_domains[domain as usize]
    }

    pub fn gpus(&self) -> &Gpus {
        &self.tables.gpus
    }

    pub fn samples(&self) -> &Samples {
        &self.tables.samples
    }

    /// An operation's launch, unless that is among the calls.
    pub fn unnamed_launch(&self, operation: &Operation) -> Option<Launch> {
        let process = |launch: &Launch| self.track_groups[launch.thread].process;
        operation
            .launch()
            .filter(|launch| self.gpus().with_calls.binary_search(&process(launch)).is_err())
    }

    pub fn events(&self) -> u64 {
        self.track_groups.iter().map(|thread| thread.events).sum()
    }

    /// How many bytes of ranges and marks must be decoded to show a span of time.
    pub fn bytes_in(&self, window: &std::ops::Range<u64>) -> u64 {
        let chunks = self.chunks.iter().filter(|chunk| chunk.contents.has_events);
        chunks.filter(|chunk| chunk.overlaps(window)).map(Chunk::bytes).sum()
    }

    /// Whether so many events bring a name of their own, as PyTorch's do, that a row for each
    /// name would take gigabytes and tell nothing.
    pub fn has_mostly_unique_names(&self) -> bool {
        self.names[0] > MANY_NAMES
    }

    /// The same, once PyTorch's `op_id` is taken out of them.
    pub fn has_mostly_unique_names_without_op_ids(&self) -> bool {
        self.names[1] > MANY_NAMES
    }

    pub fn overhead(&self) -> Overhead {
        self.processes
            .iter()
            .map(|process| process.overhead)
            .fold(Overhead::default(), Overhead::merged)
    }

    /// How many files were whole when the trace was opened, and have been truncated since.
    pub(super) fn files_cut_since(&self) -> u64 {
        let sources = self.sources.iter().zip(&self.were_cut);
        sources.filter(|(source, was_cut)| !**was_cut && source.has_shrunk()).count() as u64
    }

    /// Whether it is an excerpt that was cut by more than time. Where nothing seems to happen in it,
    /// something may have, so it can show no finding, no suspect rank and no idle time.
    pub fn has_gaps(&self) -> bool {
        self.sources.iter().filter_map(Source::description).any(|description| description.gaps)
    }

    /// Whether it was cut from a trace that has more, in any way.
    pub fn is_cut_out(&self) -> bool {
        self.filters.iter().any(|(setting, _)| setting == Self::EXCERPT_SETTING)
    }

    pub fn is_live(&self) -> bool {
        self.sources.iter().any(|source| source.live.is_some())
    }
}

//! The one model behind every report, export and picture. It alone matches pushes with pops.
//!
//! Opening a [`Trace`] indexes its chunks and learns its processes, threads and clocks. Events
//! are not kept: [`Trace::walk`] decodes them again, in parallel, and hands them to visitors.

mod aside;
mod build;
mod clock;
mod definitions;
mod details;
mod digest;
mod events;
mod gpu;
mod index;
mod lookup;
mod measurement;
mod names;
mod overhead;
mod replay;
mod stitch;
mod tables;
mod walk;
mod warnings;

pub use details::{Details, Gauge, Shape, payload_of};
pub use events::{Mark, Node, Range, Resource, Site, Style, Visitor};
pub use gpu::{Device, GpuSite, Gpus, Launch, Operation};
pub use lookup::{Described, EventKey};
pub use measurement::{Measurement, Method};
pub use overhead::Overhead;
pub use walk::{Findings, Plan, Unfinished};
pub use warnings::Warning;

use crate::Map;
use crate::read::{Part, Source};
use nvtx_protocol::record::StartedRange;
use std::sync::Arc;

/// An index into [`Trace::domains`]. Zero is the default domain.
pub type DomainId = u32;

pub struct Trace {
    pub processes: Vec<Process>,
    /// Sorted by process, then by first chunk.
    pub threads: Vec<Thread>,
    /// Equal names are one domain, in every process. The default one is "".
    pub domains: Vec<Arc<str>>,
    /// The times of the first and the last event.
    pub span: (u64, u64),
    /// Unix time of the trace's start, from which all other times count.
    pub start_unix_ns: u64,
    /// What was already known to be odd before any walk.
    pub warnings: Vec<Warning>,
    pub sources: Vec<Source>,
    /// The settings that left events out, each with its value.
    pub filters: std::collections::BTreeSet<(String, String)>,
    /// By how much each host's clock was set back, if they were aligned on an event.
    pub clock_offsets: std::collections::BTreeMap<String, i64>,
    pub tables: tables::Tables,
    /// Sorted by start time.
    chunks: Vec<Chunk>,
    /// Whether events are known to be missing, so that half a range is no fault of the program.
    lost_events: bool,
    /// Payloads in the tables of which some is only bytes.
    undecoded: u64,
    /// How often a name was defined. Each chunk defines those that it uses.
    sites: u64,
    /// Whether any range has metrics.
    pub is_measured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited,
    Running,
    /// It called `exec`, and the new program is in the trace too.
    Replaced,
    CutShort,
    /// Recording stopped before the process did.
    Unknown,
}

pub struct Process {
    /// Random, and the same each time that the trace is opened.
    pub id: u64,
    pub host: String,
    pub pid: u32,
    pub program: String,
    /// Empty if the chunk that held it is lost.
    pub command: Vec<String>,
    pub parent_pid: Option<u32>,
    /// Its place in a job of many, and that job's size.
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub ending: Ending,
    /// Its newest events were held in memory, so an abrupt end may have lost them.
    pub buffered: bool,
    pub last_ns: u64,
    pub overhead: Overhead,
    clock: clock::Clock,
    definitions: definitions::Definitions,
    domains: Map<u32, DomainId>,
    categories: Map<(u32, u32), Arc<str>>,
    /// Start/end ranges that are known only from a copy, since their start was overwritten.
    copied_starts: Vec<StartedRange>,
    /// The time of the newest full list of open start/end ranges, and the sorted ids in it.
    newest_listing: Option<(u64, Vec<u64>)>,
    /// Series of passes that never got their last.
    unfinished_series: std::collections::BTreeSet<u64>,
}

/// What owns a group of tracks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lane {
    Thread,
    /// An NVTX scope, or the process's counters or memory.
    Scope,
    /// A device, or one of its streams.
    Gpu(u32, Option<u32>),
}

/// A thread, or another [`Lane`].
pub struct Thread {
    pub lane: Lane,
    pub process: usize,
    /// Zero if it is no thread's.
    pub tid: u32,
    /// The name given through NVTX, else the operating system's.
    pub name: Option<Arc<str>>,
    pub events: u64,
    first_ns: u64,
    /// The library's number for the thread, which is also the top of its range ids.
    pub number: u32,
}

struct Chunk {
    thread: usize,
    sequence: u32,
    parts: Vec<Part>,
    span: (u64, u64),
}

impl Thread {
    /// Above the number of every real thread.
    const FIRST_LANE: u32 = nvtx_protocol::limits::THREADS + 1;

    pub fn known_tid(&self) -> Option<u32> {
        Some(self.tid).filter(|tid| *tid != 0)
    }
}

impl Chunk {
    fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| u64::from(part.length)).sum()
    }
}

impl Trace {
    pub fn process_of(&self, thread: usize) -> &Process {
        &self.processes[self.threads[thread].process]
    }

    pub fn domain_name(&self, domain: DomainId) -> &Arc<str> {
        &self.domains[domain as usize]
    }

    pub fn gpus(&self) -> &Gpus {
        &self.tables.gpus
    }

    pub fn events(&self) -> u64 {
        self.threads.iter().map(|thread| thread.events).sum()
    }

    /// Whether so many events bring a name of their own, as PyTorch's do, that a row for each
    /// name would take gigabytes and tell nothing.
    pub fn has_ever_new_names(&self) -> bool {
        self.sites > 200_000 && self.sites > self.events() / 8
    }

    pub fn overhead(&self) -> Overhead {
        self.processes
            .iter()
            .map(|process| process.overhead)
            .fold(Overhead::default(), Overhead::merged)
    }

    pub fn is_live(&self) -> bool {
        self.sources.iter().any(|source| source.live.is_some())
    }
}

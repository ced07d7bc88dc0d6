//! The rare items of a chunk's body. Each is a map with one key, its kind.

use crate::aux_events::{LockStep, MemoryChange, Sample, Submitted, TimeSync};
use crate::definition::Defined;
use crate::evolution::encode_as_array;
use crate::flow::FlowEnd;
use crate::gpu::{
    Allocation, CudaEvent, Delay, GpuName, HeldGraphs, Launch, Operation, PmSamples, Telemetry,
};
use crate::measured::{Measured, Metric};
use crate::memory::Block;
use crate::msgpack;
use crate::sampling::{Sampler, Samples};
use crate::site::Payload;
use crate::tally::Tally;
use serde::{Deserialize, Serialize};

/// A start/end range's id is its thread's number, shifted left by this, plus a count. So threads
/// share no counter.
pub const RANGE_COUNT_BITS: u32 = 40;

/// The number of the thread that started a range.
#[inline(always)]
pub fn starter_of(range_id: u64) -> u32 {
    (range_id >> RANGE_COUNT_BITS) as u32
}

/// The event clock and the monotonic clock, read at the same instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClockPair {
    pub ticks: u64,
    pub ns: u64,
}
encode_as_array!(ClockPair { ticks, ns });

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HeadClock {
    /// From the process's first call.
    pub origin: ClockPair,
    /// From the start of this chunk.
    pub latest: ClockPair,
}
encode_as_array!(HeadClock { origin, latest });

/// Opens every chunk of a thread, so that the chunk can be read alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub host: String,
    pub program: String,
    pub pid: u32,
    pub tid: u32,
    pub clock: HeadClock,
    /// Unix time at `clock.origin`.
    pub wall_ns: u64,
    /// Equal for processes that share a monotonic clock.
    pub boot: u64,
    /// The time from which the first event counts.
    pub ticks: u64,
    /// The id of the thread's latest start/end range. Each start takes the next one.
    pub range_id: u64,
}

/// Describes a process. It is written at the start and when its rank changes, or in a ring in every
/// chunk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub command: Vec<String>,
    pub parent_pid: u32,
    /// An id of the process that stays the same across `exec`. Zero if unknown.
    pub lineage: u64,
    /// Events wait in memory for a writer thread, so an abrupt end loses the newest.
    pub buffered: bool,
    /// The settings that leave events out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<Setting>,
    /// Its rank in a job of many processes. `ranks` is that job's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// How long one reading of the event clock takes. Zero if unknown.
    #[serde(default)]
    pub reading_ticks: u32,
    /// It was forked and has not called `exec`, as a pool's worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forked: bool,
    /// `record` watches it, and so notes when it ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub watched: bool,
    /// In an excerpt: when it was last known to live, on the monotonic clock, and whether it ran on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<(u64, bool)>,
    /// The first and the last tick at which another profiler is known to have recorded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded: Option<(u64, u64)>,
    /// The first and the last tick of each pause between that profiler's cycles, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holes: Vec<(u64, u64)>,
    /// The name of the range that the program has marked as its step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// Counts the changes. The highest one holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting {
    pub key: String,
    pub value: String,
}
encode_as_array!(Setting { key, value });

/// The end of a process that ran no exit handlers, as `record` saw it from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    /// On the monotonic clock.
    pub ns: u64,
    /// As Linux's `wait` gives it, if known.
    pub status: Option<i32>,
    /// The kernel's count of kills for lack of memory rose as it died.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_memory: bool,
    /// Given for a process that made no NVTX call, and so has no id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
}

/// A thread, and the name that the operating system has for it.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedThread {
    pub tid: u32,
    pub name: String,
}
encode_as_array!(NamedThread { tid, name });

/// A push/pop range that began in an earlier chunk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OpenRange {
    pub site: u32,
    pub start: u64,
    pub payload: Option<Payload>,
}
encode_as_array!(OpenRange { site, start, payload });

/// What to add to one of the header's counters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    pub counter: u32,
    pub amount: u64,
}
encode_as_array!(Count { counter, amount });

/// The time for which a thread waited for its chunk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stall {
    pub end: u64,
    pub length: u64,
}
encode_as_array!(Stall { end, length });

/// A start/end range, repeated in full in case its start is overwritten.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StartedRange {
    pub id: u64,
    pub ticks: u64,
    pub tid: u32,
    pub domain: u32,
    pub name: String,
    pub category: u32,
    pub color: Option<u32>,
    pub payload: Option<Payload>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub id: u64,
    pub ticks: u64,
    pub domain: u32,
    pub name: String,
    pub identifier_type: i32,
    pub identifier: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Record {
    Head(Head),
    Process(Process),
    /// The thread's open push/pop ranges, outermost first. It precedes the chunk's events.
    Open(Vec<OpenRange>),
    /// With `complete_at`, these are all that the process had open at that time.
    Started {
        ranges: Vec<StartedRange>,
        complete_at: Option<u64>,
    },
    Clock(ClockPair),
    Domain {
        id: u32,
        name: String,
    },
    DomainDestroyed {
        id: u32,
        ticks: u64,
    },
    Category {
        domain: u32,
        id: u32,
        name: String,
        ticks: u64,
    },
    /// The name that the operating system has for the chunk's thread.
    OsName(String),
    /// A name given through NVTX, to any thread of the process.
    ThreadName {
        tid: u32,
        name: String,
        ticks: u64,
    },
    Resource(Resource),
    ResourceDestroyed {
        id: u64,
        ticks: u64,
    },
    Warning {
        code: String,
        message: String,
    },
    /// Additions to the header's counters, from writers that cannot reach them.
    Counts(Vec<Count>),
    /// A selector from the settings. It is written again, with `matched` set, once a range matches.
    Selector {
        setting: String,
        text: String,
        matched: bool,
    },
    /// Names the values of the `measured` records that follow in this chunk.
    Metrics(Vec<Metric>),
    Measured(Measured),
    Define(Defined),
    Submitted(Submitted),
    TimeSync(TimeSync),
    Sample(Sample),
    Lock(LockStep),
    Memory(MemoryChange),
    Flow(FlowEnd),
    /// An empty one says that GPU work is being recorded.
    Launches(Vec<Launch>),
    Operations(Vec<Operation>),
    /// The correlation ids of launches whose work has finished, though its times have not come.
    Finished(Vec<u32>),
    HeldGraphs(HeldGraphs),
    Delays(Vec<Delay>),
    CudaEvents(Vec<CudaEvent>),
    Allocations(Vec<Allocation>),
    Blocks(Vec<Block>),
    PmSamples(PmSamples),
    GpuName(GpuName),
    Telemetry(Telemetry),
    /// Says that the chunk is the sampler's, and belongs to no recorded process.
    Sampler(Sampler),
    Samples(Samples),
    Stall(Stall),
    /// Ends a large chunk.
    Tally(Box<Tally>),
    Ended(Ended),
    /// The process ran its exit handlers.
    Exit {
        ticks: u64,
        /// The other threads that were alive then.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        threads: Vec<NamedThread>,
    },
}

impl Record {
    pub const KINDS: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// The time of the call, if the record is an auxiliary event.
    pub fn aux_event_ticks(&self) -> Option<u64> {
        match *self {
            Self::Submitted(Submitted { ticks, .. })
            | Self::Sample(Sample { ticks, .. })
            | Self::Lock(LockStep { ticks, .. })
            | Self::Memory(MemoryChange { ticks, .. }) => Some(ticks),
            _ => None,
        }
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        msgpack::append_named(bytes, self);
    }

    pub fn encoded(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        self.append_to(&mut bytes);
        bytes
    }
}

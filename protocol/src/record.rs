//! The rare items of a chunk's body. Each is a map with one key, its kind.

use crate::aside::{LockStep, MemoryChange, Sample, Submitted, TimeSync};
use crate::definition::Defined;
use crate::gpu::{GpuName, Launch, Operation, Telemetry};
use crate::measured::{Measured, Metric};
use crate::site::Payload;
use crate::values;
use serde::{Deserialize, Serialize};

/// A start/end range's id is its thread's number above a count, so threads share no counter.
pub const RANGE_COUNT_BITS: u32 = 40;

/// The number of the thread that started a range.
#[inline(always)]
pub fn starter_of(range_id: u64) -> u32 {
    (range_id >> RANGE_COUNT_BITS) as u32
}

/// The event clock and the monotonic clock, read at the same instant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClockPair(pub u64, pub u64);

/// Opens every chunk of a thread, so that the chunk can be read alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub host: String,
    pub program: String,
    pub pid: u32,
    pub tid: u32,
    /// The process's first clock pair, and one from the start of this chunk.
    pub clock: [ClockPair; 2],
    /// Unix time at the first pair.
    pub wall_ns: u64,
    /// Equal for processes that share a monotonic clock.
    pub boot: u64,
    /// The time from which the first event counts.
    pub ticks: u64,
    /// The id of the thread's latest start/end range. Each start takes the next one.
    pub range_id: u64,
}

/// What a process says once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub command: Vec<String>,
    pub parent_pid: u32,
    /// Survives `exec` and nothing else. Zero if unknown.
    pub lineage: u64,
    /// Events wait in memory for a writer thread, so an abrupt end loses the newest.
    pub buffered: bool,
    /// The settings that leave events out, each with its value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filters: Vec<(String, String)>,
    /// Its place in a job of many, and that job's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// How long one reading of the event clock takes. Zero if unknown.
    #[serde(default)]
    pub reading_ticks: u32,
}

/// A push/pop range that began in an earlier chunk: its site, start and payload.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRange(pub u32, pub u64, pub Option<Payload>);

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// To add to the header's counters, by index, where writers cannot reach those.
    Counts(Vec<(u32, u64)>),
    /// A selector from the settings. It is written again, as matched, once a range has.
    Selector {
        setting: String,
        text: String,
        matched: bool,
    },
    Metrics(Vec<Metric>),
    Measured(Measured),
    Define(Defined),
    Submitted(Submitted),
    TimeSync(TimeSync),
    Sample(Sample),
    Lock(LockStep),
    Memory(MemoryChange),
    /// An empty one says that GPU work is being recorded.
    Launches(Vec<Launch>),
    Operations(Vec<Operation>),
    GpuName(GpuName),
    Telemetry(Telemetry),
    /// The thread waited for this chunk: until when, and for how many ticks.
    Stall(u64, u64),
    /// The process ran its exit handlers.
    Exit {
        ticks: u64,
    },
}

impl Record {
    pub const KINDS: &[&str] = &[
        "head",
        "process",
        "open",
        "started",
        "clock",
        "domain",
        "domain_destroyed",
        "category",
        "os_name",
        "thread_name",
        "resource",
        "resource_destroyed",
        "warning",
        "counts",
        "selector",
        "metrics",
        "measured",
        "define",
        "submitted",
        "time_sync",
        "sample",
        "lock",
        "memory",
        "launches",
        "operations",
        "gpu_name",
        "telemetry",
        "stall",
        "exit",
    ];

    /// The time of the call, if the record is an event.
    pub fn time_beside_ranges(&self) -> Option<u64> {
        match *self {
            Self::Submitted(Submitted(ticks, ..))
            | Self::Sample(Sample(ticks, ..))
            | Self::Lock(LockStep(ticks, ..))
            | Self::Memory(MemoryChange(ticks, ..)) => Some(ticks),
            _ => None,
        }
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        values::append_named(bytes, self);
    }

    pub fn encoded(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64);
        self.append_to(&mut bytes);
        bytes
    }
}

//! Records of GPU work and of the devices' state. Times are in the process's ticks.

use crate::evolution::{Variant, encode_as_array};
use crate::measured::Metric;
use serde::{Deserialize, Serialize};

/// A call to the GPU's API. It need not have launched anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    /// Shared with the operations that it launched.
    pub correlation: u32,
    pub tid: u32,
    pub start: u64,
    pub length: u64,
    /// The number of the definition of the function's name, if that was recorded.
    pub name: Option<u32>,
    /// That of the name of the kernel or graph that it launched. It tells of work that never ends.
    pub kernel: Option<u32>,
}
encode_as_array!(Launch { correlation, tid, start, length; name, kernel });

/// One piece of work that a GPU did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operation {
    pub correlation: u32,
    pub device: u32,
    pub stream: u32,
    pub start: u64,
    pub length: u64,
    pub work: Variant<Work>,
    /// The number of the definition of its [`Properties`], which many operations share.
    pub properties: Option<u32>,
    /// The id of the CUDA event for which a wait waits.
    pub event: Option<u32>,
}
encode_as_array!(Operation { correlation, device, stream, start, length, work; properties, event });

/// The `device` of a wait as CUPTI reports it. The other operations of its context tell which.
pub const NO_DEVICE: u32 = u32::MAX;
/// What the launch of a graph has in place of a kernel's name.
pub const GRAPH_NAME: &str = "CUDA graph";

/// The `stream` of a synchronisation that concerns no single stream.
pub const NO_STREAM: u32 = u32::MAX;

/// What else is known of an operation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Properties {
    pub context: Option<u32>,
    pub green_context: Option<u32>,
    /// The id of the graph of which it is a node.
    pub graph: Option<u32>,
    /// For each thread.
    pub registers: Option<u32>,
    /// For each block, static and dynamic together.
    pub shared_bytes: Option<u32>,
    pub dynamic_shared_bytes: Option<u32>,
    /// For each thread. Registers that do not fit spill there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_bytes: Option<u32>,
    /// An index into [`MEMORY_KINDS`], as is `destination`.
    pub source: Option<u8>,
    pub destination: Option<u8>,
    /// Whatever else an imported file says of it, as a JSON object.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub arguments: String,
}

impl Properties {
    pub fn static_shared_bytes(&self) -> Option<u32> {
        Some(self.shared_bytes?.saturating_sub(self.dynamic_shared_bytes?))
    }
}

/// In the order of CUPTI's `CUpti_ActivityMemoryKind`.
pub const MEMORY_KINDS: [&str; 8] = [
    "unknown",
    "pageable",
    "pinned",
    "device",
    "array",
    "managed",
    "device static",
    "managed static",
];

/// By [`Memcpy::direction`].
pub const DIRECTIONS: [&str; 14] = [
    "",
    "HtoD",
    "DtoH",
    "HtoA",
    "AtoH",
    "AtoA",
    "AtoD",
    "DtoA",
    "DtoD",
    "HtoH",
    "PtoP",
    "unified HtoD",
    "unified DtoH",
    "unified DtoD",
];

/// In the order of CUPTI's `CUpti_ActivitySynchronizationType`.
pub const SYNC_KINDS: [&str; 5] =
    ["Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"];
/// The index of the kind in which the host waits for an event.
pub const EVENT_SYNC: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Work {
    Kernel(Kernel),
    Memcpy(Memcpy),
    /// Its size in bytes.
    Memset(u64),
    /// A whole launch of the CUDA graph with this id, where its nodes were not recorded.
    Graph(u32),
    /// No work, but a wait for some. It holds an index into [`SYNC_KINDS`].
    Sync(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The number of its name's definition.
    pub name: u32,
    /// Zeros if unknown, as for `block`.
    pub grid: Dim3,
    pub block: Dim3,
}
encode_as_array!(Kernel { name, grid, block });

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}
encode_as_array!(Dim3 { x, y, z });

impl Dim3 {
    pub fn sides(self) -> [u32; 3] {
        [self.x, self.y, self.z]
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Self { x, y, z }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memcpy {
    /// CUPTI's `CUpti_ActivityMemcpyKind`, or nsys's 11 to 13 for migrations.
    pub direction: u8,
    /// Zero if unknown.
    pub bytes: u64,
}
encode_as_array!(Memcpy { direction, bytes });

impl Memcpy {
    /// Whether it moves pages of managed memory. The driver does that by itself, with no launch.
    pub fn is_migration(self) -> bool {
        (11..=13).contains(&self.direction)
    }
}

/// The name of a device, or of one of its streams.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuName {
    pub device: u32,
    /// Unique in the process, so a stream's `device` does not matter.
    pub stream: Option<u32>,
    pub name: String,
    /// Set if the name is the product's, and not one given through NVTX.
    pub uuid: Option<String>,
    /// Says the same of a device whose UUID is not known.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_product: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multiprocessor: Option<Multiprocessor>,
}

/// What one of a device's multiprocessors can hold at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Multiprocessor {
    pub threads: u32,
    pub blocks: u32,
    pub registers: u32,
    pub shared_bytes: u32,
    /// What the driver takes of that for each block.
    pub reserved_shared_bytes: u32,
}

/// A call that put a CUDA event into a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CudaEvent {
    pub correlation: u32,
    pub stream: u32,
    pub event: u32,
    /// The start of the call, in an excerpt, which may lack the call itself.
    pub ticks: Option<u64>,
}
encode_as_array!(CudaEvent { correlation, stream, event; ticks });

/// How far the graphs had come whose records CUPTI held back. A graph's kernels share one
/// correlation id, so an operation with that id does not tell that all have ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldGraphs {
    /// Counts the process's records of this kind. The highest one holds.
    pub revision: u64,
    /// The kernels of graphs that had ended, and whose times had not come.
    pub ended_kernels: u64,
    pub running: Vec<RunningGraph>,
}
encode_as_array!(HeldGraphs { revision, ended_kernels, running });

/// A launch of a graph that had not ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunningGraph {
    pub correlation: u32,
    /// The number of the definition of the name of its first kernel that had not ended, if known.
    pub kernel: Option<u32>,
}
encode_as_array!(RunningGraph { correlation; kernel });

/// A time for which something held up a call to the GPU's API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delay {
    /// That of the call.
    pub correlation: u32,
    pub start: u64,
    pub length: u64,
    /// An index into [`DELAY_CAUSES`].
    pub cause: u8,
}
encode_as_array!(Delay { correlation, start, length, cause });

pub const DELAY_CAUSES: [&str; 4] = [
    "JIT Compilation",
    "Runtime Triggered Module Loading",
    "Lazy Function Loading",
    "Command Buffer Full",
];

/// Memory that the driver gave to the program, or with negative `bytes` took back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allocation {
    pub ticks: u64,
    pub device: u32,
    /// An index into [`MEMORY_KINDS`].
    pub kind: u8,
    pub bytes: i64,
}
encode_as_array!(Allocation { ticks, device, kind, bytes });

/// A device's hardware counters over some intervals in a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PmSamples {
    pub device: u32,
    pub metrics: Vec<Metric>,
    pub samples: Vec<PmSample>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PmSample {
    pub start: u64,
    pub length: u64,
    /// One for each metric. NaN where there is none.
    pub values: Vec<f32>,
}
encode_as_array!(PmSample { start, length, values });

/// The name and the unit of each value in a [`Telemetry`].
pub const READINGS: [(&str, &str); 7] = [
    ("utilisation", "percent"),
    ("memory used", "byte"),
    ("SM clock", "MHz"),
    ("memory clock", "MHz"),
    ("temperature", "°C"),
    ("power", "W"),
    ("energy", "J"),
];

/// A device's state at one instant.
#[derive(Clone, Debug, PartialEq)]
pub struct Telemetry {
    pub ticks: u64,
    pub device: u32,
    /// In the order of [`READINGS`].
    pub values: Vec<Option<f64>>,
    /// NVML's bits for why the clocks are held down.
    pub throttle_reasons: Option<u64>,
}
encode_as_array!(Telemetry { ticks, device, values, throttle_reasons });

/// The bits that mean throttling. The others are idleness, and clocks that someone has set.
pub const THROTTLE_REASONS: [(u64, &str); 5] = [
    (0x4, "power cap"),
    (0x8, "hardware slowdown"),
    (0x20, "thermal"),
    (0x40, "hardware thermal"),
    (0x80, "power brake"),
];

//! What an event stands for in the eyes of the profiler that wrote it.

use crate::json::Raw;
use nvtx_protocol::gpu::{DIRECTIONS, MEMORY_KINDS, Properties, Work};

pub enum Meaning<'a> {
    /// Only what the general format says.
    General,
    /// A range of the profiled program, in this domain.
    Host(&'static str),
    /// A range that the program has marked as its step.
    Step,
    /// A call to the GPU's API, with its correlation id.
    Call(u32),
    Device(Box<DeviceActivity>),
    Xla(Xla),
    /// A sample of a GPU's hardware counter.
    DeviceCounter,
    /// A kernel's hardware counters. Its duration is only an even share of the whole measurement.
    KernelCounters,
    /// The state of an allocator.
    Memory(Memory<'a>),
    /// The profiler's own notes, and what we work out ourselves.
    Ignored,
    /// What the trace has no place for yet, with the name under which the user is told.
    Unread(&'static str),
}

/// An event of XLA's, which is a call or GPU work according to its process.
pub struct Xla {
    pub correlation: u32,
    /// `None` if it cannot be GPU work.
    pub activity: Option<Box<DeviceActivity>>,
    pub has_details: bool,
}

pub struct DeviceActivity {
    /// A kernel's name is its event's.
    pub work: Work,
    pub correlation: u32,
    pub device: Option<u32>,
    pub stream: Option<u32>,
    pub properties: Properties,
    /// The tid, start and length of a launch that has no event of its own.
    pub launch: Option<(u32, i64, i64)>,
    pub awaited: Option<Awaited>,
}

/// The event for which a wait waits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Awaited {
    pub stream: u32,
    /// The correlation id of the call that put it there.
    pub correlation: u32,
}

#[derive(Default)]
pub struct Memory<'a> {
    /// `None` for the CPU.
    pub device: Option<u32>,
    pub address: Option<u64>,
    pub change: Raw<'a>,
    pub allocated: Raw<'a>,
    pub reserved: Raw<'a>,
}

impl DeviceActivity {
    pub fn new(work: Work) -> Box<Self> {
        let (correlation, device, stream, properties, launch) = Default::default();
        Box::new(Self { work, correlation, device, stream, properties, launch, awaited: None })
    }

    /// Keeps an argument for which the trace has no field.
    pub fn keep(&mut self, key: Raw, value: Raw) {
        let arguments = &mut self.properties.arguments;
        let joint = if arguments.pop().is_some() { "," } else { "{" };
        let [key, value] = [key, value].map(|raw| String::from_utf8_lossy(raw.0));
        arguments.extend([joint, &key, ":", &value, "}"]);
    }
}

/// The low bits of an id, which some profilers write as a signed or a 64-bit number.
pub fn id(value: Raw) -> Option<u32> {
    value.number::<i64>().map(|id| id as u32).or_else(|| Some(value.number::<u64>()? as u32))
}

/// The index of `name` in one of the format's tables, in any letter case.
pub fn index_in(table: &[&str], name: &str) -> Option<u8> {
    table.iter().position(|known| known.eq_ignore_ascii_case(name)).map(|index| index as u8)
}

/// An index into [`MEMORY_KINDS`]. `None` if it is unknown.
pub fn memory_kind(name: &str) -> Option<u8> {
    // That is Intel's name for memory that its driver did not allocate.
    let name = if name == "MEMORY(Unknown)" { "pageable" } else { name };
    index_in(&MEMORY_KINDS, &name.replace('_', " ")).filter(|kind| *kind > 0)
}

/// The index into [`DIRECTIONS`] of a copy called `Memcpy HtoD`, `MemcpyH2D`, `CopyHostToDevice` or
/// just `HtoD`. Zero if it is unknown.
pub fn direction(name: &str) -> u8 {
    let name = name.trim_start_matches("Memcpy").trim_start_matches("Copy").trim();
    index_in(&DIRECTIONS, name).unwrap_or_else(|| {
        // Intel's `M` is the host's pageable memory.
        let spellings = [("Host", "H"), ("Device", "D"), ("2", "to"), ("M", "H")];
        let short =
            spellings.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
        index_in(&DIRECTIONS, &short).unwrap_or(0)
    })
}

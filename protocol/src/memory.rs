//! How much memory a process holds, and in which blocks.

use crate::evolution::encode_as_array;

/// The counters that a reader makes of the sampler's readings.
pub const RESIDENT: &str = "resident memory";
pub const RESIDENT_FILES: &str = "resident files";
pub const AVAILABLE: &str = "available memory";

/// The counters of an allocator. [`counter_name`] puts their device before them.
pub const ALLOCATED: &str = "allocated";
pub const RESERVED: &str = "reserved";
/// The most that was allocated since the sample before.
pub const PEAK_ALLOCATED: &str = "peak allocated";

const HOST: &str = "CPU";
const GPU: &str = "GPU ";

/// Such as `GPU 0 allocated`. `gpu` is `None` for the host.
pub fn counter_name(gpu: Option<u32>, what: &str) -> String {
    gpu.map_or_else(|| format!("{HOST} {what}"), |index| format!("{GPU}{index} {what}"))
}

/// The reverse of [`counter_name`].
pub fn parts_of_counter(name: &str) -> Option<(Option<u32>, &str)> {
    match name.strip_prefix(GPU) {
        Some(rest) => {
            let (index, what) = rest.split_once(' ')?;
            Some((Some(index.parse().ok()?), what))
        }
        None => Some((None, name.strip_prefix(HOST)?.strip_prefix(' ')?)),
    }
}

/// What is left under the limit that a process would meet first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Room {
    /// Page cache counts as available, since the kernel gives it up.
    pub available_kib: u64,
    pub limit_kib: u64,
    /// Else the limit is the machine's memory.
    pub is_cgroup: bool,
}
encode_as_array!(Room { available_kib, limit_kib, is_cgroup });

/// A process's memory, as one tick of the sampler found it. It holds until the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemoryReading {
    /// An index into the ticks of its record.
    pub tick: u32,
    /// Any thread of the process.
    pub thread: u32,
    pub resident_kib: u64,
    /// The part of that which is mapped from files, if it was read anew.
    pub file_kib: Option<u64>,
    /// Only now and then, and not for a process that shares its parent's limit.
    pub room: Option<Room>,
}
encode_as_array!(MemoryReading { tick, thread, resident_kib; file_kib, room });

/// Memory that a framework's allocator gave out, or with negative `bytes` took back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    pub ticks: u64,
    pub tid: u32,
    pub address: u64,
    pub bytes: i64,
    /// `None` for the host.
    pub gpu: Option<u32>,
}
encode_as_array!(Block { ticks, tid, address, bytes; gpu });

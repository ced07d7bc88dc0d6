//! Auxiliary events: all that NVTX reports beside a thread's own ranges and marks.

use crate::evolution::encode_as_array;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The bytes of one extended payload, as the library copied them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PayloadCopy {
    /// NVTX's id of its type. A negative value stands for the definition numbered `-1 - kind`.
    pub kind: i64,
    pub bytes: ByteBuf,
    /// Where the bytes were in the program, if pointers in the payloads may lead to them.
    pub address: Option<u64>,
}
encode_as_array!(PayloadCopy { kind, bytes; address });

/// The kind of a [`PayloadCopy`] that holds a registered string. Its address is the handle.
pub const STRING_COPY: u64 = 1021;

/// The kind of a [`PayloadCopy`] whose bytes are JSON.
pub const JSON_COPY: i64 = 1020;

/// An event whose payloads hold its own timestamps.
#[derive(Clone, Debug, PartialEq)]
pub struct Submitted {
    /// When it was submitted.
    pub ticks: u64,
    pub domain: u32,
    /// The scope of its batch, if it came in one.
    pub scope: Option<u64>,
    /// The address from which offsets in its payloads count.
    pub base: Option<u64>,
    pub copies: Vec<PayloadCopy>,
}
encode_as_array!(Submitted { ticks, domain, scope, base, copies });

/// One value of a counter.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// When it was submitted.
    pub ticks: u64,
    /// The number of the counter's definition.
    pub counter: u32,
    /// On the program's own clock, if it gave one.
    pub timestamp: Option<i64>,
    pub value: CounterValue,
}
encode_as_array!(Sample { ticks, counter, timestamp, value });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CounterValue {
    Int(i64),
    Float(f64),
    Data(Vec<PayloadCopy>),
    /// NVTX's reason why there is no value.
    None(u8),
}

/// Ties the clock `from` to the clock `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeSync {
    pub domain: u32,
    pub from: u64,
    pub to: u64,
    pub points: Vec<SyncPoint>,
    pub slope: Option<f64>,
}

/// One instant on both clocks of a [`TimeSync`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SyncPoint {
    pub from: i64,
    pub to: i64,
}
encode_as_array!(SyncPoint { from, to });

/// The number of the definition that names a lock or a heap, which is its handle's low 32 bits.
pub fn definition_of(handle: u64) -> u32 {
    handle as u32
}

/// What a thread did with one of the program's locks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LockStep {
    pub ticks: u64,
    pub handle: u64,
    pub step: Step,
}
encode_as_array!(LockStep { ticks, handle, step });

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Wait,
    Fail,
    Hold,
    Release,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryChange {
    pub ticks: u64,
    pub domain: u32,
    pub change: Change,
}
encode_as_array!(MemoryChange { ticks, domain, change });

/// The heap of a region that counts towards none. An excerpt has a heap's level as a counter.
pub const NO_HEAP: u64 = u64::MAX;

/// What happened to a heap or to a region in it. Heap zero stands for the whole process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Heap(Heap),
    /// Frees the regions of the heap with this handle.
    Reset(u64),
    /// Unregisters the heap with this handle.
    Close(u64),
    Region(Region),
    Resize(Resize),
    Free(Reference),
    Name(RegionName),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heap {
    pub handle: u64,
    pub address: u64,
    pub bytes: Option<u64>,
}
encode_as_array!(Heap { handle, address, bytes });

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub heap: u64,
    pub handle: u64,
    pub address: u64,
    pub bytes: u64,
}
encode_as_array!(Region { heap, handle, address, bytes });

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize {
    pub address: u64,
    pub bytes: u64,
}
encode_as_array!(Resize { address, bytes });

#[derive(Clone, Debug, PartialEq)]
pub struct RegionName {
    pub region: Reference,
    pub name: String,
}
encode_as_array!(RegionName { region, name });

/// How a call names a region.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    Address(u64),
    Handle(u64),
}

//! Records of what happens beside a thread's own ranges. They may be many, so most are arrays.

use serde::{Deserialize, Serialize};

/// One payload as it was copied: its type, its bytes, and their address if pointers aim at it.
///
/// A type below zero is definition number `-1 - type`. Any other is NVTX's id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Copied(
    pub i64,
    #[serde(with = "serde_bytes")] pub Vec<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")] pub Option<u64>,
);

/// The type of a [`Copied`] that holds a registered string. Its address is the handle.
pub const STRING_COPY: u64 = 1021;

/// An event with its own timestamps: ticks at the call, domain, its batch's scope if it came in
/// one, the address from which its offsets count, and its payloads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submitted(pub u64, pub u32, pub Option<u64>, pub Option<u64>, pub Vec<Copied>);

/// Ticks at the call, the counter's definition, the sample's own timestamp, and its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample(pub u64, pub u32, pub Option<i64>, pub Reading);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Int(i64),
    Float(f64),
    Data(Vec<Copied>),
    /// NVTX's reason.
    None(u8),
}

/// Times in one clock, each with the same instant in another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeSync {
    pub domain: u32,
    pub from: u64,
    pub to: u64,
    pub points: Vec<(i64, i64)>,
    pub slope: Option<f64>,
}

/// The handle of a lock or a heap is a serial number above its name's definition.
pub fn definition_of(handle: u64) -> u32 {
    handle as u32
}

/// Ticks, the lock's handle, and what the thread did.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockStep(pub u64, pub u64, pub Step);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Wait,
    Fail,
    Hold,
    Release,
}

/// Ticks, domain, and what changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryChange(pub u64, pub u32, pub Change);

/// Heap zero is the whole process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Handle, address and bytes.
    Heap(u64, u64, Option<u64>),
    /// Frees the heap's regions.
    Reset(u64),
    Close(u64),
    /// Heap, handle, address and bytes.
    Region(u64, u64, u64, u64),
    /// Address and bytes.
    Resize(u64, u64),
    Free(Reference),
    Name(Reference, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    Address(u64),
    Handle(u64),
}

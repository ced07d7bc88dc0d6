//! The records of memory, as plain rows of tables.

use nvtx_protocol::memory::{Block, MemoryReading, Room};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// One reading of the sampler's.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ResidentRow {
    /// On the monotonic clock.
    pub ns: u64,
    pub resident_kib: u64,
    file_kib: u64,
    available_kib: u64,
    /// Zero if the reading has no room.
    limit_kib: u64,
    has_files: u32,
    is_cgroup: u32,
}

impl ResidentRow {
    pub fn new(ns: u64, reading: &MemoryReading) -> Self {
        let Room { available_kib, limit_kib, is_cgroup } = reading.room.unwrap_or_default();
        Self {
            ns,
            resident_kib: reading.resident_kib,
            file_kib: reading.file_kib.unwrap_or(0),
            available_kib,
            limit_kib,
            has_files: reading.file_kib.is_some().into(),
            is_cgroup: is_cgroup.into(),
        }
    }

    pub fn file_kib(&self) -> Option<u64> {
        (self.has_files != 0).then_some(self.file_kib)
    }

    pub fn room(&self) -> Option<Room> {
        let Self { available_kib, limit_kib, is_cgroup, .. } = *self;
        (limit_kib != 0).then_some(Room { available_kib, limit_kib, is_cgroup: is_cgroup != 0 })
    }
}

/// An allocation, or with negative `bytes` a release.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct BlockRow {
    /// In ticks in the index, and in nanoseconds in the model.
    pub time: u64,
    pub address: u64,
    pub bytes: i64,
    pub tid: u32,
    /// One more than the GPU's index, or zero for the host.
    device: u32,
}

impl From<Block> for BlockRow {
    fn from(Block { ticks, tid, address, bytes, gpu }: Block) -> Self {
        let device = gpu.map_or(0, |index| index.saturating_add(1));
        Self { time: ticks, address, bytes, tid, device }
    }
}

impl BlockRow {
    pub fn gpu(&self) -> Option<u32> {
        self.device.checked_sub(1)
    }

    pub fn at(self, time: u64) -> Self {
        Self { time, ..self }
    }
}

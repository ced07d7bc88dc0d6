//! Reads another process's memory. Nothing in it is trusted.

use super::descriptors::{PolledFile, Purpose};

pub struct Memory(PolledFile);

impl Memory {
    /// It is good until the process's next `exec`. If that may not be looked at, every read fails.
    pub fn open(pid: u32) -> Self {
        Self(PolledFile::new(format!("/proc/{pid}/mem"), Purpose::Memory))
    }

    /// At most `most` bytes. There are fewer where a mapping ends.
    pub fn some(&self, address: u64, most: usize) -> Vec<u8> {
        let mut bytes = vec![0; most];
        let length = self.0.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }

    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        Some(self.some(address, length)).filter(|bytes| bytes.len() == length)
    }

    pub fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.0.read_at(&mut bytes, address).ok()? == N).then_some(bytes)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    /// The word at `offset` in a struct.
    pub fn field(&self, address: u64, offset: u64) -> Option<u64> {
        self.word(address.checked_add(offset).filter(|_| address != 0)?)
    }
}

pub fn word_in(bytes: &[u8], offset: u64) -> Option<u64> {
    bytes.get(offset as usize..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

pub fn int_in(bytes: &[u8], offset: u64) -> Option<i32> {
    bytes.get(offset as usize..)?.first_chunk().copied().map(i32::from_ne_bytes)
}

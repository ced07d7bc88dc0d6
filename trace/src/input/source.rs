//! One opened trace file, in our own format.

use super::liveness::Liveness;
use crate::warning::Warning;
use nvtx_protocol::header::{Description, Header, HeaderError};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use sync_file::{RandomAccessFile, ReadAt};

pub struct Source {
    pub path: PathBuf,
    /// Where the chunks are read from: the trace, or a private copy of it.
    pub file: RandomAccessFile,
    /// Set while the trace is being written.
    pub live: Option<Liveness>,
    /// `None` if it is damaged.
    pub header: Option<Header>,
    /// Random, and shared by a trace's copies. `None` if it has neither a header nor a chunk.
    pub trace_id: Option<u64>,
    /// The compressed or foreign file from which it was made ends early, or is corrupt.
    pub is_cut: bool,
    /// It is a ring that is being written, and `file` is not yet a copy.
    pub is_turning: bool,
    /// `file` has a ring's chunks without their padding, so its length says nothing.
    pub is_copied: bool,
    /// What shows only beside the files that it was opened with.
    pub warnings: Vec<Warning>,
    /// Where the last chunk that a scan found in `file` ends.
    pub(super) scanned_bytes: AtomicU64,
}

impl Source {
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.trace_id.is_some() && self.trace_id == other.trace_id
    }

    pub fn description(&self) -> Option<&Description> {
        self.header.as_ref().map(|header| &header.description)
    }

    /// Whether it has been truncated since its chunks were found.
    pub fn has_shrunk(&self) -> bool {
        let scanned = self.scanned_bytes.load(Ordering::Relaxed);
        self.file.metadata().is_ok_and(|now| now.len() < scanned)
    }

    pub fn is_ring(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.description.ring.is_some())
    }
}

/// The header that begins at byte `start`.
pub(super) fn read_header(file: &RandomAccessFile, start: u64) -> Result<Header, HeaderError> {
    Header::read(|offset, most| {
        let mut bytes = vec![0; most];
        let length = file.read_at(&mut bytes, start + offset as u64).unwrap_or(0);
        bytes.truncate(length);
        bytes
    })
}

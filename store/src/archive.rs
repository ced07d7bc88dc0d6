//! Stores streamed pieces of chunks in a trace file.

use crate::{Place, Presence, Refusal, TraceFile};
use nvtx_protocol::decode;
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId, FRAME_BYTES, Frame, Seal};
use nvtx_protocol::record::{Count, Record};
use std::collections::BTreeMap;

/// In a ring, all pieces of a chunk go into one slot, which is held until the last arrives.
/// Otherwise the start of a quiet thread's chunk could be overwritten before its newest events.
struct PartialChunk {
    place: Place,
    used: usize,
    /// Of the `used` bytes so far.
    seal: Seal,
}

pub struct Archive {
    trace: TraceFile,
    present: BTreeMap<u64, Option<Presence>>,
    partial: BTreeMap<ChunkId, PartialChunk>,
    /// Off for a sender that counts what its refused pieces held.
    pub(crate) counts_refusals: bool,
}

impl Archive {
    pub fn new(trace: TraceFile) -> Self {
        Self { trace, present: BTreeMap::new(), partial: BTreeMap::new(), counts_refusals: true }
    }

    pub fn trace(&self) -> &TraceFile {
        &self.trace
    }

    /// Stores a piece, or counts it as lost and says why.
    pub fn store(&mut self, frame: &Frame, body: &[u8]) -> Result<(), Refusal> {
        if frame.id.thread != COUNTS_THREAD {
            self.arrive(frame.id.process);
        } else if let Some(Record::Counts(counts)) = decode::record(body)
            && !counts.is_empty()
        {
            return self.add_counts(counts);
        }
        let stored = match self.trace.header().description.ring {
            Some(_) => self.grow(frame, body),
            None if body.is_empty() => Ok(()),
            None => self.trace.reserve(*frame, body, 0).map(drop),
        };
        if stored.is_err() && !body.is_empty() && self.counts_refusals {
            let _ = self.trace.edit_control(|control| control.count(Diagnostic::DroppedChunks, 1));
        }
        stored
    }

    /// Shows the process as running, until [`Self::depart`].
    pub fn arrive(&mut self, process: u64) {
        self.present.entry(process).or_insert_with(|| self.trace.mark_present(process).ok());
    }

    /// Call it when the process has ended, or its connection has. It frees the process's slots.
    pub fn depart(&mut self, process: u64) {
        self.partial.retain(|id, chunk| {
            if id.process == process {
                self.trace.release(chunk.place);
            }
            id.process != process
        });
        self.present.remove(&process);
    }

    fn add_counts(&self, counts: Vec<Count>) -> Result<(), Refusal> {
        self.trace.edit_control(|control| {
            for Count { counter, amount } in counts {
                Diagnostic::from_index(counter as usize)
                    .inspect(|diagnostic| control.count(*diagnostic, amount));
            }
        })
    }

    fn grow(&mut self, piece: &Frame, body: &[u8]) -> Result<(), Refusal> {
        let mut chunk = match self.partial.remove(&piece.id) {
            Some(chunk) => chunk,
            None => PartialChunk {
                place: self.trace.reserve(Frame::empty(piece.id, FRAME_BYTES), &[], 0)?,
                used: 0,
                seal: Seal::of(&[], false),
            },
        };
        let appended = self.append(&mut chunk, piece, body);
        if appended.is_ok() && !piece.is_last() {
            self.partial.insert(piece.id, chunk);
        } else {
            self.trace.release(chunk.place);
        }
        appended
    }

    fn append(&self, chunk: &mut PartialChunk, piece: &Frame, body: &[u8]) -> Result<(), Refusal> {
        // After a lost connection the sender starts the chunk again, so skip what is already
        // stored.
        let repeated = chunk.used.checked_sub(piece.offset as usize);
        let fresh = repeated.map(|repeated| body.get(repeated..).unwrap_or_default());
        let fits = |fresh: &&[u8]| FRAME_BYTES + chunk.used + fresh.len() <= chunk.place.bytes;
        let fresh = fresh.filter(fits).ok_or_else(|| {
            Refusal::temporary(Diagnostic::DroppedChunks, "a chunk did not fit a slot of max_size")
        })?;
        chunk.used += fresh.len();
        chunk.seal = chunk.seal.extended(fresh, piece.is_last());
        let (used, seal) = (chunk.used as u32, Some(chunk.seal));
        let frame = Frame { used, seal, ..Frame::empty(piece.id, chunk.place.bytes) };
        self.trace.append(chunk.place, &frame, fresh)
    }
}

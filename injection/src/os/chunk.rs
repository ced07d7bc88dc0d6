//! The memory of one chunk. One thread writes it, and others may read what it has published.

use nvtx_protocol::encode::Encoder;
use nvtx_protocol::frame::{ChunkId, FRAME_BYTES, PROGRESS_OFFSET, Seal};
use nvtx_protocol::progress::{Follower, Progress};
use nvtx_protocol::tally::{SMALLEST_TALLIED, TALLY_BYTES};
use nvtx_store::Place;
use nvtx_store::os::Mapping;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

/// A chunk's body in ordinary memory, which the stream sink ships while it fills.
pub struct Buffer {
    pub id: ChunkId,
    progress: Progress,
    /// Atomic only so that it may change behind a shared reference.
    body: Vec<AtomicU8>,
}

impl Buffer {
    pub fn capacity(&self) -> usize {
        self.body.len()
    }

    /// The published length, and whether it is final.
    pub fn observe(&self) -> (usize, bool) {
        self.progress.observe()
    }

    pub fn published(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: published bytes were written, and never change again.
        let all =
            unsafe { std::slice::from_raw_parts(self.body.as_ptr().cast(), self.observe().0) };
        &all[range]
    }
}

pub enum Backing {
    /// No chunk: every write fails for lack of room.
    None,
    Mapped(Mapping, Place),
    Buffer(Arc<Buffer>),
    /// A copy in memory of a place in the trace, which has as many bytes as the follower has taken.
    Copy(Arc<Buffer>, Place, Follower),
}

pub struct Chunk {
    /// `capacity` bytes inside `backing`. Only this chunk writes them, and only from `used` on.
    body: NonNull<u8>,
    used: usize,
    /// It may grow, to the end of a mapping.
    capacity: usize,
    /// So many more bytes follow those, and are kept for the tally.
    tally_room: usize,
    /// The checksum of so many of the first bytes, so that sealing has little left to do.
    summed: (usize, Seal),
    progress: NonNull<Progress>,
    backing: Backing,
}

const NOTHING_SUMMED: (usize, Seal) = (0, Seal { checksum: 0, last: false });

impl Default for Chunk {
    fn default() -> Self {
        let (body, progress) = (NonNull::dangling(), NonNull::dangling());
        Self {
            body,
            used: 0,
            capacity: 0,
            tally_room: 0,
            summed: NOTHING_SUMMED,
            progress,
            backing: Backing::None,
        }
    }
}

impl Chunk {
    /// `mapping` shows all of `place`, which holds the frame of an empty chunk. Its first `ready`
    /// bytes may be written.
    pub fn mapped(mapping: Mapping, place: Place, ready: usize) -> Self {
        let (start, length) = (mapping.start(), mapping.length().min(ready));
        mapping.populate(0..length);
        assert!(length >= FRAME_BYTES && start.addr().get().is_multiple_of(8));
        // SAFETY: both offsets lie within the frame, and `Progress` is aligned there.
        let (body, progress) =
            unsafe { (start.add(FRAME_BYTES), start.add(PROGRESS_OFFSET).cast()) };
        let backing = Backing::Mapped(mapping, place);
        Self {
            body,
            used: 0,
            capacity: length - FRAME_BYTES,
            tally_room: 0,
            summed: NOTHING_SUMMED,
            progress,
            backing,
        }
    }

    /// The chunk and its readers' view, or `None` without memory.
    pub fn buffered(id: ChunkId, capacity: usize) -> Option<(Self, Arc<Buffer>)> {
        let mut body = Vec::new();
        body.try_reserve_exact(capacity).ok()?;
        body.resize_with(capacity, AtomicU8::default);
        let buffer = Arc::new(Buffer { id, progress: Progress::default(), body });
        let (body, progress) =
            (NonNull::from(&buffer.body[..]).cast(), NonNull::from(&buffer.progress));
        let backing = Backing::Buffer(buffer.clone());
        Some((Self { body, capacity, progress, backing, ..Self::default() }, buffer))
    }

    /// A chunk whose bytes the sink is to write to `place`.
    pub fn copy_of(id: ChunkId, place: Place) -> Option<Self> {
        let (chunk, buffer) = Self::buffered(id, place.bytes - FRAME_BYTES)?;
        Some(Self { backing: Backing::Copy(buffer, place, Follower::default()), ..chunk })
    }

    /// The parts of a chunk that [`Self::copy_of`] made.
    pub fn as_copy(&mut self) -> Option<(&Buffer, Place, &mut Follower)> {
        let Backing::Copy(buffer, place, follower) = &mut self.backing else { return None };
        Some((buffer, *place, follower))
    }

    /// Whether [`Self::grow`] could make room for `bytes`.
    pub fn can_grow_for(&self, bytes: usize) -> bool {
        matches!(&self.backing, Backing::Mapped(mapping, _) if FRAME_BYTES + self.used + bytes + self.tally_room <= mapping.length())
    }

    /// Adds up to `bytes` of room, once `allocate` has readied that part of the place.
    pub fn grow(&mut self, bytes: usize, allocate: impl FnOnce(Place, Range<usize>) -> bool) {
        self.summed = (self.used, self.checksum(false));
        if let Backing::Mapped(mapping, place) = &self.backing {
            let ready = FRAME_BYTES + self.capacity + self.tally_room;
            let part = ready..mapping.length().min(ready + bytes);
            if allocate(*place, part.clone()) {
                self.capacity += part.len();
                mapping.populate(part);
            }
        }
    }

    /// Holds back room for a tally, if the chunk is large and still has its `least` bytes.
    pub fn keep_tally_room(&mut self, least: usize) {
        let room = (self.capacity / 128).min(TALLY_BYTES);
        if self.capacity >= least.max(SMALLEST_TALLIED) + room {
            (self.capacity, self.tally_room) = (self.capacity - room, room);
        }
    }

    pub fn free_tally_room(&mut self) {
        self.capacity += std::mem::take(&mut self.tally_room);
    }

    /// What was written so far.
    pub fn body(&self) -> &[u8] {
        // SAFETY: the body has `used` written bytes.
        unsafe { std::slice::from_raw_parts(self.body.as_ptr(), self.used) }
    }

    fn checksum(&self, is_last: bool) -> Seal {
        self.summed.1.extended(&self.body()[self.summed.0..], is_last)
    }

    pub fn exists(&self) -> bool {
        self.capacity > 0
    }

    #[inline(always)]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.used + bytes <= self.capacity
    }

    /// Lets `write` encode at most `bytes`, and publishes them. Returns false, and does nothing, if
    /// that many do not fit.
    #[inline(always)]
    pub fn write(&mut self, bytes: usize, write: impl FnOnce(&mut Encoder)) -> bool {
        let written = self.try_write(
            bytes,
            #[inline(always)]
            |out| {
                write(out);
                Some(())
            },
        );
        written.is_some()
    }

    /// As [`Self::write`], and `write` may decline before it has written anything.
    #[inline(always)]
    pub fn try_write<T>(
        &mut self,
        bytes: usize,
        write: impl FnOnce(&mut Encoder) -> Option<T>,
    ) -> Option<T> {
        if !self.has_room(bytes.max(1)) {
            return None;
        }
        let used = self.used;
        // SAFETY: the span lies in the body past what is published, where no reader looks.
        let room = unsafe { std::slice::from_raw_parts_mut(self.body.add(used).as_ptr(), bytes) };
        let mut out = Encoder::new(room);
        let result = write(&mut out)?;
        self.used = used + out.written();
        // SAFETY: a chunk with room has a backing, which holds the `Progress`.
        unsafe { self.progress.as_ref() }.publish(self.used);
        Some(result)
    }

    /// Marks the body as final, and returns its memory for the sink to release.
    pub fn seal(self) -> Backing {
        if self.exists() {
            // SAFETY: the backing is still here, and holds the `Progress`.
            unsafe { self.progress.as_ref() }.seal(self.checksum(true));
        }
        self.backing
    }
}

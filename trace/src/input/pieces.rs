//! Puts a chunk's body together. A mapped chunk is one piece; a streamed one may be many, and
//! some may have been sent twice.

use super::source::Source;
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId, FRAME_BYTES, Frame, Seal};
use std::io;
use std::ops::Range;
use sync_file::ReadAt;

/// Bytes in one of the opened sources.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub source: u32,
    pub at: u64,
    pub length: u32,
    /// Set if the bytes have not been compared with it yet.
    pub unchecked: Option<Seal>,
}

/// Appends the bytes at `wanted` in the body that `parts` make up, without checking them. `None` if
/// they cannot be read, or the body ends before.
pub fn append_range(
    parts: &[Part],
    wanted: Range<usize>,
    bytes: &mut Vec<u8>,
    sources: &[Source],
) -> Option<()> {
    let mut start = 0;
    for part in parts {
        let end = start + part.length as usize;
        let (from, to) = (wanted.start.max(start), wanted.end.min(end));
        if from < to {
            Part { at: part.at + (from - start) as u64, length: (to - from) as u32, ..*part }
                .append_to(bytes, sources)
                .ok()?;
        }
        start = end;
    }
    (wanted.end <= start).then_some(())
}

impl Part {
    pub fn append_to(&self, body: &mut Vec<u8>, sources: &[Source]) -> io::Result<()> {
        let start = body.len();
        body.resize(start + self.length as usize, 0);
        self.read(&mut body[start..], sources)
    }

    pub fn read(&self, bytes: &mut [u8], sources: &[Source]) -> io::Result<()> {
        sources[self.source as usize].file.read_exact_at(bytes, self.at)
    }

    /// False if it lies in a ring that has given its slot to another chunk. Ask after reading it.
    pub fn is_still_of(&self, id: ChunkId, sources: &[Source]) -> bool {
        let (source, mut frame) = (&sources[self.source as usize], [0; FRAME_BYTES]);
        !source.is_turning
            || source
                .file
                .read_exact_at(&mut frame, self.at.saturating_sub(FRAME_BYTES as u64))
                .is_ok()
                && Frame::parse(&frame).is_none_or(|now| now.id == id)
    }
}

/// A frame, and as much of its used body as the file has.
pub struct Piece {
    pub frame: Frame,
    pub part: Part,
}

pub struct RawChunk {
    pub id: ChunkId,
    pieces: Vec<Piece>,
}

/// Groups pieces by chunk, in the order of their ids.
pub fn assemble(mut pieces: Vec<Piece>) -> Vec<RawChunk> {
    pieces.sort_by_key(|piece| (piece.frame.id, piece.frame.offset, !piece.part.length));
    let mut chunks: Vec<RawChunk> = Vec::new();
    for piece in pieces {
        let id = piece.frame.id;
        match chunks.last_mut() {
            // Each piece of counts is a chunk of its own.
            Some(chunk) if chunk.id == id && id.thread != COUNTS_THREAD => chunk.pieces.push(piece),
            _ => chunks.push(RawChunk { id, pieces: vec![piece] }),
        }
    }
    chunks
}

impl RawChunk {
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| u64::from(piece.part.length)).sum()
    }

    /// `None` unless it is finished, and has each of its bytes exactly once and under a seal. It can
    /// then be checked when it is read. The result tells its bytes from any others.
    pub fn seal(&self) -> Option<u64> {
        let (mut length, mut seals) = (0, 0_u64);
        for Piece { frame, part } in &self.pieces {
            let seal = frame.seal.filter(|_| frame.offset == length)?;
            length += part.length;
            seals = seals.rotate_left(5) ^ u64::from(seal.checksum);
        }
        self.pieces.last()?.frame.is_last().then_some(seals)
    }

    /// What [`Self::verify`] returns if nothing is damaged, but still to be checked.
    pub fn assumed_parts(&self) -> Vec<Part> {
        let mut have = 0;
        let adds = |Piece { frame, part }: &Piece| {
            let repeated =
                u32::checked_sub(have, frame.offset).filter(|repeated| *repeated < part.length)?;
            have += part.length - repeated;
            Some(Part {
                at: part.at + u64::from(repeated),
                length: part.length - repeated,
                unchecked: frame.seal.filter(|_| repeated == 0),
                ..*part
            })
        };
        self.pieces.iter().filter_map(adds).collect()
    }

    /// Fills `body` as far as its pieces are intact and contiguous. Returns the parts that hold
    /// those bytes, and whether that was all of them.
    pub fn verify(&self, sources: &[Source], body: &mut Vec<u8>) -> (Vec<Part>, bool) {
        body.clear();
        let (mut parts, mut longest) = (Vec::new(), 0);
        for Piece { frame, part } in &self.pieces {
            let (have, offset) = (body.len(), frame.offset as usize);
            longest = longest.max(offset + part.length as usize);
            if offset > have || offset + part.length as usize <= have {
                continue;
            }
            let intact = part.append_to(body, sources).is_ok()
                && frame.seal.is_none_or(|seal| seal.matches(&body[have..]));
            if intact {
                let repeated = have - offset;
                body.drain(have..have + repeated);
                parts.push(Part {
                    at: part.at + repeated as u64,
                    length: part.length - repeated as u32,
                    ..*part
                });
            } else {
                body.truncate(have);
            }
        }
        (parts, body.len() == longest)
    }
}

//! Walks a file from frame to frame. After damage it looks for the next intact frame.

use super::pieces::{Part, Piece};
use super::source::{Source, read_header};
use nvtx_protocol::frame::{FRAME_BYTES, Frame, MARKER};
use nvtx_protocol::header::{EXCERPT_END, MAGIC};
use std::io;
use std::sync::atomic::Ordering;
use sync_file::{RandomAccessFile, ReadAt};

const SMALLEST_WINDOW: usize = 256;
const LARGEST_WINDOW: usize = 1 << 20;

#[derive(Default)]
pub struct Scan {
    pub pieces: Vec<Piece>,
    /// How many byte ranges are neither chunks nor blank.
    pub damaged_regions: u64,
    /// The file ends inside a chunk's events.
    pub cut: bool,
    pub length: u64,
}

pub fn find_frame(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(bytes, MARKER).find(|at| Frame::parse(&bytes[*at..]).is_some())
}

fn read_frame(read: impl Fn(&mut [u8]) -> io::Result<()>) -> Option<Frame> {
    let mut bytes = [0; FRAME_BYTES];
    read(&mut bytes).ok().and_then(|()| Frame::parse(&bytes))
}

/// The frame of a chunk that may be changing. A read can straddle the moment of sealing, so a
/// seal is believed only with a length that was read after it. `read` fills its buffer from the
/// frame's place in the file.
pub fn stable_frame(read: impl Fn(&mut [u8]) -> io::Result<()>) -> Option<Frame> {
    let (earlier, later) = (read_frame(&read), read_frame(&read)?);
    let was_sealed =
        earlier.is_some_and(|earlier| earlier.id == later.id && earlier.seal == later.seal);
    Some(Frame { seal: later.seal.filter(|_| was_sealed), ..later })
}

impl Scan {
    pub fn of(source: &Source, index: u32) -> io::Result<Self> {
        let length = source.file.metadata()?.len();
        let scan = Self::up_to(length, &source.file, source.live.is_some(), index)?;
        let end = scan.pieces.last().map_or(0, |last| last.part.at + u64::from(last.part.length));
        source.scanned_bytes.store(end, Ordering::Relaxed);
        Ok(scan)
    }

    /// Whether the file is known to lack its end. A writer that is killed can leave it shorter than
    /// the room that was handed out, but never in one of these ways.
    pub fn ends_early(&self, source: &Source) -> bool {
        let header = source.header.as_ref().filter(|_| !source.is_copied);
        let was_longer = header.is_some_and(|header| self.length < header.reached_length());
        let lacks_last_chunk = header
            .is_some_and(|header| header.description.start_unix_ns.is_some())
            && !self.pieces.iter().any(|piece| piece.frame.id == EXCERPT_END);
        self.cut && source.live.is_none() || source.is_cut || was_longer || lacks_last_chunk
    }

    fn up_to(length: u64, file: &RandomAccessFile, is_live: bool, index: u32) -> io::Result<Self> {
        let mut scan = Self { length, ..Self::default() };
        let mut at = 0;
        while at < scan.length {
            let read = |bytes: &mut [u8]| file.read_exact_at(bytes, at);
            let frame = if is_live { stable_frame(read) } else { read_frame(read) };
            at = match frame {
                Some(frame) if is_live && !scan.holds(&frame, at) => {
                    // The file has grown since it was measured, or the piece is still being written.
                    scan.length = file.metadata()?.len();
                    if scan.holds(&frame, at) { scan.add(frame, index, at) } else { break }
                }
                Some(frame) => scan.add(frame, index, at),
                None => scan.skip(file, at)?,
            };
        }
        Ok(scan)
    }

    fn holds(&self, frame: &Frame, at: u64) -> bool {
        at + FRAME_BYTES as u64 + u64::from(frame.used) <= self.length
    }

    fn add(&mut self, mut frame: Frame, source: u32, at: u64) -> u64 {
        let body_at = at + FRAME_BYTES as u64;
        let length = u64::from(frame.used).min(self.length.saturating_sub(body_at)) as u32;
        if length < frame.used {
            (self.cut, frame.seal) = (true, None);
        }
        if length > 0 {
            self.pieces
                .push(Piece { frame, part: Part { source, at: body_at, length, unchecked: None } });
        }
        at + frame.total_bytes() as u64
    }

    /// Passes a header, blank room or damage, and returns where to look next.
    fn skip(&mut self, file: &RandomAccessFile, mut at: u64) -> io::Result<u64> {
        let (mut window, mut size, mut is_damage) = (Vec::new(), SMALLEST_WINDOW, false);
        loop {
            window.resize(size, 0);
            let length = file.read_at(&mut window, at)?;
            let bytes = &window[..length];
            let first = bytes.iter().position(|byte| *byte != 0).unwrap_or(length);
            // Each process that writes to a pipe starts with a header of its own.
            if !is_damage
                && bytes[first..].starts_with(MAGIC)
                && let Ok(header) = read_header(file, at + first as u64)
            {
                return Ok(at + (first + header.length) as u64);
            }
            let (frame, is_last) = (find_frame(bytes), length < size);
            // A frame may straddle the window's end, so that end is looked at again.
            let passed = frame.unwrap_or(if is_last { length } else { length - FRAME_BYTES });
            let is_cut_frame =
                is_last && length - first < FRAME_BYTES && bytes.get(first) == MARKER.first();
            self.cut |= is_cut_frame;
            is_damage |= first < passed && !is_cut_frame;
            at += passed as u64;
            if frame.is_some() || is_last {
                self.damaged_regions += u64::from(is_damage);
                return Ok(if frame.is_some() { at } else { self.length });
            }
            size = (size * 4).min(LARGEST_WINDOW);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nvtx_protocol::frame::ChunkId;
    use sync_file::WriteAt;

    #[test]
    fn a_chunk_past_the_measured_length_is_growth_if_the_file_is_live() {
        let (file, body) = (RandomAccessFile::from(tempfile::tempfile().unwrap()), [7; 100]);
        let frame = Frame::piece(ChunkId::default(), 0, &body, true).encode();
        file.write_all_at(&[&frame[..], &body].concat(), 0).unwrap();
        let found = |is_live| {
            let scan = Scan::up_to(FRAME_BYTES as u64 + 10, &file, is_live, 0).unwrap();
            (scan.pieces.iter().map(|piece| piece.part.length).collect::<Vec<_>>(), scan.cut)
        };
        assert_eq!((found(true), found(false)), ((vec![100], false), (vec![10], true)));

        file.set_len(FRAME_BYTES as u64 + 50).unwrap();
        assert_eq!(found(true), (vec![], false), "the rest is still being written");
    }
}

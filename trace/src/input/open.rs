//! Opens one TRACE: ours or another tool's, plain or compressed, in a file or on stdin.

use super::error::{Cause, ReadError};
use super::importer::{Extent, Importer};
use super::liveness::Liveness;
use super::scan::{Scan, find_frame, stable_frame};
use super::scratch::ScratchFile;
use super::sniff::{Format, WINDOW, decompressed};
use super::source::{Source, read_header};
use nvtx_protocol::frame::{ChunkId, FRAME_BYTES, Frame};
use nvtx_protocol::header::Header;
use nvtx_protocol::{fingerprint, limits};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use sync_file::{RandomAccessFile, ReadAt};

pub(super) fn open(path: &Path) -> Result<Source, Cause> {
    if path == Path::new("-") {
        return from_stream("standard input".as_ref(), decompressed(io::stdin().lock())?.0);
    }
    let file = File::open(path)?;
    let (content, is_compressed) = decompressed(&file)?;
    if is_compressed || !file.metadata()?.is_file() {
        return from_stream(path, content);
    }
    from_file(path, file.try_clone()?)
}

/// Whether overwriting the file would lose a recording, even one that this release cannot read.
pub fn holds_recording(path: &Path) -> bool {
    use Format::{Foreign, Native, NsysReport, Unreadable};
    matches!(Format::of_path(path), Some(Native | Foreign(_) | Unreadable(_) | NsysReport))
}

/// `file` is the uncompressed file at `path`.
pub fn from_file(path: &Path, file: File) -> Result<Source, Cause> {
    let (live, file) = (Liveness::of(&file)?, RandomAccessFile::from(file));
    let header = read_header(&file, 0);
    if header.is_err() {
        let mut start = vec![0; WINDOW];
        let length = file.read_at(&mut start, 0)?;
        if let Some(importer) = Format::of(&start[..length]).importer()? {
            return imported(importer, path, path);
        }
    }
    let header = header.ok();
    let own_id = header.as_ref().map(Header::trace_id).filter(|id| *id != 0);
    let trace_id = own_id.or_else(|| first_chunk_id(&file));
    let mut source = Source {
        path: path.into(),
        file,
        live,
        header,
        trace_id,
        is_cut: false,
        is_turning: false,
        is_copied: false,
        warnings: Vec::new(),
        scanned_bytes: 0.into(),
    };
    source.is_turning = source.live.is_some() && source.is_ring();
    Ok(source)
}

impl Source {
    /// Replaces a ring that is being written by a copy, so that every pass finds the same chunks.
    pub fn freeze(&mut self) -> Result<(), ReadError> {
        if self.is_turning {
            let copy = copy_of_ring(self)
                .map_err(|error| ReadError { path: self.path.clone(), cause: error.into() })?;
            self.file = copy.into();
            self.is_turning = false;
            self.is_copied = true;
            self.scanned_bytes = 0.into();
        }
        Ok(())
    }
}

/// Stands in for the id of a trace that went through a pipe, whose header has none.
fn first_chunk_id(file: &RandomAccessFile) -> Option<u64> {
    let mut start = vec![0; 2 * limits::DESCRIPTION_BYTES];
    let length = file.read_at(&mut start, 0).ok()?;
    let ChunkId { process, thread, sequence } =
        Frame::parse(&start[find_frame(&start[..length])?..])?.id;
    Some(fingerprint((process, thread, sequence)))
}

/// Copies the stream to a temporary file, so that every pass can read chunks where they lie.
fn from_stream(path: &Path, mut stream: impl Read) -> Result<Source, Cause> {
    let mut buffer = Vec::new();
    let mut read = (&mut stream).take(WINDOW as u64).read_to_end(&mut buffer);
    if buffer.is_empty() {
        return Err(read.map_or_else(Cause::Io, |_| Cause::Empty));
    }
    let importer = Format::of(&buffer).importer()?;
    let no_room =
        |error| Cause::Io(io::Error::other(format!("unpacking it into TMPDIR failed: {error}")));
    let mut copy_to = |file: &mut dyn Write| {
        let mut length = buffer.len();
        while length > 0 {
            file.write_all(&buffer[..length]).map_err(no_room)?;
            // What came before an error in the stream is still worth reading.
            read = std::mem::replace(&mut read, Ok(0)).and_then(|_| stream.read(&mut buffer));
            length = *read.as_ref().unwrap_or(&0);
        }
        Ok::<_, Cause>(())
    };
    let source = match importer {
        None => {
            // It has no name, so nothing is left behind if we are killed.
            let mut copy = tempfile::tempfile().map_err(no_room)?;
            copy_to(&mut copy).and_then(|()| from_file(path, copy))?
        }
        Some(importer) => {
            let mut copy = tempfile::NamedTempFile::new().map_err(no_room)?;
            copy_to(&mut copy).and_then(|()| imported(importer, path, copy.path()))?
        }
    };
    Ok(Source { is_cut: source.is_cut || read.is_err(), ..source })
}

/// `content` is `path`, or its unpacked copy.
fn imported(importer: &dyn Importer, path: &Path, content: &Path) -> Result<Source, Cause> {
    let mut out = ScratchFile::new()?;
    let is_cut = importer.import(content, &mut out)? == Extent::Cut;
    Ok(Source { is_cut, ..from_file(path, out.finish()?)? })
}

/// Copies a ring that is being written. A chunk counts only if it was still in its slot after it
/// was copied.
fn copy_of_ring(ring: &Source) -> io::Result<File> {
    let (mut copy, mut body) = (ScratchFile::new()?, Vec::new());
    for piece in Scan::of(ring, 0)?.pieces {
        body.resize(piece.part.length as usize, 0);
        let frame_at = piece.part.at - FRAME_BYTES as u64;
        if ring.file.read_exact_at(&mut body, piece.part.at).is_ok()
            && stable_frame(|bytes| ring.file.read_exact_at(bytes, frame_at))
                .is_some_and(|now| now.id == piece.frame.id)
        {
            let used = piece.part.length;
            copy.write_all(&Frame { used, capacity: used, ..piece.frame }.encode())?;
            copy.write_all(&body)?;
        }
    }
    copy.finish()
}

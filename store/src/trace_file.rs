//! A trace that is open for writing, perhaps by many processes at once.

use crate::control_words::ControlWords;

use crate::header_file::read_header;
use crate::launcher;
use crate::os::{self, Descriptor, FileSystem, Lock, Mapping};
use crate::presence::{Presence, is_present, presence_byte};
use crate::refusal::{Refusal, check_room};
use nvtx_protocol::control::Control;
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::frame::{FRAME_BYTES, Frame};
use nvtx_protocol::header::{ALIGNMENT, Header};
use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// How much of a spool that lies in memory may wait to be shipped: always, and at most.
const MEMORY_BACKLOG_BYTES: (u64, u64) = (1 << 20, 512 << 20);

/// Linux can cache an aligned span of this size as one piece, which costs a third less than several.
pub const LARGE_FOLIO_BYTES: usize = 256 << 10;

/// Room for one chunk.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub offset: u64,
    pub bytes: usize,
    /// Set in a ring.
    slot: Option<usize>,
}

pub struct TraceFile {
    path: PathBuf,
    header: Header,
    descriptor: Descriptor,
    words: ControlWords,
    /// The file was once this long, so a shorter one has been truncated.
    reached: AtomicU64,
    is_on_network: bool,
}

impl TraceFile {
    /// Opens a trace that exists, to add to it without counting as one of its writers.
    pub fn visit(path: &Path, trace_id: u64) -> io::Result<Self> {
        let file = reopen(path)?;
        let header = read_header(&file, 0).map_err(io::Error::other)?;
        if header.trace_id() != trace_id {
            return Err(io::Error::other("another trace has taken its place"));
        }
        Self::new(path.into(), file, header)
    }

    pub(crate) fn new(path: PathBuf, file: File, header: Header) -> io::Result<Self> {
        Ok(Self {
            words: ControlWords::of(&file, &header.description)?,
            descriptor: Descriptor::adopt(file)?,
            reached: AtomicU64::new(header.length as u64),
            is_on_network: os::file_system(&path) == FileSystem::Network,
            path,
            header,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_on_network(&self) -> bool {
        self.is_on_network
    }

    /// The header as it was when the trace was opened.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// `None` if the trace is not mapped. Using it makes no system call.
    pub fn mapped_control(&self) -> Option<Control<'_>> {
        self.words.mapped()
    }

    pub fn edit_control<T>(&self, edit: impl FnOnce(Control) -> T) -> Result<T, Refusal> {
        Ok(self.words.edit(&*self.file()?, edit)?)
    }

    /// The open file, after checking that it is still this trace and was not truncated or deleted.
    pub fn file(&self) -> Result<ManuallyDrop<File>, Refusal> {
        let reached = self.reached.load(Ordering::Acquire);
        let deleted = || Refusal::permanent(Diagnostic::DroppedWriteError, "the file was deleted");
        let open = || reopen(&self.path).or_else(|error| launcher::borrow(&self.path).ok_or(error));
        let (file, metadata) = match self.descriptor.verified_or_reopened(open) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(deleted()),
            opened => opened?,
        };
        let is_ours = |control: Control| control.trace_id() == self.header.trace_id();
        if metadata.nlink() == 0 {
            Err(deleted())
        } else if metadata.len() < reached || !self.mapped_control().is_none_or(is_ours) {
            Err(Refusal::truncated())
        } else {
            Ok(file)
        }
    }

    /// Shows the process as running, for as long as the result is kept.
    pub fn mark_present(&self, process: u64) -> io::Result<Presence> {
        // The lock needs an open file of its own, which forked children do not inherit.
        let ours = self.file().map_err(io::Error::other)?;
        let reopened = reopen(format!("/proc/self/fd/{}", ours.as_raw_fd()).as_ref());
        // A process that has dropped its privileges cannot reopen the file. If it cannot borrow it,
        // it shares our open file, and may then show as running after it has ended.
        let reopened = reopened.or_else(|error| launcher::borrow(&self.path).ok_or(error));
        let file = reopened.or_else(|_| ours.try_clone())?;
        os::try_lock(&file, presence_byte(process), Lock::Shared)?;
        let mapping = self.mapped_control().and_then(|_| Mapping::new(&file, 0, 1).ok());
        Ok(match mapping.inspect(Mapping::withhold_from_children) {
            Some(mapping) => Presence::Mapped(mapping),
            None => Presence::Open(Descriptor::adopt(file)?),
        })
    }

    /// Takes room for a chunk, and writes its frame and `body`. The chunk is `wanted` bytes long if
    /// there is room, and never shorter than `frame` says. In a ring it fills a slot.
    pub fn reserve(&self, frame: Frame, body: &[u8], wanted: usize) -> Result<Place, Refusal> {
        self.reserve_in_part(frame, body, wanted, usize::MAX)
    }

    /// As [`Self::reserve`], but only the first `ready` bytes get their disk space. The others need
    /// [`Self::allocate`] before they are written through a mapping.
    pub fn reserve_in_part(
        &self,
        frame: Frame,
        body: &[u8],
        wanted: usize,
        ready: usize,
    ) -> Result<Place, Refusal> {
        let reserve = || {
            let file = self.file()?;
            let place =
                self.words.edit(&file, |control| self.place(&file, control, &frame, wanted))??;
            let frame = Frame { capacity: (place.bytes - FRAME_BYTES) as u32, ..frame };
            self.fill(&file, place, &frame, body, ready).inspect_err(|_| self.release(place))?;
            Ok(place)
        };
        reserve().map_err(|refusal| self.stop_writers(refusal))
    }

    /// Makes a permanent refusal stop every writer of the trace, and sets `reported` if another had
    /// done so. A full spool does not last, since `record` will free some of it.
    pub fn stop_writers(&self, mut refusal: Refusal) -> Refusal {
        if refusal.diagnostic == Diagnostic::DroppedDiskFull
            && self.header.description.ships_to.is_some()
        {
            return Refusal::temporary(Diagnostic::DroppedBacklog, "the spool's disk is full");
        }
        if refusal.permanent && !refusal.reported {
            let stop = |control: Control| {
                control.trace_id() != self.header.trace_id() || control.stop(refusal.diagnostic)
            };
            let first =
                self.mapped_control().map_or_else(|| self.edit_control(stop), |c| Ok(stop(c)));
            refusal.reported = matches!(first, Ok(false));
        }
        refusal
    }

    /// Chooses where a chunk goes: a slot of a ring, or else the end of the file. Near a limit it
    /// halves the size until the chunk fits.
    fn place(
        &self,
        file: &File,
        control: Control,
        frame: &Frame,
        wanted: usize,
    ) -> Result<Place, Refusal> {
        let (description, first) = (&self.header.description, self.header.chunks_offset());
        if control.trace_id() != self.header.trace_id() {
            return Err(Refusal::truncated());
        }
        if let Some(diagnostic) = control.stopped() {
            return Err(Refusal {
                reported: true,
                ..Refusal::permanent(diagnostic, "recording stopped")
            });
        }
        if let Some(ring) = description.ring {
            let bytes = ring.slot_bytes as usize;
            let no_slot = |cause| Refusal::temporary(Diagnostic::DroppedNoSlot, cause);
            if frame.total_bytes() > bytes {
                return Err(no_slot("a chunk is larger than a slot of max_size"));
            }
            let claim = control.claim(frame.id.process, |owner| is_present(file, owner));
            let claim = claim.ok_or_else(|| no_slot("running threads hold all of max_size"))?;
            let offset = first + (claim.slot * bytes) as u64;
            check_room(file, offset + bytes as u64, if claim.reused { 0 } else { bytes as u64 })
                .inspect_err(|_| control.release(claim.slot))?;
            control.count(Diagnostic::OverwrittenChunks, claim.reused.into());
            return Ok(Place { offset, bytes, slot: Some(claim.slot) });
        }
        let backlog = control.allocated().saturating_sub(control.freed());
        if description.ships_to.is_some() && self.takes_hosts_memory(file, backlog) {
            return Err(Refusal::temporary(
                Diagnostic::DroppedBacklog,
                "the destination is too slow",
            ));
        }
        let room = description.max_size.map_or(u64::MAX >> 2, |most| most.saturating_sub(first));
        let least = frame.total_bytes().next_multiple_of(ALIGNMENT);
        let mut bytes = wanted.next_multiple_of(ALIGNMENT).max(least);
        if self.mapped_control().is_some() {
            bytes = self.with_aligned_end(first + control.allocated(), least, bytes);
        }
        loop {
            let size = bytes as u64;
            let at = check_room(file, first + control.allocated() + size, size).and_then(|()| {
                let full =
                    || Refusal::permanent(Diagnostic::DroppedSizeLimit, "it reached max_size");
                control.allocate(size, room).ok_or_else(full)
            });
            match at {
                Ok(at) => return Ok(Place { offset: first + at, bytes, slot: None }),
                Err(refusal) if bytes == least => return Err(refusal),
                Err(_) => bytes = (bytes / 2).next_multiple_of(ALIGNMENT).max(least),
            }
        }
    }

    /// A size near `wanted`, for a chunk at `start`, that leaves the next chunk a good place.
    fn with_aligned_end(&self, start: u64, least: usize, wanted: usize) -> usize {
        let up_to = |bytes: usize, unit: usize| {
            ((start + bytes as u64).next_multiple_of(unit as u64) - start) as usize
        };
        if wanted >= LARGE_FOLIO_BYTES && least <= LARGE_FOLIO_BYTES / 2 {
            up_to(wanted - LARGE_FOLIO_BYTES / 2, LARGE_FOLIO_BYTES)
        } else if self.is_on_network {
            // A fault on a page can fetch it from the server just before another writer's part
            // arrives there, and that part is then overwritten. So no two chunks share a page.
            up_to(wanted, os::page_bytes())
        } else {
            wanted
        }
    }

    /// Whether a spool has grown too large for a file system in memory. Three quarters of that stay
    /// free, since a program that finds its shared memory full dies of SIGBUS.
    fn takes_hosts_memory(&self, file: &File, backlog: u64) -> bool {
        let (always, most) = MEMORY_BACKLOG_BYTES;
        let is_scarce = |(free, total): (u64, u64)| free < total / 4 * 3;
        backlog > always
            && os::file_system(&self.path) == FileSystem::Memory
            && (backlog > most || os::disk_space(file).is_some_and(is_scarce))
    }

    /// Writes the chunk's first `ready` bytes, padded with zeros. That allocates their disk space
    /// now, so that a later page fault cannot meet a full disk.
    fn fill(
        &self,
        file: &File,
        place: Place,
        frame: &Frame,
        body: &[u8],
        ready: usize,
    ) -> Result<(), Refusal> {
        let end = place.offset + place.bytes as u64;
        check_room(file, end, 0)?;
        if ready < place.bytes {
            // A reader that finds the frame must find the file as long as that says.
            file.write_all_at(&[0], end - 1)?;
        }
        let (frame, blank) = (frame.encode(), place.bytes.min(ready) - FRAME_BYTES - body.len());
        let mut parts = vec![IoSlice::new(&frame), IoSlice::new(body)];
        parts.extend(zeros(blank));
        os::write_all_at(file, &mut parts, place.offset)?;
        self.reached.fetch_max(end, Ordering::Release);
        if let Some(control) = self.mapped_control() {
            control.note_reached(end);
        }
        Ok(())
    }

    /// Gives disk space to a part of a chunk that nothing has written yet.
    pub fn allocate(&self, place: Place, part: Range<usize>) -> Result<(), Refusal> {
        let file = self.file()?;
        check_room(&file, place.offset + part.end as u64, 0)?;
        let mut parts = Vec::from_iter(zeros(part.len()));
        Ok(os::write_all_at(&file, &mut parts, place.offset + part.start as u64)?)
    }

    /// Adds `bytes` to the body of a chunk that is not mapped, so that it has the length that
    /// `frame` says. The frame goes last, so a reader never sees a length without its bytes.
    pub fn append(&self, place: Place, frame: &Frame, bytes: &[u8]) -> Result<(), Refusal> {
        let append = || {
            let file = self.file()?;
            let end = place.offset + FRAME_BYTES as u64 + u64::from(frame.used);
            file.write_all_at(bytes, end - bytes.len() as u64)?;
            Ok(file.write_all_at(&frame.encode(), place.offset)?)
        };
        append().map_err(|refusal| self.stop_writers(refusal))
    }

    /// Writes a chunk that is not mapped from its start, in one request to the file system. It does
    /// not notice a truncated file; the next [`Self::reserve`] does.
    pub fn rewrite(&self, place: Place, frame: &Frame, body: &[u8]) -> Result<(), Refusal> {
        let rewrite = || {
            let file = self.descriptor.verified_from_cache().map_or_else(|| self.file(), Ok)?;
            let frame = frame.encode();
            Ok(os::write_all_at(
                &file,
                &mut [IoSlice::new(&frame), IoSlice::new(body)],
                place.offset,
            )?)
        };
        rewrite().map_err(|refusal| self.stop_writers(refusal))
    }

    /// Maps a place that was reserved for `frame`.
    pub fn map(&self, place: Place, frame: Frame) -> Result<Mapping, Refusal> {
        let map = || {
            let mapping = Mapping::new(&*self.file()?, place.offset, place.bytes)?;
            // A ring's slots do share pages, so the cached one may lack the frame.
            if self.is_on_network {
                let frame = Frame { capacity: (place.bytes - FRAME_BYTES) as u32, ..frame };
                let mut padded = [0; FRAME_BYTES.next_multiple_of(8)];
                padded[..FRAME_BYTES].copy_from_slice(&frame.encode());
                for (word, bytes) in mapping.words().iter().zip(padded.as_chunks().0) {
                    word.store(u64::from_ne_bytes(*bytes), Ordering::Relaxed);
                }
            }
            Ok(mapping)
        };
        map().inspect_err(|_| self.release(place)).map_err(|refusal| self.stop_writers(refusal))
    }

    /// Lets a ring reuse the place. Its writer must be done with it.
    pub fn release(&self, place: Place) {
        match (place.slot, self.mapped_control()) {
            (None, _) => {}
            (Some(slot), Some(control)) => control.release(slot),
            (Some(slot), None) => drop(self.edit_control(|control| control.release(slot))),
        }
    }
}

fn zeros<'a>(length: usize) -> impl Iterator<Item = IoSlice<'a>> {
    static ZEROS: [u8; 16 << 10] = [0; 16 << 10];
    let whole = std::iter::repeat_n(IoSlice::new(&ZEROS), length / ZEROS.len());
    whole.chain([IoSlice::new(&ZEROS[..length % ZEROS.len()])])
}

fn reopen(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

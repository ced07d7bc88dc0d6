//! Opens a TRACE: a file, a zstd or gzip copy of one, a folder of them, `-` for stdin, or an
//! SQLite export of Nsight Systems.

use super::nsys;
use super::scan::{Scan, find_frame};
use nvtx_protocol::header::{CONTROL_OFFSET, Header, HeaderError, MAGIC};
use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// A file with a ruined header is still a trace if a chunk starts this near its beginning.
const RECOVERY_WINDOW: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct ReadError {
    pub path: PathBuf,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("there is no such file")]
    Missing,
    #[error("it is empty")]
    Empty,
    #[error("the folder holds no NVTX trace")]
    NoTraceInFolder,
    #[error("it is {0}, not an NVTX trace")]
    Other(&'static str),
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error("it is not a usable export of Nsight Systems ({0})")]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Io(error) }
    }
}

pub struct Source {
    pub path: PathBuf,
    /// Where the chunks are read from: the trace, or a private copy of it.
    pub file: File,
    /// The trace itself, if it is being written. Its locks tell which processes still run.
    pub live: Option<File>,
    /// `None` if it is damaged.
    pub header: Option<Header>,
    /// A compressed copy ended early, or is corrupt.
    pub unpacked_in_part: bool,
}

/// Also returns the files in folders that look like traces and cannot be read.
pub fn open_all(paths: &[PathBuf]) -> Result<(Vec<Source>, Vec<ReadError>), ReadError> {
    allow_many_files();
    let (mut sources, mut unreadable) = (Vec::new(), Vec::new());
    for path in paths {
        let failed = |cause| ReadError { path: path.clone(), cause };
        if !path.is_dir() {
            sources.push(Source::open(path).map_err(failed)?);
            continue;
        }
        let (found_before, failed_before) = (sources.len(), unreadable.len());
        let mut files = files_in(path).map_err(|error| failed(error.into()))?;
        // A database beside a trace is most likely its export.
        files.sort_by_cached_key(|path| is_sqlite(path));
        let mut has_traces = false;
        for path in files {
            if is_sqlite(&path) && has_traces {
                break;
            }
            let is_native = !is_sqlite(&path);
            let is_named_as_trace = path.to_string_lossy().to_lowercase().contains(".msgpack");
            match Source::open(&path) {
                Ok(source) => {
                    has_traces |= is_native;
                    sources.push(source);
                }
                Err(
                    Cause::Header(HeaderError::Foreign)
                    | Cause::Other(_)
                    | Cause::Empty
                    | Cause::Io(_),
                ) if !is_named_as_trace => {}
                Err(cause) => unreadable.push(ReadError { path, cause }),
            }
        }
        if sources.len() == found_before {
            let first = unreadable.drain(failed_before..).next();
            return Err(first.unwrap_or_else(|| failed(Cause::NoTraceInFolder)));
        }
    }
    Ok((sources, unreadable))
}

/// Each trace stays open, and so does each sender's socket in a collector.
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

fn is_sqlite(path: &Path) -> bool {
    let mut start = [0; nsys::MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok()
        && start == nsys::MAGIC
}

/// Whether overwriting the file would lose a recording.
pub fn is_trace(path: &Path) -> bool {
    if is_sqlite(path) {
        nsys::is_nsys_export(path)
    } else {
        path.is_file() && Source::open(path).is_ok()
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut files: Vec<_> = entries.filter(|path| path.is_file()).collect();
    files.sort();
    Ok(files)
}

/// Traces such as `trace.1.msgpack` that lie beside the opened ones and were not opened.
pub fn siblings(opened: &[PathBuf]) -> Vec<PathBuf> {
    let [path] = opened else { return Vec::new() };
    let (Some(stem), Some(extension)) = (path.file_stem(), path.extension()) else {
        return Vec::new();
    };
    let (stem, folder) = (stem.to_string_lossy(), path.parent().unwrap_or(Path::new("")));
    let prefix = format!("{}.", stem.split('.').next().unwrap_or_default());
    let is_sibling = |other: &PathBuf| {
        other.extension() == Some(extension)
            && other.file_name().is_some_and(|name| {
                Some(name) != path.file_name() && name.to_string_lossy().starts_with(&prefix)
            })
    };
    let files =
        files_in(&Path::new(".").join(folder)).unwrap_or_default().into_iter().filter(is_sibling);
    files.filter_map(|other| Some(folder.join(other.file_name()?))).collect()
}

impl Source {
    fn open(path: &Path) -> Result<Self, Cause> {
        if path == Path::new("-") {
            return Self::from_stream("standard input".as_ref(), &mut io::stdin().lock());
        }
        if is_sqlite(path) {
            return Self::from_file(path, nsys::import(path)?);
        }
        let mut file = File::open(path)?;
        let mut start = [0; 4];
        let is_plain = file.metadata()?.is_file()
            && file.read_at(&mut start, 0).is_ok()
            && !(start.starts_with(ZSTD_MAGIC) || start.starts_with(GZIP_MAGIC));
        if is_plain { Self::from_file(path, file) } else { Self::from_stream(path, &mut file) }
    }

    pub fn from_file(path: &Path, file: File) -> Result<Self, Cause> {
        let header = nvtx_store::read_header(&file, 0);
        if header.is_err() {
            let mut start = vec![0; RECOVERY_WINDOW];
            let length = file.read_at(&mut start, 0)?;
            recognise(&start[..length])?;
        }
        let live = nvtx_store::has_writer(&file).then(|| file.try_clone()).transpose()?;
        let mut source =
            Self { path: path.into(), file, live, header: header.ok(), unpacked_in_part: false };
        if source.live.is_some() && source.is_ring() {
            source.file = source.snapshot()?;
        }
        Ok(source)
    }

    /// Unpacks into a temporary file, so that every pass can read chunks where they lie.
    fn from_stream(path: &Path, stream: &mut dyn Read) -> Result<Self, Cause> {
        let mut magic = Vec::new();
        stream.take(4).read_to_end(&mut magic)?;
        let whole = Cursor::new(magic.clone()).chain(stream);
        let mut unpacked: Box<dyn Read> = match &magic {
            magic if magic.starts_with(ZSTD_MAGIC) => Box::new(zstd::Decoder::new(whole)?),
            magic if magic.starts_with(GZIP_MAGIC) => {
                Box::new(flate2::read::MultiGzDecoder::new(whole))
            }
            _ => Box::new(whole),
        };
        let mut start = Vec::new();
        let mut read = (&mut unpacked).take(RECOVERY_WINDOW as u64).read_to_end(&mut start);
        if start.is_empty() {
            return Err(read.map_or_else(Cause::Io, |_| Cause::Empty));
        }
        recognise(&start)?;

        let no_room = |error| {
            Cause::Io(io::Error::other(format!("unpacking it into TMPDIR failed: {error}")))
        };
        let mut copy = tempfile::tempfile().map_err(no_room)?;
        let mut length = start.len();
        while length > 0 {
            copy.write_all(&start[..length]).map_err(no_room)?;
            read = read.and_then(|_| unpacked.read(&mut start));
            length = *read.as_ref().unwrap_or(&0);
        }
        Ok(Self { unpacked_in_part: read.is_err(), ..Self::from_file(path, copy)? })
    }

    pub fn is_ring(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.description.ring.is_some())
    }

    /// Copies a ring that is being written. A chunk counts only if it was still in its slot
    /// after it was copied.
    fn snapshot(&self) -> io::Result<File> {
        let mut copy = BufWriter::new(tempfile::tempfile()?);
        let mut body = Vec::new();
        for piece in Scan::of(self, 0)?.pieces {
            body.resize(piece.part.length as usize, 0);
            let frame_at = piece.part.at - nvtx_protocol::frame::FRAME_BYTES as u64;
            if self.file.read_exact_at(&mut body, piece.part.at).is_ok()
                && super::stable_frame(&self.file, frame_at)
                    .is_some_and(|now| now.id == piece.frame.id)
            {
                let (used, seal) = (piece.part.length, piece.frame.seal);
                copy.write_all(
                    &nvtx_protocol::frame::Frame { used, capacity: used, seal, ..piece.frame }
                        .encode(),
                )?;
                copy.write_all(&body)?;
            }
        }
        Ok(copy.into_inner()?)
    }
}

/// Accepts the start of a trace, even a damaged one, and names what anything else is.
fn recognise(start: &[u8]) -> Result<(), Cause> {
    const OTHERS: &[(&[u8], &str)] = &[
        (
            b"NVIDIA Tegra Profiler Report",
            "an Nsight Systems report (`nsys export --type sqlite` makes a file that can be read)",
        ),
        (nsys::MAGIC, "an SQLite database that is packed or piped"),
        (b"PK\x03\x04", "a zip archive"),
        (b"\x7fELF", "a program"),
        (b"{", "JSON"),
    ];
    if start.is_empty() {
        return Err(Cause::Empty);
    }
    let has_chunk = find_frame(start).is_some();
    match Header::description_offset(&start[..start.len().min(CONTROL_OFFSET)]) {
        Err(newer @ HeaderError::Newer(_)) => Err(newer.into()),
        _ if has_chunk => Ok(()),
        _ if start.starts_with(MAGIC) && start.len() >= RECOVERY_WINDOW => Ok(()),
        _ => match OTHERS.iter().find(|(magic, _)| start.starts_with(magic)) {
            Some((_, what)) => Err(Cause::Other(what)),
            None => Ok(Header::parse(start).map(drop)?),
        },
    }
}

//! Tells a file's format from its first bytes. Nothing else in the product guesses a format.

use super::chrome::ChromeJson;
use super::error::Cause;
use super::importer::Importer;
use super::nsys::NsysExport;
use super::scan::find_frame;
use nvtx_protocol::header::{CONTROL_OFFSET, Header, HeaderError, MAGIC};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

/// The formats of other tools that can be read.
const IMPORTERS: &[&dyn Importer] = &[&NsysExport, &ChromeJson];

/// How much of a file is looked at. One with a ruined header is still a trace if a chunk starts
/// this near its beginning.
pub(super) const WINDOW: usize = 1 << 20;
/// Enough for the header of nearly every intact trace.
const SMALL_WINDOW: u64 = 4096;

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const NSYS_REPORT_MAGIC: &[u8] = b"NVIDIA Tegra Profiler Report";
/// What people pass by mistake, so that the error can name it.
const OTHERS: &[(&[u8], &str)] = &[(b"PK\x03\x04", "a zip archive"), (b"\x7fELF", "a program")];

pub enum Format {
    /// Our own trace, even if it is damaged.
    Native,
    /// Our own trace, but newer than this release, or cut or ruined before its first chunk.
    Unreadable(HeaderError),
    Foreign(&'static dyn Importer),
    /// What `export` wrote, in a format that can be read again.
    Export(&'static dyn Importer),
    /// The closed format of Nsight Systems.
    NsysReport,
    /// JSON that no importer claims, such as a baseline or a summary.
    Json,
    Other(&'static str),
    Empty,
    Unknown,
}

impl Format {
    /// `start` is the first [`WINDOW`] bytes after decompression.
    pub(super) fn of(start: &[u8]) -> Self {
        if start.is_empty() {
            return Self::Empty;
        }
        if let Some(importer) = IMPORTERS.iter().find(|importer| importer.recognises(start)) {
            return Self::Foreign(*importer);
        }
        let fixed_part = &start[..start.len().min(CONTROL_OFFSET)];
        if let Err(newer @ HeaderError::Newer(_)) = Header::description_offset(fixed_part) {
            return Self::Unreadable(newer);
        }
        if find_frame(start).is_some() || start.starts_with(MAGIC) && start.len() >= WINDOW {
            return Self::Native;
        }
        match Header::parse(start) {
            Ok(_) => Self::Native,
            _ if start.starts_with(NSYS_REPORT_MAGIC) => Self::NsysReport,
            _ if is_json(start) => Self::Json,
            Err(HeaderError::Foreign) => OTHERS
                .iter()
                .find(|(magic, _)| start.starts_with(magic))
                .map_or(Self::Unknown, |(_, what)| Self::Other(what)),
            Err(error) => Self::Unreadable(error),
        }
    }

    /// The format inside any compression. `None` unless `path` is an ordinary file that can be read.
    pub fn of_path(path: &Path) -> Option<Self> {
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let (mut stream, mut start) = (decompressed(file).ok()?.0, Vec::new());
        // A copy that is cut short still shows its format, so errors are ignored.
        let _ = (&mut stream).take(SMALL_WINDOW).read_to_end(&mut start);
        if Header::parse(&start).is_err() {
            let _ = stream.take(WINDOW as u64 - SMALL_WINDOW).read_to_end(&mut start);
        }
        Some(match Self::of(&start) {
            Self::Foreign(importer) if !importer.is_recording(path, &start) => {
                Self::Export(importer)
            }
            format => format,
        })
    }

    /// The importer that the format needs, if any. It fails for what cannot be read at all.
    pub(super) fn importer(self) -> Result<Option<&'static dyn Importer>, Cause> {
        match self {
            Self::Native => Ok(None),
            Self::Foreign(importer) | Self::Export(importer) => Ok(Some(importer)),
            Self::Unreadable(error) => Err(error.into()),
            Self::NsysReport => Err(Cause::Other(
                "an Nsight Systems report (`nsys export --type sqlite` makes a file that can be read)",
            )),
            Self::Json => Err(Cause::Other("JSON without a list of Chrome's trace events")),
            Self::Other(what) => Err(Cause::Other(what)),
            Self::Empty => Err(Cause::Empty),
            Self::Unknown => Err(HeaderError::Foreign.into()),
        }
    }
}

pub(super) fn is_json(start: &[u8]) -> bool {
    // This follows a byte order mark, which PowerShell writes.
    let (text, ..) = encoding_rs::UTF_8.decode(&start[..start.len().min(256)]);
    text.trim_start().starts_with(['{', '['])
}

/// The content of `stream`, and whether that was compressed.
pub fn decompressed<'a>(mut stream: impl Read + 'a) -> io::Result<(Box<dyn Read + 'a>, bool)> {
    let mut magic = Vec::new();
    (&mut stream).take(4).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(stream);
    Ok(match &magic {
        magic if magic.starts_with(ZSTD_MAGIC) => (Box::new(zstd::Decoder::new(whole)?), true),
        magic if magic.starts_with(GZIP_MAGIC) => {
            (Box::new(flate2::read::MultiGzDecoder::new(whole)), true)
        }
        _ => (Box::new(whole), false),
    })
}

//! Keeps the tallies of chunks that have none of their own, so that a trace is decoded only at its
//! first opening.
//!
//! Nothing here is trusted. A file serves only traces of the same paths, sizes and times, an entry
//! only a chunk with the same seal, and each tally has its checksum. Any failure costs only time.

use crate::input::{RawChunk, Source};
use etcetera::BaseStrategy;
use foldhash::HashMap;
use nvtx_protocol::fingerprint;
use nvtx_protocol::tally::Tally;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// All files together. A billion ranges take about one megabyte.
const MOST_BYTES: u64 = 64 << 20;
/// A chunk with its records in more places is decoded about as quickly as they are gathered.
const MOST_EXTENTS: usize = 1024;

/// Where the user's cached files are kept.
pub fn cache_folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("nvtx-viewer"))
}

#[derive(Default)]
pub struct Cache {
    path: Option<PathBuf>,
    tallies: HashMap<u64, Tally>,
    has_grown: bool,
}

fn key(chunk: &RawChunk) -> Option<u64> {
    Some(fingerprint((chunk.id, chunk.bytes(), chunk.seal()?)))
}

/// `None` for a trace that is still being written, or is in no file.
fn file_name(sources: &[Source]) -> Option<String> {
    let stamp = |source: &Source| {
        let path = source.path.canonicalize().ok()?;
        let file = path.metadata().ok().filter(|file| file.is_file() && source.live.is_none())?;
        Some((path, file.len(), file.modified().ok()?))
    };
    let stamps: Vec<_> = sources.iter().map(stamp).collect::<Option<_>>()?;
    Some(format!("{:016x}", fingerprint((env!("CARGO_PKG_VERSION"), stamps))))
}

fn read(path: &Path) -> Option<Vec<(u64, Tally)>> {
    let (file, mut bytes) = (File::open(path).ok()?, Vec::new());
    (&file).take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    // The files that were used longest ago go first.
    _ = file.set_modified(SystemTime::now());
    rmp_serde::from_slice(&bytes).ok()
}

fn write(path: &Path, folder: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let dated = |entry: io::Result<fs::DirEntry>| {
        let (entry, file) =
            entry.and_then(|entry| entry.metadata().map(|file| (entry, file))).ok()?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut others: Vec<_> = fs::read_dir(folder)?.filter_map(dated).collect();
    others.sort_unstable();
    let mut total = bytes.len() as u64;
    for (_, length, other) in others.iter().rev() {
        total += length.next_multiple_of(4096);
        if total > MOST_BYTES {
            _ = fs::remove_file(other);
        }
    }
    // Only its owner can read a temporary file, and no reader sees half of one.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

impl Cache {
    pub fn open(folder: &Path, sources: &[Source]) -> Self {
        let path = file_name(sources).map(|name| folder.join("index").join(name));
        let tallies = path.as_deref().and_then(read).into_iter().flatten().collect();
        Self { path, tallies, has_grown: false }
    }

    pub fn get(&self, chunk: &RawChunk) -> Option<Tally> {
        self.tallies.get(&key(chunk)?).cloned()
    }

    pub fn insert(&mut self, chunk: &RawChunk, tally: Tally) {
        if let Some(key) = key(chunk).filter(|_| tally.records.len() <= MOST_EXTENTS) {
            self.has_grown |= self.tallies.insert(key, tally.clone()) != Some(tally);
        }
    }

    pub fn save(self) -> Option<()> {
        let path = self.path.filter(|_| self.has_grown)?;
        let bytes = rmp_serde::to_vec(&Vec::from_iter(self.tallies)).ok()?;
        (bytes.len() as u64 <= MOST_BYTES).then(|| write(&path, path.parent()?, &bytes).ok())?
    }
}

//! Finds the files that are parts of one recording, and opens them as one trace.
//!
//! The PyTorch profiler writes a file for each of its cycles. A file's first bytes tell which process
//! wrote it. Whether the files really follow each other shows only while they are imported.

use super::chrome::{Author, Cycles, Glance, glance};
use super::importer::Extent;
use super::open::from_file;
use super::scratch::ScratchFile;
use super::sniff::{decompressed, is_json};
use super::source::{Source, read_header};
use crate::warning::{Code, Warning};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use nvtx_protocol::fingerprint;
use nvtx_protocol::header::Header;
use rayon::prelude::*;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// Enough to see whether a file is JSON.
const PEEK_BYTES: u64 = 256;
/// How far a file is read to find its author. In a large job, a long list of ranks comes first.
const HEAD_BYTES: [u64; 2] = [256 << 10, 8 << 20];

/// What is known of a file before it is imported.
struct Head {
    author: Author,
    /// Of the bytes that were read. A file's copies have the same.
    checksum: u32,
}

/// The content of a file, which simply ends where a compressed one is cut short or corrupt.
struct Content {
    stream: Box<dyn Read>,
    is_cut: bool,
}

impl Content {
    fn open(path: &Path) -> Option<Self> {
        Some(Self { stream: decompressed(File::open(path).ok()?).ok()?.0, is_cut: false })
    }
}

impl Read for Content {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.is_cut {
            return Ok(0);
        }
        let length = self.stream.read(bytes);
        self.is_cut = length.is_err();
        Ok(length.unwrap_or(0))
    }
}

/// `None` unless the PyTorch profiler wrote the file.
fn head_of(path: &Path) -> Option<Head> {
    // Reading from a pipe would take its bytes from whoever opens it next.
    if !path.is_file() {
        return None;
    }
    let mut content = Content::open(path)?;
    let mut start = Vec::new();
    content.by_ref().take(PEEK_BYTES).read_to_end(&mut start).ok()?;
    if !is_json(&start) {
        return None;
    }
    for length in HEAD_BYTES {
        content.by_ref().take(length - start.len() as u64).read_to_end(&mut start).ok()?;
        match glance(&start) {
            Glance::Found(author) => {
                return Some(Head { author, checksum: crc32fast::hash(&start) });
            }
            Glance::TooShort => {}
            Glance::Other => break,
        }
    }
    None
}

/// A file alone is not looked at, since it has nothing to be joined with.
fn heads_of<P: AsRef<Path> + Sync>(paths: &[P]) -> Vec<Option<Head>> {
    match paths {
        [_] => vec![None],
        _ => paths.par_iter().map(|path| head_of(path.as_ref())).collect(),
    }
}

/// The job in the header of one of our own traces.
fn job_of(path: &Path) -> Option<String> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    read_header(&file.into(), 0).ok()?.description.job
}

/// Groups the paths that [`super::open_all`] must get together: our own files of one job, and the
/// PyTorch profiler's of one rank, or of one process that has no rank. Any other path is a group of
/// its own. It reads only the start of each file.
pub fn recordings(paths: &[PathBuf]) -> Vec<Vec<PathBuf>> {
    #[derive(PartialEq, Eq, Hash)]
    enum Owner {
        Rank(Option<String>, u32),
        Process(Author),
        Job(String),
        Unknown { position: usize },
    }
    let mut groups = IndexMap::<Owner, Vec<PathBuf>>::new();
    for (position, (path, head)) in paths.iter().zip(heads_of(paths)).enumerate() {
        let owner = match head.map(|head| head.author) {
            Some(Author { host, rank: Some(rank), .. }) => Owner::Rank(host, rank),
            Some(author) => Owner::Process(author),
            None => job_of(path).map_or(Owner::Unknown { position }, Owner::Job),
        };
        groups.entry(owner).or_default().push(path.clone());
    }
    groups.into_values().collect()
}

/// What has been worked out about the files of one opening, taken together.
#[derive(Default)]
pub struct Joined {
    /// The files that are cycles, which are open already.
    cycles: HashMap<PathBuf, Option<Source>>,
    /// One file of each rank that has files of several processes.
    repeated_ranks: HashSet<PathBuf>,
}

impl Joined {
    pub fn of(paths: &[&PathBuf]) -> Self {
        let mut by_author = IndexMap::<Author, IndexMap<&PathBuf, u32>>::new();
        for (path, head) in paths.iter().zip(heads_of(paths)) {
            if let Some(Head { author, checksum }) = head {
                by_author.entry(author).or_default().insert(path, checksum);
            }
        }
        let mut joined = Self::default();
        let mut pids_of_rank = HashMap::<_, usize>::default();
        for (Author { host, rank, .. }, files) in by_author {
            let pids = pids_of_rank.entry((host, rank)).or_default();
            *pids += 1;
            if rank.is_some() && *pids == 2 {
                joined.repeated_ranks.extend(files.keys().take(1).copied().cloned());
            }
            let sources = open_cycles(&files).into_iter().flatten();
            joined.cycles.extend(sources.map(|source| (source.path.clone(), Some(source))));
        }
        joined
    }

    /// The source of a file, from `open` unless it is a cycle. `None` if that was taken before.
    pub fn take<E>(
        &mut self,
        path: &Path,
        open: impl FnOnce(&Path) -> Result<Source, E>,
    ) -> Result<Option<Source>, E> {
        let mut source = match self.cycles.get_mut(path) {
            Some(cycle) => cycle.take(),
            None => Some(open(path)?),
        };
        if let Some(source) = &mut source
            && self.repeated_ranks.remove(path)
        {
            source.warnings.extend(Warning::counted(Code::SeveralRuns, 1));
        }
        Ok(source)
    }
}

/// Equal for a file and its copies, compressed or not.
fn content_id(path: &Path) -> Option<u64> {
    let mut content = Content::open(path)?;
    let mut checksum = crc32fast::Hasher::new();
    let mut block = vec![0; HEAD_BYTES[0] as usize];
    let mut total_bytes = 0;
    while let length @ 1.. = content.read(&mut block).ok()? {
        checksum.update(&block[..length]);
        total_bytes += length;
    }
    Some(fingerprint((checksum.finalize(), total_bytes)))
}

/// `files` are one process's, each with the checksum of its head. `None` unless they are several
/// cycles. Opening them one by one then reports whatever is wrong with them.
///
/// Each file stays a source. The first has all events, and the others only the same header.
fn open_cycles(files: &IndexMap<&PathBuf, u32>) -> Option<Vec<Source>> {
    let mut distinct = Vec::from_iter(files.keys().copied());
    let may_have_copies = HashSet::from_iter(files.values()).len() < files.len();
    if may_have_copies {
        let mut seen = HashSet::default();
        distinct.retain(|path| seen.insert(content_id(path)));
    }
    if distinct.len() < 2 {
        return None;
    }
    let mut cycles = Cycles::default();
    let mut cut = HashSet::default();
    for path in &distinct {
        let mut content = Content::open(path)?;
        if cycles.add(&mut content)? == Extent::Cut || content.is_cut {
            cut.insert(*path);
        }
    }
    let mut out = ScratchFile::new().ok()?;
    cycles.write(&mut out).ok()?;
    let first = from_file(distinct[0], out.finish().ok()?).ok()?;
    let header = Header::encode(first.trace_id?, first.description()?);
    let mut sources = vec![first];
    for path in files.keys().skip(1) {
        let mut out = ScratchFile::new().ok()?;
        out.write_all(&header).ok()?;
        sources.push(from_file(path, out.finish().ok()?).ok()?);
    }
    sources.iter_mut().for_each(|source| source.is_cut = cut.contains(&source.path));
    Some(sources)
}

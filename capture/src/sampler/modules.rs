//! Which code lies where in a process.

use super::descriptors::Purpose;
use super::elf::{Elf, HEAD_BYTES};
use super::memory::Memory;
use foldhash::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// A library that was seen in its place this recently is taken to be there still.
const TRUSTED: Duration = Duration::from_millis(1);
const VDSO: &str = "[vdso]";
const DELETED: &str = " (deleted)";

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File {
        device: u64,
        inode: u64,
        bytes: u64,
        changed: (i64, i64),
    },
    /// What was copied from memory. `head` has the headers and, as a rule, the build's id.
    Image {
        path: String,
        inode: u64,
        head: Vec<u8>,
    },
}

/// The programs and libraries in use, so that all processes share one reading of each.
#[derive(Default)]
pub struct Files {
    by_identity: HashMap<Identity, Weak<Elf>>,
    /// By a mapping's path and inode, which are all that is known of a process that has ended.
    by_mapping: HashMap<(String, u64), Weak<Elf>>,
}

impl Files {
    fn shared(&mut self, key: Identity, read: impl FnOnce() -> Option<Elf>) -> Option<Arc<Elf>> {
        if let Some(known) = self.by_identity.get(&key).and_then(Weak::upgrade) {
            return Some(known);
        }
        let elf = Arc::new(read()?);
        self.by_identity.retain(|_, other| other.strong_count() > 0);
        self.by_mapping.retain(|_, other| other.strong_count() > 0);
        self.by_identity.insert(key, Arc::downgrade(&elf));
        Some(elf)
    }
}

/// A mapping. Only the executable ones are kept.
pub struct Region {
    pub addresses: Range<u64>,
    is_executable: bool,
    offset: u64,
    /// Zero for what comes from no file.
    inode: u64,
    /// Empty for generated code.
    pub path: String,
    is_deleted: bool,
    /// Where the start of its file is mapped.
    base: u64,
    /// `None` before the first use, and for plain memory.
    opened: Option<Opened>,
    /// When a stack last passed through it.
    pub used: Option<Instant>,
}

struct Opened {
    /// With what the loader added to its addresses. `None` for generated code.
    file: Option<(Arc<Elf>, u64)>,
    /// What lies at `base` for as long as that file is loaded. `None` until that is known.
    head: Option<Vec<u8>>,
    checked: Option<Instant>,
}

impl Region {
    fn parse(line: &str) -> Option<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (from, to) = fields.next()?.split_once('-')?;
        let is_executable = fields.next()?.contains('x');
        let offset = hex(fields.next()?)?;
        let inode = fields.nth(1)?.parse().ok()?;
        let path = fields.next().filter(|_| is_executable).unwrap_or_default().trim();
        Some(Self {
            addresses: hex(from)?..hex(to)?,
            is_executable,
            offset,
            inode,
            path: path.trim_end_matches(DELETED).into(),
            is_deleted: path.ends_with(DELETED),
            base: hex(from)?,
            opened: None,
            used: None,
        })
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it may be a part of a program or library, as opposed to plain memory.
    fn has_image(&self) -> bool {
        self.inode != 0 || self.path == VDSO
    }

    fn is_same(&self, other: &Self) -> bool {
        self.addresses == other.addresses
            && self.offset == other.offset
            && self.inode == other.inode
    }

    fn file(&self, pid: u32) -> Option<File> {
        if self.inode == 0 {
            return None;
        }
        let named = format!("/proc/{pid}/root{}", self.path);
        // A deleted program can still be opened through the process, and by root a library too.
        let program = format!("/proc/{pid}/exe");
        let Range { start, end } = self.addresses;
        let mapped = format!("/proc/{pid}/map_files/{start:x}-{end:x}");
        let inode_of = |path: &String| {
            std::fs::metadata(path).ok().filter(|found| found.is_file()).map(|found| found.ino())
        };
        let same =
            [&named, &program, &mapped].into_iter().find(|path| inode_of(path) == Some(self.inode));
        // Some overlay file systems give one file two inode numbers.
        let by_name = || Some(&named).filter(|path| !self.is_deleted && inode_of(path).is_some());
        File::open(same.or_else(by_name)?).ok()
    }

    /// With the file's own head.
    fn read_file(&self, pid: u32, files: &mut Files) -> Option<(Arc<Elf>, Vec<u8>)> {
        let file = self.file(pid)?;
        let found = file.metadata().ok()?;
        let identity = Identity::File {
            device: found.dev(),
            inode: found.ino(),
            bytes: found.len(),
            changed: (found.mtime(), found.mtime_nsec()),
        };
        let head = Elf::head_of(&file)?;
        let read =
            || Elf::parse(&self.path, Some(file).filter(|own| Purpose::Library.may_keep(own))?);
        Some((files.shared(identity, read)?, head))
    }

    fn read_image(&self, memory: &Memory, files: &mut Files) -> Option<Arc<Elf>> {
        let head = memory.some(self.base, HEAD_BYTES);
        if head.is_empty() {
            return files.by_mapping.get(&(self.path.clone(), self.inode))?.upgrade();
        }
        let identity =
            Identity::Image { path: self.path.clone(), inode: self.inode, head: head.clone() };
        files.shared(identity, || Elf::from_memory(&self.path, memory, self.base, &head))
    }

    /// Its file, and what the loader added to that file's addresses. `None` for generated code.
    pub fn open(
        &mut self,
        pid: u32,
        memory: &Memory,
        files: &mut Files,
    ) -> Option<(Arc<Elf>, u64)> {
        if self.opened.is_none() && self.has_image() {
            let (elf, head) = self.read_file(pid, files).unzip();
            let elf = elf.or_else(|| self.read_image(memory, files));
            let file = elf.and_then(|elf| {
                files.by_mapping.insert((self.path.clone(), self.inode), Arc::downgrade(&elf));
                elf.bias(&self.addresses, self.offset).map(|bias| (elf, bias))
            });
            self.opened = Some(Opened { file, head, checked: None });
        }
        self.opened.as_ref()?.file.clone()
    }

    /// A library can be unloaded and another loaded in its place, with no sign but the mappings, which
    /// are too long to read for every sample. So this compares the first page of the file with what
    /// lies there now, and returns that if it is something else, or is not yet known to be right.
    pub fn changed_head(&mut self, memory: &Memory, now: Instant) -> Option<Vec<u8>> {
        let opened = self.opened.as_mut()?;
        let is_trusted = match opened.file {
            Some(_) => self.path == VDSO || opened.checked.is_some_and(|then| now - then < TRUSTED),
            // A compiler at run time may map its code from a file, and write to that all the time.
            None => opened.head.is_some(),
        };
        if is_trusted {
            return None;
        }
        let found = memory.some(self.base, HEAD_BYTES);
        if opened.head.as_ref().is_some_and(|head| found.starts_with(head)) {
            opened.checked = Some(now);
            return None;
        }
        Some(found)
    }

    /// Opens it anew. The mappings must have been read after `head` was.
    pub fn reopen(
        &mut self,
        pid: u32,
        memory: &Memory,
        files: &mut Files,
        head: Vec<u8>,
        now: Instant,
    ) {
        // While this lives, a file that is still the same is not read again.
        let _earlier = self.opened.take();
        self.open(pid, memory, files);
        if let Some(opened) = &mut self.opened {
            opened.head = Some(head);
            opened.checked = Some(now);
        }
    }
}

#[derive(Default)]
pub struct Regions(pub Vec<Region>);

impl Regions {
    /// Reads them again. Returns whether some file's mapping has gone or moved.
    pub fn refresh(&mut self, pid: u32) -> bool {
        let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        // The process, or at least its first thread, has ended. The last samples still need them.
        if maps.is_empty() {
            return false;
        }
        let mut fresh = Vec::new();
        let mut bases = HashMap::default();
        for mut region in String::from_utf8_lossy(&maps).lines().filter_map(Region::parse) {
            if region.offset == 0 {
                bases.insert(region.inode, region.base);
            }
            if region.is_executable {
                region.base = bases.get(&region.inode).copied().unwrap_or(region.base);
                if let Some(old) = self.at(region.addresses.start) {
                    region.used = old.used;
                    region.opened = if old.is_same(&region) { old.opened.take() } else { None };
                }
                fresh.push(region);
            }
        }
        let replaced = std::mem::replace(&mut self.0, fresh);
        replaced.iter().flat_map(|old| &old.opened).any(|opened| opened.file.is_some())
    }

    pub fn at(&mut self, address: u64) -> Option<&mut Region> {
        let after = self.0.partition_point(|region| region.addresses.start <= address);
        self.0[..after].last_mut().filter(|region| region.addresses.contains(&address))
    }
}

//! Shares out the descriptors that the sampler may have open, so that no size of job uses them up.

use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

/// Why a descriptor would stay open. Each number says how many eighths of the limit may be in use
/// with it, so the harder one is to do without, the longer it is granted. The last eighth is for the
/// trace, and for files that are closed at once.
#[derive(Clone, Copy)]
pub enum Purpose {
    ThreadFile = 4,
    Memory = 5,
    PerfEvent = 6,
    Library = 7,
}

impl Purpose {
    /// The kernel gives out the lowest free number, so a new descriptor tells how many are in use.
    pub fn may_keep(self, file: &File) -> bool {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        (file.as_raw_fd() as u64) < limit / 8 * self as u64
    }
}

/// A file that is read again and again. It stays open while descriptors are plentiful, and else is
/// opened for each read.
pub struct PolledFile {
    path: String,
    kept: Option<File>,
}

impl PolledFile {
    pub fn new(path: String, purpose: Purpose) -> Self {
        let kept = File::open(&path).ok().filter(|file| purpose.may_keep(file));
        Self { path, kept }
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        match &self.kept {
            Some(file) => file.read_at(bytes, offset),
            None => File::open(&self.path)?.read_at(bytes, offset),
        }
    }

    /// For a file of one short line.
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
        let mut bytes = [0; 256];
        let length = self.read_at(&mut bytes, 0)?;
        parse(&String::from_utf8_lossy(&bytes[..length])).ok_or(io::ErrorKind::InvalidData.into())
    }
}

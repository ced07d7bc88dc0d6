//! Imports the cycles of a PyTorch profiler as one trace.
//!
//! With a `schedule`, the profiler records a few steps, writes a file, pauses, and begins again. All
//! those files go through one collector, so they share their threads, names and devices. The pauses
//! become the process's holes.

use super::collect::Collector;
use super::reader::{self, Outcome};
use super::span::Span;
use super::{CHROME_EXPORT_START, jax, write};
use crate::input::error::Cause;
use crate::input::importer::Extent;
use nvtx_protocol::fingerprint;
use std::io::{Read, Write};

/// The process that wrote a file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Author {
    pub host: Option<String>,
    /// Set only in a job of several ranks.
    pub rank: Option<u32>,
    pub pid: u32,
}

/// What the first bytes of a file tell of its [`Author`].
pub enum Glance {
    Found(Author),
    /// The events begin later.
    TooShort,
    /// The PyTorch profiler did not write the file.
    Other,
}

impl Author {
    fn of(collector: &Collector) -> Option<Self> {
        let owners = &collector.owners;
        let process = &owners.processes[collector.main.or(collector.gpu.first_caller())?];
        // XLA gives every host the same pid, and counts each file's times from zero.
        let is_xla = process.name.as_deref().is_some_and(jax::is_host_process);
        let rank = owners.shared.rank.filter(|_| owners.shared.ranks > Some(1));
        (!is_xla).then(|| Self { host: owners.shared.host.clone(), rank, pid: process.pid })
    }
}

pub fn glance(start: &[u8]) -> Glance {
    if start.starts_with(CHROME_EXPORT_START.as_bytes()) {
        return Glance::Other;
    }
    let mut collector = Collector::default();
    // Text that ends before the list of events is an error, and leaves the collector empty.
    _ = reader::read(start, &mut collector);
    match Author::of(&collector) {
        Some(author) => Glance::Found(author),
        None if collector.owners.threads.is_empty() => Glance::TooShort,
        None => Glance::Other,
    }
}

/// The cycles that have been read so far.
#[derive(Default)]
pub struct Cycles {
    collector: Collector,
    /// What all must agree on: their author, and the time from which their events count.
    origin: Option<(Author, i64)>,
    /// The first and the last time of each.
    spans: Vec<(i64, i64)>,
    fingerprints: Vec<u64>,
    malformed: u64,
}

impl Cycles {
    /// Reads one more file, in any order. `None` if it is damaged beyond reading or is no further
    /// cycle of the same process. The files must then be imported one by one.
    pub fn add(&mut self, file: impl Read) -> Option<Extent> {
        let collector = &mut self.collector;
        let earlier = std::mem::take(&mut collector.span);
        let outcome = reader::read(file, collector).ok()?;
        let mut own = Span::default();
        own.merge(&collector.span);
        collector.gpu.take_bounds().into_iter().flatten().for_each(|ns| own.include(ns));
        collector.span.merge(&earlier);

        let (first_ns, last_ns) = own.bounds()?;
        let overlaps = self.spans.iter().any(|(from, to)| first_ns < *to && *from < last_ns);
        let origin = (Author::of(collector)?, collector.owners.base_ns);
        if overlaps || *self.origin.get_or_insert_with(|| origin.clone()) != origin {
            return None;
        }
        self.spans.push((first_ns, last_ns));
        self.fingerprints.push(outcome.fingerprint);
        self.malformed += outcome.malformed;
        Some(outcome.extent)
    }

    pub fn write(mut self, out: &mut dyn Write) -> Result<(), Cause> {
        self.spans.sort_unstable();
        self.fingerprints.sort_unstable();
        let between = self.spans.windows(2).map(|pair| (pair[0].1, pair[1].0));
        let holes = Vec::from_iter(between.filter(|(from, to)| from < to));
        let outcome = Outcome {
            extent: Extent::Whole,
            malformed: self.malformed,
            fingerprint: fingerprint(&self.fingerprints),
        };
        write::write(self.collector, &outcome, &holes, out)
    }
}

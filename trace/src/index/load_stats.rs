//! What was lost, damaged or left out, as counted while a trace is opened.

use super::name_sample::NameCensus;
use super::samples::SampleIndex;
use crate::input::{Part, ReadError, Scan, Source};
use crate::warning::Warning;
use nvtx_protocol::diagnostic::{COUNTERS, Diagnostic};
use nvtx_protocol::frame::ChunkId;
use nvtx_protocol::record::Count;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct LoadStats {
    /// The library's counters, indexed by [`Diagnostic`].
    pub counters: [u64; COUNTERS],
    pub unreadable: Vec<ReadError>,
    pub damaged_chunks: u64,
    pub damaged_headers: u64,
    /// How many of `are_cut` are true.
    pub cut_files: u64,
    /// For each source, whether it is known to end early.
    pub are_cut: Vec<bool>,
    pub missing_chunks: u64,
    pub unknown_records: u64,
    /// Warnings that the library wrote.
    pub recorded: Vec<Warning>,
    /// By setting and text, whether a selector matched in any process.
    pub selectors: BTreeMap<(String, String), bool>,
    /// Multi-pass measurements that never got their last pass.
    pub incomplete_series: u64,
    /// Payloads that were kept partly as bytes, since no schema fits.
    pub undecoded: u64,
    /// Events whose own timestamps could not be converted to the trace's clock.
    pub unplaced: u64,
    /// How far each host's clock is ahead.
    pub offsets: BTreeMap<String, i64>,
    /// GPU operations whose launch is not in the trace.
    pub unlaunched: u64,
    /// Kernels that finished, and whose times CUPTI still held when their process was cut short.
    pub lost_kernel_times: u64,
    pub was_paused: bool,
    /// The latest time before which some thread's chunks are missing.
    pub whole_from_ns: u64,
    /// Files that end between chunks, but earlier than their header says.
    pub short_files: u64,
    pub stopped: bool,
    pub is_live: bool,
    pub trace_ids: BTreeSet<u64>,
    pub names: NameCensus,
    pub samples: SampleIndex,
    pub sampler_chunks: Vec<(ChunkId, Vec<Part>)>,
    /// Older chunks were left unread.
    pub is_partial: bool,
}

impl LoadStats {
    pub fn add_source(&mut self, source: &Source, scan: &Scan) {
        let is_live = source.live.is_some();
        self.is_live |= is_live;
        self.recorded.extend_from_slice(&source.warnings);
        let is_cut = scan.ends_early(source);
        self.cut_files += u64::from(is_cut);
        self.are_cut.push(is_cut);
        let Some(header) = &source.header else {
            self.damaged_headers += 1;
            self.damaged_chunks += scan.damaged_regions.saturating_sub(1);
            return;
        };
        self.damaged_chunks += scan.damaged_regions;
        self.stopped |= header.stopped();
        self.was_paused |= header.was_switched();
        let is_short = header.expected_length().is_some_and(|expected| scan.length < expected);
        self.short_files += u64::from(is_short && !is_live && !header.stopped() && !is_cut);
        // A trace and a copy of it count once.
        if header.trace_id() == 0 || self.trace_ids.insert(header.trace_id()) {
            for (total, count) in self.counters.iter_mut().zip(header.counters()) {
                *total = total.saturating_add(*count);
            }
        }
    }

    /// Counts the files that were truncated while they were being indexed.
    pub fn add_shrunk_sources(&mut self, sources: &[Source]) {
        for (source, is_cut) in sources.iter().zip(&mut self.are_cut) {
            if !*is_cut && source.has_shrunk() {
                *is_cut = true;
                self.cut_files += 1;
            }
        }
    }

    pub fn add_counts(&mut self, counts: &[Count]) {
        for Count { counter, amount } in counts {
            if let Some(total) = self.counters.get_mut(*counter as usize) {
                *total = total.saturating_add(*amount);
            }
        }
    }

    pub fn recording_stopped(&self) -> bool {
        self.stopped
    }

    pub fn counted_loss(&self) -> bool {
        self.counters[..=Diagnostic::OverwrittenChunks as usize].iter().any(|count| *count > 0)
    }

    pub fn lost_events(&self) -> bool {
        self.counted_loss()
            || self.is_live
            || self.damaged_chunks + self.cut_files + self.short_files + self.missing_chunks > 0
    }
}

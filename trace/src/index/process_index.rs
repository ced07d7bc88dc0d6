//! Gathers what one process's chunks say about it, in any order, and settles conflicts.

use super::aux_records::AuxRecords;
use super::chunk_summary::ChunkSummary;
use super::definitions::Definitions;
use super::gpu_records::GpuRecords;
use super::logs::FlowEndRow;
use super::opening::MOST_READS;
use crate::input::Part;
use crate::spill::Table;
use crate::warning::Warning;
use foldhash::HashMap;
use nvtx_protocol::frame::ChunkId;
use nvtx_protocol::record::{
    self, ClockPair, Ended, Head, NamedThread, Record, Setting, Stall, StartedRange, starter_of,
};
use nvtx_protocol::tally::{Extent, OpenPush, Tally};
use std::collections::BTreeMap;

pub struct ChunkEntry {
    pub sequence: u32,
    pub parts: Vec<Part>,
    pub ticks: (u64, u64),
    /// The id of its first range or mark. Ids count from the process's first.
    pub first_id: u64,
    /// The ids of the ranges that it continues.
    pub carried_ids: Vec<u64>,
    /// The push/pop ranges that outlast it, with the process's ids.
    pub open: Vec<OpenPush>,
    pub contents: Contents,
    /// Where its records lie, if that is in few places.
    pub records: Option<Vec<Extent>>,
}

/// What a chunk has, by which a walk of a part of the trace tells whether it needs the chunk.
#[derive(Clone, Copy)]
pub struct Contents {
    pub has_events: bool,
    pub has_starts: bool,
    pub has_ends: bool,
    pub has_resources: bool,
}

#[derive(Default)]
pub struct ThreadIndex {
    pub tid: u32,
    pub events: u64,
    pub chunks: Vec<ChunkEntry>,
    pub os_name: Option<String>,
    pub runs_backward: bool,
    /// The name given through NVTX, with the time at which it was given.
    pub name: Option<(u64, String)>,
    /// The latest time at which the thread was seen.
    seen_until: u64,
}

#[derive(Default)]
pub struct ProcessIndex {
    pub head: Head,
    pub description: Option<record::Process>,
    pub pairs: Vec<ClockPair>,
    pub threads: BTreeMap<u32, ThreadIndex>,
    pub domains: HashMap<u32, String>,
    /// By domain and id: when the category was named, and its name.
    pub categories: HashMap<(u32, u32), (u64, String)>,
    pub warnings: Vec<Warning>,
    pub definitions: Definitions,
    pub aux: AuxRecords,
    pub gpu: GpuRecords,
    pub flow_ends: Table<FlowEndRow>,
    /// The time of the last auxiliary event.
    pub aux_ticks: u64,
    /// When it ran its exit handlers.
    pub exit_ticks: Option<u64>,
    pub ended: Option<Ended>,
    /// How many ids its chunks take.
    pub ids: u64,
    /// Start/end ranges begun, less those ended.
    open_starts: i64,
    /// The sum of the ids of those begun, less that of those ended, modulo 2⁶⁴.
    open_id_sum: u64,
    pub stalls: Vec<Stall>,
    pub is_measured: bool,
    /// It made no NVTX call.
    pub is_only_sampled: bool,
    /// When the sampler last saw it, on the monotonic clock.
    pub sampled_until_ns: u64,
    /// For each multi-pass measurement, whether its last pass was seen.
    pub series: HashMap<u64, bool>,
    /// By setting and text, whether the selector matched.
    pub selectors: BTreeMap<(String, String), bool>,
    pub event_ticks: Option<(u64, u64)>,
    /// The time of the newest full list of open start/end ranges, and the sorted ids in it.
    pub newest_listing: Option<(u64, Vec<u64>)>,
    /// By id, the start/end ranges that the library wrote again in case their start is overwritten.
    copies: BTreeMap<u64, StartedRange>,
    /// Spans of range ids whose starts are in the trace, each from the id before its first.
    started_ids: Vec<(u64, u64)>,
    given_names: Vec<GivenName>,
    alive_at_exit: Vec<NamedThread>,
}

/// A name that one thread gave to the thread with `tid`.
struct GivenName {
    tid: u32,
    ticks: u64,
    name: String,
}

fn keep_newer(slot: &mut Option<(u64, String)>, ticks: u64, name: String) {
    if slot.as_ref().is_none_or(|(held, _)| *held <= ticks) {
        *slot = Some((ticks, name));
    }
}

impl ThreadIndex {
    /// The push/pop ranges that outlast its last chunk.
    fn open(&self) -> &[OpenPush] {
        self.chunks.last().map_or(&[], |chunk| &chunk.open)
    }

    /// Returns the ids of the ranges that a chunk continues, and those that outlast it. One whose
    /// start is lost gets a new id.
    fn continue_ranges(&self, chunk: &ChunkSummary, first_id: u64) -> (Vec<u64>, Vec<OpenPush>) {
        let mut earlier = self.open().iter().peekable();
        let id_of = |(start, unused): (&u64, u64)| {
            while earlier.next_if(|push| push.start_ticks < *start).is_some() {}
            earlier.next_if(|push| push.start_ticks == *start).map_or(unused, |push| push.id)
        };
        let carried: Vec<u64> = chunk.carried.iter().zip(first_id..).map(id_of).collect();
        let id = |own: u64| carried.get(own as usize).copied().unwrap_or(first_id + own);
        let open = chunk.tally.open.iter().map(|push| OpenPush { id: id(push.id), ..*push });
        let open = open.collect();
        (carried, open)
    }
}

impl ProcessIndex {
    pub fn has_open_ranges(&self) -> bool {
        self.open_starts > 0 || self.threads.values().any(|thread| !thread.open().is_empty())
    }

    /// Whether each start has one end, as far as their counts and the sums of their ids tell.
    pub fn are_starts_matched(&self) -> bool {
        (self.open_starts, self.open_id_sum) == (0, 0)
    }

    /// A thread's chunks must come in sequence.
    pub fn add(&mut self, id: ChunkId, head: Head, summary: ChunkSummary, parts: Vec<Part>) {
        let thread = self.threads.entry(id.thread).or_default();
        let begun = head.clock.latest.ticks;
        let ticks = summary.ticks.unwrap_or((begun, begun));
        thread.tid = head.tid;
        let Tally { events, ids, starts, ends, ended_ids, .. } = summary.tally;
        thread.runs_backward |= summary.names.as_ref().is_some_and(|names| names.runs_backward);
        thread.events += events + summary.aux_events;
        self.aux_ticks = self.aux_ticks.max(summary.aux_ticks);
        thread.seen_until = thread.seen_until.max(ticks.1);
        let (carried_ids, open) = thread.continue_ranges(&summary, self.ids);
        thread.chunks.push(ChunkEntry {
            sequence: id.sequence,
            parts,
            ticks,
            first_id: self.ids,
            carried_ids,
            open,
            records: Some(summary.tally.records).filter(|all| all.len() <= MOST_READS),
            contents: Contents {
                has_events: events > 0,
                has_starts: starts > 0,
                has_ends: ends > 0,
                has_resources: summary.has_resources,
            },
        });
        self.ids += ids;
        self.open_starts += starts as i64 - ends as i64;
        let started_ids =
            head.range_id.wrapping_mul(starts).wrapping_add(starts * (starts + 1) / 2);
        self.open_id_sum = self.open_id_sum.wrapping_add(started_ids).wrapping_sub(ended_ids);
        if let Some((first, last)) = summary.ticks {
            let known = self.event_ticks.unwrap_or((first, last));
            self.event_ticks = Some((known.0.min(first), known.1.max(last)));
        }
        if starts > 0 {
            self.started_ids.push((head.range_id, head.range_id.saturating_add(starts)));
        }
        self.is_measured |= summary.is_measured;
        for (series, is_last) in summary.passes {
            *self.series.entry(series).or_default() |= is_last;
        }
        self.pairs.push(head.clock.latest);
        let mut descriptions = Vec::new();
        // No catch-all arm: a new kind of record must be given a place here.
        for record in summary.records {
            match record {
                Record::Process(_) => descriptions.push(record),
                Record::Clock(pair) => self.pairs.push(pair),
                Record::Domain { id, name } => _ = self.domains.insert(id, name),
                Record::Category { domain, id, name, ticks } => {
                    let held = self.categories.entry((domain, id)).or_default();
                    if held.0 <= ticks {
                        *held = (ticks, name);
                    }
                }
                Record::OsName(name) => thread.os_name = Some(name),
                Record::ThreadName { tid, name, ticks } if tid == head.tid => {
                    keep_newer(&mut thread.name, ticks, name)
                }
                Record::ThreadName { tid, name, ticks } => {
                    self.given_names.push(GivenName { tid, ticks, name })
                }
                Record::Started { ranges, complete_at } => {
                    if complete_at > self.newest_listing.as_ref().map(|listing| listing.0) {
                        let mut ids: Vec<_> = ranges.iter().map(|range| range.id).collect();
                        ids.sort_unstable();
                        self.newest_listing = complete_at.map(|at| (at, ids));
                    }
                    self.copies.extend(ranges.into_iter().map(|range| (range.id, range)));
                }
                Record::Warning { code, message } => {
                    self.warnings.push(Warning { code, subject: message, count: 1 })
                }
                Record::Selector { setting, text, matched } => {
                    *self.selectors.entry((setting, text)).or_default() |= matched
                }
                Record::Stall(stall) => self.stalls.push(stall),
                Record::Exit { ticks, threads } => {
                    (self.exit_ticks, self.alive_at_exit) = (Some(ticks), threads)
                }
                Record::Define(defined) => self.definitions.add(defined),
                Record::TimeSync(sync) => self.aux.syncs.push((id.thread, sync)),
                Record::Submitted(event) => self.aux.submitted.push((id.thread, event)),
                Record::Sample(sample) => self.aux.samples.push(id.thread, sample),
                Record::Lock(step) => self.aux.locks.push((id.thread, step)),
                Record::Memory(change) => self.aux.memory.push(change),
                Record::Flow(end) => self.flow_ends.push(FlowEndRow::new(id.thread, end)),
                Record::Launches(launches) => {
                    self.gpu.is_traced = true;
                    self.gpu.launches.extend(launches.into_iter().map(Into::into));
                }
                Record::Operations(operations) => {
                    self.gpu.is_traced = true;
                    operations.into_iter().for_each(|one| self.gpu.operations.push(one));
                }
                Record::Finished(correlations) => self.gpu.finished.extend(correlations),
                Record::HeldGraphs(held) => self.gpu.note_held_graphs(held),
                Record::Delays(delays) => self.gpu.delays.extend(delays),
                Record::CudaEvents(events) => self.gpu.events.extend(events),
                Record::Allocations(allocations) => self.gpu.allocations.extend(allocations),
                Record::Blocks(blocks) => {
                    self.aux.blocks.extend(blocks.into_iter().map(Into::into))
                }
                Record::PmSamples(samples) => self.gpu.pm_samples.push(samples),
                Record::GpuName(name) => self.gpu.names.push(name),
                Record::Telemetry(reading) => self.gpu.telemetry.push(reading),
                // These belong to the events around them, so each walk decodes them again.
                Record::Open(_)
                | Record::Resource(_)
                | Record::ResourceDestroyed { .. }
                | Record::Metrics(_)
                | Record::Measured(_) => {}
                // These count only at a chunk's start or end.
                Record::Head(_) | Record::Counts(_) | Record::Ended(_) | Record::Tally(_) => {}
                // These count only in the sampler's own chunks.
                Record::Sampler(_) | Record::Samples(_) => {}
                // A destroyed domain keeps its name and its events.
                Record::DomainDestroyed { .. } => {}
            }
        }
        descriptions.into_iter().for_each(|record| self.describe(record));
        self.head = head;
    }

    pub fn describe(&mut self, record: Record) {
        let Record::Process(description) = record else { return };
        let is_window =
            |setting: &Setting| ["capture", "delay", "duration"].contains(&setting.key.as_str());
        self.gpu.has_window |= description.filters.iter().any(is_window);
        if self.description.as_ref().and_then(|held| held.revision) <= description.revision {
            self.gpu.cycle_starts = description.holes.iter().map(|hole| hole.1).collect();
            self.description = Some(description);
        }
    }

    /// Applies the names that threads gave to others. The OS reuses tids, so a name goes to the
    /// first thread with that tid that was still seen afterwards, or else to the last.
    pub fn deliver_names(&mut self) {
        let mut by_tid: HashMap<u32, Vec<(u64, u32)>> = HashMap::default();
        for (number, thread) in &self.threads {
            by_tid.entry(thread.tid).or_default().push((thread.seen_until, *number));
        }
        by_tid.values_mut().for_each(|threads| threads.sort_unstable());
        for NamedThread { tid, name } in std::mem::take(&mut self.alive_at_exit) {
            if let Some((_, last)) = by_tid.get(&tid).and_then(|threads| threads.last()) {
                self.threads.entry(*last).and_modify(|thread| thread.os_name = Some(name));
            }
        }
        for GivenName { tid, ticks, name } in std::mem::take(&mut self.given_names) {
            let Some(threads) = by_tid.get(&tid) else {
                self.gpu.thread_names.insert(tid, name);
                continue;
            };
            let at = threads
                .partition_point(|(seen_until, _)| *seen_until < ticks)
                .min(threads.len() - 1);
            self.threads
                .entry(threads[at].1)
                .and_modify(|thread| keep_newer(&mut thread.name, ticks, name));
        }
    }

    /// The copies of start/end ranges whose own start is not in the trace.
    pub fn take_copied_starts(&mut self) -> Vec<StartedRange> {
        self.started_ids.sort_unstable();
        let is_in_trace = |id: u64| {
            let after = self.started_ids.partition_point(|(before_first, _)| *before_first < id);
            after > 0 && id <= self.started_ids[after - 1].1
        };
        let copies = std::mem::take(&mut self.copies).into_values();
        let copies: Vec<_> = copies.filter(|range| !is_in_trace(range.id)).collect();
        for copy in &copies {
            // The thread that started it may have no chunk left.
            self.threads.entry(starter_of(copy.id)).or_default().tid = copy.tid;
        }
        copies
    }
}

//! Turns the index of each process into the processes, track groups and tables that walks use.

use super::aux_events::{self, TimestampConverter};
use super::ending::Circumstances;
use super::flows::FlowEnds;
use super::layout::Layout;
use super::load_warnings::load_warnings;
use super::overhead::Overhead;
use super::sample_warnings::sample_warnings;
use super::trace::{Chunk, Outlasting};
use super::{DomainId, Ending, Process, Trace, TrackGroup, TrackGroupKind, gpu};
use crate::clock::{Clock, LATEST_NS};
use crate::index::{LoadStats, ProcessIndex};
use crate::input::Source;
use crate::warning::{Code, Warning};
use foldhash::{HashMap, HashSet};
use nvtx_protocol::diagnostic::Diagnostic;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

/// What is known of a process only once all of them have been seen.
struct Placement<'a> {
    id: u64,
    /// The time of its first call, from the trace's start.
    origin_ns: u64,
    ending: Ending,
    /// For how long after its first call something outside it saw it live.
    lived_ns: u64,
    converter: Option<&'a TimestampConverter>,
}

impl Trace {
    pub(super) fn build(
        sources: Vec<Source>,
        processes: BTreeMap<u64, ProcessIndex>,
        mut stats: LoadStats,
    ) -> Self {
        let mut processes = in_start_order(processes, &stats.offsets);
        let converters: HashMap<u64, (TimestampConverter, u64)> = processes
            .iter()
            .filter_map(|(_, id, process_index)| {
                Some((*id, aux_events::convert_clocks(process_index)?))
            })
            .collect();
        let earliest = |(began, id, process): &(i128, u64, ProcessIndex)| {
            let sampled_ns =
                aux_events::sample_lead_ns(&process.aux.sampled, process.head.clock.origin.ns);
            *began
                - i128::from(converters.get(id).map_or(0, |(_, lead_ns)| *lead_ns).max(sampled_ns))
        };
        // An excerpt's times count from the start of the trace that it was cut from.
        let given_starts = sources.iter().filter_map(|source| source.description()?.start_unix_ns);
        let start =
            processes.iter().map(earliest).chain(given_starts.map(i128::from)).min().unwrap_or(0);
        stats.add_shrunk_sources(&sources);
        let filters = processes
            .iter()
            .flat_map(|(.., process_index)| &process_index.description)
            .flat_map(|process| &process.filters)
            .map(|setting| (setting.key.clone(), setting.value.clone()));
        let lineage = |process_index: &ProcessIndex| {
            process_index.description.as_ref().map(|process| process.lineage).filter(|id| *id != 0)
        };
        let last_of_lineage: HashMap<u64, u64> = processes
            .iter()
            .filter_map(|(_, id, process_index)| Some((lineage(process_index)?, *id)))
            .collect();
        let pids: HashSet<_> =
            processes.iter().map(|(.., process)| (process.head.boot, process.head.pid)).collect();
        let now_unix_ns = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64);
        let mut domains = Domains::default();
        let mut flow_ends = FlowEnds::default();
        let mut trace = Self {
            processes: Vec::new(),
            track_groups: Vec::new(),
            domains: Vec::new(),
            shown_domains: Vec::new(),
            hiding: None,
            recorded_warnings: Vec::new(),
            span: (LATEST_NS, 0),
            start_unix_ns: start.clamp(0, u64::MAX.into()) as u64,
            warnings: Vec::new(),
            clock_offsets: std::mem::take(&mut stats.offsets),
            filters: filters
                .chain(stats.was_paused.then(|| ("paused".into(), "true".into())))
                .collect(),
            tables: Default::default(),
            flows: Default::default(),
            sources,
            were_cut: stats.are_cut.clone(),
            chunks: Vec::new(),
            lost_events: false,
            undecoded: 0,
            chunk_ids: 1,
            held: None,
            is_partial: stats.is_partial,
            sampler_chunks: std::mem::take(&mut stats.sampler_chunks),
            names: stats.names.counts(),
            is_measured: processes.iter().any(|(.., process_index)| process_index.is_measured),
        };
        for (began, id, process_index) in &mut processes {
            let head = &process_index.head;
            let source_index = source_of(process_index);
            let source = source_index.map(|index| &trace.sources[index]);
            let parent = process_index.description.as_ref().map(|process| process.parent_pid);
            let circumstances = Circumstances {
                is_running: (source.and_then(|source| source.live.as_ref()))
                    .is_some_and(|live| live.is_running(*id)),
                was_replaced: lineage(process_index)
                    .is_some_and(|own| last_of_lineage[&own] != *id),
                recording_stopped: stats.recording_stopped(),
                is_file_cut: source_index.is_some_and(|index| stats.are_cut[index]),
                has_traced_parent: parent.is_some_and(|pid| pids.contains(&(head.boot, pid))),
                watched_until_ns: (source.and_then(|source| source.header.as_ref()))
                    .map_or(0, |header| header.alive_ns()),
                now_ns: head
                    .clock
                    .origin
                    .ns
                    .saturating_add(now_unix_ns.saturating_sub(head.wall_ns)),
            };
            let (ending, lived_until) = Ending::of(process_index, circumstances);
            let lived_ns = lived_until.saturating_sub(head.clock.origin.ns);
            trace.recorded_warnings.extend_from_slice(&process_index.warnings);
            stats.recorded.append(&mut process_index.warnings);
            for (selector, matched) in std::mem::take(&mut process_index.selectors) {
                *stats.selectors.entry(selector).or_default() |= matched;
            }
            process_index.series.retain(|_, is_complete| !*is_complete);
            stats.incomplete_series += process_index.series.len() as u64;
            let origin_ns = (*began - start).min(LATEST_NS.into()) as u64;
            let converter = converters.get(id).map(|(converter, _)| converter);
            let placement = Placement { id: *id, origin_ns, ending, lived_ns, converter };
            trace.add_process(
                std::mem::take(process_index),
                placement,
                &mut domains,
                &mut flow_ends,
                &mut stats,
            );
        }
        trace.flows = flow_ends.join();
        stats.recorded.extend(sample_warnings(&stats.samples, trace.is_cut_out()));
        stats.recorded.extend(Warning::counted(Code::CutWithGaps, trace.has_gaps().into()));
        trace.tables.samples.finish(std::mem::take(&mut stats.samples), trace.is_cut_out());
        trace.chunks.sort_by_key(|chunk| (chunk.span.0, chunk.thread, chunk.sequence));
        trace.span = trace
            .tables
            .times()
            .fold(trace.span, |span, time| (span.0.min(time), span.1.max(time)));
        trace.span.0 = trace.span.0.min(trace.span.1);
        trace.shown_domains.clone_from(&domains.names);
        trace.domains = domains.names;
        trace.undecoded = stats.undecoded;
        trace.lost_events = stats.lost_events();
        trace.held = (stats.counters[Diagnostic::OverwrittenChunks as usize] > 0)
            .then(|| (stats.whole_from_ns.clamp(trace.span.0, trace.span.1), trace.span.1));
        // The work of a launch from before then may have been overwritten.
        trace.tables.gpus.unfinished.retain(|kernel| kernel.launch_ns >= stats.whole_from_ns);
        let unfinished = (trace.tables.gpus.unfinished.iter())
            .filter(|kernel| trace.process_of(kernel.thread).ending != Ending::Running)
            .map(|kernel| kernel.name.split(['<', '(']).next().unwrap_or_default().to_owned());
        trace.warnings =
            load_warnings(stats, &trace.processes, trace.held, &Vec::from_iter(unfinished));
        trace
    }

    fn add_process(
        &mut self,
        mut process_index: ProcessIndex,
        Placement { id, origin_ns, ending, lived_ns, converter }: Placement,
        domains: &mut Domains,
        flow_ends: &mut FlowEnds,
        stats: &mut LoadStats,
    ) {
        process_index.deliver_names();
        let copied_starts = process_index.take_copied_starts();
        let has_open_ranges = process_index.has_open_ranges() || !copied_starts.is_empty();
        let are_starts_matched = process_index.are_starts_matched() && copied_starts.is_empty();
        let newest_pair = process_index.pairs.iter().map(|pair| pair.ticks).max();
        let (first_id, first_copied_id) = (self.chunk_ids, self.chunk_ids + process_index.ids);
        self.chunk_ids = first_copied_id + copied_starts.len() as u64;
        let clock = Clock::new(process_index.head.clock.origin, origin_ns, process_index.pairs);
        let events =
            process_index.event_ticks.map(|(first, last)| (clock.ns(first), clock.ns(last)));
        if let Some((first, last)) = events {
            self.span = (self.span.0.min(first), self.span.1.max(last));
        }
        let last_ns =
            events.map_or(origin_ns, |(_, last)| last).max(clock.ns(process_index.aux_ticks));
        let until_ns =
            (process_index.exit_ticks.max(newest_pair).map_or(0, |ticks| clock.ns(ticks)))
                .max(origin_ns.saturating_add(lived_ns).min(LATEST_NS))
                .max(last_ns);
        let given = process_index.description.clone().unwrap_or_default();
        let in_ns = |(first, last): (u64, u64)| (clock.ns(first), clock.ns(last));
        let holes = ordered_holes(given.holes.into_iter().map(in_ns));
        let session = given.recorded.map(in_ns);
        if let Some((first, last)) = session {
            self.span = (self.span.0.min(first), self.span.1.max(last));
        }
        if has_open_ranges {
            self.span.1 = self.span.1.max(until_ns);
        }
        for (number, thread) in process_index.threads {
            let (mut expected, mut earliest) = (0, 0);
            let first_ns = thread.chunks.first().map_or(0, |chunk| clock.ns(chunk.ticks.0));
            let last_ns = thread.chunks.last().map_or(0, |chunk| clock.ns(chunk.ticks.1));
            let given = thread.name.iter().map(|(_, name)| name);
            // On the CPU, the calling thread runs the pass itself.
            let is_autograd = thread.runs_backward && thread.tid != process_index.head.pid
                || given.chain(&thread.os_name).any(|name| TrackGroup::is_autograd_name(name));
            for chunk in thread.chunks {
                stats.missing_chunks += u64::from(chunk.sequence.saturating_sub(expected));
                if chunk.sequence > expected {
                    stats.whole_from_ns = stats.whole_from_ns.max(clock.ns(chunk.ticks.0));
                }
                expected = chunk.sequence.saturating_add(1);
                // Sorting by time must keep a thread's chunks in sequence.
                earliest = clock.ns(chunk.ticks.0).max(earliest);
                let span = (earliest, clock.ns(chunk.ticks.1).max(earliest));
                self.chunks.push(Chunk {
                    thread: self.track_groups.len(),
                    sequence: chunk.sequence,
                    parts: chunk.parts,
                    span,
                    earliest_ns: clock.ns(chunk.ticks.0),
                    first_id: first_id + chunk.first_id,
                    carried_ids: chunk.carried_ids.iter().map(|id| first_id + id).collect(),
                    open: (chunk.open.iter())
                        .map(|push| Outlasting {
                            id: first_id + push.id,
                            start_ns: clock.ns(push.start_ticks),
                        })
                        .collect(),
                    contents: chunk.contents,
                    records: chunk.records,
                });
            }
            let name = thread
                .name
                .map(|(_, name)| name)
                .or(thread.os_name)
                .filter(|name| !name.is_empty());
            let (process, tid, events) = (self.processes.len(), thread.tid, thread.events);
            self.track_groups.push(TrackGroup {
                process,
                tid,
                name: name.map(Arc::from),
                events,
                first_ns,
                last_ns,
                is_autograd,
                number,
                kind: TrackGroupKind::Thread,
            });
        }
        let mut named_domains: Vec<_> = process_index.domains.into_iter().collect();
        named_domains.sort();
        let mut process = Process {
            id,
            head: process_index.head.clone(),
            description: process_index.description.clone(),
            ended: process_index.ended,
            origin_ns,
            host: process_index.head.host,
            pid: process_index.head.pid,
            program: process_index.head.program,
            parent_pid: process_index.description.as_ref().map(|process| process.parent_pid),
            rank: process_index.description.as_ref().and_then(|process| process.rank),
            ranks: process_index.description.as_ref().and_then(|process| process.ranks),
            buffered: process_index.description.as_ref().is_some_and(|process| process.buffered),
            overhead: Overhead::of(
                &clock,
                process_index.description.as_ref().map_or(0, |process| process.reading_ticks),
                &process_index.stalls,
            ),
            command: process_index.description.map(|process| process.command).unwrap_or_default(),
            ending,
            last_ns,
            until_ns,
            is_watched: lived_ns > 0,
            is_only_sampled: process_index.is_only_sampled,
            recorded: session.unwrap_or((origin_ns, until_ns)),
            holes,
            declared_step: given.step.map(Arc::from),
            first_copied_id,
            ran_exit_handlers: process_index.exit_ticks.is_some(),
            domains: named_domains.into_iter().map(|(id, name)| (id, domains.id(name))).collect(),
            categories: process_index
                .categories
                .into_iter()
                .map(|(key, (_, name))| (key, name.into()))
                .collect(),
            copied_starts,
            are_starts_matched,
            newest_listing: process_index.newest_listing,
            unfinished_series: process_index.series.into_keys().collect(),
            clock,
            definitions: process_index.definitions,
        };
        let index = self.processes.len();
        let mut layout = Layout {
            process: &process,
            index,
            origin_ns,
            threads: &mut self.track_groups,
            tables: &mut self.tables,
            stats,
            synthetic_groups: HashMap::default(),
        };
        flow_ends.add(process_index.flow_ends, &layout);
        let first_call_ns = process_index.head.clock.origin.ns;
        aux_events::lay_out(process_index.aux, first_call_ns, converter, &mut layout);
        gpu::lay_out(process_index.gpu, &mut layout);
        let gpus = &self.tables.gpus;
        if let Some(call) = gpus.calls.last().filter(|_| gpus.with_calls.last() == Some(&index)) {
            process.recorded.1 = process.recorded.1.max(call.end_ns);
        }
        self.processes.push(process);
    }
}

/// Leaves out those that are empty or out of order, which only a damaged trace has.
fn ordered_holes(given: impl Iterator<Item = (u64, u64)>) -> Vec<(u64, u64)> {
    let mut holes: Vec<(u64, u64)> = Vec::new();
    for (from, to) in given {
        if from < to && holes.last().is_none_or(|last| last.1 <= from) {
            holes.push((from, to));
        }
    }
    holes
}

/// The index of the source that has the process's first chunk.
fn source_of(process_index: &ProcessIndex) -> Option<usize> {
    let mut chunks = process_index.threads.values().flat_map(|thread| &thread.chunks);
    Some(chunks.find_map(|chunk| chunk.parts.first())?.source as usize)
}

/// Each process with its start in Unix time. Processes that share a monotonic clock are placed
/// by that clock, so a step of the wall clock between their starts does not shift them.
fn in_start_order(
    processes: BTreeMap<u64, ProcessIndex>,
    host_offsets: &BTreeMap<String, i64>,
) -> Vec<(i128, u64, ProcessIndex)> {
    let mut processes: Vec<_> = processes.into_iter().collect();
    processes.sort_by_key(|(_, process_index)| process_index.head.clock.origin.ns);
    let mut offsets: HashMap<(u64, String), i128> = HashMap::default();
    let place = |(id, process_index): (u64, ProcessIndex)| {
        let monotonic = i128::from(process_index.head.clock.origin.ns);
        let own = i128::from(process_index.head.wall_ns) - monotonic;
        let offset = if process_index.head.boot == 0 {
            own
        } else {
            *offsets
                .entry((process_index.head.boot, process_index.head.host.clone()))
                .or_insert(own)
        };
        (
            monotonic + offset
                - i128::from(host_offsets.get(&process_index.head.host).copied().unwrap_or(0)),
            id,
            process_index,
        )
    };
    let mut placed: Vec<_> = processes.into_iter().map(place).collect();
    placed.sort_by_key(|(began, id, _)| (*began, *id));
    placed
}

struct Domains {
    names: Vec<Arc<str>>,
    ids: HashMap<Arc<str>, DomainId>,
}

impl Default for Domains {
    fn default() -> Self {
        Self { names: vec!["".into()], ids: [("".into(), 0)].into_iter().collect() }
    }
}

impl Domains {
    fn id(&mut self, name: String) -> DomainId {
        *self.ids.entry(name.into()).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() as DomainId - 1
        })
    }
}

//! Writes an excerpt: its header, each process on which it has something, and its samples.

use super::super::trace::Chunk;
use super::super::{Ending, Process, Resource, Trace, TrackGroup, TrackGroupKind};
use super::devices::Devices;
use super::events::{EventCopier, each_record};
use super::flows::{KeptEnds, kept_ends};
use super::gathered::{Gathered, gather};
use super::names::Names;
use super::plan::{Breadth, Excerpt};
use super::withheld::{setting_without_names, warning_without_names};
use super::{counters, gpu, samples, spans};
use crate::warning::{Code, Warning};
use nvtx_protocol::command_line::without_arguments;
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId, Frame};
use nvtx_protocol::header::{Description, EXCERPT_END, Header};
use nvtx_protocol::record::{self, ClockPair, Head, HeadClock, Record, Setting, Stall};
use nvtx_protocol::writer::ThreadWriter;
use std::io::{self, Write};

/// Losses that a reader finds in what an excerpt does not copy.
const CARRIED: [Code; 3] = [Code::TraceCut, Code::UnplacedEvents, Code::GpuTailLost];
/// A warning's record has no count, so it is repeated. Only a damaged trace asks for more than this.
const MOST_REPEATS: u64 = 1 << 20;

/// Writes a chunk of the kind that belongs to no thread.
fn write_counts(out: &mut dyn Write, id: ChunkId, after: Option<Record>) -> io::Result<()> {
    let mut body = Record::Counts(Vec::new()).encoded();
    after.iter().for_each(|record| record.append_to(&mut body));
    out.write_all(&Frame::piece(id, 0, &body, true).encode())?;
    out.write_all(&body)
}

/// The others are made by the reader, for a scope, a GPU, or a thread that made no NVTX call.
fn is_recorded(group: &TrackGroup) -> bool {
    group.number < TrackGroup::FIRST_SYNTHETIC
}

impl Excerpt<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let trace = self.trace;
        let description = Description {
            producer: concat!("nvtx-viewer ", env!("CARGO_PKG_VERSION")).into(),
            excerpt: true,
            gaps: self.breadth == Breadth::Ranges || trace.has_gaps(),
            start_unix_ns: Some(trace.start_unix_ns),
            ..Description::default()
        };
        out.write_all(&Header::encode(self.salt | 1, &description))?;

        let mut all = gather(self);
        if self.breadth == Breadth::Everything {
            for (index, group) in trace.track_groups.iter().enumerate() {
                all[group.process].groups.insert(index);
            }
        }
        let process_of = |thread: usize| trace.track_groups[thread].process;
        let mut chunks = vec![Vec::new(); all.len()];
        trace.chunks.iter().for_each(|chunk| chunks[process_of(chunk.thread)].push(chunk));
        let mut resources = vec![Vec::new(); all.len()];
        self.chosen.resources.iter().for_each(|one| resources[process_of(one.thread)].push(one));

        let flow_ends = kept_ends(self, &all);
        let mut warnings = self.warnings();
        for (index, process) in trace.processes.iter().enumerate() {
            if all[index].groups.is_empty() || process.is_only_sampled {
                continue;
            }
            chunks[index].sort_by_key(|chunk| (chunk.thread, chunk.sequence));
            resources[index].sort_by_key(|one| (one.created_ns, one.thread));
            let part = ProcessPart {
                excerpt: self,
                index,
                process,
                gathered: &all[index],
                chunks: &chunks[index],
                resources: &resources[index],
                flow_ends: &flow_ends,
            };
            part.write(out, std::mem::take(&mut warnings))?;
        }
        samples::write(out, self, &all)?;
        write_counts(out, EXCERPT_END, None)
    }

    /// Those that opening the excerpt would not find again.
    fn warnings(&self) -> Vec<Record> {
        let is_carried = |warning: &&Warning| CARRIED.iter().any(|code| warning.is(*code));
        let losses = self.trace.warnings.iter().filter(is_carried);
        let mut records = Vec::new();
        for warning in self.trace.recorded_warnings.iter().chain(losses) {
            let shown = match self.breadth {
                Breadth::Everything => warning.clone(),
                _ => warning_without_names(warning),
            };
            let record = Record::Warning { code: shown.code, message: shown.subject };
            records.extend(std::iter::repeat_n(record, warning.count.min(MOST_REPEATS) as usize));
        }
        records
    }
}

/// What an excerpt has of one process.
struct ProcessPart<'a> {
    excerpt: &'a Excerpt<'a>,
    index: usize,
    process: &'a Process,
    gathered: &'a Gathered,
    /// By thread and sequence.
    chunks: &'a [&'a Chunk],
    resources: &'a [&'a Resource],
    flow_ends: &'a KeptEnds,
}

impl ProcessPart<'_> {
    fn write(&self, out: &mut dyn Write, warnings: Vec<Record>) -> io::Result<()> {
        let trace = self.excerpt.trace;
        let groups = self.gathered.groups.iter().copied();
        let threads = Vec::from_iter(groups.filter(|at| is_recorded(&trace.track_groups[*at])));
        let mut names = Names::new(trace, self.process);
        let mut copier = EventCopier::new(self.excerpt, self.process, self.chunks);
        let resources = self.resources.iter().copied();
        let mut records = spans::records(&self.gathered.spans, resources, &mut names);

        // The first thread also writes what belongs to the whole process.
        let mut first = self.thread_writer(threads.first().copied());
        self.life().try_for_each(|record| first.record(out, &record))?;
        for (place, thread) in threads.into_iter().enumerate() {
            let mut other = self.thread_writer(Some(thread));
            let writer = if place == 0 { &mut first } else { &mut other };
            let own = records.remove(&Some(thread)).into_iter().flatten();
            let flow_ends = self.flow_ends.get(&thread).into_iter().flatten();
            self.thread_names(thread)
                .chain(own)
                .chain(flow_ends.copied().map(Record::Flow))
                .try_for_each(|record| writer.record(out, &record))?;
            copier.copy(out, writer, &mut names, thread)?;
            for (site, points) in
                self.gathered.series.iter().filter(|(site, _)| site.thread == thread)
            {
                counters::records(site, points, &mut names)
                    .try_for_each(|record| writer.record(out, &record))?;
            }
            other.finish(out)?;
        }

        let mut write_record = |record: &Record| first.record(out, record);
        for (site, points) in &self.gathered.series {
            if trace.track_groups[site.thread].kind == TrackGroupKind::Scope {
                counters::records(site, points, &mut names)
                    .try_for_each(|one| write_record(&one))?;
            }
        }
        let operations = &self.gathered.operations;
        gpu::write(self.excerpt, self.index, operations, &mut names, &mut write_record)?;
        self.copy_records(&mut write_record)?;
        // The step's name is told only now, since the excerpt may have none of its ranges.
        if let Some(name) = self.process.declared_step.as_deref().filter(|_| names.has_step) {
            let step = Some(trace.shown_name(name).into());
            write_record(&Record::Process(record::Process { step, ..self.description() }))?;
        }
        let shared = records.remove(&None).into_iter().flatten();
        let mut rest = shared.chain(self.launcher_names()).chain(names.records).chain(warnings);
        rest.try_for_each(|record| write_record(&record))?;
        first.finish(out)?;

        let Some(ended) = self.process.ended else { return Ok(()) };
        let process = self.excerpt.new_id(self.process.id);
        let id = ChunkId { process, thread: COUNTS_THREAD, sequence: 0 };
        write_counts(out, id, Some(Record::Ended(ended)))
    }

    /// Without a thread, it writes as one that has no tid.
    fn thread_writer(&self, thread: Option<usize>) -> ThreadWriter {
        let process = self.process;
        let group = thread.map(|thread| &self.excerpt.trace.track_groups[thread]);
        let origin = self.clock_pair(process.origin_ns);
        let head = Head {
            host: process.host.clone(),
            program: process.program.clone(),
            pid: process.pid,
            tid: group.map_or(0, |group| group.tid),
            clock: HeadClock { origin, latest: origin },
            wall_ns: self.excerpt.trace.start_unix_ns.saturating_add(process.origin_ns),
            boot: process.boot(),
            ..Head::default()
        };
        let number = group.map_or(COUNTS_THREAD + 1, |group| group.number);
        ThreadWriter::new(self.excerpt.new_id(process.id), number, head)
    }

    fn clock_pair(&self, time_ns: u64) -> ClockPair {
        ClockPair { ticks: time_ns, ns: self.process.monotonic_ns(time_ns) as u64 }
    }

    fn description(&self) -> record::Process {
        let excerpt = self.excerpt;
        let process = self.process;
        let given = process.description.clone().unwrap_or_default();
        let shown = |Setting { key, value }: Setting| {
            let value = match excerpt.breadth {
                Breadth::Everything => excerpt.trace.shown_name(&value).into(),
                _ => setting_without_names(&key, &value),
            };
            Setting { key, value }
        };
        let own = excerpt
            .title
            .clone()
            .map(|value| Setting { key: Trace::EXCERPT_SETTING.into(), value });
        let until = self.clock_pair(process.until_ns);
        let window = &excerpt.window;
        let in_window = |(first, last): (u64, u64)| {
            Some((first.max(window.start), last.min(window.end))).filter(|(from, to)| from < to)
        };
        let has_session = given.recorded.is_some() && excerpt.breadth != Breadth::Ranges;
        record::Process {
            recorded: in_window(process.recorded).filter(|_| has_session),
            holes: process.holes.iter().copied().filter_map(in_window).collect(),
            step: None,
            command: match excerpt.breadth {
                Breadth::Everything => process.command.clone(),
                _ => without_arguments(&process.command),
            },
            filters: given.filters.into_iter().map(shown).chain(own).collect(),
            seen: Some((until.ns, matches!(process.ending, Ending::Running | Ending::Unknown))),
            lineage: if given.lineage == 0 { 0 } else { excerpt.new_id(given.lineage) },
            reading_ticks: process
                .overhead
                .least_range_ns
                .map_or(0, |both| both.div_ceil(2) as u32),
            ..given
        }
    }

    /// What the process was, and how long it lived.
    fn life(&self) -> impl Iterator<Item = Record> {
        let process = self.process;
        let until = self.clock_pair(process.until_ns);
        // A worker's end is judged by its parent, which the excerpt may lack.
        let exit = Record::Exit { ticks: process.until_ns, threads: Vec::new() };
        let exit = (process.ending == Ending::Exited).then_some(exit);
        [Record::Process(self.description()), Record::Clock(until)].into_iter().chain(exit)
    }

    /// Only the name that the trace shows for it, of all that it may have had.
    fn thread_names(&self, thread: usize) -> impl Iterator<Item = Record> {
        let group = &self.excerpt.trace.track_groups[thread];
        let name = group.name.as_deref().unwrap_or_default().to_owned();
        // The ranges that showed it to be autograd's may be cut. A given name, even an empty one,
        // keeps this one from being shown.
        let role = group.is_autograd.then(|| TrackGroup::AUTOGRAD_PREFIX.into());
        [
            Record::OsName(role.unwrap_or_default()),
            Record::ThreadName { tid: group.tid, name, ticks: 0 },
        ]
        .into_iter()
    }

    /// Those of the threads that called the GPU's API, and never NVTX.
    fn launcher_names(&self) -> impl Iterator<Item = Record> {
        let groups = self.gathered.groups.iter().map(|at| &self.excerpt.trace.track_groups[*at]);
        let launchers =
            groups.filter(|group| group.kind == TrackGroupKind::Thread && !is_recorded(group));
        launchers.filter_map(|group| {
            let name = group.name.as_deref()?.into();
            Some(Record::ThreadName { tid: group.known_tid()?, name, ticks: 0 })
        })
    }

    /// Copies the few records that the model does not keep. A kind without a rule is left out.
    fn copy_records(
        &self,
        write_record: &mut dyn FnMut(&Record) -> io::Result<()>,
    ) -> io::Result<()> {
        let excerpt = self.excerpt;
        let clock = &self.process.clock;
        let mut devices = Devices::new(excerpt, self.process, self.gathered);
        let mut selectors = Vec::new();
        for chunk in self.chunks {
            let mut kept = Vec::new();
            each_record(excerpt.trace, chunk, |record| match record {
                Record::Stall(Stall { end, length }) => {
                    let stall = Stall { end: clock.ns(end), length: clock.length_ns(length) };
                    if excerpt.covers(chunk.thread, stall.end) {
                        kept.push(Record::Stall(stall));
                    }
                }
                Record::Selector { setting, text, matched } => {
                    let text = excerpt.trace.shown_name(&text).into();
                    let selector = Record::Selector { setting, text, matched };
                    if excerpt.breadth == Breadth::Everything && !selectors.contains(&selector) {
                        selectors.push(selector);
                    }
                }
                Record::Blocks(mut blocks) if excerpt.breadth != Breadth::Ranges => {
                    blocks.iter_mut().for_each(|block| block.ticks = clock.ns(block.ticks));
                    blocks.retain(|block| excerpt.window.contains(&block.ticks));
                    kept.extend((!blocks.is_empty()).then_some(Record::Blocks(blocks)));
                }
                other => kept.extend(devices.keep(other)),
            });
            kept.iter().try_for_each(&mut *write_record)?;
        }
        devices.names().chain(selectors).try_for_each(|record| write_record(&record))
    }
}

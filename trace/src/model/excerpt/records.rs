//! Chooses the records of one process that an excerpt needs.

use super::super::{Ending, Process};
use super::Excerpt;
use foldhash::HashSet;
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId, Frame};
use nvtx_protocol::gpu::PmSamples;
use nvtx_protocol::record::{self, Record, Setting};
use std::io::{self, Write};

pub struct Records<'a> {
    excerpt: &'a Excerpt<'a>,
    process: &'a Process,
    /// Those that chunks repeat, each with its thread if it is about that.
    written: HashSet<(u32, Vec<u8>)>,
    /// Of the GPU work that starts in the window, or whose call does.
    correlations: HashSet<u32>,
    is_described: bool,
}

impl<'a> Records<'a> {
    pub fn new(excerpt: &'a Excerpt<'a>, process: &'a Process) -> Self {
        let (trace, gpus, is_inside) =
            (excerpt.trace, excerpt.trace.gpus(), |ns| excerpt.window.contains(&ns));
        let own = gpus.all().filter(|one| trace.process_of(gpus.site(one).thread).id == process.id);
        let inside = own.filter(|one| {
            is_inside(one.start_ns) || one.launch().is_some_and(|launch| is_inside(launch.start_ns))
        });
        let correlations = inside.map(|one| one.correlation).collect();
        Self { excerpt, process, written: HashSet::default(), correlations, is_described: false }
    }

    /// The description and the clock, the first time that it is asked.
    pub fn opening(&mut self) -> Vec<Record> {
        let (excerpt, process) = (self.excerpt, self.process);
        if std::mem::replace(&mut self.is_described, true) {
            return Vec::new();
        }
        let mut description = process.description.clone().unwrap_or_default();
        description.filters.push(Setting { key: "excerpt".into(), value: excerpt.title.clone() });
        let until_ns = process
            .head
            .clock
            .origin
            .ns
            .saturating_add(process.until_ns.saturating_sub(process.origin_ns));
        let seen = Some((until_ns, matches!(process.ending, Ending::Running | Ending::Unknown)));
        let lineage =
            if description.lineage == 0 { 0 } else { excerpt.new_id(description.lineage) };
        let pairs = process.clock.pairs_for(excerpt.span.0, excerpt.span.1).map(Record::Clock);
        pairs.chain([Record::Process(record::Process { seen, lineage, ..description })]).collect()
    }

    pub fn keep(&mut self, mut record: Record, thread: u32) -> Option<Record> {
        let (excerpt, process) = (self.excerpt, self.process);
        let is_inside = |ticks| excerpt.window.contains(&process.clock.ns(ticks));
        let is_wanted = |domain| excerpt.domains[process.domain(domain) as usize];
        let is_over = |ticks| process.clock.ns(ticks) >= excerpt.window.end;
        let has = |correlation: u32, ticks| {
            correlation != 0 && self.correlations.contains(&correlation) || is_inside(ticks)
        };
        let mut is_first =
            |thread, record: &Record| self.written.insert((thread, record.encoded()));
        // No catch-all arm: a new kind of record must be given a rule here.
        let is_kept = match &mut record {
            Record::Domain { .. }
            | Record::Category { .. }
            | Record::Define(_)
            | Record::GpuName(_)
            | Record::Warning { .. }
            | Record::Selector { .. } => is_first(0, &record),
            Record::OsName(_) | Record::ThreadName { .. } => is_first(thread, &record),
            Record::TimeSync(_) | Record::Exit { .. } | Record::ResourceDestroyed { .. } => true,
            Record::Resource(one) => is_inside(one.ticks) && is_wanted(one.domain),
            Record::Submitted(one) => is_inside(one.ticks) && is_wanted(one.domain),
            Record::Sample(one) => {
                is_inside(one.ticks)
                    && is_wanted(
                        process
                            .definitions
                            .numbered(one.counter)
                            .map_or(0, |defined| defined.domain),
                    )
            }
            Record::Lock(one) => {
                is_inside(one.ticks) && is_wanted(process.definitions.object(one.handle).0)
            }
            // A heap's level counts from its start.
            Record::Memory(one) => !is_over(one.ticks) && is_wanted(one.domain),
            Record::Allocations(all) => (all.retain(|one| !is_over(one.ticks)), !all.is_empty()).1,
            Record::Stall(one) => is_inside(one.end),
            Record::Telemetry(one) => is_inside(one.ticks),
            Record::PmSamples(PmSamples { samples, .. }) => {
                (samples.retain(|one| is_inside(one.start)), !samples.is_empty()).1
            }
            Record::Launches(all) => {
                (all.retain(|one| has(one.correlation, one.start)), !all.is_empty()).1
                    || is_first(0, &record)
            }
            Record::Operations(all) => {
                (all.retain(|one| has(one.correlation, one.start)), !all.is_empty()).1
            }
            Record::Finished(all) => {
                (all.retain(|correlation| self.correlations.contains(correlation)), !all.is_empty())
                    .1
            }
            // Even an empty one is kept, since it replaces those before it.
            Record::HeldGraphs(held) => {
                held.running.retain(|graph| self.correlations.contains(&graph.correlation));
                if held.running.is_empty() {
                    held.ended_kernels = 0;
                }
                true
            }
            Record::Delays(all) => {
                all.retain(|one| self.correlations.contains(&one.correlation));
                !all.is_empty()
            }
            Record::CudaEvents(all) => {
                (all.retain(|one| self.correlations.contains(&one.correlation)), !all.is_empty()).1
            }
            // These are written anew, or with their events.
            Record::Head(_)
            | Record::Process(_)
            | Record::Open(_)
            | Record::Started { .. }
            | Record::Clock(_)
            | Record::Tally(_)
            | Record::Metrics(_)
            | Record::Measured(_) => false,
            Record::Ended(_)
            | Record::Counts(_)
            | Record::Sampler(_)
            | Record::Samples(_)
            | Record::DomainDestroyed { .. } => false,
        };
        is_kept.then_some(record)
    }
}

/// How the process ended, as `record` saw it.
pub fn write_end(out: &mut dyn Write, excerpt: &Excerpt, process: &Process) -> io::Result<()> {
    let Some(ended) = process.ended else { return Ok(()) };
    let body =
        [Record::Counts(Vec::new()), Record::Ended(ended)].map(|record| record.encoded()).concat();
    let id = ChunkId { process: excerpt.new_id(process.id), thread: COUNTS_THREAD, sequence: 0 };
    out.write_all(&Frame::piece(id, 0, &body, true).encode()).and_then(|()| out.write_all(&body))
}

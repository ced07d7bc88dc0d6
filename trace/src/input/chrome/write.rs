//! Writes the trace, once the whole file has been collected.

use super::collect::Collector;
use super::flows::{Arrow, Flows};
use super::gpu_work::GpuWork;
use super::nesting::Stack;
use super::owners::Owners;
use super::reader::Outcome;
use super::slice::{Role, Slice, UNFINISHED};
use crate::input::error::Cause;
use crate::input::process_writer::{CounterName, PROCESS_THREAD, ProcessWriter, UNKNOWN_HOST};
use crate::json::Raw;
use crate::spill::Entries;
use crate::warning::{Code, tally};
use foldhash::{HashMap, HashSet};
use nvtx_protocol::aux_events::CounterValue;
use nvtx_protocol::flow::FlowEnd;
use nvtx_protocol::gpu::GpuName;
use nvtx_protocol::header::{Description, Header};
use nvtx_protocol::memory::{Block, RESERVED, counter_name};
use nvtx_protocol::record::{self, Head, Record};
use nvtx_protocol::site::{Attributes, Kind};
use nvtx_protocol::writer::{Event, ThreadWriter};
use nvtx_protocol::{fingerprint, limits};
use std::io::{self, Write};

/// What the heads of all chunks are made from.
#[derive(Clone, Copy)]
struct Heads<'a> {
    owners: &'a Owners,
    file: u64,
    origin_ns: i64,
}

struct Thread {
    index: u32,
    writer: ThreadWriter,
    /// By domain.
    stacks: HashMap<u32, Stack>,
    /// The start of its last event.
    now_ns: i64,
    /// The domains and categories that it has named.
    named: HashSet<(u32, u32)>,
}

impl Heads<'_> {
    /// The process's id in the trace, and its head.
    fn of(&self, process: usize) -> (u64, Head) {
        let own = &self.owners.processes[process];
        let host = own.host.as_ref().or(self.owners.shared.host.as_ref());
        let head = Head {
            host: host.cloned().unwrap_or(UNKNOWN_HOST.into()),
            program: own.name.clone().unwrap_or("process".into()),
            pid: own.pid,
            wall_ns: self.owners.base_ns.saturating_add(self.origin_ns).max(0) as u64,
            boot: self.file,
            ..Head::default()
        };
        (fingerprint((self.file, process)), head)
    }

    fn process_writer(&self, process: usize) -> ProcessWriter {
        let (id, head) = self.of(process);
        let mut writer = ProcessWriter::new(id, head);
        for &(index, bytes) in &self.owners.device_bytes {
            writer.set_limit(counter_name(Some(index), RESERVED), bytes as f64);
        }
        writer
    }
}

impl Thread {
    fn new(heads: Heads, index: u32, out: &mut dyn Write) -> io::Result<Self> {
        let own = &heads.owners.threads[index as usize];
        let (id, head) = heads.of(own.process);
        let mut writer =
            ThreadWriter::new(id, PROCESS_THREAD + 1 + index, Head { tid: own.tid, ..head });
        own.name.iter().try_for_each(|name| writer.record(out, &Record::OsName(name.clone())))?;
        let (stacks, named) = Default::default();
        Ok(Self { index, writer, stacks, now_ns: heads.origin_ns, named })
    }

    fn name(
        &mut self,
        owners: &Owners,
        domain: u32,
        id: u32,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if domain as usize >= limits::DOMAINS {
            return Err(io::Error::other(format!("it has over {} domains", limits::DOMAINS)));
        }
        if self.named.insert((domain, id)) {
            let name = || owners.categories.name(id);
            let category =
                (id != 0).then(|| Record::Category { domain, id, name: name(), ticks: 0 });
            let domain = (domain != 0)
                .then(|| Record::Domain { id: domain, name: owners.domains.name(domain) });
            category
                .iter()
                .chain(&domain)
                .try_for_each(|record| self.writer.record(out, record))?;
        }
        Ok(())
    }

    fn add(&mut self, heads: Heads, slice: &Slice, out: &mut dyn Write) -> io::Result<()> {
        let &Slice { role, domain, label: category, start_ns, end_ns, name, arguments, .. } = slice;
        if let (Role::Flow, Some(id)) = (role, arguments.first_chunk()) {
            let ticks = start_ns.abs_diff(heads.origin_ns);
            let end = FlowEnd { ticks, id: u64::from_le_bytes(*id), is_source: slice.label == 1 };
            return self.writer.record(out, &Record::Flow(end));
        }
        self.name(heads.owners, domain, category, out)?;
        let nested = (role == Role::Nested)
            .then(|| self.stacks.entry(domain).or_default().place(start_ns, end_ns, self.now_ns));
        let (kind, (start_ns, end_ns)) = match nested.flatten() {
            Some(times) => (Kind::Push, times),
            None if role == Role::Mark => (Kind::Mark, (start_ns, end_ns)),
            // The range before it may have been moved past its start.
            None => (
                Kind::Start,
                (start_ns.max(self.now_ns), end_ns.saturating_add((self.now_ns - start_ns).max(0))),
            ),
        };
        self.now_ns = self.now_ns.max(start_ns);
        let attributes = Attributes { kind, domain, category, ..Attributes::default() };
        let [start, end] = [start_ns, end_ns].map(|ns| ns.abs_diff(heads.origin_ns));
        let event = Event { attributes, name, start, payload: None, arguments };
        self.writer.event(out, event, (end_ns != UNFINISHED).then_some(end)).map(drop)
    }
}

/// Adds to `slices` the ends of the arrows between two of the host's threads. Returns how many points
/// of flows are left over.
fn add_arrows(flows: Flows, heads: Heads, gpu: &GpuWork, slices: &mut Entries) -> u64 {
    let threads = &heads.owners.threads;
    let streams = std::cell::LazyCell::new(|| gpu.streams());
    let is_on_host = |(index, time_ns): (u32, i64)| {
        let thread = &threads[index as usize];
        let is_real = thread.has_events && thread.track.is_none() && !streams.contains(&index);
        is_real && time_ns >= heads.origin_ns
    };
    let mut count = 0_u64;
    let keep = |Arrow { from, to }| {
        if from.0 == to.0 || !is_on_host(from) || !is_on_host(to) {
            return false;
        }
        count += 1;
        let id = fingerprint((heads.file, count)).to_le_bytes();
        for ((thread, time_ns), is_source) in [(from, true), (to, false)] {
            let end = Slice {
                role: Role::Flow,
                thread,
                domain: 0,
                label: is_source.into(),
                start_ns: time_ns,
                end_ns: time_ns,
                name: &[],
                arguments: &id,
            };
            end.push_to(slices, thread.into());
        }
        true
    };
    flows.join(|thread| threads[thread as usize].process, keep)
}

/// The message about all that was left out, if anything was.
fn losses(counts: [(u64, &str); 3]) -> Option<String> {
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    Some(tally(counts.map(|(count, what)| (what, count)))).filter(|message| !message.is_empty())
}

/// `holes` are the times between the cycles of a profiler, on the clock of the events.
pub fn write(
    collector: Collector,
    outcome: &Outcome,
    holes: &[(i64, i64)],
    out: &mut dyn Write,
) -> Result<(), Cause> {
    let Collector {
        owners,
        mut slices,
        edges,
        flows,
        mut gpu,
        counters,
        span,
        main,
        untimed,
        oversized,
        unread_fields,
        mut notes,
    } = collector;
    if owners.threads.len() >= limits::THREADS as usize {
        return Err(io::Error::other(format!("it has over {} threads", limits::THREADS)).into());
    }
    gpu.decide(&owners);
    let span = span.settle(&mut gpu, owners.is_our_export());
    let origin_ns = span.origin_ns;
    let heads = Heads { owners: &owners, file: outcome.fingerprint, origin_ns };
    // The ranks' files in one folder are one run.
    let job = (owners.shared.ranks > Some(1)).then(|| "PyTorch".into());
    out.write_all(&Header::encode(heads.file, &Description { job, ..Description::default() }))?;

    let unjoined = add_arrows(flows, heads, &gpu, &mut slices);
    notes.unread("points of flows that join no two threads of the host", unjoined);
    let mut writers = HashMap::default();
    gpu.write(
        &owners,
        main,
        origin_ns,
        &mut writers,
        |process| heads.process_writer(process),
        out,
    )?;
    let strays = edges.join(&mut slices, &|thread| owners.threads[thread as usize].process);
    let mut current: Option<Thread> = None;
    let mut slices = slices.into_sorted();
    while let Some((key, bytes)) = slices.next_entry() {
        let slice = Slice::from_entry(key, bytes);
        if slice.start_ns < origin_ns {
            continue;
        }
        let process = owners.threads[slice.thread as usize].process;
        let writer = writers.entry(process).or_insert_with(|| heads.process_writer(process));
        if slice.role == Role::Sample {
            let (counter, value): (&CounterName, _) =
                (&counters[slice.label as usize], Raw(slice.arguments));
            let value = (value.as_written().map(CounterValue::Int))
                .unwrap_or_else(|| CounterValue::Float(value.number().unwrap_or(f64::NAN)));
            writer.sample(out, counter, slice.start_ns.abs_diff(origin_ns), value)?;
            continue;
        }
        if slice.role == Role::Block {
            let given = slice.name.first_chunk().zip(Raw(slice.arguments).number());
            if let Some((address, bytes)) = given {
                let block = Block {
                    ticks: slice.start_ns.abs_diff(origin_ns),
                    tid: owners.threads[slice.thread as usize].tid,
                    address: u64::from_le_bytes(*address),
                    bytes,
                    gpu: slice.label.checked_sub(1),
                };
                writer.block(out, block)?;
            }
            continue;
        }
        if let Some(mut done) = current.take_if(|thread| thread.index != slice.thread) {
            done.writer.finish(out)?;
        }
        match &mut current {
            Some(thread) => thread,
            None => current.insert(Thread::new(heads, slice.thread, out)?),
        }
        .add(heads, &slice, out)?;
    }
    current.iter_mut().try_for_each(|last| last.writer.finish(out))?;

    // A thread that only made calls has no chunk of its own to bring its name.
    for thread in owners.threads.values().filter(|thread| thread.tid != 0 && thread.track.is_none())
    {
        if let Some((writer, name)) = writers.get_mut(&thread.process).zip(thread.name.clone()) {
            writer.record(out, &Record::ThreadName { tid: thread.tid, name, ticks: 0 })?;
        }
    }
    let lost = losses([
        (outcome.malformed, "events or other values left out because they are not valid JSON"),
        (untimed + span.untimed, "events left out because they have no time"),
        (oversized, "events whose arguments were left out for their size"),
    ]);
    if let Some(message) = lost {
        notes.warn(Code::SkippedEvents, message);
    }
    if strays > 0 {
        notes.warn(Code::EndsWithoutStart, format!("ends with no beginning: {strays}"));
    }
    unread_fields.tell(&mut notes);
    let mut warnings = notes.into_records(!writers.is_empty())?;
    let mut writers = Vec::from_iter(writers);
    writers.sort_by_key(|(process, _)| *process);
    for (process, mut writer) in writers {
        let domains = counters.iter().map(|counter| counter.domain).filter(|id| *id != 0);
        let domains = domains.map(|id| Record::Domain { id, name: owners.domains.name(id) });
        let devices = owners.devices.iter().cloned().map(|(device, name)| {
            Record::GpuName(GpuName { device, name, is_product: true, ..GpuName::default() })
        });
        warnings
            .drain(..)
            .chain(domains)
            .chain(devices)
            .try_for_each(|record| writer.record(out, &record))?;
        let own = &owners.processes[process];
        let ticks = |ns: i64| ns.abs_diff(origin_ns);
        let description = record::Process {
            rank: own.rank.or(owners.shared.rank),
            ranks: own.ranks.or(owners.shared.ranks),
            holes: holes.iter().map(|(from, to)| (ticks(*from), ticks(*to))).collect(),
            step: own.step(),
            ..record::Process::default()
        };
        writer.finish(out, description, ticks(span.last_ns))?;
    }
    Ok(())
}

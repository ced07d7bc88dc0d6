//! Writes the kept samples of the sampler's chunks, with the threads and the stacks that they use.

use super::gathered::Gathered;
use super::plan::{Breadth, Excerpt};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use itertools::Itertools;
use nvtx_protocol::decode::Body;
use nvtx_protocol::frame::{ChunkId, Frame};
use nvtx_protocol::memory::MemoryReading;
use nvtx_protocol::record::{Head, Record};
use nvtx_protocol::sampling::{SampledThread, Samples, Stack, State, Tick};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

/// When a thread's process was first seen, its pid, and the thread's tid.
type ThreadId = (u64, u32, u32);

/// What a thread is doing, in the numbers of the chunk that is read.
#[derive(Clone, Copy, PartialEq)]
struct Doing {
    /// The thread's latest entry in the chunk's list.
    listing: u32,
    state: u32,
    stack: u32,
}

/// Numbers anew the threads, stacks and functions that are used.
#[derive(Default)]
struct Used {
    threads: IndexSet<u32>,
    numbers: HashMap<u32, u32>,
    stacks: Vec<Stack>,
    functions: IndexSet<u32>,
}

impl Used {
    fn number(&mut self, all: &[Stack], stack: u32) -> u32 {
        let frame = |number: u32| {
            all.get((number as usize).wrapping_sub(1)).filter(|frame| frame.caller < number)
        };
        let is_new = |number: &u32| !self.numbers.contains_key(number) && frame(*number).is_some();
        let new = Vec::from_iter(
            std::iter::successors(Some(stack), |number| Some(frame(*number)?.caller))
                .take_while(is_new),
        );
        for (old, frame) in new.into_iter().rev().filter_map(|old| Some((old, frame(old)?))) {
            let caller = self.numbers.get(&frame.caller).copied().unwrap_or(0);
            self.stacks.push(Stack {
                caller,
                function: self.functions.insert_full(frame.function).0 as u32,
                ..*frame
            });
            self.numbers.insert(old, self.stacks.len() as u32);
        }
        self.numbers.get(&stack).copied().unwrap_or(0)
    }
}

#[derive(Default)]
struct Candidates {
    /// By boot, pid and tid, the track groups whose samples may be kept.
    groups: HashMap<(u64, u32, u32), Vec<usize>>,
    /// The boot and the pid of each process whose memory is kept here. That of a process with chunks
    /// of its own is written there, as counters.
    with_memory: HashSet<(u64, u32)>,
}

struct ChunkCopier<'a> {
    excerpt: &'a Excerpt<'a>,
    candidates: &'a Candidates,
    boot: u64,
    /// The trace's time, less the monotonic clock's.
    offset_ns: u64,
    /// The chunk's lists so far, and the ticks that are kept.
    all: Samples,
    used: Used,
    doing: BTreeMap<ThreadId, Doing>,
    /// What the kept ticks say so far.
    written: HashMap<ThreadId, Doing>,
    /// The threads that the next kept tick must look at.
    due: BTreeSet<ThreadId>,
    last_ns: Option<u64>,
}

fn id_of(thread: &SampledThread) -> ThreadId {
    (thread.since_ns, thread.pid, thread.tid)
}

impl ChunkCopier<'_> {
    fn groups(&self, (_, pid, tid): ThreadId) -> &[usize] {
        self.candidates.groups.get(&(self.boot, pid, tid)).map_or(&[], Vec::as_slice)
    }

    fn note(&mut self, id: ThreadId, doing: Doing) {
        if !self.groups(id).is_empty() {
            self.doing.insert(id, doing);
            self.due.insert(id);
        }
    }

    fn add(&mut self, mut samples: Samples) {
        for thread in samples.threads {
            let listing = self.all.threads.len() as u32;
            if let Some(doing) = self.doing.get(&id_of(&thread)) {
                self.note(id_of(&thread), Doing { listing, ..*doing });
            }
            self.all.threads.push(thread);
        }
        self.all.functions.append(&mut samples.functions);
        self.all.stacks.append(&mut samples.stacks);
        let mut ns = samples.after_ns;
        let mut memory = samples.memory.into_iter().peekable();
        for (tick, Tick { elapsed_ns, changes }) in (0..).zip(samples.ticks) {
            let readings = Vec::from_iter(memory.peeking_take_while(|one| one.tick <= tick));
            let before_ns = ns;
            ns = ns.saturating_add(elapsed_ns);
            for &[listing, state, stack] in changes.as_chunks().0 {
                let Some(id) = self.all.threads.get(listing as usize).map(id_of) else { continue };
                let listing =
                    self.doing.get(&id).map_or(listing, |known| known.listing.max(listing));
                self.note(id, Doing { listing, state, stack });
            }
            let time_ns = ns.wrapping_add(self.offset_ns).min(u64::MAX - 1);
            if self.excerpt.window.contains(&time_ns) {
                if self.last_ns.is_none() {
                    self.all.after_ns = before_ns;
                }
                let elapsed_ns = ns.saturating_sub(self.last_ns.replace(ns).unwrap_or(before_ns));
                let changes = self.changes_at(time_ns);
                let kept = Vec::from_iter(readings.iter().filter_map(|one| self.kept_memory(one)));
                self.all.memory.extend(kept);
                self.all.ticks.push(Tick { elapsed_ns, changes });
                self.all.cost = samples.cost;
            }
        }
    }

    /// The reading, for the tick that is kept next.
    fn kept_memory(&mut self, reading: &MemoryReading) -> Option<MemoryReading> {
        let about = self.all.threads.get(reading.thread as usize)?;
        self.candidates.with_memory.get(&(self.boot, about.pid))?;
        let listing = self.written.get(&id_of(about))?.listing;
        let thread = self.used.threads.insert_full(listing).0 as u32;
        Some(MemoryReading { tick: self.all.ticks.len() as u32, thread, ..*reading })
    }

    /// Outside the kept times, a thread is written as one that is not sampled.
    fn changes_at(&mut self, time_ns: u64) -> Vec<u32> {
        let unsampled = State::code(None);
        let mut changes = Vec::new();
        for id in &self.due {
            let keeps = |group: &usize| self.excerpt.keeps_sample(*group, time_ns);
            let doing = self.doing[id];
            let change = if doing.state != unsampled && self.groups(*id).iter().any(keeps) {
                Some(doing).filter(|_| self.written.insert(*id, doing) != Some(doing))
            } else {
                self.written.remove(id).map(|last| Doing { state: unsampled, stack: 0, ..last })
            };
            if let Some(Doing { listing, state, stack }) = change {
                let thread = self.used.threads.insert_full(listing).0 as u32;
                changes.extend([thread, state, self.used.number(&self.all.stacks, stack)]);
            }
        }
        // A range may begin or end while its thread's state stays the same.
        if self.excerpt.breadth != Breadth::Ranges {
            self.due.clear();
        }
        changes
    }

    /// `None` if no sample was kept.
    fn finish(self) -> Option<Samples> {
        let Self { all, used, .. } = self;
        let listed = |old: &u32| all.threads[*old as usize].clone();
        let mut threads = Vec::from_iter(used.threads.iter().map(listed));
        let function = |old: &u32| all.functions.get(*old as usize).cloned().unwrap_or_default();
        let mut functions = Vec::from_iter(used.functions.iter().map(function));
        if let Some(hiding) = &self.excerpt.trace.hiding {
            hiding.in_description(|shortener| {
                functions.iter_mut().for_each(|function| shortener.hide_in_function(function));
                for thread in &mut threads {
                    thread.name = shortener.hide_in_name(&thread.name).into();
                    thread.program = shortener.hide_in_program(&thread.program);
                }
            });
        }
        (!threads.is_empty()).then_some(Samples { threads, functions, stacks: used.stacks, ..all })
    }
}

/// `None` if the chunk has nothing to keep.
fn kept_body(excerpt: &Excerpt, candidates: &Candidates, bytes: &[u8]) -> Option<Vec<u8>> {
    let trace = excerpt.trace;
    let mut records = Body::new(bytes).records();
    let (Record::Head(head), sampler @ Record::Sampler(_)) = (records.next()?, records.next()?)
    else {
        return None;
    };
    let neighbour = (trace.processes.iter())
        .find(|process| process.host == head.host && process.boot() == head.boot)?;
    let offset_ns = neighbour.origin_ns.wrapping_sub(neighbour.head.clock.origin.ns);
    let mut copier = ChunkCopier {
        excerpt,
        candidates,
        boot: head.boot,
        offset_ns,
        all: Samples::default(),
        used: Used::default(),
        doing: BTreeMap::new(),
        written: HashMap::default(),
        due: BTreeSet::new(),
        last_ns: None,
    };
    for record in records {
        if let Record::Samples(samples) = record {
            copier.add(samples);
        }
    }
    let wall_ns = trace.start_unix_ns.wrapping_add(head.clock.origin.ns.wrapping_add(offset_ns));
    let kept = [Record::Head(Head { wall_ns, ..head }), sampler, Record::Samples(copier.finish()?)];
    Some(kept.map(|record| record.encoded()).concat())
}

pub fn write(out: &mut dyn Write, excerpt: &Excerpt, gathered: &[Gathered]) -> io::Result<()> {
    let trace = excerpt.trace;
    let mut candidates = Candidates::default();
    for own in trace.samples().threads.iter().filter(|own| excerpt.may_keep_samples(own.thread)) {
        let process = trace.process_of(own.thread);
        let key = (process.boot(), process.pid, trace.track_groups[own.thread].tid);
        candidates.groups.entry(key).or_default().push(own.thread);
    }
    for (process, kept) in trace.processes.iter().zip(gathered) {
        if process.is_only_sampled && !kept.series.is_empty() {
            candidates.with_memory.insert((process.boot(), process.pid));
        }
    }
    let mut bytes = Vec::new();
    for (id, parts) in trace.sampler_chunks.iter().filter(|_| !candidates.groups.is_empty()) {
        trace.read_body(*id, parts, &mut bytes);
        if let Some(body) = kept_body(excerpt, &candidates, &bytes) {
            let id = ChunkId { process: excerpt.new_id(id.process), ..*id };
            out.write_all(&Frame::piece(id, 0, &body, true).encode())?;
            out.write_all(&body)?;
        }
    }
    Ok(())
}

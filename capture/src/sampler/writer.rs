//! Names the frames and writes the ticks, on a thread of its own, since reading symbols takes long.

use super::chunk::{Chunk, Seen};
use super::observation::{Observation, Tick};
use super::os::thread_cpu_ns;
use super::symbols::Symbols;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use nvtx_settings::Settings;
use nvtx_store::{Outlet, Route, SendError, Target, os};
use nvtx_trace::protocol::control::{Control, FIXED_WORDS, PAUSED};
use nvtx_trace::protocol::frame::{ChunkId, FRAME_BYTES};
use nvtx_trace::protocol::header::Ring;
use nvtx_trace::protocol::memory::MemoryReading;
use nvtx_trace::protocol::record::{ClockPair, Head, HeadClock, Record};
use nvtx_trace::protocol::sampling::{Sampler, SamplerCost, Samples};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Each chunk repeats the functions that it uses, so chunks are large.
const CHUNK_BYTES: usize = 4 << 20;
/// What a record's own fields take at most.
const RECORD_BYTES: usize = 160;
/// Ticks, observations and frames that may wait for the writer. Each takes under 64 bytes.
const LARGEST_BACKLOG: usize = 1 << 20;
const SWITCH_POLL: Duration = Duration::from_millis(20);
const LONGEST_SEND: Duration = Duration::from_secs(2);
/// How long a batch waits for debug information. A kill would lose whatever is not yet written.
const LINES_PATIENCE: Duration = Duration::from_millis(30);

struct Batch {
    ticks: Vec<Tick>,
    /// Since the start.
    cost: SamplerCost,
    /// Its part of the backlog.
    size: usize,
}

/// The sampler's end of the writer.
pub struct Writing {
    batches: Sender<Batch>,
    backlog: Arc<AtomicUsize>,
    thread: JoinHandle<()>,
}

struct Writer<'a> {
    target: Target,
    outlet: Option<Outlet>,
    /// The counters of losses, until they are sent.
    control: Control<'a>,
    /// The head and the sampler's record.
    prologue: Vec<u8>,
    interval_ns: u64,
    /// For a chunk's ticks and definitions.
    room: usize,
    id: ChunkId,
    /// How much of the chunk was sent.
    offset: usize,
    chunk: Chunk,
    symbols: Symbols,
    /// Each sampled thread as of the last tick.
    current: BTreeMap<u32, Seen>,
    last_ns: Option<u64>,
    cost: SamplerCost,
    /// As the trace has it.
    stored_cost: SamplerCost,
    unstored_ticks: u64,
}

fn head() -> Head {
    let ns = os::monotonic_ns();
    let origin = ClockPair { ticks: ns, ns };
    Head {
        host: os::host_name(),
        program: "sampler".into(),
        pid: std::process::id(),
        clock: HeadClock { origin, latest: origin },
        wall_ns: UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64),
        boot: os::boot_id(),
        ..Head::default()
    }
}

fn open(target: &Target) -> Option<Outlet> {
    Outlet::open(target).ok().map(Outlet::leaving_refusals_uncounted)
}

impl Writing {
    /// It keeps `is_paused` as the trace has it.
    pub fn start(
        settings: &Settings,
        sampler: Sampler,
        is_paused: Arc<AtomicBool>,
    ) -> io::Result<Self> {
        let target = Route::for_process(settings, &std::env::current_dir()?).target;
        let interval_ns = sampler.interval_ns;
        let prologue = [Record::Head(head()), Record::Sampler(sampler)];
        let prologue = prologue.map(|record| record.encoded()).concat();
        // A collector may write a ring.
        let slot = settings.max_size.filter(|_| settings.keep_newest).map(Ring::slot_bytes_for);
        let slot =
            slot.or(matches!(target, Target::Collector { .. }).then_some(Ring::LARGEST_SLOT));
        // A chunk's last record may hold no tick.
        let overhead = FRAME_BYTES + prologue.len() + RECORD_BYTES;
        let room = slot.map_or(CHUNK_BYTES, |slot| slot as usize) - overhead;
        let (batches, received) = crossbeam_channel::unbounded();
        let backlog = Arc::new(AtomicUsize::new(0));
        let writers_backlog = backlog.clone();
        let write = move || {
            let words = [const { AtomicU64::new(0) }; FIXED_WORDS];
            let writer = Writer {
                outlet: open(&target),
                target,
                control: Control::new(&words),
                prologue,
                interval_ns,
                room,
                id: ChunkId { process: os::random_id(), thread: 1, sequence: 0 },
                offset: 0,
                chunk: Chunk::default(),
                symbols: Symbols::default(),
                current: BTreeMap::new(),
                last_ns: None,
                cost: SamplerCost::default(),
                stored_cost: SamplerCost::default(),
                unstored_ticks: 0,
            };
            writer.run(&received, &writers_backlog, &is_paused);
        };
        Ok(Self { batches, backlog, thread: std::thread::Builder::new().spawn(write)? })
    }

    /// `cost` gets the CPU time of the calling thread.
    pub fn send(&self, ticks: Vec<Tick>, cost: SamplerCost) {
        let observations = ticks.iter().flat_map(|tick| &tick.observations);
        let size = ticks.len() + observations.map(|one| 1 + one.stack.len()).sum::<usize>();
        self.backlog.fetch_add(size, Relaxed);
        let cost = SamplerCost { cpu_ns: thread_cpu_ns(), ..cost };
        let _ = self.batches.send(Batch { ticks, cost, size });
    }

    /// Whether so much waits to be written that no more should be sampled.
    pub fn is_behind(&self) -> bool {
        self.backlog.load(Relaxed) > LARGEST_BACKLOG
    }

    /// Returns once all is in the trace.
    pub fn finish(self) {
        drop(self.batches);
        let _ = self.thread.join();
    }
}

impl Writer<'_> {
    fn run(mut self, batches: &Receiver<Batch>, backlog: &AtomicUsize, is_paused: &AtomicBool) {
        if is_paused.load(Relaxed) {
            self.control.begin_paused();
        }
        loop {
            match batches.recv_timeout(SWITCH_POLL) {
                Ok(Batch { ticks, cost, size }) => {
                    self.write(ticks, cost);
                    backlog.fetch_sub(size, Relaxed);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.finish(),
            }
            self.send_counts();
            is_paused.store(self.control.switch().load(Relaxed) == PAUSED, Relaxed);
        }
    }

    fn send_counts(&mut self) {
        if let Some(outlet) = &mut self.outlet {
            let _ = outlet.send_counts(self.id.process, self.control, &|_| false);
        }
    }

    /// Brings `current` up to date, and returns the threads that differ from before.
    fn changes(&mut self, observations: Vec<Observation>, until: Instant) -> BTreeMap<u32, Seen> {
        let mut changed = BTreeMap::new();
        for Observation { thread, about, state, stack, .. } in observations {
            let (state, stack) =
                state.map(|state| self.symbols.name(state, &stack, Some(until))).unzip();
            let seen = Seen { about, state, stack: stack.unwrap_or_default().into() };
            let is_news = match state {
                Some(_) => self.current.insert(thread, seen.clone()).as_ref() != Some(&seen),
                None => self.current.remove(&thread).is_some(),
            };
            if is_news {
                changed.insert(thread, seen);
            }
        }
        changed
    }

    fn write(&mut self, ticks: Vec<Tick>, cost: SamplerCost) {
        let deadline = Instant::now() + LINES_PATIENCE;
        let cpu_ns = cost.cpu_ns + thread_cpu_ns() + self.symbols.background_cpu_ns();
        self.cost = SamplerCost { cpu_ns, ..cost };
        for Tick { ns, observations, memory } in ticks {
            let sampled = observations.iter().filter(|one| one.state.is_some());
            let readings = Vec::from_iter(sampled.map(|one| (one.thread, one.read_ns - ns)));
            let changed = self.changes(observations, deadline);
            let after_ns = self.last_ns.replace(ns).unwrap_or(ns.saturating_sub(self.interval_ns));
            if changed.is_empty() && self.current.is_empty() {
                self.flush();
            } else if !self.add(after_ns, ns, &changed, &readings, &memory) {
                self.end_chunk();
                // This one tick is too large for a chunk.
                if !self.add(after_ns, ns, &changed, &readings, &memory) {
                    self.chunk = Chunk::default();
                    self.unstored_ticks += 1;
                }
            }
        }
        self.flush();
    }

    fn add(
        &mut self,
        after_ns: u64,
        ns: u64,
        changed: &BTreeMap<u32, Seen>,
        readings: &[(u32, u64)],
        memory: &[MemoryReading],
    ) -> bool {
        let listed = if self.chunk.bytes == 0 { &self.current } else { changed };
        if self.chunk.pending.ticks.is_empty() {
            self.chunk.pending.after_ns = after_ns;
            self.chunk.bytes += RECORD_BYTES;
        }
        self.chunk.add(ns - after_ns, listed, readings, memory, self.room)
    }

    fn total_cost(&self) -> SamplerCost {
        SamplerCost { lost_ticks: self.cost.lost_ticks + self.unstored_ticks, ..self.cost }
    }

    fn flush(&mut self) {
        if !self.chunk.pending.ticks.is_empty() {
            self.send(false);
        }
    }

    fn end_chunk(&mut self) {
        if self.offset > 0 || !self.chunk.pending.ticks.is_empty() {
            self.send(true);
        }
        self.chunk = Chunk::default();
    }

    /// Sends what is pending. After the chunk's last piece, or one that is lost, another chunk begins.
    fn send(&mut self, is_last: bool) {
        let cost = self.total_cost();
        let samples = Samples { cost, ..std::mem::take(&mut self.chunk.pending) };
        let ticks = samples.ticks.len() as u64;
        let mut body = if self.offset == 0 { self.prologue.clone() } else { Vec::new() };
        Record::Samples(samples).append_to(&mut body);
        self.outlet = self.outlet.take().or_else(|| open(&self.target));
        let piece = (self.id, self.offset, is_last);
        let sent = self
            .outlet
            .as_mut()
            .map(|outlet| outlet.send(piece, &body, &|waited| waited < LONGEST_SEND));
        self.offset += body.len();
        self.chunk.bytes = self.offset - self.prologue.len();
        match &sent {
            Some(Ok(())) => self.stored_cost = cost,
            // The trace's own counters have room even when its chunks have none.
            Some(Err(SendError::Refused(refusal))) => self.control.count(refusal.diagnostic, ticks),
            Some(Err(SendError::Broken(_))) | None => {
                self.outlet = None;
                self.unstored_ticks += ticks;
            }
        }
        if is_last || !matches!(sent, Some(Ok(()))) {
            self.chunk = Chunk::default();
            self.offset = 0;
            self.id.sequence += 1;
        }
    }

    fn finish(mut self) {
        let has_untold_loss = SamplerCost { cpu_ns: self.stored_cost.cpu_ns, ..self.total_cost() }
            != self.stored_cost;
        if self.offset > 0 || has_untold_loss {
            self.send(true);
        }
        self.send_counts();
        if let Some(outlet) = &mut self.outlet {
            let _ = outlet.confirm(&|waited| waited < LONGEST_SEND);
            outlet.depart(self.id.process);
        }
    }
}

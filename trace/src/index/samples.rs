//! Joins the chunks of every sampler into one table of stacks, and a list of runs for each thread.

use super::memory_rows::ResidentRow;
use crate::spill::Table;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use nvtx_protocol::frame::ChunkId;
use nvtx_protocol::record::{Head, Record};
use nvtx_protocol::sampling::{
    Function, SampledThread, Sampler, SamplerCost, Samples, Stack, State,
};
use std::collections::BTreeMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A tick stands for the time since the one before, up to this many intervals. Past that, the sampler
/// was held up, and did not see what happened.
const MOST_INTERVALS: u64 = 20;

/// A thread's state and stack, from one tick until its next run.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Run {
    pub first_tick: u32,
    /// Zero if it was not seen.
    pub stack: u32,
    state: u32,
}

impl Run {
    pub fn unsampled(first_tick: u32) -> Self {
        Self { first_tick, stack: 0, state: State::code(None) }
    }

    pub fn since(self, tick: u32) -> Self {
        Self { first_tick: self.first_tick.max(tick), ..self }
    }

    /// `None` while it is not sampled.
    pub fn state(&self) -> Option<State> {
        State::from_code(self.state)
    }
}

#[derive(Default)]
pub struct Ticks {
    /// On the monotonic clock, in order.
    pub times: Vec<u64>,
    /// For each tick, the time that it and all before it stand for.
    pub covered_ns: Vec<u64>,
}

/// How long it took from a tick until one thread's sample was read.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SampleReading {
    pub tick: u32,
    microseconds: u32,
}

impl SampleReading {
    pub fn ns(&self) -> u64 {
        u64::from(self.microseconds) * 1000
    }
}

#[derive(Default)]
pub struct Runs {
    /// The last has no state.
    pub all: Table<Run>,
    /// In order of their ticks, and so of their ends. A thread that stays in one wait needs none.
    pub readings: Table<SampleReading>,
}

impl Runs {
    pub fn first(&self) -> Option<Run> {
        self.all.first()
    }
}

#[derive(Default)]
pub struct ThreadRuns {
    pub about: SampledThread,
    pub runs: Runs,
}

#[derive(Default)]
pub struct SamplerIndex {
    pub head: Head,
    pub sampler: Sampler,
    pub cost: SamplerCost,
    pub ticks: Ticks,
    pub tick_count: u64,
    /// The time in gaps so long that no tick stands for it.
    pub uncovered_ns: u64,
    /// By their process's first time, its pid and their tid.
    pub threads: IndexMap<(u64, u32, u32), ThreadRuns, RandomState>,
    /// By their process's first time and its pid.
    pub memory: HashMap<(u64, u32), Table<ResidentRow>>,
    /// Those that were sampled at the last tick, among others.
    open: Vec<usize>,
}

#[derive(Default)]
pub struct SampleIndex {
    pub functions: IndexSet<Function, RandomState>,
    /// A stack's number is one more than its index, and more than its caller's.
    pub stacks: IndexSet<Stack, RandomState>,
    pub samplers: BTreeMap<u64, SamplerIndex>,
}

/// What a chunk's own numbers stand for.
#[derive(Default)]
struct Numbers {
    threads: Vec<usize>,
    functions: Vec<u32>,
    stacks: Vec<u32>,
}

impl Numbers {
    fn stack(&self, own: u32) -> Option<u32> {
        own.checked_sub(1).map_or(Some(0), |index| self.stacks.get(index as usize).copied())
    }
}

impl ThreadRuns {
    fn set(&mut self, run: Run) {
        self.runs.all.pop_if(|last| last.first_tick == run.first_tick);
        if self.runs.all.last().map_or((0, State::code(None)), |last| (last.stack, last.state))
            != (run.stack, run.state)
        {
            self.runs.all.push(run);
        }
    }
}

impl SamplerIndex {
    fn add_ticks(&mut self, samples: &Samples, numbers: &Numbers) -> Option<()> {
        let (mut ns, longest_ns) =
            (samples.after_ns, self.sampler.interval_ns.saturating_mul(MOST_INTERVALS));
        for tick in &samples.ticks {
            let Ticks { times, covered_ns } = &mut self.ticks;
            let first_tick = u32::try_from(times.len() + 1).ok()? - 1;
            ns = ns
                .checked_add(tick.elapsed_ns)
                .filter(|ns| *ns < 1 << 62 && times.last() <= Some(ns))?;
            times.push(ns);
            self.tick_count += 1;
            self.uncovered_ns =
                self.uncovered_ns.saturating_add(tick.elapsed_ns.saturating_sub(longest_ns));
            covered_ns.push(
                covered_ns
                    .last()
                    .unwrap_or(&0)
                    .saturating_add(tick.elapsed_ns.min(longest_ns))
                    .min(1 << 62),
            );
            for &[thread, code, stack] in tick.changes.as_chunks().0 {
                let (thread, state) =
                    (*numbers.threads.get(thread as usize)?, State::from_code(code));
                self.threads[thread].set(Run {
                    first_tick,
                    state: State::code(state),
                    stack: state.map_or(Some(0), |_| numbers.stack(stack))?,
                });
            }
        }
        Some(())
    }

    /// Call it after [`Self::add_ticks`].
    fn add_readings(&mut self, samples: &Samples, numbers: &Numbers) -> Option<()> {
        let ticks = self.ticks.times.len() - samples.ticks.len()..self.ticks.times.len();
        for &[index, thread, microseconds] in samples.readings.as_chunks().0 {
            let tick = ticks.clone().nth(index as usize)? as u32;
            let thread = &mut self.threads[*numbers.threads.get(thread as usize)?];
            if thread.runs.readings.last().is_some_and(|last| last.tick >= tick) {
                continue;
            }
            thread.runs.readings.push(SampleReading { tick, microseconds });
        }
        Some(())
    }

    /// Call it after [`Self::add_ticks`].
    fn add_memory(&mut self, samples: &Samples, numbers: &Numbers) -> Option<()> {
        let times = &self.ticks.times[self.ticks.times.len() - samples.ticks.len()..];
        for reading in &samples.memory {
            let ns = *times.get(reading.tick as usize)?;
            let about = &self.threads[*numbers.threads.get(reading.thread as usize)?].about;
            let rows = self.memory.entry((about.since_ns, about.pid)).or_default();
            if rows.last().is_none_or(|last| last.ns < ns) {
                rows.push(ResidentRow::new(ns, reading));
            }
        }
        Some(())
    }
}

impl SampleIndex {
    /// A sampler's chunks must come in sequence. `None` if this one stops making sense.
    pub fn add(&mut self, id: ChunkId, head: Head, records: Vec<Record>) -> Option<()> {
        let (own, mut numbers) = (self.samplers.entry(id.process).or_default(), Numbers::default());
        own.head = head;
        let outcome = records.into_iter().try_for_each(|record| {
            let mut samples = match record {
                Record::Samples(samples) => samples,
                Record::Sampler(sampler) => {
                    own.sampler = sampler;
                    return Some(());
                }
                _ => return Some(()),
            };
            for about in samples.threads.drain(..) {
                let entry = own.threads.entry((about.since_ns, about.pid, about.tid));
                numbers.threads.push(entry.index());
                own.open.push(entry.index());
                entry.or_default().about = about;
            }
            numbers.functions.extend(
                samples
                    .functions
                    .drain(..)
                    .map(|function| self.functions.insert_full(function).0 as u32),
            );
            for &Stack { caller, function, line } in &samples.stacks {
                let stack = Stack {
                    caller: numbers.stack(caller)?,
                    function: *numbers.functions.get(function as usize)?,
                    line,
                };
                numbers.stacks.push(self.stacks.insert_full(stack).0 as u32 + 1);
            }
            own.cost = samples.cost;
            own.add_ticks(&samples, &numbers)?;
            own.add_readings(&samples, &numbers)?;
            own.add_memory(&samples, &numbers)
        });
        // The next chunk lists again every thread that goes on.
        let end = Run::unsampled(own.ticks.times.len() as u32);
        own.open.drain(..).for_each(|thread| own.threads[thread].set(end));
        outcome
    }

    /// The threads of each sampled process.
    pub fn processes(
        threads: impl IntoIterator<Item = ThreadRuns>,
    ) -> impl Iterator<Item = Vec<ThreadRuns>> {
        let mut by_process = HashMap::<_, Vec<_>>::default();
        for thread in threads.into_iter().filter(|thread| !thread.runs.all.is_empty()) {
            by_process.entry((thread.about.since_ns, thread.about.pid)).or_default().push(thread);
        }
        BTreeMap::from_iter(by_process).into_values()
    }
}

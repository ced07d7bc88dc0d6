//! Encodes ticks into chunks, each of which defines all that it uses.
//!
//! Stacks are remembered only until the chunk ends, so a program with ever-new ones costs no more
//! memory as it runs on.

use super::symbol_table::NamedFrame;
use foldhash::HashMap;
use nvtx_trace::protocol::memory::MemoryReading;
use nvtx_trace::protocol::sampling::{Function, SampledThread, Samples, Stack, State, Tick};
use std::collections::BTreeMap;
use std::sync::Arc;

/// More than the numbers of any one entry take.
const ENTRY_BYTES: usize = 16;
const READING_BYTES: usize = 11;
const MEMORY_BYTES: usize = 49;

/// A thread as one tick found it.
#[derive(Clone, PartialEq)]
pub struct Seen {
    pub about: Arc<SampledThread>,
    pub state: Option<State>,
    /// The outermost first.
    pub stack: Arc<[NamedFrame]>,
}

/// The numbers that the chunk under way has given out, and the record that it gets next.
#[derive(Default)]
pub struct Chunk {
    threads: HashMap<u32, (Arc<SampledThread>, u32)>,
    threads_listed: u32,
    functions: HashMap<Arc<Function>, u32>,
    stacks: HashMap<Stack, u32>,
    pub pending: Samples,
    /// At least what its ticks and definitions take.
    pub bytes: usize,
}

impl Chunk {
    fn function(&mut self, function: &Arc<Function>) -> u32 {
        if let Some(number) = self.functions.get(function) {
            return *number;
        }
        let Function { name, module, file, scope, .. } = &**function;
        let texts = [name, module].into_iter().chain(file).chain(scope);
        self.bytes += ENTRY_BYTES + texts.map(String::len).sum::<usize>();
        self.pending.functions.push((**function).clone());
        let number = self.functions.len() as u32;
        self.functions.insert(function.clone(), number);
        number
    }

    fn stack(&mut self, frames: &[NamedFrame]) -> u32 {
        frames.iter().fold(0, |caller, (function, line)| {
            let stack = Stack { caller, function: self.function(function), line: *line };
            let next = self.stacks.len() as u32 + 1;
            *self.stacks.entry(stack).or_insert_with(|| {
                self.pending.stacks.push(stack);
                self.bytes += ENTRY_BYTES;
                next
            })
        })
    }

    fn thread(&mut self, number: u32, about: &Arc<SampledThread>) -> u32 {
        if self.threads.get(&number).is_none_or(|(listed, _)| listed != about) {
            self.threads.insert(number, (about.clone(), self.threads_listed));
            self.threads_listed += 1;
            self.pending.threads.push((**about).clone());
            self.bytes += 3 * ENTRY_BYTES + about.name.len() + about.program.len();
        }
        self.threads[&number].1
    }

    /// Adds a tick that lists these threads, if the chunk then has at most `room` bytes. After a
    /// refusal, it must get no more. Each of `readings` is a thread, and how long its reading took.
    pub fn add(
        &mut self,
        elapsed_ns: u64,
        listed: &BTreeMap<u32, Seen>,
        readings: &[(u32, u64)],
        memory: &[MemoryReading],
        room: usize,
    ) -> bool {
        let Samples { threads, functions, stacks, .. } = &self.pending;
        let before = [threads.len(), functions.len(), stacks.len()];
        let mut changes = Vec::new();
        for (number, Seen { about, state, stack }) in listed {
            changes.extend([self.thread(*number, about), State::code(*state), self.stack(stack)]);
        }
        self.bytes += ENTRY_BYTES + 3 * changes.len() + READING_BYTES * readings.len();
        self.bytes += MEMORY_BYTES * memory.len();
        if self.bytes > room {
            self.pending.threads.truncate(before[0]);
            self.pending.functions.truncate(before[1]);
            self.pending.stacks.truncate(before[2]);
            return false;
        }
        let tick = self.pending.ticks.len() as u32;
        for (number, ns) in readings {
            if let Some((_, thread)) = self.threads.get(number) {
                let microseconds = u32::try_from(ns.div_ceil(1000)).unwrap_or(u32::MAX);
                self.pending.readings.extend([tick, *thread, microseconds]);
            }
        }
        for reading in memory {
            if let Some(&(_, thread)) = self.threads.get(&reading.thread) {
                self.pending.memory.push(MemoryReading { tick, thread, ..*reading });
            }
        }
        self.pending.ticks.push(Tick { elapsed_ns, changes });
        true
    }
}

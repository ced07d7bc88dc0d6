//! What the sampler hands to its writer.

use super::frames::Frame;
use nvtx_trace::protocol::memory::MemoryReading;
use nvtx_trace::protocol::sampling::{SampledThread, State};
use std::collections::VecDeque;
use std::sync::Arc;

/// It holds until the thread's next.
pub struct Observation {
    /// Counts the threads that the sampler has seen.
    pub thread: u32,
    pub about: Arc<SampledThread>,
    /// `None` once the thread has ended, or its window is closed.
    pub state: Option<State>,
    /// The outermost first. Empty if it could not be seen.
    pub stack: Arc<[Frame]>,
    /// When the last of it was read. The thread runs on meanwhile, and the sampler may lose its core.
    pub read_ns: u64,
}

pub struct Tick {
    pub ns: u64,
    pub observations: Vec<Observation>,
    /// Their threads are numbered as in an [`Observation`].
    pub memory: Vec<MemoryReading>,
}

/// A tick's number, and an index into its observations.
#[derive(Clone, Copy)]
pub struct Place(u64, usize);

/// The latest ticks. A running thread's stack, and whether it had a core, are known only later.
#[derive(Default)]
pub struct Recent {
    ticks: VecDeque<Tick>,
    released: u64,
}

impl Recent {
    pub fn begin_tick(&mut self, ns: u64) {
        self.ticks.push_back(Tick { ns, observations: Vec::new(), memory: Vec::new() });
    }

    pub fn add(&mut self, observation: Observation) -> Place {
        let last = self.ticks.len() - 1;
        self.ticks[last].observations.push(observation);
        Place(self.released + last as u64, self.ticks[last].observations.len() - 1)
    }

    pub fn add_memory(&mut self, reading: MemoryReading) {
        if let Some(tick) = self.ticks.back_mut() {
            tick.memory.push(reading);
        }
    }

    /// `None` once its tick is released.
    pub fn get(&mut self, Place(tick, index): Place) -> Option<&mut Observation> {
        self.ticks.get_mut(tick.checked_sub(self.released)? as usize)?.observations.get_mut(index)
    }

    pub fn release_before(&mut self, ns: u64) -> Vec<Tick> {
        let count = self.ticks.partition_point(|tick| tick.ns < ns);
        self.released += count as u64;
        self.ticks.drain(..count).collect()
    }
}

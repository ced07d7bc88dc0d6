//! Splits a device's time by what it ran, and measures how long its work waited to start.

use crate::durations::Durations;
use crate::job::GpuClass;
use nvtx_trace::model::Operation;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The parts add up to the time from the start of a device's first operation to the end of its last.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TimeSplit<T> {
    pub compute_ns: T,
    pub exposed_communication_ns: T,
    pub exposed_copy_ns: T,
    pub idle_ns: T,
}

impl<T> TimeSplit<T> {
    pub const NAMES: [&'static str; 4] =
        ["compute", "exposed communication", "exposed copies", "idle"];

    pub fn parts(self) -> [T; 4] {
        [self.compute_ns, self.exposed_communication_ns, self.exposed_copy_ns, self.idle_ns]
    }

    pub fn from_parts(
        [compute_ns, exposed_communication_ns, exposed_copy_ns, idle_ns]: [T; 4],
    ) -> Self {
        Self { compute_ns, exposed_communication_ns, exposed_copy_ns, idle_ns }
    }
}

/// Splits a device's time. It must get the operations in order of start.
#[derive(Clone, Default)]
pub struct Sweep {
    first_ns: Option<u64>,
    /// For each class together with those before it: the time covered, and where that ends.
    covered: [(u64, u64); 3],
}

impl Sweep {
    /// The end of all work so far.
    pub fn busy_until(&self) -> Option<u64> {
        self.first_ns.map(|_| self.covered[2].1)
    }

    pub fn add(&mut self, class: GpuClass, &Operation { start_ns, end_ns, .. }: &Operation) {
        self.first_ns.get_or_insert(start_ns);
        for (total, until) in &mut self.covered[class as usize..] {
            *total += end_ns.saturating_sub(start_ns.max(*until));
            *until = end_ns.max(*until);
        }
    }

    pub fn split(&self) -> Option<[u64; 4]> {
        let [(compute, _), (kernels, _), (busy, last_ns)] = self.covered;
        Some([compute, kernels - compute, busy - kernels, last_ns - self.first_ns? - busy])
    }
}

/// How far the host runs ahead of a device. Each is `None` if no launch was recorded.
#[derive(Default, Serialize)]
pub struct Backlog {
    pub launch_delay_median_ns: Option<f64>,
    pub launch_delay_max_ns: Option<u64>,
    /// At a launch, how many earlier operations had not started.
    pub queue_depth_mean: Option<f64>,
    pub queue_depth_max: Option<u64>,
}

impl Backlog {
    /// Only what holds even if other operations are unknown.
    pub fn without_depth(self) -> Self {
        Self { queue_depth_mean: None, queue_depth_max: None, ..self }
    }
}

/// Measures a device's backlog. It must get the operations in order of launch.
#[derive(Default)]
pub struct BacklogMeter {
    delays: Durations,
    /// The starts of the operations that were launched, and had not started by the last launch.
    waiting: BinaryHeap<Reverse<u64>>,
    depth_sum: u64,
    depth_max: u64,
}

impl BacklogMeter {
    pub fn add(&mut self, operation: &Operation) {
        let Some((launch, delay_ns)) = operation.launch().zip(operation.launch_delay_ns()) else {
            return;
        };
        self.delays.add(delay_ns);
        while self.waiting.peek().is_some_and(|Reverse(start_ns)| *start_ns <= launch.start_ns) {
            self.waiting.pop();
        }
        self.depth_sum += self.waiting.len() as u64;
        self.depth_max = self.depth_max.max(self.waiting.len() as u64);
        self.waiting.push(Reverse(operation.start_ns));
    }

    pub fn finish(mut self) -> Backlog {
        self.delays.summary().map_or(Backlog::default(), |delays| Backlog {
            launch_delay_median_ns: Some(delays.median_ns),
            launch_delay_max_ns: Some(delays.max_ns),
            queue_depth_mean: Some(self.depth_sum as f64 / delays.count as f64),
            queue_depth_max: Some(self.depth_max),
        })
    }
}

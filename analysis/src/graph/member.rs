//! One rank of a graph, and the part of its run that is replayed.

use super::streams;
use crate::job::threads::Thread;
use crate::job::{Rank, Spans};
use nvtx_trace::model::Operation;

/// One rank in a graph.
pub struct Member<'a> {
    pub(super) rank: &'a Rank<'a>,
    pub(super) threads: &'a [Thread],
    /// How far its clock is ahead of the first member's.
    pub(super) offset_ns: i64,
}

/// The part of a run that is replayed.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// The steps after the warm-up, or with no steps, the time in which the GPU is in use.
    Working,
    /// The same steps, or with none, all that was recorded.
    Whole,
}

impl Member<'_> {
    pub fn time(&self, extent: Extent) -> Spans {
        match (&self.rank.steps, extent) {
            (None, Extent::Whole) => self.rank.recorded_time(),
            _ => self.rank.working_time(),
        }
    }

    /// The same as the host's time. Where the GPU's times are meant, it is that of their launches.
    pub fn host_time(&self, extent: Extent) -> Spans {
        let Rank { steps, gpu, .. } = self.rank;
        let is_on_gpu = match steps {
            Some(steps) => steps.is_on_gpu,
            None => extent == Extent::Working && gpu.count() > 0,
        };
        let time = self.time(extent);
        if !is_on_gpu {
            return time;
        }
        let handed_ns = |operation: &Operation| {
            streams::handed_over_ns(self.rank, operation).unwrap_or(operation.start_ns)
        };
        let launch_of = |ns: u64| {
            let next = gpu.operations_by(|operation| operation.start_ns, (ns, u64::MAX)).next();
            let after_all = || gpu.last().map_or(ns, |last| handed_ns(&last) + 1);
            next.map_or_else(after_all, |next| handed_ns(&next).saturating_sub(1))
        };
        // What was launched first need not have begun first.
        let is_all = |from_ns: u64| gpu.span().is_some_and(|span| from_ns <= span.0);
        let launch_begins_ns =
            |first: Operation| first.launch().map_or(first.start_ns, |launch| launch.start_ns);
        let first_ns = gpu.operations().next().map_or(0, launch_begins_ns).saturating_sub(1);
        let launched = |(from_ns, to_ns)| {
            (if is_all(from_ns) { first_ns } else { launch_of(from_ns) }, launch_of(to_ns))
        };
        time.iter().map(launched).collect()
    }

    /// The time of one step, or without steps of all.
    pub fn pace_ns(&self, extent: Extent) -> f64 {
        let steps = self.rank.steps.as_ref().map_or(1, |steps| steps.steady_count());
        self.time(extent).total_ns() as f64 / steps as f64
    }
}

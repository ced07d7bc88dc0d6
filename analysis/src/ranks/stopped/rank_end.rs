//! One rank at the end of the trace, on the clock of its job.

use super::super::last_seen::LastSeen;
use super::super::last_stack::Doing;
use nvtx_trace::model::Ending;

/// One command that kills a whole job reaches all of its ranks in this time.
pub(super) const SAME_KILL_NS: f64 = 0.2e9;

#[derive(Clone, Copy)]
pub struct RankEnd<'a> {
    pub rank: u32,
    pub seen: &'a LastSeen,
    /// Where its times are zero on the job's clock.
    pub start_ns: f64,
    /// A signal has stopped it. Only its host can tell, and only while it lives.
    pub is_halted: bool,
}

impl<'a> RankEnd<'a> {
    pub fn new(rank: u32, seen: &'a LastSeen, start_ns: f64) -> Self {
        Self { rank, seen, start_ns, is_halted: false }
    }

    pub(super) fn last_event_ns(&self) -> f64 {
        self.start_ns + self.seen.last_event_ns as f64
    }

    pub(super) fn until_ns(&self) -> f64 {
        self.start_ns + self.seen.until_ns as f64
    }

    /// Whether it ended by itself, and not by a signal to the whole job at that time.
    pub(super) fn has_ended_before(&self, ns: f64) -> bool {
        self.seen.ending != Ending::Running && self.until_ns() + SAME_KILL_NS < ns
    }

    /// A thread may work on after its last event, until it comes to the call in which it stays.
    pub(super) fn last_progress_ns(&self) -> f64 {
        let stack = self.seen.stack.as_ref();
        let stuck =
            stack.filter(|stack| [Doing::Communicates, Doing::Locked].contains(&stack.doing));
        self.last_event_ns().max(self.start_ns + stuck.map_or(0.0, |stack| stack.since_ns as f64))
    }
}

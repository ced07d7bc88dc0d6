//! Which threads a profile is of.

use super::sampled::States;
use super::user_code::UserStack;
use itertools::Itertools;
use nvtx_settings::selector::Selector;
use nvtx_trace::model::Trace;
use nvtx_trace::protocol::sampling::State;

/// An idle pool's thread may wake for this share of its time.
const MOST_BUSY_IF_IDLE: f64 = 0.02;

/// With no ranks or no names, any will do.
#[derive(Default)]
pub struct ThreadChoice {
    pub ranks: Vec<u32>,
    /// Each matches a thread's name or its id.
    pub names: Vec<Selector>,
    pub without_idle: bool,
}

/// Whether a thread hardly ever runs, and is never in the user's code.
fn is_idle(trace: &Trace, thread: usize) -> bool {
    let samples = trace.samples();
    let stretches = || samples.between(thread, 0, u64::MAX);
    let mut states = States::default();
    stretches().for_each(|stretch| states.add(stretch.state, stretch.ns));
    let busy = [State::Running, State::Runnable, State::Gil, State::Gpu];
    let mut stacks = stretches().map(|stretch| stretch.stack).unique();
    busy.map(|state| states.share(state)).iter().sum::<f64>() < MOST_BUSY_IF_IDLE
        && stacks.all(|stack| UserStack::of(samples, stack).is_none())
}

impl ThreadChoice {
    fn is_meant(&self, trace: &Trace, thread: usize) -> bool {
        let group = &trace.track_groups[thread];
        let rank = trace.process_of(thread).rank;
        let is_named = |selector: &Selector| {
            selector.matches(&group.tid.to_string(), "")
                || group.name.as_ref().is_some_and(|name| selector.matches(name, ""))
        };
        (self.ranks.is_empty() || rank.is_some_and(|rank| self.ranks.contains(&rank)))
            && (self.names.is_empty() || self.names.iter().any(is_named))
    }

    /// The sampled threads that are chosen, in order, and how many were left out as idle. If all are
    /// idle, none is left out.
    pub fn apply(&self, trace: &Trace) -> (Vec<usize>, usize) {
        let sampled = trace.samples().threads.iter().map(|samples| samples.thread).dedup();
        let meant = sampled.filter(|thread| self.is_meant(trace, *thread));
        let (idle, others): (Vec<_>, Vec<_>) =
            meant.partition(|thread| self.without_idle && is_idle(trace, *thread));
        if others.is_empty() { (idle, 0) } else { (others, idle.len()) }
    }
}

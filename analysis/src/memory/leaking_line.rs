//! The line that the sampler sees in the middle of taking memory.

use super::rises::CONTRAST;
use crate::job::Span;
use crate::stacks::user_code::UserStack;
use crate::stacks::{Place, heaviest};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::{ThreadSamples, Trace};
use nvtx_trace::protocol::sampling::State;

const FEWEST_HITS: usize = 2;

/// A line that was seen in the middle of the rises.
pub struct Line {
    pub thread: usize,
    pub place: Place,
    /// The times of those samples.
    pub hits: Vec<u64>,
    pub score: f64,
}

/// `between` has the times that end one rise and begin the next, with the smaller of the two.
pub fn line_of(
    trace: &Trace,
    own: &ThreadSamples,
    between: &HashMap<u64, u64>,
    span: Span,
) -> Option<Line> {
    let samples = trace.samples();
    let mut lines = HashMap::default();
    let mut looks = HashMap::<Option<(u32, u32)>, usize>::default();
    let mut hits = Vec::new();
    for stretch in own.stretches(own.ticks_in(span.0, span.1)) {
        let divided = || UserStack::of(samples, stretch.stack).map(|own| (own.function, own.line));
        let line = *lines.entry(stretch.stack).or_insert_with(divided);
        *looks.entry(line).or_default() += stretch.ticks.len();
        let runs = [State::Running, State::Runnable].contains(&stretch.state);
        for ns in stretch.ticks.map(|tick| own.time_ns(tick)) {
            hits.extend(between.get(&ns).map(|bytes| (line, runs, stretch.stack, ns, *bytes)));
        }
    }
    let running = || hits.iter().filter(|(_, runs, ..)| *runs);
    let (line, bytes) =
        heaviest(running().filter_map(|(line, .., bytes)| Some(((*line)?, *bytes))))?;
    let own_hits = running().filter(|(other, ..)| *other == Some(line)).collect_vec();
    let own_looks = looks[&Some(line)];
    let other_hits = hits.iter().filter(|(other, ..)| *other != Some(line)).count();
    let other_looks = looks.values().sum::<usize>() - own_looks;
    let rate = own_hits.len() as f64 / own_looks as f64;
    let stands_out = rate >= CONTRAST * other_hits as f64 / other_looks.max(1) as f64
        && 2 * bytes > between.values().sum();
    let stacks = own_hits
        .iter()
        .filter_map(|(_, _, stack, _, bytes)| Some((UserStack::of(samples, *stack)?, *bytes)));
    (stands_out && own_hits.len() >= FEWEST_HITS).then(|| Line {
        thread: own.thread,
        place: Place::in_function(samples, line.0, &stacks.collect_vec()),
        hits: own_hits.iter().map(|(.., ns, _)| *ns).collect(),
        score: rate * bytes as f64,
    })
}

//! Chooses the chunks that a walk must decode.

use super::process::Process;
use super::trace::{Chunk, Trace};
use foldhash::{HashMap, HashSet};
use std::ops::Range;

/// A picture waits for no more bytes than this to show the start/end ranges that began earlier, and
/// for as many to show the unfinished ranges.
const MOST_EXTRA_BYTES: u64 = 16 << 20;

/// A chunk on a walk's way.
#[derive(Clone, Copy)]
pub struct Stop<'a> {
    pub chunk: &'a Chunk,
    pub is_decoded: bool,
}

impl<'a> Stop<'a> {
    pub fn decoded(chunk: &'a Chunk) -> Self {
        Self { chunk, is_decoded: true }
    }

    pub fn bytes(&self) -> u64 {
        if self.is_decoded { self.chunk.bytes() } else { 0 }
    }
}

/// All chunks in order, of which only some may be decoded.
pub struct Route<'a> {
    pub stops: Vec<Stop<'a>>,
    /// By process, whether all of its starts and ends are in decoded chunks.
    pub has_all_starts: Vec<bool>,
}

fn has_starts_or_ends(chunk: &Chunk) -> bool {
    chunk.contents.has_starts || chunk.contents.has_ends
}

/// The indices of the chunks that are their thread's last, and leave ranges open.
fn last_with_open_ranges(trace: &Trace) -> Vec<usize> {
    let last: HashMap<_, _> = trace.chunks.iter().map(|chunk| chunk.thread).zip(0..).collect();
    last.into_values().filter(|at: &usize| !trace.chunks[*at].open.is_empty()).collect()
}

impl<'a> Route<'a> {
    /// Gives all events that start in `window`, and the unfinished ranges and the warnings about
    /// them as the whole trace would.
    pub fn of_starts_in(trace: &'a Trace, window: &Range<u64>) -> Self {
        let is_whole = trace.chunks.iter().all(|chunk| chunk.overlaps(window));
        // Which starts and ends lack their partner shows only when all are seen.
        let is_unsure = |one: &Process| is_whole || trace.lost_events || !one.are_starts_matched;
        let has_all_starts = trace.processes.iter().map(is_unsure).collect();
        let mut route = Self { stops: Vec::new(), has_all_starts };
        let open = trace.chunks.iter().flat_map(|chunk| &chunk.open);
        // A range's self time needs every chunk through which it lasts.
        let inside: HashSet<u64> =
            open.filter(|push| window.contains(&push.start_ns)).map(|push| push.id).collect();
        let mut last_of_thread = HashMap::<usize, usize>::default();
        for (index, chunk) in trace.chunks.iter().enumerate() {
            let before = last_of_thread.insert(chunk.thread, index).map(|at| &mut route.stops[at]);
            let next_sequence = before.as_ref().map_or(0, |one| one.chunk.sequence.wrapping_add(1));
            let left_open = before.iter().flat_map(|one| &one.chunk.open).map(|push| &push.id);
            let continues_all = left_open.eq(&chunk.carried_ids);
            // Those that it does not continue are unfinished.
            before.into_iter().for_each(|before| before.is_decoded |= !continues_all);
            let is_wanted =
                chunk.overlaps(window) || chunk.carried_ids.iter().any(|id| inside.contains(id));
            let is_decoded = is_wanted && chunk.contents.has_events
                || next_sequence != chunk.sequence
                || !continues_all
                || chunk.contents.has_resources
                || route.needs_starts_of(trace, chunk);
            route.stops.push(Stop { chunk, is_decoded });
        }
        last_with_open_ranges(trace).into_iter().for_each(|at| route.stops[at].is_decoded = true);
        route.add_starts();
        route
    }

    /// Gives all push/pop ranges and marks that show in `window`, without their self times.
    pub fn of_picture(trace: &'a Trace, window: &Range<u64>) -> Self {
        let with_starts = trace.chunks.iter().filter(|chunk| has_starts_or_ends(chunk));
        let are_few = with_starts.map(Chunk::bytes).sum::<u64>() <= MOST_EXTRA_BYTES;
        let mut route =
            Self { stops: Vec::new(), has_all_starts: vec![are_few; trace.processes.len()] };
        let (mut shown, mut open) = (HashSet::default(), HashSet::default());
        for chunk in &trace.chunks {
            open.clear();
            open.extend(chunk.open.iter().map(|push| push.id));
            if chunk.span.0 < window.end && !window.is_empty() {
                shown.extend(open.iter().copied());
            }
            let ended = chunk.carried_ids.iter().filter(|id| !open.contains(*id));
            let is_decoded = chunk.overlaps(window) && chunk.contents.has_events
                || chunk.span.0 >= window.end && { ended }.any(|id| shown.contains(id))
                || route.needs_starts_of(trace, chunk);
            route.stops.push(Stop { chunk, is_decoded });
        }
        let unfinished = last_with_open_ranges(trace);
        if unfinished.iter().map(|at| trace.chunks[*at].bytes()).sum::<u64>() <= MOST_EXTRA_BYTES {
            unfinished.into_iter().for_each(|at| route.stops[at].is_decoded = true);
        }
        route.add_starts();
        route
    }

    fn needs_starts_of(&self, trace: &Trace, chunk: &Chunk) -> bool {
        has_starts_or_ends(chunk) && self.has_all_starts[trace.track_groups[chunk.thread].process]
    }

    /// Adds the chunks in which the continued ranges began. Only those have their payloads.
    fn add_starts(&mut self) {
        let decoded = self.stops.iter().filter(|stop| stop.is_decoded);
        let mut wanted: HashSet<u64> =
            decoded.flat_map(|stop| &stop.chunk.carried_ids).copied().collect();
        for stop in &mut self.stops {
            for push in &stop.chunk.open {
                stop.is_decoded |= wanted.remove(&push.id);
            }
        }
    }
}

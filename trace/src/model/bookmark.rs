//! Walks a growing trace a part at a time, so that each opening decodes only what is new.

use super::ending::Ending;
use super::route::Stop;
use super::stitch::Stitcher;
use super::trace::Chunk;
use super::walk::keep_all;
use super::walk_result::WalkResult;
use super::{Plan, Trace, Visitor};
use crate::index::ThreadKey;
use crate::progress::Progress;
use foldhash::HashMap;
use std::sync::Arc;

/// A stream brings a thread's clock pairs at most this late.
const LAG_NS: u64 = 500_000_000;

/// How far the openings so far were walked for good.
pub struct Bookmark {
    stitcher: Stitcher,
    /// For each thread, the chunk after those, and how many bytes they have.
    reached: HashMap<ThreadKey, (u32, u64)>,
    threads: Vec<ThreadKey>,
    processes: Vec<u64>,
    domains: Vec<Arc<str>>,
    start_unix_ns: u64,
}

impl Bookmark {
    pub fn new(trace: &Trace) -> Self {
        Self {
            stitcher: Stitcher::new(trace),
            reached: HashMap::default(),
            threads: (0..trace.track_groups.len()).map(|thread| trace.thread_key(thread)).collect(),
            processes: trace.processes.iter().map(|process| process.id).collect(),
            domains: trace.domains.clone(),
            start_unix_ns: trace.start_unix_ns,
        }
    }

    fn has_passed(&self, trace: &Trace, chunk: &Chunk) -> bool {
        self.reached
            .get(&trace.thread_key(chunk.thread))
            .is_some_and(|(next, _)| chunk.sequence < *next)
    }

    /// Moves to a later opening, and returns each earlier thread's index there. `None` if that does
    /// not continue the earlier ones, or a ring has overwritten an eighth of what was walked.
    pub fn move_to(&mut self, trace: &Trace) -> Option<Vec<usize>> {
        let new = Self::new(trace);
        let walked: u64 = self.reached.values().map(|(_, bytes)| bytes).sum();
        let left: u64 = trace
            .chunks
            .iter()
            .filter(|chunk| self.has_passed(trace, chunk))
            .map(Chunk::bytes)
            .sum();
        (new.start_unix_ns == self.start_unix_ns
            && new.domains.starts_with(&self.domains)
            && (walked - walked / 8..=walked).contains(&left))
        .then_some(())?;
        fn indices<T: Eq + std::hash::Hash>(old: &[T], new: &[T]) -> Option<Vec<usize>> {
            let places: HashMap<_, _> = new.iter().zip(0..).collect();
            old.iter().map(|key| places.get(key).copied()).collect()
        }
        let threads = indices(&self.threads, &new.threads)?;
        self.stitcher.renumber(&threads, &indices(&self.processes, &new.processes)?);
        (self.threads, self.processes, self.domains) = (new.threads, new.processes, new.domains);
        Some(threads)
    }

    /// Passes the chunks whose events and times can no longer change.
    pub fn walk_settled<V: Visitor>(
        &mut self,
        trace: &Trace,
        make: impl Fn() -> V,
        progress: &dyn Progress,
    ) -> Vec<V> {
        let last: HashMap<_, _> =
            trace.chunks.iter().map(|chunk| (chunk.thread, chunk.sequence)).collect();
        let is_settled = |chunk: &&Chunk| {
            let process = trace.process_of(chunk.thread);
            let until_ns = process.clock.settled_ns().min(process.until_ns.saturating_sub(LAG_NS));
            process.ending != Ending::Running && process.is_known_to_have_ended()
                || chunk.sequence < last[&chunk.thread] && chunk.span.1 < until_ns
        };
        let chunks = Vec::from_iter(
            trace
                .chunks
                .iter()
                .filter(|chunk| !self.has_passed(trace, chunk))
                .filter(is_settled)
                .map(Stop::decoded),
        );
        let (plan, mut visitors) = (Plan::default(), Plan::default().visitors(make));
        let Ok(()) = trace.decode_all(
            &chunks,
            plan,
            &mut self.stitcher,
            &mut visitors,
            &mut keep_all,
            progress,
        );
        for Stop { chunk, .. } in chunks {
            let (next, bytes) = self.reached.entry(trace.thread_key(chunk.thread)).or_default();
            (*next, *bytes) = (chunk.sequence.saturating_add(1), *bytes + chunk.bytes());
        }
        visitors
    }

    /// Hands out all other events, as they are for now.
    pub fn walk_rest<V: Visitor>(
        &self,
        trace: &Trace,
        make: impl Fn() -> V,
        progress: &dyn Progress,
    ) -> (Vec<V>, WalkResult) {
        let chunks = Vec::from_iter(
            trace.chunks.iter().filter(|chunk| !self.has_passed(trace, chunk)).map(Stop::decoded),
        );
        let (plan, mut visitors, mut stitcher) =
            (Plan::default(), Plan::default().visitors(make), self.stitcher.clone());
        let Ok(()) =
            trace.decode_all(&chunks, plan, &mut stitcher, &mut visitors, &mut keep_all, progress);
        let Ok(walk_result) = trace.finish_walk(stitcher, &mut visitors, &mut keep_all);
        (visitors, walk_result)
    }
}

//! Hands every event of a trace to visitors, one for each core.
//!
//! Chunks go in time order, a batch at a time. Each visitor takes a share of the batch, and
//! then the last one gets the ranges that crossed chunks. So memory does not grow with the trace.

use super::decode::{ChunkBoundary, decode_chunk};
use super::route::{Route, Stop};
use super::stitch::Stitcher;
use super::trace::Chunk;
use super::walk_result::WalkResult;
use super::{Trace, Visitor};
use crate::input::{Part, append_range};
use crate::progress::Progress;
use nvtx_protocol::frame::ChunkId;
use rayon::prelude::*;
use std::convert::Infallible;

/// The `drain` of a walk whose visitors keep what they gather until its end.
pub(super) fn keep_all<V>(_: &mut [V]) -> Result<(), Infallible> {
    Ok(())
}

/// How a walk splits its work.
#[derive(Clone, Copy)]
pub struct Plan {
    pub workers: usize,
    /// Bytes of trace that each worker gets in one batch.
    pub share_bytes: u64,
}

impl Default for Plan {
    fn default() -> Self {
        Self { workers: rayon::current_num_threads().min(16), share_bytes: 4 << 20 }
    }
}

impl Plan {
    /// One for each worker, and the last for what crosses chunks.
    pub(super) fn visitors<V>(self, make: impl Fn() -> V) -> Vec<V> {
        std::iter::repeat_with(make).take(self.workers + 1).collect()
    }
}

impl Trace {
    /// Returns the visitors, to be merged.
    pub fn walk<V: Visitor>(
        &self,
        make: impl Fn() -> V,
        progress: &dyn Progress,
    ) -> (Vec<V>, WalkResult) {
        let Ok(walked) = self.walk_in_batches(Plan::default(), make, keep_all, progress);
        walked
    }

    /// Like [`Self::walk`], but calls `drain` after each batch, which may empty the visitors.
    pub fn walk_in_batches<V: Visitor, E>(
        &self,
        plan: Plan,
        make: impl Fn() -> V,
        mut drain: impl FnMut(&mut [V]) -> Result<(), E>,
        progress: &dyn Progress,
    ) -> Result<(Vec<V>, WalkResult), E> {
        let visitors = plan.visitors(make);
        let route = Route::of_starts_in(self, &visitors[0].window());
        self.walk_route(&route, &visitors[0].window(), plan, visitors, &mut drain, progress)
    }

    /// The start/end ranges that begin in `window` get their ends, wherever those are.
    pub(super) fn walk_route<V: Visitor, E>(
        &self,
        route: &Route,
        window: &std::ops::Range<u64>,
        plan: Plan,
        mut visitors: Vec<V>,
        drain: &mut impl FnMut(&mut [V]) -> Result<(), E>,
        progress: &dyn Progress,
    ) -> Result<(Vec<V>, WalkResult), E> {
        let mut stitcher = Stitcher::new(self);
        self.decode_all(&route.stops, plan, &mut stitcher, &mut visitors, drain, progress)?;
        stitcher.keep_starts_in(window, &route.has_all_starts);
        self.find_ends(route, window.start, plan, &mut stitcher, &mut visitors[plan.workers]);
        self.finish_walk(stitcher, &mut visitors, drain).map(|walk_result| (visitors, walk_result))
    }

    pub(super) fn decode_all<V: Visitor, E>(
        &self,
        mut rest: &[Stop],
        plan: Plan,
        stitcher: &mut Stitcher,
        visitors: &mut [V],
        drain: &mut impl FnMut(&mut [V]) -> Result<(), E>,
        progress: &dyn Progress,
    ) -> Result<(), E> {
        progress.begin("reading", rest.iter().map(Stop::bytes).sum());
        let mut bodies = vec![Vec::new(); plan.workers];
        while !rest.is_empty() {
            let shares =
                Vec::from_iter((0..plan.workers).map(|_| take_share(&mut rest, plan.share_bytes)));
            let (workers, last) = visitors.split_at_mut(plan.workers);
            let decode_share = |((visitor, body), share): ((&mut V, &mut Vec<u8>), &&[Stop])| {
                let decode = |stop: &Stop| {
                    stop.is_decoded.then(|| self.decode_chunk(stop.chunk, body, visitor))
                };
                Vec::from_iter(share.iter().map(decode))
            };
            let boundaries: Vec<_> =
                workers.par_iter_mut().zip(&mut bodies).zip(&shares).map(decode_share).collect();
            for (stop, boundary) in
                shares.into_iter().flatten().zip(boundaries.into_iter().flatten())
            {
                match boundary {
                    Some(boundary) => stitcher.add(self, stop.chunk, boundary, &mut last[0]),
                    None => stitcher.skip(stop.chunk, &mut last[0]),
                }
                progress.advance(stop.bytes());
            }
            if !rest.is_empty() {
                drain(visitors).inspect_err(|_| progress.end())?;
            }
        }
        progress.end();
        Ok(())
    }

    /// Searches the chunks that were not decoded for the ends that are still awaited. It tries those
    /// before `from_ns` last: only a clock that differs between threads puts an end there.
    fn find_ends(
        &self,
        route: &Route,
        from_ns: u64,
        plan: Plan,
        stitcher: &mut Stitcher,
        visitor: &mut impl Visitor,
    ) {
        let skipped = route.stops.iter().filter(|stop| !stop.is_decoded).map(|stop| stop.chunk);
        let mut chunks = Vec::from_iter(skipped.filter(|chunk| chunk.contents.has_ends));
        chunks.sort_by_key(|chunk| chunk.span.1 < from_ns);
        let process_of = |chunk: &Chunk| self.track_groups[chunk.thread].process;
        for batch in chunks.chunks(4 * plan.workers) {
            let awaited = stitcher.processes_with_starts();
            let ends: Vec<_> = (batch.par_iter())
                .filter(|chunk| awaited.contains(&process_of(chunk)))
                .map_init(Vec::new, |body, chunk| {
                    (chunk, self.decode_chunk(chunk, body, &mut ()).ends)
                })
                .collect();
            for (chunk, ends) in ends {
                stitcher.add_awaited_ends(process_of(chunk), chunk.thread, ends, visitor);
            }
        }
    }

    /// Hands out the ranges that never end, and the tables.
    pub(super) fn finish_walk<V: Visitor, E>(
        &self,
        stitcher: Stitcher,
        visitors: &mut [V],
        drain: &mut impl FnMut(&mut [V]) -> Result<(), E>,
    ) -> Result<WalkResult, E> {
        let walk_result = stitcher.finish(self, &mut visitors[visitors.len() - 1]);
        let has_events = |thread: usize| {
            self.track_groups[thread].events > 0
                || self.track_groups[thread].tid == self.process_of(thread).pid
        };
        self.tables.deliver(self.chunk_ids, has_events, visitors, drain)?;
        drain(visitors).map(|()| walk_result)
    }

    /// Returns false if it is damaged, and `body` then has the pieces before the damage. It leaves
    /// `body` empty if the file was truncated since it was opened, or a ring has turned.
    pub(super) fn read_body(&self, id: ChunkId, parts: &[Part], body: &mut Vec<u8>) -> bool {
        // What is there is overwritten, which spares clearing it.
        body.resize(parts.iter().map(|part| part.length as usize).sum(), 0);
        let mut at = 0;
        for part in parts {
            let bytes = &mut body[at..][..part.length as usize];
            if part.read(bytes, &self.sources).is_err() || !part.is_still_of(id, &self.sources) {
                body.clear();
                break;
            }
            if part.unchecked.is_some_and(|seal| !seal.matches(bytes)) {
                body.truncate(at);
                return false;
            }
            at += bytes.len();
        }
        true
    }

    /// Reads a body that has all of the chunk's records, and its events only if that is as quick.
    pub(super) fn read_records(&self, chunk: &Chunk, body: &mut Vec<u8>) {
        let is_steady = |part: &Part| !self.sources[part.source as usize].is_turning;
        match chunk.records.as_ref().filter(|_| chunk.parts.iter().all(is_steady)) {
            Some(extents) => {
                body.clear();
                let mut ranges = extents.iter().map(|extent| extent.range());
                ranges.try_for_each(|range| append_range(&chunk.parts, range, body, &self.sources));
            }
            None => _ = self.read_body(self.chunk_id(chunk), &chunk.parts, body),
        }
    }

    pub(super) fn decode_chunk(
        &self,
        chunk: &Chunk,
        body: &mut Vec<u8>,
        visitor: &mut impl Visitor,
    ) -> ChunkBoundary {
        let is_damaged = !self.read_body(self.chunk_id(chunk), &chunk.parts, body);
        ChunkBoundary {
            is_damaged,
            is_lost: body.is_empty(),
            ..decode_chunk(self, chunk, body, visitor)
        }
    }
}

fn take_share<'a, 'b>(rest: &mut &'a [Stop<'b>], share_bytes: u64) -> &'a [Stop<'b>] {
    let mut bytes = 0;
    let has_room = |stop: &&Stop| {
        bytes += stop.bytes();
        bytes - stop.bytes() < share_bytes
    };
    let (share, later) = rest.split_at(rest.iter().take_while(has_room).count());
    *rest = later;
    share
}

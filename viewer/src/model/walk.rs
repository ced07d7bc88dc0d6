//! Hands every event of a trace to visitors, one for each core.
//!
//! Chunks go in time order, a batch at a time. Each visitor takes a share of the batch, and
//! then the last one gets the ranges that crossed chunks. So memory does not grow with the trace.

use super::replay::{Leftovers, replay};
use super::stitch::Stitcher;
use super::{Chunk, Site, Trace, Visitor, Warning};
use crate::meter::Meter;
use rayon::prelude::*;
use std::convert::Infallible;

pub struct Unfinished {
    pub site: Site,
    pub start_ns: u64,
}

/// What only a whole walk can know.
pub struct Findings {
    /// All of the trace's warnings, those found on opening included.
    pub warnings: Vec<Warning>,
    /// By thread, outermost first; then the start/end ranges.
    pub unfinished: Vec<Unfinished>,
}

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

impl Trace {
    /// Returns the visitors, to be merged.
    pub fn walk<V: Visitor>(&self, make: impl Fn() -> V, meter: &dyn Meter) -> (Vec<V>, Findings) {
        let Ok(walked) =
            self.walk_in_batches(Plan::default(), make, |_| Ok::<_, Infallible>(()), meter);
        walked
    }

    /// As [`Self::walk`], and `drain` may empty the visitors after each batch.
    pub fn walk_in_batches<V: Visitor, E>(
        &self,
        plan: Plan,
        make: impl Fn() -> V,
        mut drain: impl FnMut(&mut [V]) -> Result<(), E>,
        meter: &dyn Meter,
    ) -> Result<(Vec<V>, Findings), E> {
        let mut visitors: Vec<V> = std::iter::repeat_with(make).take(plan.workers + 1).collect();
        let (mut stitcher, mut rest) = (Stitcher::new(self), &self.chunks[..]);
        meter.begin("reading", self.chunks.iter().map(Chunk::bytes).sum());
        loop {
            let shares: Vec<&[Chunk]> =
                (0..plan.workers).map(|_| take_share(&mut rest, plan.share_bytes)).collect();
            let (workers, last) = visitors.split_at_mut(plan.workers);
            let replay_share = |(visitor, share): (&mut V, &&[Chunk])| {
                let mut body = Vec::new();
                let replayed = share.iter().map(|chunk| self.replay(chunk, &mut body, visitor));
                replayed.collect::<Vec<_>>()
            };
            let leftovers: Vec<_> = workers.par_iter_mut().zip(&shares).map(replay_share).collect();
            for (chunk, leftovers) in
                shares.into_iter().flatten().zip(leftovers.into_iter().flatten())
            {
                stitcher.add(chunk, leftovers, &mut last[0]);
                meter.advance(chunk.bytes());
            }
            if rest.is_empty() {
                let findings = stitcher.finish(&mut last[0]);
                meter.end();
                self.tables.deliver(&mut visitors, &mut drain)?;
                return drain(&mut visitors).map(|()| (visitors, findings));
            }
            drain(&mut visitors).inspect_err(|_| meter.end())?;
        }
    }

    pub(super) fn replay(
        &self,
        chunk: &Chunk,
        body: &mut Vec<u8>,
        visitor: &mut impl Visitor,
    ) -> Leftovers {
        body.clear();
        // The file can only have changed if it was truncated since it was opened.
        if chunk.parts.iter().any(|part| part.append_to(body, &self.sources).is_err()) {
            body.clear();
        }
        replay(self, chunk.thread, body, visitor)
    }
}

fn take_share<'a>(rest: &mut &'a [Chunk], share_bytes: u64) -> &'a [Chunk] {
    let mut bytes = 0;
    let has_room = |chunk: &&Chunk| {
        bytes += chunk.bytes();
        bytes - chunk.bytes() < share_bytes
    };
    let (share, later) = rest.split_at(rest.iter().take_while(has_room).count());
    *rest = later;
    share
}

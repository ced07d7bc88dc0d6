//! How one name's durations are spread, and how they change over time.

use super::packing::Unpacker;
use super::{Located, Timeline};
use rayon::prelude::*;
use std::ops::Range;

const DURATION_BINS: usize = 48;
const TIME_BINS: usize = 240;
/// Durations that span more than this factor are binned by their logarithm.
const LINEAR_SPREAD: u64 = 20;

#[derive(Clone, Copy, Default)]
pub struct Bin {
    pub count: u64,
    pub total_ns: u128,
    pub longest: Option<Located>,
}

impl Bin {
    #[inline(always)]
    fn absorb(&mut self, count: u64, total_ns: u128, longest: Option<Located>) {
        (self.count, self.total_ns) = (self.count + count, self.total_ns + total_ns);
        if longest.map(|found| found.span.duration) > self.longest.map(|found| found.span.duration)
        {
            self.longest = longest;
        }
    }
}

pub struct Profile {
    /// The lower edge of each bin by duration, and then the longest duration.
    pub edges: Vec<u64>,
    pub by_duration: Vec<Bin>,
    /// Equal parts of the timeline's span.
    pub by_time: Vec<Bin>,
}

/// The lower edges of the bins for durations from `least` to `most`.
pub fn duration_edges(least: u64, most: u64) -> Vec<u64> {
    let edge = |bin: usize| {
        let (share, floor) = (bin as f64 / DURATION_BINS as f64, least.max(1) as f64);
        match most / LINEAR_SPREAD > least {
            true if bin > 0 => (floor * (most as f64 / floor).powf(share)) as u64,
            _ => least + ((most - least) as f64 * share) as u64,
        }
    };
    let mut edges: Vec<u64> = (0..DURATION_BINS).map(edge).collect();
    edges.dedup();
    edges
}

impl Timeline {
    fn fold_wanted<T: Send>(
        &self,
        (wanted, tracks, starts): (&[bool], &[bool], &Range<u64>),
        start: impl Fn() -> T + Sync + Send,
        add: impl Fn(&mut T, Located) + Sync + Send,
    ) -> Vec<T> {
        let fold = |mut sum: T, (track, row, found): (usize, usize, &super::Row)| {
            let mut unpacker = Unpacker::new(&self.stores);
            let blocks = found.blocks_from(starts.start);
            let inside = blocks.take_while(|block| block.summary.start < starts.end);
            for block in inside.filter(|block| block.may_hold(wanted)) {
                block.unpack(&mut unpacker, |span| {
                    if wanted[span.label as usize] && starts.contains(&span.start) {
                        add(&mut sum, Located { track, row, span });
                    }
                });
            }
            sum
        };

        self.all_rows().filter(|(track, ..)| tracks[*track]).fold(start, fold).collect()
    }

    /// `None` if no span that begins within `starts` on a wanted track has a wanted label.
    pub fn profile(&self, wanted: &[bool], tracks: &[bool], starts: Range<u64>) -> Option<Profile> {
        let widen = |bounds: &mut (u64, u64), found: Located| {
            *bounds = (bounds.0.min(found.span.duration), bounds.1.max(found.span.duration))
        };
        let bounds = self.fold_wanted((wanted, tracks, &starts), || (u64::MAX, 0), widen);
        let (least, most) = bounds
            .into_iter()
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .filter(|(least, most)| least <= most)?;

        let mut edges = duration_edges(least, most);
        let time_per_bin = (self.span.1 - self.span.0) / TIME_BINS as u64 + 1;
        let empty = || vec![Bin::default(); edges.len() + TIME_BINS];
        let add = |bins: &mut Vec<Bin>, found: Located| {
            let by_duration = edges.partition_point(|edge| *edge <= found.span.duration).max(1) - 1;
            for bin in [
                by_duration,
                edges.len() + ((found.span.start - self.span.0) / time_per_bin) as usize,
            ] {
                bins[bin].absorb(1, found.span.duration.into(), Some(found));
            }
        };
        let mut by_duration = empty();
        for part in self.fold_wanted((wanted, tracks, &starts), empty, add) {
            by_duration
                .iter_mut()
                .zip(part)
                .for_each(|(bin, more)| bin.absorb(more.count, more.total_ns, more.longest));
        }
        let by_time = by_duration.split_off(edges.len());
        edges.push(most);
        Some(Profile { edges, by_duration, by_time })
    }
}

//! The time that a file covers, and whether its events at time zero belong to it.
//!
//! CUPTI and PyTorch write a zero where they have lost an event's time. But zero is also where many
//! files begin, so only the rest of the file can tell.

use super::gpu_work::GpuWork;
use super::slice::UNFINISHED;

/// If all else is later than this, an event at time zero was not timed.
const FAR_FROM_ZERO_NS: i64 = 1_000_000_000_000;

#[derive(Default)]
pub struct Span {
    sure: Option<(i64, i64)>,
    /// How many events are in doubt.
    doubtful: u64,
    /// The last of their ends.
    doubtful_end_ns: i64,
}

pub struct Settled {
    pub origin_ns: i64,
    /// The last time of a slice or an edge.
    pub last_ns: i64,
    /// How many events were not timed. Those among the slices are the ones before `origin_ns`.
    pub untimed: u64,
}

impl Span {
    #[inline]
    pub fn include(&mut self, ns: i64) {
        let (first, last) = self.sure.unwrap_or((ns, ns));
        self.sure = Some((first.min(ns), if ns == UNFINISHED { last } else { last.max(ns) }));
    }

    pub fn merge(&mut self, other: &Self) {
        if let Some((first, last)) = other.sure {
            self.include(first);
            self.include(last);
        }
        self.doubtful += other.doubtful;
        self.doubtful_end_ns = self.doubtful_end_ns.max(other.doubtful_end_ns);
    }

    /// The first and the last time that is not in doubt.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        self.sure
    }

    /// Counts an event that starts at zero.
    pub fn doubt(&mut self, end_ns: i64) {
        self.doubtful += 1;
        if end_ns != UNFINISHED {
            self.doubtful_end_ns = self.doubtful_end_ns.max(end_ns);
        }
    }

    /// Drops from `gpu` what was not timed. Our own exports have nothing of the kind.
    pub fn settle(mut self, gpu: &mut GpuWork, is_ours: bool) -> Settled {
        let first_slice = self.sure.map(|(first, _)| first);
        let first_timed = gpu.starts().filter(|ns| *ns != 0).chain(first_slice).min();
        let mut untimed = 0;
        if first_timed > Some(FAR_FROM_ZERO_NS) && !is_ours {
            untimed = self.doubtful + gpu.drop_untimed();
        } else if self.doubtful > 0 {
            self.include(0);
            self.include(self.doubtful_end_ns);
        }
        let origin_ns = gpu.starts().chain(self.sure.map(|(first, _)| first)).min().unwrap_or(0);
        Settled { origin_ns, last_ns: self.sure.map_or(origin_ns, |(_, last)| last), untimed }
    }
}

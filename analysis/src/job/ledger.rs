//! The time of a rank that no finding has claimed yet. An instant can be claimed once, so the costs
//! of findings never add up to more than the run.
//!
//! A rank with several GPUs has a lane for each, since one may idle while another works. A cost is
//! then the mean over the lanes.

use super::spans::{Span, Spans};

pub struct Ledger {
    free: Vec<Spans>,
}

/// Free time in each lane, which a rule may take.
pub struct Claim(Vec<Spans>);

fn mean_ns(lanes: &[Spans], ns: impl Fn(&Spans) -> u64) -> u64 {
    lanes.iter().map(ns).sum::<u64>() / lanes.len() as u64
}

impl Claim {
    pub fn total_ns(&self) -> u64 {
        mean_ns(&self.0, Spans::total_ns)
    }

    pub fn ns_inside(&self, span: Span) -> u64 {
        mean_ns(&self.0, |lane| lane.ns_inside(span))
    }

    /// The times that are claimed in any lane.
    pub fn spans(&self) -> Spans {
        self.0.iter().flat_map(Spans::iter).collect()
    }

    pub fn longest(&self) -> Option<Span> {
        self.0.iter().filter_map(Spans::longest).max_by_key(|(from, to)| to - from)
    }
}

impl Ledger {
    pub fn new(time: &Spans, gpus: usize) -> Self {
        Self { free: vec![time.clone(); gpus.max(1)] }
    }

    pub fn free_ns(&self, span: Span) -> u64 {
        mean_ns(&self.free, |lane| lane.ns_inside(span))
    }

    /// What is still free of the times that a rule wants. `wanted` gets a lane, and its free time.
    pub fn offer(&self, wanted: impl Fn(usize, &Spans) -> Spans) -> Claim {
        Claim(
            self.free.iter().enumerate().map(|(lane, free)| wanted(lane, free).and(free)).collect(),
        )
    }

    /// For a rule that knows how much of each span it wants, and not which instants. It gets what is
    /// free of `preferred` first.
    pub fn offer_amounts(
        &self,
        amounts: &[(Span, u64)],
        preferred: impl Fn(usize) -> Spans,
    ) -> Claim {
        self.offer(|lane, free| {
            let first = free.and(&preferred(lane));
            let second = free.without(&first);
            let mut taken = Vec::new();
            for &(span, mut left_ns) in amounts {
                for (from_ns, to_ns) in first.inside(span).chain(second.inside(span)) {
                    let ns = left_ns.min(to_ns - from_ns);
                    taken.push((from_ns, from_ns + ns));
                    left_ns -= ns;
                }
            }
            taken.into()
        })
    }

    pub fn take(&mut self, claim: &Claim) {
        for (free, claimed) in self.free.iter_mut().zip(&claim.0) {
            *free = free.without(claimed);
        }
    }
}

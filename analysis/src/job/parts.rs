//! Gives each instant of a rank's thread to one of the outermost ranges, or to none.
//!
//! The ranges of the step's own domain come first. A range of another domain gets only the time that
//! they leave:
//!
//! ```text
//! torch    [step [forward] [backward]   ]             [step …
//! python            [attention]     [log_metrics  ]
//! parts          forward   backward log_metrics
//! ```

use super::batch::Batch;
use super::ranges::{KeptName, Placement};
use super::ranks::Rank;
use super::spans::{Span, Spans};
use std::cmp::Reverse;

struct Owner<'a> {
    kept: &'a KeptName,
    /// The time that its single instances won.
    won: Spans,
    /// The share of their time that this is. Its batches of several are taken to win as much.
    won_share: f64,
}

pub struct Parts<'a> {
    owners: Vec<Owner<'a>>,
    /// Where an instance of any of them may lie.
    covered: Spans,
}

fn singles(kept: &KeptName) -> impl Iterator<Item = Span> {
    kept.batches.iter().filter(|batch| batch.count == 1).map(Batch::hull)
}

impl<'a> Parts<'a> {
    pub fn of(rank: &'a Rank) -> Self {
        let has_own_range = rank.steps.as_ref().is_some_and(|steps| steps.has_own_range());
        let is_nested = |kept: &&KeptName| match kept.placement {
            Placement::Child | Placement::Sibling => true,
            Placement::Step => !has_own_range,
            Placement::Foreign | Placement::Deeper => false,
        };
        let nested = Vec::from_iter(rank.ranges.names.iter().filter(is_nested));
        let mut instances = Vec::new();
        for (index, kept) in nested.iter().enumerate() {
            instances
                .extend(singles(kept).map(|(start_ns, end_ns)| (start_ns, Reverse(end_ns), index)));
        }
        instances.sort();
        let mut won = vec![Vec::new(); nested.len()];
        let mut taken_until_ns = 0;
        for (start_ns, Reverse(end_ns), index) in instances {
            won[index].push((start_ns.max(taken_until_ns), end_ns));
            taken_until_ns = taken_until_ns.max(end_ns);
        }

        let mut taken = Spans::from_iter(won.iter().flatten().copied());
        let mut winners = Vec::from_iter(nested.into_iter().zip(won.into_iter().map(Spans::from)));
        for kept in rank.ranges.names.iter().filter(|kept| kept.placement == Placement::Foreign) {
            let won = Spans::from_iter(singles(kept)).without(&taken);
            taken = taken.or(&won);
            winners.push((kept, won));
        }
        let batched =
            winners.iter().flat_map(|(kept, _)| &kept.batches).filter(|batch| batch.count > 1);
        let covered = batched.map(Batch::hull).chain(taken.iter()).collect();
        let owner = |(kept, won): (&'a KeptName, Spans)| {
            let all_ns = Spans::from_iter(singles(kept)).total_ns();
            let won_share = if all_ns == 0 { 1.0 } else { won.total_ns() as f64 / all_ns as f64 };
            Owner { kept, won, won_share }
        };
        Self { owners: winners.into_iter().map(owner).collect(), covered }
    }

    /// Each range that has time in a window, with that time.
    pub fn times_in(&self, window: &Spans) -> Vec<(&'a KeptName, u64)> {
        let time = |owner: &Owner<'a>| {
            let batched_ns =
                owner.kept.ns_in(window, |batch| if batch.count > 1 { batch.total_ns } else { 0 });
            (owner.kept, owner.won.and(window).total_ns() + (owner.won_share * batched_ns) as u64)
        };
        self.owners.iter().map(time).filter(|(_, ns)| *ns > 0).collect()
    }

    /// The share of a range's time in a window that lies in `inner`, judged by its single instances.
    pub fn share_inside(&self, kept: &KeptName, window: &Spans, inner: &Spans) -> f64 {
        let owner = self.owners.iter().find(|owner| owner.kept.name == kept.name);
        let won = owner.map(|owner| owner.won.and(window)).unwrap_or_default();
        match kept.placement {
            Placement::Sibling => 0.0,
            _ if won.is_empty() => 1.0,
            _ => won.and(inner).total_ns() as f64 / won.total_ns() as f64,
        }
    }

    /// The times of a window that are surely in none of the ranges.
    pub fn bare(&self, window: &Spans) -> Spans {
        window.without(&self.covered)
    }
}

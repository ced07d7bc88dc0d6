//! Says why each rank that was named holds up the job.

use super::collectives::{Miscount, UsualCounts};
use super::reason::Reason;
use super::standing::{Standing, Waits};
use super::words;
use itertools::Itertools;
use nvtx_trace::model::Ending;
use serde::Serialize;

#[derive(Serialize)]
pub struct Suspect {
    pub rank: u32,
    #[serde(flatten)]
    pub reason: Reason,
    /// What follows the rank's name in a sentence, such as `died of SIGKILL, in step > load`.
    #[serde(skip)]
    pub words: String,
    /// It is one of several that are silent in one range, and no sample shows whether it waits there.
    #[serde(skip)]
    pub may_only_wait: bool,
}

/// What the ranks that were not named have in common.
struct Others<'a> {
    furthest: Option<(u64, u64)>,
    usual_steps: Option<u64>,
    are_in_step: bool,
    are_waiting: bool,
    counts: UsualCounts<'a>,
}

impl Others<'_> {
    fn reason_of(&self, one: &Standing, silence_ns: f64) -> Reason {
        // The signal that ends a hung job is not what stopped it.
        let had_hung =
            one.seen.silent_ns() as f64 > silence_ns && one.is_silent && self.are_waiting;
        let has_left_loop = one.waits != Waits::No && one.seen.is_step_whole;
        let uneven = self.usual_steps.filter(|usual| match one.steps.cmp(usual) {
            std::cmp::Ordering::Less => has_left_loop && self.are_in_step,
            std::cmp::Ordering::Greater => one.setting().is_in_step && !self.are_in_step,
            std::cmp::Ordering::Equal => false,
        });
        if one.is_halted {
            Reason::Stopped
        } else if matches!(one.seen.ending, Ending::CutShort(_)) && !had_hung {
            Reason::Dead
        } else if let Some(usual) = uneven {
            Reason::Uneven { count: one.steps, usual }
        } else if let Some(Miscount { range, count, usual }) = self.counts.skipped_by(one) {
            Reason::Skipped { range, count, usual }
        } else if one.has_left() {
            Reason::Ended
        } else if let Some(Miscount { range, count, usual }) = self.counts.added_by(one) {
            Reason::Extra { range, count, usual }
        } else if Some(one.position()) < self.furthest {
            Reason::Behind
        } else {
            Reason::Elsewhere
        }
    }
}

impl Suspect {
    /// `named` are some of `ranks`, in the same order.
    pub(super) fn of_each(named: &[&Standing], ranks: &[Standing], silence_ns: f64) -> Vec<Self> {
        let is_other =
            |one: &&Standing| named.binary_search_by_key(&one.rank, |one| one.rank).is_err();
        let rest = ranks.iter().filter(is_other);
        let by_steps = rest.clone().map(|one| one.steps).counts();
        let most_shared = by_steps.into_iter().max_by_key(|(steps, ranks)| (*ranks, *steps));
        let others = Others {
            furthest: rest.clone().map(Standing::position).max(),
            usual_steps: most_shared.map(|(steps, _)| steps),
            are_in_step: rest.clone().any(|one| one.setting().is_in_step),
            are_waiting: rest.clone().any(|one| one.is_silent),
            counts: UsualCounts::of(ranks),
        };
        let suspect = |one: &&Standing| {
            let reason = others.reason_of(one, silence_ns);
            let is_unseen = reason == Reason::Behind && one.doing().is_none();
            Self {
                rank: one.rank,
                words: words::of_suspect(&reason, one.seen),
                may_only_wait: is_unseen && named.len() > 1,
                reason,
            }
        };
        named.iter().map(suspect).collect()
    }

    pub(super) fn missing(rank: u32) -> Self {
        Self { rank, reason: Reason::Missing, words: words::MISSING.into(), may_only_wait: false }
    }
}

//! Names the ranks that hold up a job.
//!
//! A rank that a signal has stopped is named first. Otherwise [`stopped`] finds the ranks, as it does
//! for `ranks`, and each gets a [`Reason`]. If all are held, the ranks with no trace are named.

use super::report::{Reason, Suspect};
use crate::filter::Given;
use crate::job::roles;
use crate::ranks::{LastSeen, RankEnd, Stoppage, stopped};
use nvtx_trace::model::Ending;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A rank that is this many short of the others' collectives has not just got less work.
const MOST_SKIPPED: u64 = 2;

pub struct RankState {
    pub rank: u32,
    pub seen: LastSeen,
    /// Its number of steps is known.
    pub is_counted: bool,
    pub is_stopped: bool,
    /// How many of each collective it has begun, if all of its trace was read.
    pub collectives: BTreeMap<Arc<str>, u64>,
}

fn named(ranks: impl Iterator<Item = u32>, reason: Reason) -> Vec<Suspect> {
    ranks.map(|rank| Suspect { rank, reason: reason.clone() }).collect()
}

/// The minority of ranks that made a collective once or twice less than the others, if any did.
fn short_of(ranks: &[RankState], range: &Arc<str>) -> Option<Vec<Suspect>> {
    let counts = ranks.iter().map(|state| Some((state.rank, *state.collectives.get(range)?)));
    let mut counts: Vec<_> = counts.collect::<Option<_>>()?;
    let usual = counts.iter().map(|(_, count)| *count).max()?;
    counts.retain(|(_, count)| *count < usual);
    let are_few = !counts.is_empty() && 2 * counts.len() < ranks.len();
    let are_near = counts.iter().all(|(_, count)| count + MOST_SKIPPED >= usual);
    let reason = |count| Reason::Skipped { range: range.clone(), count, usual };
    let suspects = counts.iter().map(|&(rank, count)| Suspect { rank, reason: reason(count) });
    (are_few && are_near).then(|| suspects.collect())
}

/// The ranks that skipped a collective. Only the first such collective is reported.
fn skipped(ranks: &[RankState]) -> Vec<Suspect> {
    let mut collectives = ranks.iter().take(1).flat_map(|first| first.collectives.keys());
    collectives.find_map(|range| short_of(ranks, range)).unwrap_or_default()
}

/// Whether a rank that was cut short died by itself, and was not killed with the whole job after
/// it had hung.
fn has_died(seen: &LastSeen, ranks: &[RankState], silence_ns: u64) -> bool {
    let fared_otherwise = |other: &RankState| {
        other.seen.ending != seen.ending || other.seen.until_ns > seen.until_ns + silence_ns
    };
    ranks.iter().any(fared_otherwise) || seen.until_ns - seen.last_event_ns < silence_ns
}

/// Says why each of the `culprits` holds up the job. `ends` has all ranks.
fn explained(
    culprits: &[RankEnd],
    ends: &[RankEnd],
    ranks: &[RankState],
    silence_ns: u64,
) -> Vec<Suspect> {
    let furthest = ends.iter().map(RankEnd::position).max();
    let most_steps = ranks.iter().map(|state| state.seen.steps_begun).max();
    let skipped = skipped(ranks);
    let suspect = |end: &RankEnd| {
        // A rank that skips a collective is not behind, but runs ahead of those that wait in it.
        let is_ahead = Some(end.seen.steps_begun) >= most_steps;
        let skip = skipped.iter().find(|suspect| is_ahead && suspect.rank == end.rank);
        let skip_or = |reason| skip.map_or(reason, |suspect| suspect.reason.clone());
        let reason = match end.seen.ending {
            Ending::CutShort(_) if has_died(end.seen, ranks, silence_ns) => Reason::Dead,
            Ending::Exited => skip_or(Reason::Ended),
            _ if Some(end.position()) < furthest => Reason::Behind,
            _ => skip_or(Reason::Elsewhere),
        };
        Suspect { rank: end.rank, reason }
    };
    culprits.iter().map(suspect).collect()
}

/// `ranks` are in order, and `size` is how many there should be. Also returns whether all are held.
pub fn suspects(
    ranks: &[RankState],
    size: u32,
    silence_ns: f64,
    given: &Given,
) -> (Vec<Suspect>, bool) {
    let halted = ranks.iter().filter(|state| state.is_stopped);
    let halted = named(halted.map(|state| state.rank), Reason::Stopped);
    if (1..ranks.len()).contains(&halted.len()) {
        return (halted, false);
    }
    let are_counted = ranks.iter().all(|state| state.is_counted);
    let ends = ranks.iter().map(|state| RankEnd::new(state.rank, !are_counted, &state.seen, 0.0));
    let ends = Vec::from_iter(ends);
    let all_exited = ranks.iter().all(|state| state.seen.ending == Ending::Exited);
    let is_missing = |rank: &u32| ranks.binary_search_by_key(rank, |state| state.rank).is_err();
    let missing = named((0..size).filter(is_missing), Reason::Missing);
    match stopped(&ends, 0.0, silence_ns, |(name, domain, _)| {
        roles::waits_in(given, name, domain).is_some()
    }) {
        // With one rank nobody waits, but for those that are missing.
        Stoppage::Ranks(culprits) if ranks.len() > 1 => {
            (explained(&culprits, &ends, ranks, silence_ns as u64), false)
        }
        Stoppage::None if all_exited => (skipped(ranks), false),
        Stoppage::None => (Vec::new(), false),
        _ if !missing.is_empty() => (missing, false),
        _ => (Vec::new(), ranks.iter().any(|state| state.seen.ending == Ending::Running)),
    }
}

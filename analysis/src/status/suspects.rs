//! Names the ranks that hold up a job.

use super::report::{Reason, Suspect};
use crate::ranks::{LastSeen, Name, RankEnd, RankOptions, Stoppage, stopped};
use nvtx_trace::model::Ending;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A rank that is this many short of the others' collectives has not just got less work.
const MOST_SKIPPED: u64 = 2;

pub struct RankState {
    pub rank: u32,
    pub seen: LastSeen,
    pub is_counted: bool,
    pub is_stopped: bool,
    /// How many of each collective it has begun, if all of its trace was read.
    pub collectives: BTreeMap<Arc<str>, u64>,
}

fn skipped(ranks: &[RankState]) -> Vec<Suspect> {
    let mut found = Vec::new();
    for range in ranks.first().iter().flat_map(|first| first.collectives.keys()) {
        let Some(counts) =
            ranks.iter().map(|one| one.collectives.get(range).copied()).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let usual = counts.iter().copied().max().unwrap_or(0);
        let short = Vec::from_iter(ranks.iter().zip(counts).filter(|(_, count)| *count < usual));
        if 2 * short.len() < ranks.len()
            && short.iter().all(|(_, count)| count + MOST_SKIPPED >= usual)
            && found.is_empty()
        {
            found.extend(short.iter().map(|(one, count)| Suspect {
                rank: one.rank,
                reason: Reason::Skipped { range: range.clone(), count: *count, usual },
            }));
        }
    }
    found
}

/// `size` is how many ranks there should be. Also returns whether all are held.
pub fn suspects(
    ranks: &[RankState],
    size: u32,
    silence_ns: f64,
    options: &RankOptions,
) -> (Vec<Suspect>, bool) {
    let halted = Vec::from_iter(
        ranks
            .iter()
            .filter(|one| one.is_stopped)
            .map(|one| Suspect { rank: one.rank, reason: Reason::Stopped }),
    );
    if (1..ranks.len()).contains(&halted.len()) {
        return (halted, false);
    }
    let are_counted = ranks.iter().all(|one| one.is_counted);
    let ends = Vec::from_iter(
        ranks.iter().map(|one| RankEnd::new(one.rank, !are_counted, &one.seen, 0.0)),
    );
    let position =
        |seen: &LastSeen| (if are_counted { seen.steps_begun } else { 0 }, seen.progress);
    let furthest = ranks.iter().map(|one| position(&one.seen)).max();
    let all_exited = ranks.iter().all(|one| one.seen.ending == Ending::Exited);
    let is_missing = |rank: &u32| ranks.binary_search_by_key(rank, |one| one.rank).is_err();
    let missing = Vec::from_iter(
        (0..size).filter(is_missing).map(|rank| Suspect { rank, reason: Reason::Missing }),
    );
    match stopped(&ends, 0.0, silence_ns, |name: &Name| options.is_wait(name)) {
        // With one rank nobody waits, but for those that are missing.
        Stoppage::Ranks(ends) if ranks.len() > 1 => {
            let reason = |end: &RankEnd| match end.seen.ending {
                Ending::CutShort(_)
                    if ranks.iter().any(|other| {
                        other.seen.ending != end.seen.ending
                            || other.seen.until_ns > end.seen.until_ns + silence_ns as u64
                    }) || end.seen.until_ns - end.seen.last_event_ns < silence_ns as u64 =>
                {
                    Reason::Dead
                }
                Ending::Exited => Reason::Ended,
                _ if Some(position(end.seen)) < furthest => Reason::Behind,
                _ => Reason::Elsewhere,
            };
            let (named, short) = (
                ends.iter().map(|end| Suspect { rank: end.rank, reason: reason(end) }),
                skipped(ranks),
            );
            let explained = |mut one: Suspect| {
                let is_ahead = ends.iter().any(|end| {
                    end.rank == one.rank
                        && Some(end.seen.steps_begun)
                            >= ranks.iter().map(|other| other.seen.steps_begun).max()
                });
                let cause = short.iter().find(|other| {
                    other.rank == one.rank
                        && is_ahead
                        && matches!(one.reason, Reason::Elsewhere | Reason::Ended)
                });
                one.reason = cause.map_or(one.reason, |cause| cause.reason.clone());
                one
            };
            (named.map(explained).collect(), false)
        }
        Stoppage::None if all_exited => (skipped(ranks), false),
        Stoppage::None => (Vec::new(), false),
        _ if !missing.is_empty() => (missing, false),
        _ => (Vec::new(), ranks.iter().any(|one| one.seen.ending == Ending::Running)),
    }
}

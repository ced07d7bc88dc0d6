//! Decides who holds up a job that has stopped, and whether it hangs. `status`, `ranks` and `explain`
//! all ask here, and so agree.
//!
//! One rank that stops soon silences all the others, which wait for it in their next collective:
//!
//! ```text
//! rank 0   [ step ][ forward ][ all_reduce . . . . . .
//! rank 1   [ step ][ forward . . . . . . . . . . . . .    <- the one to name
//! rank 2   [ step ][ forward ][ all_reduce . . . . . .
//! ```
//!
//! So silence alone proves nothing. Each rank is first given its [`standing`]: whether it is silent,
//! and whether it waits. Whatever went wrong first then counts: a rank that is [`gone`] before any
//! fell silent, or else the ranks that the [`silent`] ones wait for. So the signal that ends a hung
//! job changes nothing.

mod collectives;
mod gone;
mod rank_end;
mod reason;
mod silent;
mod standing;
mod suspect;
mod words;

pub use rank_end::RankEnd;
pub use reason::Reason;
pub use suspect::Suspect;
pub use words::{Place, in_words, spans};

use super::silence::silence_ns;
use crate::durations::median;
use crate::filter::Given;
use itertools::Itertools;
use nvtx_trace::model::{Ending, Trace};
use standing::Standing;

/// Caps the job's size, so that a wrong environment variable cannot list millions of missing ranks.
const LARGEST_JOB: u32 = 1 << 20;

/// What the caller knows of the whole job.
pub struct Circumstances<'a> {
    pub given: &'a Given,
    /// The ranks that should have a trace, and have none.
    pub missing: &'a [u32],
    /// For how long events may be held back on their way into the trace.
    pub delay_ns: f64,
}

#[derive(Default)]
pub struct Stoppage {
    /// In order of rank.
    pub suspects: Vec<Suspect>,
    /// If no rank gets on: where those are that are no suspects, the most crowded place first.
    pub held: Vec<Place>,
    /// If the job hangs: from its last progress to its end, on the job's clock.
    pub hung_ns: Option<(f64, f64)>,
    /// How long a rank of this job may be silent.
    pub silence_ns: f64,
}

/// Leaves out the ranks whose end is not known, and those with another loop than most have.
fn comparable<'a>(ends: &[RankEnd<'a>]) -> Vec<RankEnd<'a>> {
    let step = |end: &RankEnd<'a>| end.seen.setting.habits.step.as_ref();
    let votes = ends.iter().filter_map(step).counts();
    let common =
        votes.into_iter().max_by_key(|(name, votes)| (*votes, *name)).map(|(name, _)| name);
    let is_alike = |end: &RankEnd<'a>| step(end).is_none() || step(end) == common;
    ends.iter().copied().filter(|end| end.seen.ending != Ending::Unknown && is_alike(end)).collect()
}

/// From the last progress of any rank to the end of the last, if that is a hang.
fn hung_ns(ranks: &[Standing], named: &[&Standing], silence_ns: f64) -> Option<(f64, f64)> {
    let silent = ranks.iter().filter(|one| one.is_silent);
    let from_ns = silent.clone().map(|one| one.last_progress_ns()).reduce(f64::max)?;
    let to_ns = silent.map(|one| one.until_ns()).reduce(f64::max)?;
    // The others only wait out a phase that was as long before, such as a checkpoint.
    let is_only_slow =
        |one: &&Standing| one.has_stayed_as_long_before() && !one.has_ended_before(to_ns);
    let is_hang =
        ranks.iter().any(|one| one.is_stuck(ranks.len())) && !named.iter().any(is_only_slow);
    (is_hang && to_ns - from_ns > silence_ns).then_some((from_ns, to_ns))
}

/// How many ranks there should be. It is not known if only some were to be recorded.
pub fn job_size(trace: &Trace) -> Option<u32> {
    let are_chosen = trace.filters.iter().any(|(setting, _)| setting == "only_ranks");
    trace.processes.iter().filter_map(|process| process.ranks).max().filter(|_| !are_chosen)
}

/// The ranks of a job of this size that have no trace.
pub fn missing_ranks(size: u32, is_present: impl Fn(u32) -> bool) -> Vec<u32> {
    (0..size.min(LARGEST_JOB)).filter(|rank| !is_present(*rank)).collect()
}

/// `ends` are in order of rank. A process with no rank comes alone.
pub fn stopped(ends: &[RankEnd], around: &Circumstances) -> Stoppage {
    let ends = comparable(ends);
    let cycle_ns = median(ends.iter().filter_map(|end| end.seen.setting.habits.cycle_ns));
    let silence_ns = silence_ns(cycle_ns, around.delay_ns);
    let ranks = Standing::of_each(&ends, around.given, silence_ns);
    let is_still = ranks.iter().any(|one| one.is_silent) && !ranks.iter().any(|one| one.gets_on);

    let halted = Vec::from_iter(ranks.iter().filter(|one| one.is_halted));
    let halted = (1..ranks.len()).contains(&halted.len()).then_some(halted);
    let gone = gone::first(&ranks, cycle_ns.unwrap_or(0.0));
    let went_first = gone.clone().filter(|gone| !gone::followed_silence(gone, &ranks, silence_ns));
    let is_held = is_still && ranks.iter().any(|one| one.is_held(ranks.len()));
    let named = halted.or(went_first).or_else(|| silent::waited_for(&ranks));
    // With one rank nobody waits, but for those that are missing.
    let named = named.or(gone.filter(|_| !is_held)).filter(|_| ranks.len() > 1).unwrap_or_default();

    let mut suspects = Suspect::of_each(&named, &ranks, silence_ns);
    if suspects.is_empty() && is_held {
        suspects.extend(around.missing.iter().copied().map(Suspect::missing));
    }
    let is_named = |one: &Standing| named.binary_search_by_key(&one.rank, |one| one.rank).is_ok();
    let others =
        ranks.iter().filter(|one| is_still && (is_held || !named.is_empty()) && !is_named(one));
    let end_ns = ranks.iter().map(|one| one.until_ns()).fold(f64::MIN, f64::max);
    Stoppage {
        suspects,
        held: Place::of_each(others, end_ns),
        hung_ns: hung_ns(&ranks, &named, silence_ns).filter(|_| is_still),
        silence_ns,
    }
}

//! Finds the ranks that died, hang or ended before the others.
//!
//! One rank that stops soon silences all the others, which wait for it in their next collective:
//!
//! ```text
//! rank 0   [ step ][ forward ][ all_reduce . . . . . .
//! rank 1   [ step ][ forward . . . . . . . . . . . . .    <- the one to name
//! rank 2   [ step ][ forward ][ all_reduce . . . . . .
//! ```
//!
//! So silence alone proves nothing. In order, [`stopped`] names the silent ranks that got least far
//! and are not waiting; the ranks that were cut short first; the place in which all are held; and
//! the ranks that exited steps before the others.

use super::step_log::{LastSeen, Name};
use crate::stats::median;
use itertools::Itertools;
use nvtx_trace::model::Ending;

/// A rank has stopped if it is silent for this many steps, and at least this long, while the job
/// goes on or waits.
const SILENT_STEPS: f64 = 3.0;
const LEAST_SILENCE_NS: f64 = 0.1e9;
/// Where the length of a step is not known.
const SILENCE_WITHOUT_STEPS_NS: f64 = 2e9;
/// One command that kills a whole job reaches all of its ranks in this time.
const SAME_KILL_NS: f64 = 0.2e9;

/// One rank at the end of the trace.
#[derive(Clone, Copy)]
pub struct RankEnd<'a> {
    pub rank: u32,
    pub seen: &'a LastSeen,
    /// Where its times are zero on the job's clock.
    start_ns: f64,
    /// Zero if its first steps were overwritten, so that their number is not known.
    steps_begun: u64,
}

pub enum Stoppage<'a> {
    None,
    Ranks(Vec<RankEnd<'a>>),
    /// Every rank is held in the same place, of which this is an example.
    All(RankEnd<'a>),
}

impl<'a> RankEnd<'a> {
    pub fn new(rank: u32, is_wrapped: bool, seen: &'a LastSeen, start_ns: f64) -> Self {
        Self { rank, seen, start_ns, steps_begun: if is_wrapped { 0 } else { seen.steps_begun } }
    }

    fn last_event_ns(&self) -> f64 {
        self.start_ns + self.seen.last_event_ns as f64
    }

    fn until_ns(&self) -> f64 {
        self.start_ns + self.seen.until_ns as f64
    }

    /// How far it has got: by steps, and then within the step.
    pub fn position(&self) -> (u64, u64) {
        (self.steps_begun, self.seen.progress)
    }

    /// Whether it is between two steps.
    fn is_at_rest(&self) -> bool {
        self.seen.is_step_whole && self.seen.open.is_empty()
    }

    /// A rank inside a range is busy for as long as it lives.
    fn busy_until_ns(&self) -> f64 {
        if self.seen.open.is_empty() { self.last_event_ns() } else { self.until_ns() }
    }
}

/// Says whether a rank is inside a waiting range.
type Waits<'a> = &'a dyn Fn(&RankEnd) -> bool;

fn ranks_where<'a>(ends: &[RankEnd<'a>], test: impl Fn(&RankEnd<'a>) -> bool) -> Vec<RankEnd<'a>> {
    ends.iter().copied().filter(test).collect()
}

fn usual_steps(ends: &[RankEnd]) -> f64 {
    median(ends.iter().map(|end| end.steps_begun as f64)).unwrap_or(0.0)
}

/// The ranks that fell silent while the job needed them.
fn silent<'a>(ends: &[RankEnd<'a>], silence_ns: f64, waits: Waits) -> Option<Stoppage<'a>> {
    let now_ns = ends.iter().map(RankEnd::busy_until_ns).reduce(f64::max)?;
    let usual_steps = usual_steps(ends);
    // A rank between two steps is needed only if another has gone on to the next.
    let is_done = |end: &RankEnd| {
        let is_ahead = |other: &RankEnd| other.steps_begun > end.steps_begun && !other.is_at_rest();
        end.is_at_rest() && end.steps_begun as f64 >= usual_steps && !ends.iter().any(is_ahead)
    };
    let silent =
        ranks_where(ends, |end| now_ns - end.last_event_ns() > silence_ns && !is_done(end));
    let behind = silent.iter().copied().filter(|end| !waits(end)).min_set_by_key(RankEnd::position);
    // Many ranks that are held in one range wait there, whatever its name.
    let is_crowd = 2 * behind.len() > ends.len() && silent.len() == behind.len();
    if !behind.is_empty() && !is_crowd {
        return Some(Stoppage::Ranks(behind));
    }
    // The silent ranks all wait, so suspicion falls on a minority that is somewhere else.
    let held = *silent.first().filter(|first| !first.seen.open.is_empty())?;
    let elsewhere = ranks_where(ends, |end| {
        end.seen.open != held.seen.open || end.steps_begun != held.steps_begun
    });
    let is_hang = silent.len() == ends.len() && (waits(&held) || !held.seen.is_step_whole);
    match elsewhere.len() {
        0 => is_hang.then_some(Stoppage::All(held)),
        count if 2 * count <= ends.len() => Some(Stoppage::Ranks(elsewhere)),
        _ => Some(Stoppage::All(held)),
    }
}

/// The ranks that were cut short first, unless the same end came to all.
fn dead<'a>(ends: &[RankEnd<'a>], waits: Waits) -> Option<Stoppage<'a>> {
    let cut_short = ranks_where(ends, |end| matches!(end.seen.ending, Ending::CutShort(_)));
    let first = cut_short.iter().min_by(|a, b| a.until_ns().total_cmp(&b.until_ns()))?;
    let with_first = ranks_where(&cut_short, |end| {
        end.seen.ending == first.seen.ending && end.until_ns() - first.until_ns() < SAME_KILL_NS
    });
    if with_first.len() < ends.len() {
        return Some(Stoppage::Ranks(with_first));
    }
    // Without `record` the times of death are unknown, and only the places can tell.
    let working = ranks_where(ends, |end| !waits(end));
    let is_odd_one = working.len() == 1 && ends.len() > 2;
    (!first.seen.is_watched && is_odd_one).then_some(Stoppage::Ranks(working))
}

/// The ranks that exited in good order, but more than a step before the others.
fn left_early<'a>(ends: &[RankEnd<'a>], cycle_ns: f64) -> Option<Stoppage<'a>> {
    let usual_steps = usual_steps(ends);
    let last_ns = ends.iter().map(RankEnd::last_event_ns).reduce(f64::max)?;
    // A rank whose recording began later has fewer steps too, but ends with the others.
    let early = ranks_where(ends, |end| {
        end.seen.ending == Ending::Exited
            && end.steps_begun as f64 + 1.0 < usual_steps
            && end.last_event_ns() + cycle_ns < last_ns
    });
    (!early.is_empty()).then_some(Stoppage::Ranks(early))
}

/// How long a rank may be silent, in a job whose steps take that long.
pub fn silence_ns(cycle_ns: Option<f64>) -> f64 {
    cycle_ns.map_or(SILENCE_WITHOUT_STEPS_NS, |ns| LEAST_SILENCE_NS.max(SILENT_STEPS * ns))
}

/// `cycle_ns` is how long a step takes, or zero if that is not known.
pub fn stopped<'a>(
    ends: &[RankEnd<'a>],
    cycle_ns: f64,
    silence_ns: f64,
    is_waiting: impl Fn(&Name) -> bool,
) -> Stoppage<'a> {
    let waits = |end: &RankEnd| end.seen.open.iter().any(&is_waiting);
    let stoppage = match silent(ends, silence_ns, &waits) {
        Some(Stoppage::Ranks(ranks)) => return Stoppage::Ranks(ranks),
        all_held => dead(ends, &waits).or(all_held),
    };
    stoppage.or_else(|| left_early(ends, cycle_ns)).unwrap_or(Stoppage::None)
}

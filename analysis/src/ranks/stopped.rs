//! Finds the ranks that died, hang or ended before the others.

use super::step_log::{LastSeen, Name};
use crate::stats::median;
use nvtx_trace::model::Ending;

/// A rank has stopped if it is silent for this many steps, and at least this long, while the job
/// goes on or waits.
const SILENCE: (f64, f64) = (3.0, 0.1e9);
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

    fn position(&self) -> (u64, u64) {
        (self.steps_begun, self.seen.progress)
    }

    /// Whether it is between two steps.
    fn is_at_rest(&self) -> bool {
        self.seen.is_step_whole && self.seen.open.is_empty()
    }

    fn is_cut_short(&self) -> bool {
        matches!(self.seen.ending, Ending::CutShort(_))
    }
}

fn those<'a>(ends: &[RankEnd<'a>], is_meant: impl Fn(&RankEnd<'a>) -> bool) -> Vec<RankEnd<'a>> {
    ends.iter().copied().filter(is_meant).collect()
}

/// The ranks that fell silent while the job needed them.
fn silent<'a>(
    ends: &[RankEnd<'a>],
    silence_ns: f64,
    waits: &dyn Fn(&RankEnd) -> bool,
) -> Option<Stoppage<'a>> {
    let busy_until =
        |end: &RankEnd| if end.seen.open.is_empty() { end.last_event_ns() } else { end.until_ns() };
    let now_ns = ends.iter().map(busy_until).reduce(f64::max)?;
    let usual_steps = median(ends.iter().map(|end| end.steps_begun as f64))?;
    // A rank between two steps is needed only if another has gone on to the next.
    let is_done = |end: &RankEnd| {
        let is_awaited =
            |other: &RankEnd| other.steps_begun > end.steps_begun && !other.is_at_rest();
        end.is_at_rest() && end.steps_begun as f64 >= usual_steps && !ends.iter().any(is_awaited)
    };
    let silent = those(ends, |end| now_ns - end.last_event_ns() > silence_ns && !is_done(end));
    let working = those(&silent, |end| !waits(end));
    let least = working.iter().map(RankEnd::position).min();
    let behind = those(&working, |end| Some(end.position()) == least);
    // Many ranks that are held in one range wait there, whatever its name.
    let is_crowd = 2 * behind.len() > ends.len() && silent.len() == behind.len();
    let held =
        if behind.is_empty() || is_crowd { &silent } else { return Some(Stoppage::Ranks(behind)) };
    let example = held.first().filter(|first| !first.seen.open.is_empty())?;
    let elsewhere = those(ends, |end| {
        end.seen.open != example.seen.open || end.steps_begun != example.steps_begun
    });
    match elsewhere.len() {
        0 => (held.len() == ends.len() && (waits(example) || !example.seen.is_step_whole))
            .then_some(Stoppage::All(*example)),
        some if 2 * some <= ends.len() => Some(Stoppage::Ranks(elsewhere)),
        _ => Some(Stoppage::All(*example)),
    }
}

/// The ranks that were cut short first, unless the same end came to all.
fn dead<'a>(ends: &[RankEnd<'a>], waits: &dyn Fn(&RankEnd) -> bool) -> Option<Stoppage<'a>> {
    let cut_short = those(ends, RankEnd::is_cut_short);
    let first = cut_short.iter().min_by(|a, b| a.until_ns().total_cmp(&b.until_ns()))?;
    let with_first = those(&cut_short, |end| {
        end.seen.ending == first.seen.ending && end.until_ns() - first.until_ns() < SAME_KILL_NS
    });
    if with_first.len() < ends.len() {
        return Some(Stoppage::Ranks(with_first));
    }
    // Without `record` the times of death are unknown, and only the places can tell.
    let working = those(ends, |end| !waits(end));
    (!first.seen.is_watched && working.len() == 1 && ends.len() > 2)
        .then_some(Stoppage::Ranks(working))
}

/// How long a rank may be silent, in a job whose steps take that long.
pub fn silence_ns(cycle_ns: Option<f64>) -> f64 {
    cycle_ns.map_or(SILENCE_WITHOUT_STEPS_NS, |ns| SILENCE.1.max(SILENCE.0 * ns))
}

/// `cycle_ns` is how long a step takes, or zero if that is not known.
pub fn stopped<'a>(
    ends: &[RankEnd<'a>],
    cycle_ns: f64,
    silence_ns: f64,
    is_waiting: impl Fn(&Name) -> bool,
) -> Stoppage<'a> {
    let waits = |end: &RankEnd| end.seen.open.iter().any(&is_waiting);
    let usual_steps = median(ends.iter().map(|end| end.steps_begun as f64)).unwrap_or(0.0);
    let left_early = || {
        let last_ns = ends.iter().map(RankEnd::last_event_ns).reduce(f64::max)?;
        // A rank whose recording began later has fewer steps too, but ends with the others.
        let early = those(ends, |end| {
            end.seen.ending == Ending::Exited
                && end.steps_begun as f64 + 1.0 < usual_steps
                && end.last_event_ns() + cycle_ns < last_ns
        });
        (!early.is_empty()).then_some(Stoppage::Ranks(early))
    };
    match silent(ends, silence_ns, &waits) {
        Some(ranks @ Stoppage::Ranks(_)) => ranks,
        all => dead(ends, &waits).or(all).or_else(left_early).unwrap_or(Stoppage::None),
    }
}

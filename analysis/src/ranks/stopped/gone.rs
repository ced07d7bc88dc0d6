//! Finds the ranks that died or exited before the others.

use super::collectives::UsualCounts;
use super::rank_end::SAME_KILL_NS;
use super::standing::{Standing, Waits};
use crate::durations::median;
use nvtx_trace::model::{Death, Ending};

/// SIGHUP, SIGINT and SIGTERM.
const CANCELLATIONS: [Death; 3] = [Death::Signal(1), Death::Signal(2), Death::TERMINATED];
const KILL: Death = Death::Signal(9);

type Found<'r, 'a> = Option<Vec<&'r Standing<'a>>>;

fn ranks_where<'r, 'a>(
    ranks: &'r [Standing<'a>],
    test: impl Fn(&Standing) -> bool,
) -> Found<'r, 'a> {
    Some(Vec::from_iter(ranks.iter().filter(|one| test(one)))).filter(|found| !found.is_empty())
}

fn is_cut_short(one: &Standing) -> bool {
    matches!(one.seen.ending, Ending::CutShort(_))
}

/// Whether it may have got the signal with which a user or a scheduler ends a job. `record` does not
/// always learn the cause of a death, and an idle worker that is terminated counts as exited.
fn may_be_cancelled(one: &Standing) -> bool {
    match one.seen.ending {
        Ending::CutShort(Some(death)) => CANCELLATIONS.contains(&death),
        Ending::CutShort(None) => true,
        Ending::Exited => one.seen.is_step_whole,
        _ => false,
    }
}

fn may_be_killed(one: &Standing) -> bool {
    matches!(one.seen.ending, Ending::CutShort(None | Some(KILL)))
}

/// The ranks that ended first, unless the same end came to all.
fn dead<'r, 'a>(ranks: &'r [Standing<'a>]) -> Found<'r, 'a> {
    let cut_short = ranks.iter().filter(|one| is_cut_short(one));
    let first = cut_short.min_by(|a, b| a.until_ns().total_cmp(&b.until_ns()))?;
    // A launcher kills the others when one rank exits in the middle of the loop, as on an exception.
    let broke_off = |one: &Standing| {
        let is_by_itself = !one.seen.is_step_whole || one.has_ended_before(first.until_ns());
        let is_first = one.has_left() && one.until_ns() < first.until_ns();
        is_first && is_by_itself && one.position() < first.position()
    };
    let least = ranks.iter().filter(|one| broke_off(one)).map(Standing::position).min();
    if least.is_some() {
        return ranks_where(ranks, |one| broke_off(one) && Some(one.position()) == least);
    }
    let ended_soon = |one: &Standing| one.until_ns() - first.until_ns() < SAME_KILL_NS;
    let is_alike = |one: &Standing| one.seen.ending == first.seen.ending;
    let is_one_kill = ranks.iter().all(is_alike)
        || ranks.iter().all(may_be_cancelled)
        || ranks.iter().all(may_be_killed);
    if !is_one_kill || !ranks.iter().all(ended_soon) {
        return ranks_where(ranks, |one| is_alike(one) && ended_soon(one));
    }
    // Without `record` the times of death are unknown, and only the places can tell.
    let is_in_crowd = |one: &Standing| {
        2 * ranks.iter().filter(|other| other.seen.open == one.seen.open).count() > ranks.len()
    };
    let is_unwatched = !first.seen.is_watched && ranks.len() > 2;
    let working =
        ranks_where(ranks, |one| is_unwatched && one.waits == Waits::No && !is_in_crowd(one));
    working.filter(|working| working.len() == 1)
}

/// The ranks that exited in good order, but more than a step before the others.
fn left_early<'r, 'a>(ranks: &'r [Standing<'a>], cycle_ns: f64) -> Found<'r, 'a> {
    let usual_steps = median(ranks.iter().map(|one| one.steps as f64))?;
    let last_ns = ranks.iter().map(|one| one.last_event_ns()).reduce(f64::max)?;
    // A rank whose recording began later has fewer steps too, but ends with the others.
    ranks_where(ranks, |one| {
        one.has_left()
            && one.steps as f64 + 1.0 < usual_steps
            && one.last_event_ns() + cycle_ns < last_ns
    })
}

/// The ranks that exited a collective short, whereupon the others' last call of it failed.
fn left_short<'r, 'a>(ranks: &'r [Standing<'a>]) -> Found<'r, 'a> {
    let counts = UsualCounts::of(ranks);
    let failed_in = |other: &Standing, range: &str| {
        let was_last_in_it = other.seen.entered.as_ref().is_some_and(|name| *name.0 == *range);
        was_last_in_it && !other.seen.is_step_whole
    };
    ranks_where(ranks, |one| {
        let skipped = counts.skipped_by(one).filter(|_| one.has_left());
        skipped.is_some_and(|skipped| ranks.iter().any(|other| failed_in(other, &skipped.range)))
    })
}

/// `cycle_ns` is how long a step takes, or zero if that is not known.
pub fn first<'r, 'a>(ranks: &'r [Standing<'a>], cycle_ns: f64) -> Found<'r, 'a> {
    dead(ranks).or_else(|| left_early(ranks, cycle_ns)).or_else(|| left_short(ranks))
}

/// Whether the job hung already when these ranks ended.
pub fn followed_silence(gone: &[&Standing], ranks: &[Standing], silence_ns: f64) -> bool {
    let gone_ns = gone.iter().map(|one| one.until_ns()).fold(f64::MAX, f64::min);
    ranks.iter().any(|one| one.is_silent && gone_ns - one.last_event_ns() > silence_ns)
}

//! Finds the ranks that the silent ones wait for.
//!
//! That is plain if a silent rank does not wait. Where all wait, it takes a sign that one has left the
//! course which the others keep. With no such sign nobody is named.

use super::super::last_seen::Footing;
use super::super::last_stack::Doing;
use super::collectives::UsualCounts;
use super::standing::{Standing, Waits};
use crate::job::roles;
use itertools::Itertools;

type Ranks<'r, 'a> = Vec<&'r Standing<'a>>;

struct Stall<'r, 'a> {
    ranks: &'r [Standing<'a>],
    silent: Ranks<'r, 'a>,
    counts: UsualCounts<'a>,
}

fn furthest(ranks: &[&Standing]) -> Option<(u64, u64)> {
    ranks.iter().map(|one| one.position()).max()
}

fn is_in_collective(one: &Standing) -> bool {
    let call = one.line().and_then(|(call, ..)| call);
    let range = one.seen.open.last().map(|(name, ..)| &**name);
    call.into_iter().chain(range).any(roles::is_collective)
}

/// Whether it waits in a place that the loop does not have, as in a barrier after it.
fn waits_off_course(one: &Standing) -> bool {
    match one.setting().footing {
        Footing::Usual => false,
        Footing::Unusual => one.waits != Waits::No,
        Footing::Between => one.waits == Waits::Surely && one.is_at_new_line(),
    }
}

impl<'r, 'a> Stall<'r, 'a> {
    fn split(&self, test: impl Fn(&Standing) -> bool) -> (Ranks<'r, 'a>, Ranks<'r, 'a>) {
        self.silent.iter().partition(|one| test(one))
    }

    fn at_most_half(&self, found: Ranks<'r, 'a>) -> Option<Ranks<'r, 'a>> {
        (!found.is_empty() && 2 * found.len() <= self.ranks.len()).then_some(found)
    }

    /// Some ranks have left the loop and others go on with it. The fewer are named.
    fn with_uneven_steps(&self) -> Option<Ranks<'r, 'a>> {
        let (out, inside) = self.split(|one| waits_off_course(one) || one.has_left());
        let most_steps = out.iter().map(|one| one.steps).max()?;
        let goes_on = |one: &&Standing| one.steps > most_steps && one.setting().is_in_step;
        let is_uneven = most_steps > 0 && !inside.is_empty() && inside.iter().all(goes_on);
        is_uneven.then_some(if out.len() <= inside.len() { out } else { inside })
    }

    /// A few ranks are in one more collective, and the others are done with those.
    fn in_extra_collective(&self) -> Option<Ranks<'r, 'a>> {
        let (extra, others) = self.split(|one| self.counts.added_by(one).is_some());
        let range = self.counts.added_by(extra.first()?)?.range;
        let is_done = |one: &&Standing| {
            let came_out = one.seen.entered.as_ref().is_some_and(|name| name.0 == range);
            let rests =
                one.setting().footing == Footing::Between && one.doing() != Some(Doing::Runs);
            one.has_left() || came_out && rests
        };
        (extra.len() < others.len() && others.iter().all(is_done)).then_some(extra)
    }

    /// The ranks that got least far, of those that do not wait.
    fn not_waiting(&self) -> Option<Ranks<'r, 'a>> {
        let (working, waiting) = self.split(|one| one.waits == Waits::No);
        let mut behind = working.into_iter().min_set_by_key(|one| one.position());
        let is_unusual = |one: &&Standing| one.setting().footing == Footing::Unusual;
        if behind.iter().any(is_unusual) {
            behind.retain(is_unusual);
        }
        let first = *behind.first()?;
        let is_seen_working = first.has_left() || first.doing().is_some();
        // It has come through the range in which others wait, and may wait for them in the next.
        let has_come_through = |other: &&Standing| {
            let has_passed =
                other.seen.open.last().is_some_and(|name| first.setting().passed.contains(name));
            other.position() < first.position() && (has_passed || other.steps < first.steps)
        };
        let may_wait_further_on = !is_seen_working
            && first.setting().footing == Footing::Usual
            && furthest(&self.silent) == Some(first.position())
            && !waiting.is_empty()
            && waiting.iter().all(has_come_through);
        // Nobody waits for the last phase of a rank whose fellows have finished.
        let is_last_phase = first.seen.is_step_whole
            && waiting.is_empty()
            && self.ranks.iter().all(|one| one.position().0 <= first.steps)
            && self.ranks.iter().all(|one| one.has_left() || one.is_silent);
        if may_wait_further_on || is_last_phase {
            return None;
        }
        if is_seen_working && !waiting.is_empty() {
            Some(behind)
        } else {
            self.at_most_half(behind)
        }
    }

    /// A few ranks work on, and all the others wait for them.
    fn working_on(&self) -> Option<Ranks<'r, 'a>> {
        let working = Vec::from_iter(self.ranks.iter().filter(|one| one.gets_on));
        self.at_most_half(working).filter(|_| self.silent.iter().all(|one| one.is_seen_waiting()))
    }

    fn with_skipped_collective(&self) -> Option<Ranks<'r, 'a>> {
        self.at_most_half(self.split(|one| self.counts.skipped_by(one).is_some()).0)
    }

    /// A few ranks wait where the loop has no wait, before they have got past the others.
    fn off_course(&self) -> Option<Ranks<'r, 'a>> {
        let (astray, on_course) = self.split(waits_off_course);
        let is_not_past = furthest(&astray) <= furthest(&on_course);
        self.at_most_half(astray).filter(|_| is_not_past)
    }

    /// Of the ranks that got least far, a few are in a call that they were never seen to make.
    fn in_new_call(&self) -> Option<Ranks<'r, 'a>> {
        let behind = self.silent.iter().copied().min_set_by_key(|one| one.position());
        let call = |one: &Standing<'a>| one.line().and_then(|(call, ..)| call);
        let by_call = behind.iter().copied().into_group_map_by(|one| call(one));
        if by_call.contains_key(&None) {
            return None;
        }
        let new = by_call.into_values().filter(|all| all.iter().all(|one| one.is_at_new_line()));
        let fewest = new.min_set_by_key(Vec::len).into_iter().exactly_one().ok()?;
        (2 * fewest.len() <= behind.len()).then_some(fewest)
    }

    /// All ranks but one are in the same place, and that one has not got there.
    fn odd_one_out(&self) -> Option<Ranks<'r, 'a>> {
        let are_sampled = self.silent.iter().all(|one| one.doing().is_some());
        let place = |one: &Standing<'a>| {
            (one.position(), &one.seen.open, one.line().filter(|_| are_sampled))
        };
        let groups = self.silent.iter().copied().into_group_map_by(|one| place(one));
        let by_size = groups.into_values().sorted_by_key(|all| (all.len(), all[0].position()));
        let (odd, others) = by_size.collect_tuple().filter(|(odd, _)| odd.len() == 1)?;
        let order = odd[0].position().cmp(&others[0].position());
        // A collective needs every rank. In any other wait, one that is ahead may only wait too.
        let is_needed = match is_in_collective(others[0]) {
            true => others.len() > 1 || order.is_lt() || !is_in_collective(odd[0]),
            false => others.len() > 1 && order.is_le() && !is_in_collective(odd[0]),
        };
        (is_needed && others[0].is_seen_waiting()).then_some(odd)
    }
}

/// In order of rank. `None` if no rank is silent, or nothing tells which of them is at fault.
pub fn waited_for<'r, 'a>(ranks: &'r [Standing<'a>]) -> Option<Ranks<'r, 'a>> {
    let silent = Vec::from_iter(ranks.iter().filter(|one| one.is_silent));
    silent.first()?;
    let stall = Stall { ranks, silent, counts: UsualCounts::of(ranks) };
    if ranks.iter().any(|one| one.gets_on) {
        return stall.not_waiting().or_else(|| stall.working_on());
    }
    let rules = [
        Stall::with_uneven_steps,
        Stall::in_extra_collective,
        Stall::not_waiting,
        Stall::with_skipped_collective,
        Stall::off_course,
        Stall::in_new_call,
        Stall::odd_one_out,
    ];
    rules.into_iter().find_map(|rule| rule(&stall))
}

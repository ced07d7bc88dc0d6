//! Where each rank stands beside the others: how far it has got, and whether it is silent or waits.

use super::super::last_seen::{Footing, Setting};
use super::super::last_stack::Doing;
use super::super::silence::QUIET_PARTS;
use super::super::step_log::Name;
use super::rank_end::RankEnd;
use crate::durations::median;
use crate::filter::Given;
use crate::job::roles::{self, Evidence, Role};
use itertools::Itertools;
use nvtx_trace::model::Ending;
use std::ops::Deref;

/// A stay of up to this many times a range's mean is nothing new.
const LONG_STAY: u64 = 2;

/// How it is known that a rank waits for others.
#[derive(Clone, Copy, PartialEq)]
pub enum Waits {
    No,
    /// A word in its range's name, a socket or a GPU suggests it.
    Perhaps,
    /// Most ranks are held in the same range, so they wait there, whatever its name.
    WithMost,
    /// It is in a library's collective, send or receive, or where the user says that ranks wait.
    Surely,
}

pub struct Standing<'a> {
    end: RankEnd<'a>,
    /// Zero for all, if the first steps of any are not known.
    pub steps: u64,
    pub waits: Waits,
    /// It has made no call for long, and the job has need of it.
    pub is_silent: bool,
    /// It has made a call lately, and has not exited.
    pub gets_on: bool,
}

impl<'a> Deref for Standing<'a> {
    type Target = RankEnd<'a>;

    fn deref(&self) -> &Self::Target {
        &self.end
    }
}

/// The call, function and line at which a thread stays.
pub type Line<'a> = (Option<&'a str>, Option<&'a str>, Option<u32>);

fn waits(end: &RankEnd, given: &Given) -> Waits {
    let evidence = |(name, domain, _): &Name| roles::waits_in(given, name, domain);
    let is_sure = |name| evidence(name).is_some_and(|evidence| evidence != Evidence::Hint);
    let is_hinted = end.seen.setting.footing != Footing::Between
        && end.seen.open.last().and_then(evidence).is_some();
    match end.seen.stack.as_ref().map(|stack| stack.doing) {
        Some(Doing::Communicates) => Waits::Surely,
        _ if end.seen.open.iter().any(is_sure) => Waits::Surely,
        Some(Doing::Receives | Doing::WaitsForGpu) => Waits::Perhaps,
        // The samples overrule a name.
        Some(Doing::Runs) => Waits::No,
        _ if is_hinted => Waits::Perhaps,
        _ => Waits::No,
    }
}

/// Where more than half of the ranks are quiet in one range, they wait there.
fn mark_crowd(ranks: &mut [Standing], are_quiet: &[bool]) {
    let quiet = ranks.iter().zip(are_quiet).filter(|(_, is_quiet)| **is_quiet);
    let places = quiet.clone().map(|(one, _)| &one.end.seen.open).counts();
    let Some((crowded, _)) = places.into_iter().find(|(_, count)| 2 * count > ranks.len().max(2))
    else {
        return;
    };
    // Where some rank is seen in the job's library, one whose samples lack that library is at work.
    let library_shows = quiet.into_iter().any(|(one, _)| one.doing() == Some(Doing::Communicates));
    for (one, is_quiet) in ranks.iter_mut().zip(are_quiet) {
        let is_at_work = library_shows && one.waits == Waits::No && one.doing().is_some();
        let may_wait = *is_quiet && !is_at_work && !one.has_left();
        if may_wait && one.seen.open == *crowded && one.waits != Waits::Surely {
            one.waits = Waits::WithMost;
        }
    }
}

impl<'a> Standing<'a> {
    pub fn of_each(ends: &[RankEnd<'a>], given: &Given, silence_ns: f64) -> Vec<Self> {
        let are_counted = !ends.iter().any(|end| end.seen.setting.habits.is_wrapped);
        let standing = |end: &RankEnd<'a>| Self {
            end: *end,
            steps: if are_counted { end.seen.steps_begun } else { 0 },
            waits: waits(end, given),
            is_silent: false,
            gets_on: false,
        };
        let mut ranks = Vec::from_iter(ends.iter().map(standing));
        let now_ns = ranks.iter().map(Self::busy_until_ns).fold(f64::MIN, f64::max);
        let quiet_ns = |one: &Self| match one.setting().may_be_unrecorded {
            true => 0.0,
            false => now_ns - one.last_event_ns(),
        };
        let is_quiet = |one: &Self| quiet_ns(one) > silence_ns / QUIET_PARTS as f64;
        let are_quiet = Vec::from_iter(ranks.iter().map(is_quiet));
        mark_crowd(&mut ranks, &are_quiet);

        // A rank between two steps is needed only if another waits, or has gone on to the next.
        let usual_steps = median(ranks.iter().map(|one| one.steps as f64)).unwrap_or(0.0);
        let newest_step = ranks.iter().filter(|one| !one.is_at_rest()).map(|one| one.steps).max();
        let some_wait = ranks.iter().any(|one| is_quiet(one) && one.is_seen_waiting());
        let is_needed = |one: &Self| {
            let is_behind = (one.steps as f64) < usual_steps || Some(one.steps) < newest_step;
            !one.is_at_rest() || is_behind || some_wait
        };
        let has_stalled = ranks.iter().any(|one| is_needed(one) && quiet_ns(one) > silence_ns)
            && !ranks.iter().all(|one| one.seen.ending == Ending::Exited)
            && !ranks.iter().any(|one| is_quiet(one) && one.is_idle(ends.len()));
        for one in &mut ranks {
            one.is_silent = has_stalled && is_quiet(one) && is_needed(one);
            one.gets_on = !is_quiet(one) && one.seen.ending != Ending::Exited;
        }
        ranks
    }

    pub fn setting(&self) -> &'a Setting {
        &self.end.seen.setting
    }

    /// How far it has got: by steps, and then within the step.
    pub fn position(&self) -> (u64, u64) {
        (self.steps, self.seen.progress)
    }

    pub fn doing(&self) -> Option<Doing> {
        self.seen.stack.as_ref().map(|stack| stack.doing)
    }

    /// Whether the samples show it where none showed it before.
    pub fn is_at_new_line(&self) -> bool {
        self.seen.stack.as_ref().is_some_and(|stack| stack.is_new)
    }

    /// `None` unless the samples show it staying at one.
    pub fn line(&self) -> Option<Line<'a>> {
        let stack = self.end.seen.stack.as_ref().filter(|stack| stack.doing != Doing::Runs)?;
        Some((stack.call.as_deref(), stack.function.as_deref(), stack.line))
    }

    /// It has exited of its own accord.
    pub fn has_left(&self) -> bool {
        self.seen.ending == Ending::Exited && !self.setting().gave_up
    }

    /// Whether it is between two steps, or past the last, and in no wait.
    fn is_at_rest(&self) -> bool {
        self.seen.is_step_whole && self.is_in_nothing()
    }

    fn is_in_nothing(&self) -> bool {
        let is_held = self.waits == Waits::Surely || self.is_stuck_between_steps();
        self.setting().footing == Footing::Between && !is_held
    }

    /// Ranks that are in no range are no crowd of waiters just for being many.
    pub fn is_seen_waiting(&self) -> bool {
        self.waits != Waits::No && !self.is_in_nothing()
    }

    /// A rank inside a range or a wait is busy for as long as it lives.
    fn busy_until_ns(&self) -> f64 {
        if self.is_in_nothing() { self.last_event_ns() } else { self.until_ns() }
    }

    /// Whether it waits for work from outside, as a server does. Then so may all ranks.
    fn is_idle(&self, size: usize) -> bool {
        let Setting { habits, is_in_step, trains, .. } = self.setting();
        let is_its_habit = !self.is_at_new_line() || habits.step.is_none();
        let awaits = match self.doing() {
            Some(Doing::AwaitsRequests) => true,
            Some(Doing::AwaitsWork) => !is_in_step || habits.serves,
            // With no other rank, a wait in the loop is a wait for the outside.
            _ => habits.serves && !is_in_step || size == 1 && self.waits == Waits::Perhaps,
        };
        awaits && is_its_habit && !trains && self.doing() != Some(Doing::WaitsForGpu)
    }

    /// With no range to go by, only the samples can tell a hang from a last phase.
    fn is_stuck_between_steps(&self) -> bool {
        let Setting { trains, others_work, .. } = self.setting();
        match self.doing() {
            None | Some(Doing::Runs) => false,
            Some(Doing::Locked) if self.is_at_new_line() => !others_work,
            _ => *trains && !self.is_at_new_line(),
        }
    }

    pub fn has_stayed_as_long_before(&self) -> bool {
        let usual_ns = LONG_STAY.saturating_mul(self.setting().usual_stay_ns);
        self.waits == Waits::No && (1..usual_ns).contains(&self.seen.silent_ns())
    }

    /// Whether it is in a phase that most steps lack, and is seen to get on with it.
    fn is_in_own_phase(&self) -> bool {
        let compiles = |(name, domain, _): &Name| {
            let role = roles::role_of(&Given::default(), name, domain);
            role == Some((Role::Compilation, Evidence::Recorded))
        };
        let works = self.doing() == Some(Doing::Runs) || self.setting().others_work;
        self.setting().footing != Footing::Usual && (works || self.seen.open.iter().any(compiles))
    }

    /// Whether it is silent where a healthy rank never is for long. `size` is the number of ranks.
    pub fn is_stuck(&self, size: usize) -> bool {
        let waits = self.waits == Waits::Surely
            || size > 1 && self.waits == Waits::Perhaps && self.is_seen_waiting();
        let is_held_in_step = self.setting().is_in_step
            && !self.is_in_own_phase()
            && !self.has_stayed_as_long_before();
        self.is_silent && (waits || is_held_in_step || self.is_stuck_between_steps())
    }

    /// Whether it is stuck, or silent in a range before any loop with no sign that it works.
    pub fn is_held(&self, size: usize) -> bool {
        let Setting { habits, footing, .. } = self.setting();
        let is_starting = habits.step.is_none() && *footing == Footing::Unusual;
        self.is_stuck(size) || self.is_silent && is_starting && !self.is_in_own_phase()
    }
}

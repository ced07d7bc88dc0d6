//! A profile's time by the user's own functions.

use super::place::Place;
use super::profile::Profile;
use super::sampled::States;
use super::user_code::UserStack;
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::Samples;
use serde::Serialize;
use std::cmp::Reverse;

/// A function, or at the top level of a file, a line.
#[derive(Serialize)]
pub struct UserRow {
    #[serde(flatten)]
    pub place: Place,
    pub total_ns: u64,
    /// With the libraries that it calls, and without the user's other functions.
    pub own_ns: u64,
    /// `total_ns`, by the thread's state.
    pub states: States,
}

#[derive(Default)]
struct Sums<'a> {
    stacks: Vec<(UserStack<'a>, u64)>,
    own_ns: u64,
    states: States,
}

/// The largest total time first.
pub fn user_rows(samples: &Samples, profile: &Profile) -> Vec<UserRow> {
    let mut subjects = HashMap::<_, Sums>::default();
    for (&(stack, state), &ns) in &profile.times {
        let outwards =
            UserStack::of(samples, stack).into_iter().flat_map(|one| one.outwards(samples));
        // Recursion counts once.
        for (depth, one) in outwards.unique_by(|one| one.subject(samples)).enumerate() {
            let sums = subjects.entry(one.subject(samples)).or_default();
            sums.own_ns = sums.own_ns.saturating_add(if depth == 0 { ns } else { 0 });
            sums.states.add(state, ns);
            let called = if depth == 0 { one.called } else { Vec::new() };
            sums.stacks.push((UserStack { called, callers: Vec::new(), ..one }, ns));
        }
    }
    let by_time = subjects.into_iter().sorted_by_key(|(subject, sums)| {
        (Reverse((sums.states.total_ns(), sums.own_ns)), *subject)
    });
    let row = |((function, _), sums): ((u32, _), Sums)| UserRow {
        place: Place::in_function(samples, function, &sums.stacks),
        total_ns: sums.states.total_ns(),
        own_ns: sums.own_ns,
        states: sums.states,
    };
    by_time.map(row).collect()
}

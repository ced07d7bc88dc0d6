//! The samples that fell into the instances of one range.

use super::place::Place;
use super::user_code::{UserStack, is_top_level};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::{Range, Samples, Stretch};
use nvtx_trace::protocol::sampling::State;
use serde::{Serialize, Serializer};
use std::cmp::Reverse;

/// Nanoseconds in each state.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct States(pub [u64; State::ALL.len()]);

impl States {
    pub fn of(&self, state: State) -> u64 {
        self.0[state as usize]
    }

    pub fn add(&mut self, state: State, ns: u64) {
        self.0[state as usize] = self.of(state).saturating_add(ns);
    }

    pub fn total_ns(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    pub fn share(&self, state: State) -> f64 {
        self.of(state) as f64 / self.total_ns().max(1) as f64
    }

    /// Keeps the shares, and makes the total exactly `total_ns`. The largest state gets the rounding.
    pub fn scaled_to(&self, total_ns: u64) -> Self {
        let sampled_ns = u128::from(self.total_ns().max(1));
        let scale = |ns| (u128::from(ns) * u128::from(total_ns) / sampled_ns) as u64;
        let mut scaled = Self(self.0.map(scale));
        scaled.add(self.largest(), total_ns.saturating_sub(scaled.total_ns()));
        scaled
    }

    pub fn largest(&self) -> State {
        State::ALL.into_iter().rev().max_by_key(|state| self.of(*state)).unwrap_or(State::Other)
    }
}

impl Serialize for States {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(State::ALL.map(|state| (format!("{}_ns", state.name()), self.of(state))))
    }
}

#[derive(Clone, Default)]
pub struct Sampled {
    pub samples: u64,
    /// The time that the samples stand for, which is near that of the instances.
    pub states: States,
    /// That time by [`Samples::own_function`].
    pub functions: HashMap<u32, u64>,
    /// That time by stack, for what [`Self::add_to_callers`] has added.
    pub stacks: HashMap<u32, u64>,
}

/// A place is named from this many samples.
const FEWEST_FOR_PLACE: u64 = 3;

impl Sampled {
    /// The samples within one instance. A range that ends on another thread has none.
    pub fn stretches<'a>(
        samples: &'a Samples,
        thread: usize,
        range: &Range,
    ) -> impl Iterator<Item = Stretch> + use<'a> {
        let stays = range.end_thread.is_none_or(|last| last == thread);
        samples.between(thread, range.start_ns, if stays { range.end_ns } else { range.start_ns })
    }

    pub fn add(&mut self, samples: &Samples, stretch: Stretch) {
        self.charge(samples.own_function(stretch.stack), stretch);
    }

    /// Charges a stretch to the user's innermost function, where the stack has one.
    pub fn add_to_callers(&mut self, samples: &Samples, stretch: Stretch) {
        let caller = UserStack::of(samples, stretch.stack).map(|stack| stack.function);
        let caller = caller.filter(|caller| !is_top_level(&samples.functions[*caller as usize]));
        let stack_ns = self.stacks.entry(stretch.stack).or_default();
        *stack_ns = stack_ns.saturating_add(stretch.ns);
        self.charge(caller.or_else(|| samples.own_function(stretch.stack)), stretch);
    }

    /// The stacks that have some of the user's code, each with its time.
    pub fn user_stacks<'a>(&self, samples: &'a Samples) -> Vec<(UserStack<'a>, u64)> {
        let divided = |(stack, ns): (&u32, &u64)| Some((UserStack::of(samples, *stack)?, *ns));
        self.stacks.iter().filter_map(divided).collect()
    }

    /// At most so many places, each with its share of the samples, the largest first. They are in the
    /// user's code, but for the functions that have none of that around them.
    pub fn top_places(&self, samples: &Samples, count: usize) -> Vec<(Place, f64)> {
        let mut places =
            Vec::from_iter(Place::each(samples, self.user_stacks(samples)).take(count));
        let elsewhere =
            self.stacks.iter().filter(|(stack, _)| UserStack::of(samples, **stack).is_none());
        let elsewhere =
            elsewhere.filter_map(|(stack, ns)| Some((samples.own_function(*stack)?, *ns)));
        let by_function =
            elsewhere.into_grouping_map().fold(0, |sum: u64, _, ns| sum.saturating_add(ns));
        let named = |(function, ns)| (Place::named(Some(samples.title(function))), ns);
        places.extend(by_function.into_iter().sorted().map(named));
        places.sort_by_key(|(_, ns)| Reverse(*ns));
        let total_ns = self.states.total_ns().max(1) as f64;
        places.into_iter().take(count).map(|(place, ns)| (place, ns as f64 / total_ns)).collect()
    }

    pub fn top_place(&self, samples: &Samples) -> Option<(Place, f64)> {
        self.top_places(samples, 1).pop().filter(|_| self.samples >= FEWEST_FOR_PLACE)
    }

    /// The line of a function that has the most of the samples, if the function is the user's.
    pub fn place_in(&self, samples: &Samples, function: u32) -> Place {
        let stacks = self.user_stacks(samples);
        if stacks.iter().any(|(stack, _)| stack.function == function) {
            return Place::in_function(samples, function, &stacks);
        }
        // A library's function has the time of the lines at a file's top level that call it.
        let charged =
            self.stacks.iter().filter(|(stack, _)| samples.own_function(**stack) == Some(function));
        let callers =
            charged.filter_map(|(stack, ns)| Some((UserStack::of(samples, *stack)?, *ns)));
        let caller = Place::with_most(samples, callers.collect());
        caller.map_or_else(|| Place::named(Some(samples.title(function))), |(place, _)| place)
    }

    fn charge(&mut self, function: Option<u32>, stretch: Stretch) {
        self.samples += stretch.ticks.len() as u64;
        self.states.add(stretch.state, stretch.ns);
        if let Some(function) = function {
            self.add_function(function, stretch.ns);
        }
    }

    fn add_function(&mut self, function: u32, ns: u64) {
        let sum = self.functions.entry(function).or_default();
        *sum = sum.saturating_add(ns);
    }

    pub fn merge(&mut self, other: Self) {
        self.samples += other.samples;
        for state in State::ALL {
            self.states.add(state, other.states.of(state));
        }
        for (function, ns) in other.functions {
            self.add_function(function, ns);
        }
        for (stack, ns) in other.stacks {
            let sum = self.stacks.entry(stack).or_default();
            *sum = sum.saturating_add(ns);
        }
    }

    /// Each function with its share of the samples, the largest first.
    pub fn top_functions(&self) -> Vec<(u32, f64)> {
        let total_ns = self.states.total_ns().max(1) as f64;
        let ranked = self.functions.iter().sorted_by_key(|&(function, ns)| (Reverse(ns), function));
        ranked.map(|(function, ns)| (*function, *ns as f64 / total_ns)).collect()
    }
}

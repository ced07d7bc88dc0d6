//! How one range differs between the two sides: in each call, in its calls, or in its tail.
//!
//! ```text
//! duration         |
//!                  |     |     tail: what the few long calls have above the median
//!   median - | | | | | | | |
//!            | | | | | | | |   total = median x calls + tail
//!            <--- calls --->
//! ```
//!
//! Each [`Measure`] takes in one more of these three terms. The range gets the worst of their
//! verdicts, under the measure that adds the most to the change.

use super::growth::{Growth, growth};
use super::id::Id;
use super::per_run::{BASE, NEW, PerRun};
use super::run::RunStats;
use super::scaling::Scale;
use super::shift::{Comparator, Shift, Sides, Verdict, values};
use itertools::Itertools;
use nvtx_trace::model::EventKind;
use serde::Serialize;
use std::collections::BTreeMap;

/// Each test risks a false alarm, so the calls and the tail are tested only if they moved by the
/// threshold divided by these.
const CALLS_DIVISOR: f64 = 10.0;
const TAIL_DIVISOR: f64 = 2.0;

/// What a verdict is about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The duration of a usual call.
    Median,
    /// The median, times the calls in a step.
    Calls,
    /// The total in a step, which its few long calls add to.
    Tail,
}

/// Each pair is `[base, new]`.
#[derive(Serialize)]
pub struct Change<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub style: EventKind,
    /// The shift of `measure`. Its `base` and `new` are the median durations, in nanoseconds.
    #[serde(flatten)]
    pub time: Shift,
    pub measure: Measure,
    /// What the change adds to a run of the base's number of steps.
    pub added_ns: f64,
    /// The part of `added_ns` that comes from its self time and its count, not from its children.
    pub self_change_ns: f64,
    pub base_count: f64,
    pub new_count: f64,
    pub count_changed: bool,
    /// A metric that grew is `slower`.
    pub metrics: BTreeMap<&'a str, Shift>,
    /// Instances that ran while a GPU was throttled, on each side.
    pub throttled: [u64; 2],
    /// In a slower range that was sampled, what grew the most.
    pub grown_state: Option<Growth<'a>>,
    pub grown_function: Option<Growth<'a>>,
    /// Its calls in a step, as a multiple of the base's.
    #[serde(skip)]
    pub(super) calls_ratio: f64,
    #[serde(skip)]
    pub sides: [Vec<&'a RunStats>; 2],
}

/// The three terms of a range's time in each run, at the base's number of steps.
struct Terms {
    median: PerRun,
    calls: PerRun,
    tail: PerRun,
}

impl Terms {
    fn new(counts: &PerRun, count_factor: &PerRun, median: PerRun, total: PerRun) -> Self {
        let tail = total.minus(&median.times(counts));
        // The long calls may be a warm-up, which more steps would not repeat.
        let scaled = tail.times(count_factor);
        let tail = if scaled.growth().abs() < tail.growth().abs() { scaled } else { tail };
        Self { median, calls: counts.times(count_factor), tail }
    }

    fn usual(&self) -> PerRun {
        self.median.times(&self.calls)
    }

    /// A busy machine lengthens the tail of any run, so the tail counts only where all runs agree,
    /// and then by the quietest of each side.
    fn added_ns(&self) -> f64 {
        let [base, new] = self.tail.least();
        self.usual().growth() + if self.tail.sides_are_apart() { new - base } else { 0.0 }
    }
}

/// The scale for the runs that have the range, so that it lines up with the range's figures.
fn scale_in_runs(scale: Option<Scale>, sides: &Sides, counts: &PerRun) -> Scale {
    let Some(Scale { count, duration, self_time }) = scale else {
        // Without a place in the call tree, each instance is a step.
        let base_count = counts.medians()[BASE];
        let ones = counts.map(|_| 1.0);
        let count = counts.map(|_| base_count).over(counts);
        return Scale { count, duration: [ones.clone(), ones.clone()], self_time: ones };
    };
    let kept = |factors: PerRun| {
        let pairs = |side: usize| factors.0[side].iter().zip(&sides[side]);
        let in_side = |side| pairs(side).filter_map(|(factor, run)| run.and(Some(*factor)));
        PerRun([BASE, NEW].map(|side| in_side(side).collect()))
    };
    Scale { count: kept(count), duration: duration.map(kept), self_time: kept(self_time) }
}

/// The verdict, by the measure that explains the most of it.
fn judged(
    comparator: &Comparator,
    sides: &Sides,
    terms: &Terms,
    has_same_steps: bool,
) -> (Measure, Shift) {
    let threshold = comparator.threshold;
    let mut best_measure = Measure::Median;
    let mut best = comparator.time(sides, &terms.median, false);
    // A measure's effect is what it adds to the change in the measure before it.
    let mut best_effect = best.change;
    let mut consider = |measure, shift: Shift, effect: f64| {
        let is_telling = match shift.verdict {
            Verdict::Slower => effect > 0.0,
            // Counts and totals are noisier than medians, so a doubt counts only if they look slower.
            Verdict::Undecided => effect > 0.0 && shift.looks_slower,
            Verdict::Faster => effect < 0.0,
            Verdict::Same => false,
        };
        if is_telling && (shift.verdict, -effect.abs()) < (best.verdict, -best_effect.abs()) {
            best_measure = measure;
            best = shift;
            best_effect = effect;
        }
    };
    let usual = terms.usual();
    let of_calls = terms.calls.ratio() - 1.0;
    if of_calls.abs() > threshold / CALLS_DIVISOR {
        consider(Measure::Calls, comparator.time(sides, &usual, true), of_calls);
    }
    let total = usual.plus(&terms.tail);
    let of_tail = total.over(&usual).ratio() - 1.0;
    // More steps dilute a warm-up, which is no gain.
    if of_tail.abs() > threshold / TAIL_DIVISOR && (of_tail > 0.0 || has_same_steps) {
        consider(Measure::Tail, comparator.total(&total), of_tail);
    }
    (best_measure, best)
}

impl<'a> Change<'a> {
    pub(super) fn of(
        (name, domain, style): Id<'a>,
        sides: Sides<'a>,
        scale: Option<Scale>,
        comparator: &Comparator,
    ) -> Self {
        let present = sides.each_ref().map(|runs| runs.iter().flatten().copied().collect_vec());
        let counts = values(&sides, |stats| stats.count as f64);
        let medians = values(&sides, RunStats::median_ns);
        let totals = values(&sides, |stats| stats.total_ns);
        let self_medians = values(&sides, |stats| stats.self_median_ns);
        let self_totals = match present.iter().flatten().all(|stats| stats.self_ns.is_some()) {
            true => PerRun::of(&present, |stats| stats.self_ns),
            false => totals.times(&self_medians.over(&medians)),
        };

        let scale = scale_in_runs(scale, &sides, &counts);
        // Of two ways to scale the durations, takes the one that shows less change.
        let milder_terms = |medians: &PerRun, totals: &PerRun, factors: [&PerRun; 2]| {
            let [first, second] = factors.map(|factor| {
                Terms::new(&counts, &scale.count, medians.times(factor), totals.times(factor))
            });
            if second.added_ns().abs() < first.added_ns().abs() { second } else { first }
        };
        let terms = milder_terms(&medians, &totals, scale.duration.each_ref());
        let ones = counts.map(|_| 1.0);
        let self_terms = milder_terms(&self_medians, &self_totals, [&ones, &scale.self_time]);
        // An extra call brings its children with it.
        let children_ns = totals.minus(&self_totals).over(&counts).medians()[BASE];

        let (measure, shift) = judged(comparator, &sides, &terms, scale.count.growth() == 0.0);
        let is_slower = shift.verdict == Verdict::Slower && measure != Measure::Calls;
        let [base, new] = medians.medians();
        let all_counts = PerRun::of(&sides, |run| Some(run.map_or(0, |run| run.count) as f64));
        let [base_count, new_count] = all_counts.medians();
        let metrics = present[BASE].iter().flat_map(|stats| stats.metrics.keys()).unique();
        let metrics = metrics.filter_map(|name| Some((&**name, comparator.metric(&sides, name)?)));
        Self {
            name,
            domain,
            style,
            time: Shift { base, new, ..shift },
            measure,
            added_ns: terms.added_ns(),
            self_change_ns: self_terms.added_ns() + terms.calls.growth() * children_ns,
            base_count,
            new_count,
            count_changed: all_counts.sides_are_apart(),
            metrics: metrics.collect(),
            throttled: present.each_ref().map(|runs| runs.iter().map(|run| run.throttled).sum()),
            grown_state: growth(&present, |shares| &shares.states).filter(|_| is_slower),
            grown_function: growth(&present, |shares| &shares.functions).filter(|_| is_slower),
            calls_ratio: terms.calls.ratio(),
            sides: present,
        }
    }

    pub fn id(&self) -> Id<'a> {
        (self.name, self.domain, self.style)
    }

    pub(super) fn is_outside_steps(&self) -> bool {
        self.sides[NEW].iter().all(|stats| stats.is_outside_steps)
    }

    /// What changed, in a few words.
    pub fn reason(&self) -> &'static str {
        match (self.measure, self.time.change > 0.0) {
            (Measure::Median, _) => "each call",
            (Measure::Calls, true) => "more calls",
            (Measure::Calls, false) => "fewer calls",
            (Measure::Tail, true) => "heavier tail",
            (Measure::Tail, false) => "lighter tail",
        }
    }
}

//! How the step's period and the run's time differ between the two sides. A gate judges these first.

use super::change::{Change, Measure};
use super::kernel_identity::Renames;
use super::per_run::{BASE, NEW, PerRun};
use super::run::Run;
use super::shift::{Comparator, Shift, Verdict, variance_of_median};
use super::whole::{RunStep, RunTime, Spread};
use crate::job::StepSource;
use serde::Serialize;

/// Counts of steps, and a step range's calls, are the same if they are this near, as a fraction.
const SAME_COUNT: f64 = 0.1;
/// A mean that moved by less than the threshold divided by this, beyond the median, is not tested.
const MEAN_DIVISOR: f64 = 2.0;
/// Any run may lose about this much to the scheduler, which matters if it is short.
const STALL_NS: f64 = 1e6;

/// The time from one step's start to the next. Each pair is `[base, new]`.
#[derive(Serialize)]
pub struct StepChange<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub source: StepSource,
    /// The medians over each side's runs.
    pub base_ns: f64,
    pub new_ns: f64,
    /// `Median` or `Tail`, which is the mean. `shift` is of that, or if adjusted, of the quick steps.
    pub measure: Measure,
    #[serde(flatten)]
    pub shift: Shift,
    /// The step of the base, if it is not the same one. The verdict is then undecided.
    pub other_step: Option<&'a str>,
    #[serde(skip)]
    pub(super) of_new: &'a RunStep,
    /// Whether the steps take less time, though perhaps not by the threshold.
    #[serde(skip)]
    pub(super) has_gained: bool,
}

#[derive(Serialize)]
pub struct RunChange {
    pub base_ns: f64,
    pub new_ns: f64,
    /// It is of the times that the runs would take with the base's number of steps.
    #[serde(flatten)]
    pub shift: Shift,
    /// The steps in a run of each side, if they have the same step.
    pub steps: Option<[f64; 2]>,
    /// Whether all figures leave out the start-up and the warm-up.
    pub skips_start_up: bool,
    #[serde(skip)]
    pub(super) has_gained: bool,
}

/// A figure of each run. `None` if any lacks it.
fn of_all(sides: [&[Run]; 2], figure: impl Fn(&Run) -> Option<f64>) -> Option<PerRun> {
    let values = PerRun::of(&sides, figure);
    let is_whole =
        |side: usize| !sides[side].is_empty() && values.0[side].len() == sides[side].len();
    (is_whole(BASE) && is_whole(NEW)).then_some(values)
}

/// The step that most runs of a side have. In a run or two, noise may have misled the guess.
fn usual_step(runs: &[Run]) -> Option<&RunStep> {
    let steps = || runs.iter().filter_map(|run| run.step.as_ref());
    let alike = |step: &&RunStep| steps().filter(|other| other.name == step.name).count();
    steps().max_by_key(alike).filter(|step| 2 * alike(step) >= runs.len())
}

/// Each side's runs that have its usual step.
pub(super) struct Stepping<'a> {
    steps: [Vec<&'a RunStep>; 2],
    /// Whether the sides' steps are the same piece of work.
    are_alike: bool,
}

impl<'a> Stepping<'a> {
    /// `None` unless both sides have a step.
    pub fn of(sides: [&'a [Run]; 2], ranges: &[Change], renames: &Renames) -> Option<Self> {
        let [base, new] = [usual_step(sides[BASE])?, usual_step(sides[NEW])?];
        let with_step = |side: usize, usual: &RunStep| {
            let steps = sides[side].iter().filter_map(|run| run.step.as_ref());
            steps.filter(|step| step.name == usual.name).collect()
        };
        let mut stepping =
            Self { steps: [with_step(BASE, base), with_step(NEW, new)], are_alike: true };
        let is_same = |ratio: f64| (ratio - 1.0).abs() < SAME_COUNT;
        let are_as_many =
            stepping.of_spreads(Spread::all_steps).is_some_and(|all| is_same(all.ratio()));
        // A range that was guessed to be the step may now be called several times in each.
        let range =
            ranges.iter().find(|range| (range.name, range.domain) == (&new.name, &new.domain));
        let is_as_often = !new.is_guessed() || range.is_none_or(|range| is_same(range.calls_ratio));
        stepping.are_alike = are_as_many || renames.in_new(&base.name) == &*new.name && is_as_often;
        Some(stepping)
    }

    /// `None` if a baseline lacks the figure.
    fn of_spreads(&self, figure: impl Fn(&Spread) -> f64) -> Option<PerRun> {
        let have_spreads = self.steps.iter().flatten().all(|step| step.spread.is_some());
        have_spreads.then(|| PerRun::of(&self.steps, |step| step.spread.as_ref().map(&figure)))
    }

    /// The medians decide, or else the quick steps, which other programs have disturbed the least.
    fn usual_shift(&self, periods: &PerRun, comparator: &Comparator) -> Shift {
        let within = |step: &&RunStep| {
            let of_spread = |spread: Spread| {
                variance_of_median(step.period_ns, spread.between_quartiles_ns, spread.count)
            };
            Some(step.spread.map_or(0.0, of_spread))
        };
        let plain = comparator.whole(periods, &PerRun::of(&self.steps, within));
        match self.of_spreads(|spread| spread.quick_ns) {
            Some(quick) => comparator.or_of_quick(plain, periods, &quick),
            None => plain,
        }
    }

    /// The shift of the means, if they tell more than the medians do. A few slow steps, as with a
    /// checkpoint in every tenth, move only the mean.
    fn mean_shift(&self, periods: &PerRun, comparator: &Comparator) -> Option<Shift> {
        let means = self.of_spreads(|spread| spread.mean_ns)?;
        let within = self.of_spreads(|spread| {
            (spread.deviation_ns / spread.mean_ns.max(1.0)).powi(2) / spread.count as f64
        })?;
        let has_moved =
            (means.over(periods).ratio() - 1.0).abs() > comparator.threshold / MEAN_DIVISOR;
        has_moved.then(|| comparator.whole_total(&means, &within))
    }

    pub fn change(&self, comparator: &Comparator) -> StepChange<'a> {
        let periods = PerRun::of(&self.steps, |step| Some(step.period_ns));
        let usual = self.usual_shift(&periods, comparator);
        let is_telling = |mean: &Shift| match mean.verdict {
            Verdict::Slower | Verdict::Faster => mean.verdict != usual.verdict,
            // A usual step that is faster must not hide that the steps together may be slower.
            Verdict::Undecided => usual.verdict != Verdict::Slower && mean.looks_slower,
            Verdict::Same => usual.verdict == Verdict::Faster,
        };
        let (measure, shift) = match self.mean_shift(&periods, comparator).filter(is_telling) {
            Some(mean) => (Measure::Tail, mean),
            None => (Measure::Median, usual),
        };
        let shift = if self.are_alike { shift } else { shift.without_verdict() };
        let [base, new] = [BASE, NEW].map(|side| self.steps[side][0]);
        let [base_ns, new_ns] = periods.medians();
        StepChange {
            name: &new.name,
            domain: &new.domain,
            source: new.source,
            base_ns,
            new_ns,
            measure,
            has_gained: self.are_alike && shift.is_gain(),
            shift,
            other_step: (!self.are_alike).then_some(&base.name),
            of_new: new,
        }
    }
}

impl RunChange {
    /// `None` unless all runs have their time.
    pub(super) fn of(
        sides: [&[Run]; 2],
        stepping: Option<&Stepping>,
        comparator: &Comparator,
    ) -> Option<Self> {
        // A baseline may have been made without the `--skip` that the other side has.
        let skips_start_up =
            sides.into_iter().flatten().flat_map(|run| &run.time).any(|time| time.skips_start_up);
        let counted_ns =
            |time: &RunTime| time.total_ns - if skips_start_up { time.start_up_ns } else { 0.0 };
        let counted_steps =
            |spread: &Spread| if skips_start_up { spread.count as f64 } else { spread.all_steps() };
        let totals = of_all(sides, |run| run.time.as_ref().map(counted_ns))?;
        let spread = |run: &Run| run.step.as_ref()?.spread;
        // One stall lengthens a run too, and shows in how much its steps differ.
        let of_steps = |spread: Spread| spread.deviation_ns.powi(2) * spread.count as f64;
        let within = of_all(sides, |run| Some(spread(run).map_or(0.0, of_steps)))?;
        let within = within
            .with(&totals, |variance, ns| (variance + STALL_NS.powi(2)) / ns.max(STALL_NS).powi(2));
        let stepping = stepping.filter(|stepping| stepping.are_alike);
        let steps = stepping.and_then(|stepping| stepping.of_spreads(counted_steps));
        let steps = steps.map(|steps| steps.medians());
        let shift = match stepping.zip(steps).filter(|(_, [base, new])| base != new) {
            Some((stepping, steps)) => {
                at_base_steps(&totals, &within, stepping, steps, comparator)?
            }
            None => comparator.whole_total(&totals, &within),
        };
        let [base_ns, new_ns] = totals.medians();
        Some(Self { base_ns, new_ns, has_gained: shift.is_gain(), shift, steps, skips_start_up })
    }
}

/// Takes the extra steps out of the new runs, or adds those that they lack. Other work, such as
/// evaluation, may grow with the steps. So a verdict must also hold if all of the run does.
fn at_base_steps(
    totals: &PerRun,
    within: &PerRun,
    stepping: &Stepping,
    [base_steps, new_steps]: [f64; 2],
    comparator: &Comparator,
) -> Option<Shift> {
    let step_ns = stepping.of_spreads(|spread| spread.mean_ns)?.medians()[NEW];
    let shift = |scaled: &dyn Fn(f64) -> f64| {
        let PerRun([base, new]) = totals.clone();
        comparator.whole_total(&PerRun([base, new.into_iter().map(scaled).collect()]), within)
    };
    let of_steps = shift(&|ns| ns + (base_steps - new_steps) * step_ns);
    let of_all = shift(&|ns| ns * base_steps / new_steps);
    Some(match (of_steps.verdict, of_all.verdict) {
        (Verdict::Same, _) => of_steps,
        (first, second) if first == second => of_steps,
        (_, Verdict::Same) => of_all,
        _ => of_steps.without_verdict(),
    })
}

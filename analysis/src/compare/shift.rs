//! Estimates how far a value moved between two groups of runs, and gives the verdict.
//!
//! Each run gives one value. Values are compared as logarithms, so that noise and change are both
//! relative. The verdict follows from the change (`o`) and its confidence interval:
//!
//! ```text
//!      -threshold     0     +threshold
//!           |         |     <---|--o--->    slower: past the threshold, and clear of zero
//!      <--o-|-->      |         |           faster
//!           |     <---|-o--->   |           same: all within the threshold
//!           |       <-|------o--|---->      undecided
//! ```
//!
//! `docs/ci.md` has the whole method and its reasons.

use super::estimate::Estimate;
use super::id::Id;
use super::per_run::{BASE, NEW, PerRun};
use super::run::RunStats;
use serde::Serialize;

/// The chance that any of an unchanged program's medians is called slower or faster.
const RISK: f64 = 0.02;
/// Some hardware clocks advance in steps this long, so no estimate is more precise.
const CLOCK_STEP_NS: f64 = 10.0;
/// The relative noise between runs that is assumed when each side has only one.
const ASSUMED_NOISE: f64 = 0.05;
/// With one run a side, a range with fewer instances gets no interval.
const FEWEST_SINGLE_RUN_INSTANCES: u64 = 5;
/// Taking the best of many covariates flatters an interval, so its risk is this much smaller.
const CHOICE_OF_COVARIATE: f64 = 3.0;
/// The step's mean and the run are further chances of a false alarm, so their risk is this much smaller.
const FURTHER_TESTS: f64 = 3.0;
const MOST_COVARIATES: usize = 64;
/// Assumed noise is taken as known, and with this many Student's distribution is the normal one.
const ASSUMED_DEGREES_OF_FREEDOM: f64 = 1000.0;
/// A median's standard error is this much of the distance between the quartiles, over the root of
/// the count.
const MEDIAN_ERROR: f64 = 0.93;
/// On a busy machine, one run in this many may have no quiet moment at all.
const RUNS_FOR_A_BUSY_ONE: usize = 5;
/// One run in this many may have stalled for as long as a slowdown would take.
const RUNS_FOR_A_STALLED_ONE: usize = 10;
/// A metric's zero counts as its largest value divided by this.
const METRIC_RANGE: f64 = 1e6;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Slower,
    Undecided,
    Faster,
    Same,
}

/// How one value differs between the base runs and the new ones. `change` and `interval` are
/// fractions: 0.2 is 20% more.
#[derive(Clone, Serialize)]
pub struct Shift {
    pub verdict: Verdict,
    pub base: f64,
    pub new: f64,
    pub change: f64,
    pub interval: Option<[f64; 2]>,
    /// The machine's speed in each run was allowed for.
    pub adjusted: bool,
    /// Whatever the verdict, the change is past the threshold and the fastest runs agree.
    #[serde(skip)]
    pub looks_slower: bool,
    /// The change is below zero, and the fastest runs confirm that it is faster.
    #[serde(skip)]
    pub(super) looks_faster: bool,
}

impl Shift {
    /// Whether it takes less time, though perhaps by less than the threshold.
    pub(super) fn is_gain(&self) -> bool {
        self.looks_faster || self.interval.is_some_and(|[_, high]| high < 0.0)
    }

    /// For values that cannot be compared.
    pub(super) fn without_verdict(self) -> Self {
        Self {
            verdict: Verdict::Undecided,
            interval: None,
            looks_slower: false,
            looks_faster: false,
            ..self
        }
    }
}

/// One range's statistics in each base run and each new run. `None` where a run lacks it.
pub type Sides<'a> = [Vec<Option<&'a RunStats>>; 2];

/// A figure of the range, from each run that has the range.
pub fn values(sides: &Sides, figure: fn(&RunStats) -> f64) -> PerRun {
    PerRun::of(sides, |stats| stats.map(figure))
}

/// A childless range that every run has. Its durations tell how busy the machine was in each run.
struct Covariate<'a> {
    /// Identifies the range, so that none is its own covariate.
    in_first_run: &'a RunStats,
    log_medians: PerRun,
}

pub struct Comparator<'a> {
    pub threshold: f64,
    /// The accepted chance that the truth lies past one end of one interval.
    risk: f64,
    covariates: Vec<Covariate<'a>>,
}

impl<'a> Comparator<'a> {
    pub fn new(ranges: &[(Id, Sides<'a>)], threshold: f64) -> Self {
        // All ranges share the risk, and each interval has two ends.
        let risk = RISK / (2 * ranges.len().max(1)) as f64;
        let is_childless = |stats: &Option<&RunStats>| {
            stats.is_some_and(|stats| stats.self_median_ns == stats.median_ns())
        };
        let childless = ranges.iter().filter(|(_, sides)| sides.iter().flatten().all(is_childless));
        let covariates = childless.take(MOST_COVARIATES).filter_map(|(_, sides)| {
            let log_medians = values(sides, RunStats::median_ns).logarithms(1.0);
            Some(Covariate { in_first_run: sides[BASE][0]?, log_medians })
        });
        Self { threshold, risk, covariates: covariates.collect() }
    }

    /// For the step and the run, which share their risk with no range.
    pub fn for_whole(threshold: f64) -> Self {
        Self::new(&[], threshold)
    }

    /// `estimate` is of the logarithms of `values`.
    fn shift(&self, values: &PerRun, estimate: Option<Estimate>, adjusted: bool) -> Shift {
        let [base, new] = values.medians();
        let change = match estimate {
            Some(estimate) => estimate.shift.exp_m1(),
            None if base == new => 0.0,
            None => new / base - 1.0,
        };
        let risk = if adjusted { self.risk / CHOICE_OF_COVARIATE } else { self.risk };
        let interval = estimate.map(|estimate| estimate.interval(risk).map(f64::exp_m1));
        let verdict = match interval {
            Some([low, _]) if low > 0.0 && change > self.threshold => Verdict::Slower,
            Some([_, high]) if high < 0.0 && change < -self.threshold => Verdict::Faster,
            Some([low, high]) if low >= -self.threshold && high <= self.threshold => Verdict::Same,
            _ => Verdict::Undecided,
        };
        let looks_slower =
            change > self.threshold && self.fastest_runs_confirm(Verdict::Slower, values);
        let looks_faster = change < 0.0 && self.fastest_runs_confirm(Verdict::Faster, values);
        Shift { verdict, base, new, change, interval, adjusted, looks_slower, looks_faster }
    }

    /// `times` are the range's medians, or with `has_calls` those times its calls. If they decide
    /// nothing as they are, they are adjusted for how busy the machine was.
    pub fn time(&self, sides: &Sides, times: &PerRun, has_calls: bool) -> Shift {
        let logs = times.logarithms(1.0);
        let least_error = least_error(&values(sides, RunStats::median_ns));
        let floored = |estimate: Estimate| estimate.with_error_at_least(least_error);
        let plain = Estimate::plain(&logs).or_else(|| single_run_time(sides, &logs, has_calls));
        let plain = self.shift(times, plain.map(floored), false);
        if plain.verdict != Verdict::Undecided {
            return plain;
        }
        let adjusted = self.shift(times, self.adjusted(sides, &logs).map(floored), true);
        // The covariate may have changed too, so the fastest runs must agree.
        if self.fastest_runs_confirm(adjusted.verdict, times) { adjusted } else { plain }
    }

    /// One stall moves a total, so one run a side decides nothing, and the fastest runs must agree.
    pub fn total(&self, totals: &PerRun) -> Shift {
        self.confirmed(self.shift(totals, Estimate::plain(&totals.logarithms(1.0)), false), totals)
    }

    /// Load makes totals skewed, which misleads Student's test. So to be slower, every new run must be.
    fn confirmed(&self, shift: Shift, times: &PerRun) -> Shift {
        let may_be_load = shift.verdict == Verdict::Slower
            && !times.without_largest(RUNS_FOR_A_STALLED_ONE).sides_are_apart();
        let is_confirmed = self.fastest_runs_confirm(shift.verdict, times) && !may_be_load;
        Shift { verdict: if is_confirmed { shift.verdict } else { Verdict::Undecided }, ..shift }
    }

    /// For a time of the whole job. With one run a side, `within` is the relative variance of each.
    pub fn whole(&self, times: &PerRun, within: &PerRun) -> Shift {
        let logs = times.logarithms(1.0);
        let variance = |side: usize| within.0[side][0] + ASSUMED_NOISE.powi(2);
        let assumed = || single_run_estimate(&logs, (variance(BASE) + variance(NEW)).sqrt());
        let estimate = Estimate::plain(&logs).unwrap_or_else(assumed);
        self.shift(times, Some(estimate.with_error_at_least(least_error(times))), false)
    }

    /// As [`Self::whole`], for a time that a stall can move.
    pub fn whole_total(&self, times: &PerRun, within: &PerRun) -> Shift {
        let stricter = Self { risk: self.risk / FURTHER_TESTS, ..Self::for_whole(self.threshold) };
        self.confirmed(stricter.whole(times, within), times)
    }

    /// If `shift` of `times` decides nothing, the shift of the `quick` instances, provided that the
    /// fastest runs agree with it. A busy machine disturbs the quick ones least. If they decide nothing
    /// either, the busiest runs are left out.
    pub fn or_of_quick(&self, shift: Shift, times: &PerRun, quick: &PerRun) -> Shift {
        if shift.verdict != Verdict::Undecided {
            return shift;
        }
        let judged = |quick: &PerRun| {
            let estimate = Estimate::plain(&quick.logarithms(1.0));
            let floored = estimate.map(|estimate| estimate.with_error_at_least(least_error(quick)));
            Some(self.shift(quick, floored, true))
                .filter(|of_quick| self.fastest_runs_confirm(of_quick.verdict, times))
        };
        judged(quick)
            .or_else(|| judged(&quick.without_largest(RUNS_FOR_A_BUSY_ONE)))
            .unwrap_or(shift)
    }

    /// Half the threshold confirms a change, since two single runs are a rough measure of it.
    fn fastest_runs_confirm(&self, verdict: Verdict, times: &PerRun) -> bool {
        let [base, new] = times.least().map(|ns| ns.max(1.0));
        let change = new / base - 1.0;
        match verdict {
            Verdict::Slower => change > self.threshold / 2.0,
            Verdict::Faster => change < -self.threshold / 2.0,
            Verdict::Same => change.abs() < self.threshold,
            Verdict::Undecided => false,
        }
    }

    /// The estimate adjusted for the other range whose run-to-run noise is most like this one's.
    fn adjusted(&self, sides: &Sides, logs: &PerRun) -> Option<Estimate> {
        let is_in_every_run = sides.iter().flatten().all(Option::is_some);
        let in_first_run = sides[BASE][0].filter(|_| is_in_every_run)?;
        self.covariates
            .iter()
            .filter(|covariate| !std::ptr::eq(covariate.in_first_run, in_first_run))
            .filter_map(|covariate| Estimate::adjusted(logs, &covariate.log_medians))
            .min_by(|a, b| a.standard_error.total_cmp(&b.standard_error))
    }

    /// `None` unless both sides measured the metric.
    pub fn metric(&self, sides: &Sides, name: &str) -> Option<Shift> {
        let values = PerRun::of(sides, |stats| stats.as_ref()?.metrics.get(name).copied());
        if values.0.iter().any(Vec::is_empty) {
            return None;
        }
        let largest = values.0.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
        let logs = values.logarithms(largest / METRIC_RANGE);
        let noise = if logs.0[BASE] == logs.0[NEW] { 0.0 } else { ASSUMED_NOISE * 2_f64.sqrt() };
        let estimate = Estimate::plain(&logs).unwrap_or(single_run_estimate(&logs, noise));
        Some(self.shift(&values, Some(estimate), false))
    }
}

/// The step of a clock, as a fraction of these times.
fn least_error(times: &PerRun) -> f64 {
    let [base_ns, new_ns] = times.medians();
    CLOCK_STEP_NS / base_ns.min(new_ns).max(CLOCK_STEP_NS)
}

/// Relative to the median's square.
pub fn variance_of_median(median_ns: f64, between_quartiles_ns: f64, count: u64) -> f64 {
    (MEDIAN_ERROR * between_quartiles_ns / median_ns.max(1.0)).powi(2) / count as f64
}

fn single_run_estimate(logs: &PerRun, standard_error: f64) -> Estimate {
    let shift = logs.0[NEW][0] - logs.0[BASE][0];
    Estimate { shift, standard_error, degrees_of_freedom: ASSUMED_DEGREES_OF_FREEDOM }
}

/// With one run a side, only the noise within each is known. That between runs is assumed.
fn single_run_time(sides: &Sides, logs: &PerRun, has_calls: bool) -> Option<Estimate> {
    let variance = |side: usize| {
        let RunStats { count, quartiles_ns: [lower, middle, upper], .. } = sides[side]
            .iter()
            .flatten()
            .find(|stats| stats.count >= FEWEST_SINGLE_RUN_INSTANCES)?;
        let of_median = variance_of_median(*middle, upper - lower, *count);
        // Calls may come at random, and then a count varies by its root.
        Some(of_median + f64::from(has_calls) / *count as f64 + ASSUMED_NOISE.powi(2))
    };
    Some(single_run_estimate(logs, (variance(BASE)? + variance(NEW)?).sqrt()))
}

//! The results of a gate's checks, one by one.

use super::comparison::OneSided;
use super::scope::Scope;
use super::whole_change::{RunChange, StepChange};
use super::{Change, Comparison, Run, Shift, Verdict, warnings_of};
use nvtx_settings::format;
use nvtx_trace::Warning;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Fail,
    Undecided,
    Pass,
}

/// The result of one check of one subject.
#[derive(Serialize)]
pub struct CheckResult {
    pub outcome: Outcome,
    /// A range with its domain, a rule's selector, or `trace`.
    pub subject: String,
    pub check: String,
    pub message: String,
}

impl CheckResult {
    pub const STEP: &str = "step";
    pub const RUN: &str = "run";

    pub(super) fn new(passes: bool, subject: &str, check: &str, message: String) -> Self {
        Self {
            outcome: if passes { Outcome::Pass } else { Outcome::Fail },
            subject: subject.into(),
            check: check.into(),
            message,
        }
    }

    pub(super) fn of_shift(subject: &str, shift: &Shift, threshold: f64) -> Self {
        let outcome = match (shift.verdict, shift.interval) {
            (Verdict::Slower, _) => Outcome::Fail,
            // How much faster it may be does not matter here.
            (Verdict::Undecided, interval) if interval.is_none_or(|[_, high]| high > threshold) => {
                Outcome::Undecided
            }
            _ => Outcome::Pass,
        };
        let [change, limit] = [shift.change, threshold].map(format::percent);
        let interval = format::interval(shift.interval);
        let message = format!("{change} {interval}, and the limit is {limit}");
        Self { outcome, subject: subject.into(), check: "max_regression".into(), message }
    }

    /// With an `excuse`, the range passes whatever its verdict.
    pub(super) fn of_change(change: &Change, threshold: f64, excuse: Option<&str>) -> Self {
        let subject = format::qualified(change.name, change.domain);
        let mut result = Self::of_shift(&subject, &change.time, threshold);
        if result.outcome != Outcome::Pass {
            let added = format::signed_duration(change.added_ns);
            result.message += &format!("; {}, {added} a run", change.reason());
            if let Some(excuse) = excuse {
                result.outcome = Outcome::Pass;
                result.message += &format!("; but {excuse}");
            }
        }
        result
    }

    pub(super) fn of_step(step: &StepChange, threshold: f64) -> Self {
        let mut result =
            Self::of_shift(&format::qualified(step.name, step.domain), &step.shift, threshold);
        result.message = match step.other_step {
            Some(_) => "the two sides have different steps".into(),
            None => format!("{}; from one step to the next", result.message),
        };
        result
    }

    /// Start-up is noisier than steps are. So beside a step, a doubt counts only if it looks slower.
    fn of_run(run: &RunChange, threshold: f64) -> Self {
        let mut result = Self::of_shift("trace", &run.shift, threshold);
        if result.outcome == Outcome::Undecided && run.steps.is_some() && !run.shift.looks_slower {
            result.outcome = Outcome::Pass;
        }
        result
    }

    /// Work that is gone may be a gain, or a test that no longer runs.
    pub(super) fn of_vanished(gone: &OneSided) -> Self {
        let runs = if gone.is_in_every_run { "every base run" } else { "some base runs" };
        Self {
            outcome: if gone.is_in_every_run { Outcome::Undecided } else { Outcome::Pass },
            subject: format::qualified(gone.name, gone.domain),
            check: "vanished".into(),
            message: format!("it is in {runs}, and in no new one"),
        }
    }

    pub(super) fn of_count(change: &Change) -> Option<Self> {
        let Change { name, domain, base_count, new_count, count_changed, .. } = change;
        let message = || format!("from {base_count} to {new_count} in a run");
        count_changed.then(|| Self::new(true, &format::qualified(name, domain), "count", message()))
    }

    /// The step and the run come first.
    pub fn of_comparison(all: &Comparison, scope: &Scope) -> Vec<Self> {
        let Comparison { step, run, ranges, new_ranges, vanished_ranges, threshold, .. } = all;
        let step = step.iter().filter(|step| scope.has_step(step));
        let step =
            step.map(|step| Self { check: Self::STEP.into(), ..Self::of_step(step, *threshold) });
        let run = run.iter().filter(|_| scope.is_whole_job());
        let run = run.map(|run| Self { check: Self::RUN.into(), ..Self::of_run(run, *threshold) });
        let mut results = Vec::from_iter(step.chain(run));
        let has_nothing = !all.has_common_ground || results.is_empty() && ranges.is_empty();
        let excuse = scope.excuse(all);
        results.extend(ranges.iter().map(|range| Self::of_change(range, *threshold, excuse)));
        results.extend(vanished_ranges.iter().map(Self::of_vanished));
        results.extend(ranges.iter().filter_map(Self::of_count));
        for new in new_ranges {
            let message = format!("it takes {} a run", format::duration(new.total_ns));
            results.push(Self::new(true, &format::qualified(new.name, new.domain), "new", message));
        }
        if has_nothing {
            results.push(Self::new(false, "new", "range", "no range is on both sides".into()));
        }
        results
    }

    /// A failure for each way in which the runs lost events.
    pub fn of_losses(subject: &str, runs: &[Run]) -> Vec<Self> {
        let mut losses = warnings_of(runs);
        losses.retain(Warning::is_loss);
        losses.sort_by(|a, b| a.code.cmp(&b.code));
        losses.iter().map(|loss| Self::new(false, subject, &loss.code, loss.message())).collect()
    }
}

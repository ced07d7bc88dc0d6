//! The results of a gate's checks, one by one.

use super::comparison::OneSided;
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

    pub(super) fn of_change(change: &Change, threshold: f64) -> Self {
        let subject = format::qualified(change.name, change.domain);
        let mut result = Self::of_shift(&subject, &change.time, threshold);
        if result.outcome != Outcome::Pass {
            let added = format::signed_duration(change.added_ns);
            result.message += &format!("; {}, {added} a run", change.reason());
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

    pub fn of_comparison(comparison: &Comparison) -> Vec<Self> {
        let Comparison { ranges, new_ranges, vanished_ranges, threshold, .. } = comparison;
        let mut results =
            Vec::from_iter(ranges.iter().map(|range| Self::of_change(range, *threshold)));
        results.extend(vanished_ranges.iter().map(Self::of_vanished));
        results.extend(ranges.iter().filter_map(Self::of_count));
        for new in new_ranges {
            let message = format!("it takes {} a run", format::duration(new.total_ns));
            results.push(Self::new(true, &format::qualified(new.name, new.domain), "new", message));
        }
        if ranges.is_empty() {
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

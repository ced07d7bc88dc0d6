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
        let message = format!(
            "{} {}, and the limit is {}",
            format::percent(shift.change),
            format::interval(shift.interval),
            format::percent(threshold)
        );
        Self { outcome, ..Self::new(true, subject, "max_regression", message) }
    }

    pub(super) fn of_change(change: &Change, threshold: f64) -> Self {
        let mut finding =
            Self::of_shift(&format::qualified(change.name, change.domain), &change.time, threshold);
        if finding.outcome != Outcome::Pass {
            finding.message += &format!(
                "; {}, {} a run",
                change.reason(),
                format::signed_duration(change.added_ns)
            );
        }
        finding
    }

    /// Work that is gone may be a gain, or a test that no longer runs.
    pub(super) fn of_vanished(gone: &OneSided) -> Self {
        let (outcome, runs) = match gone.is_in_every_run {
            true => (Outcome::Undecided, "every base run"),
            false => (Outcome::Pass, "some base runs"),
        };
        let subject = format::qualified(gone.name, gone.domain);
        Self {
            outcome,
            ..Self::new(true, &subject, "vanished", format!("it is in {runs}, and in no new one"))
        }
    }

    pub(super) fn of_count(change: &Change) -> Option<Self> {
        let Change { name, domain, base_count, new_count, .. } = change;
        let message = || format!("from {base_count} to {new_count} in a run");
        change
            .count_changed
            .then(|| Self::new(true, &format::qualified(name, domain), "count", message()))
    }

    pub fn of_comparison(all: &Comparison) -> Vec<Self> {
        let changes = all.ranges.iter().map(|change| Self::of_change(change, all.threshold));
        let new = all.new_ranges.iter().map(|new| {
            let message = format!("it takes {} a run", format::duration(new.total_ns));
            Self::new(true, &format::qualified(new.name, new.domain), "new", message)
        });
        let nothing = || Self::new(false, "new", "range", "no range is on both sides".into());
        (changes.chain(all.vanished_ranges.iter().map(Self::of_vanished)))
            .chain(all.ranges.iter().filter_map(Self::of_count))
            .chain(new)
            .chain(all.ranges.is_empty().then(nothing))
            .collect()
    }

    /// A failure for each way in which the runs lost events.
    pub fn of_losses(subject: &str, runs: &[Run]) -> Vec<Self> {
        let mut losses = warnings_of(runs);
        losses.retain(Warning::is_loss);
        losses.sort_by(|a, b| a.code.cmp(&b.code));
        losses.iter().map(|loss| Self::new(false, subject, &loss.code, loss.message())).collect()
    }
}

//! Joins the diagnoses of a job's ranks.

use super::diagnosis::{Diagnosed, diagnose};
use super::finding::{Code, Diagnosis, Finding, Hint, StepProfile};
use crate::filter::Filter;
use crate::ranks::{Late, late_ranks};
use crate::stats::Outline;
use nvtx_settings::format::{self, duration};
use nvtx_trace::model::Trace;
use nvtx_trace::{Progress, Warning};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const LEAST_STRAGGLER_SHARE: f64 = 0.05;
const RANKS_NAMED: usize = 4;

#[derive(Default, Serialize)]
pub struct Explanation {
    /// That of the rank whose steps are of median length.
    pub step: Option<StepProfile>,
    pub ranks: usize,
    /// The dearest first.
    pub findings: Vec<Finding>,
    #[serde(serialize_with = "in_words")]
    pub hints: BTreeSet<Hint>,
    pub warnings: Vec<Warning>,
}

fn in_words<S: serde::Serializer>(hints: &BTreeSet<Hint>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(hints.iter().map(|hint| hint.text()))
}

fn straggler(late: &Late, all: &[Diagnosed], origin_ns: u64) -> Option<Finding> {
    let range = late.cause.as_ref().map(|(name, domain, _)| {
        format::qualified(name, if &**domain == "torch" { "" } else { domain })
    });
    let place = range.as_ref().map_or("outside any range".into(), |name| format!("in {name}"));
    let (worst, behind) = (
        all.iter().find(|one| one.rank == late.ranks.first().copied())?,
        duration(late.cost_ns / late.steps),
    );
    let mut named =
        Vec::from_iter(late.ranks.iter().take(RANKS_NAMED).map(|rank| format!("rank {rank}")));
    named.extend(
        late.ranks.len().checked_sub(RANKS_NAMED + 1).map(|more| format!("{} more", more + 1)),
    );
    let subject = match &named[..] {
        _ if late.changes => "A different rank each time is".into(),
        [_] => format!("Rank {} on {} is", late.ranks[0], worst.host),
        _ => format!("{} are", named.join(", ").replacen('r', "R", 1)),
    };
    let waiting = late.waiting.as_ref().map_or(String::new(), |(name, ..)| format!(" in {name}"));
    let findings = worst.diagnosis.iter().flat_map(|own| &own.findings).filter(|_| !late.changes);
    let own = findings
        .filter(|own| {
            own.code != Code::ExposedCommunication && 2.0 * own.cost_ns as f64 > late.cost_ns
        })
        .max_by_key(|own| own.cost_ns);
    let detail =
        own.map_or(String::new(), |own| format!(" On rank {}: {}", late.ranks[0], own.message));
    let advice = match (own, late.changes) {
        (Some(own), _) => &own.advice,
        (_, true) => {
            "Even out the work: give each rank's batch the same size, as by sorting samples by length."
        }
        _ => {
            "Compare that rank's inputs and machine with another's. `nvtx-viewer ranks` has each rank's times."
        }
    };
    let [start_ns, end_ns] = late.worst_unix_ns.map(|ns| ns.saturating_sub(origin_ns));
    let finding = Finding {
        code: Code::Straggler,
        message: format!(
            "{subject} late, {place}. The others wait for it{waiting}, for {behind} a step.{detail}"
        ),
        cost_ns: late.cost_ns as u64,
        share: late.cost_ns / late.whole_ns,
        advice: advice.into(),
        start_ns,
        end_ns,
        rank: late.ranks.first().copied(),
        range,
        function: own.and_then(|own| own.function.clone()),
    };
    (finding.share >= LEAST_STRAGGLER_SHARE).then_some(finding)
}

impl Explanation {
    pub fn of(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        Self::with_outline(trace, &Outline::of_steps(trace, filter, progress), filter, progress)
    }

    pub fn with_outline(
        trace: &Trace,
        outline: &Outline,
        filter: &Filter,
        progress: &dyn Progress,
    ) -> Self {
        let (all, warnings) = diagnose(trace, outline, filter, progress);
        Self::merged(all, warnings)
    }

    /// Whether a lack of findings says nothing, since a trace had gaps.
    pub fn is_withheld(&self) -> bool {
        self.hints.contains(&Hint::WholeTrace)
    }

    /// Times count from the start of the earliest trace.
    pub fn merged(mut all: Vec<Diagnosed>, warnings: Vec<Warning>) -> Self {
        let origin_ns = all.iter().map(|one| one.start_unix_ns).min().unwrap_or(0);
        // A launcher has no steps, nor has a worker that writes a file of its own.
        let has_steps = |one: &Diagnosed| {
            one.steps.is_some() || one.diagnosis.as_ref().is_some_and(|own| own.step.is_some())
        };
        let (some_step, some_rank) =
            (all.iter().any(has_steps), all.iter().any(|one| one.rank.is_some()));
        all.retain(|one| (has_steps(one) || !some_step) && (one.rank.is_some() || !some_rank));
        all.sort_by_key(|one| (one.rank, one.start_unix_ns));
        all.dedup_by_key(|one| (one.rank, one.rank.is_none().then(|| one.host.clone())));
        let logs = all.iter().filter_map(|one| {
            Some((one.rank?, one.host.clone(), one.start_unix_ns, one.steps.clone()?))
        });
        let straggler = late_ranks(logs).and_then(|late| straggler(&late, &all, origin_ns));

        let diagnoses = || {
            all.iter()
                .filter_map(|one| Some((one.start_unix_ns - origin_ns, one.diagnosis.as_ref()?)))
        };
        let of_job = |code: &Code| {
            let of_rank = |(offset_ns, own): (u64, &Diagnosis)| {
                let found = own.findings.iter().find(|found| found.code == *code)?.clone();
                Some(Finding {
                    start_ns: found.start_ns.saturating_add(offset_ns),
                    end_ns: found.end_ns.saturating_add(offset_ns),
                    ..found
                })
            };
            let mut each = Vec::from_iter(diagnoses().map(of_rank));
            each.sort_by_key(|found| found.as_ref().map(|found| found.cost_ns));
            // The last rank to come does not wait, and what only a straggler has is in that finding.
            let place = match code {
                Code::ExposedCommunication => 0,
                _ if straggler.is_some() => each.len().checked_sub(1)? / 2,
                _ => each.len().checked_sub(1)?,
            };
            let mut finding = each.get(place)?.clone()?;
            let is_echo =
                [Code::SlowSteps, Code::SlowingDown, Code::ExposedCommunication].contains(code);
            straggler
                .as_ref()
                .is_none_or(|late| !is_echo || finding.cost_ns > 2 * late.cost_ns)
                .then_some(())?;
            if let Some(rank) = finding.rank.filter(|_| each.len() > 1) {
                finding.message += &format!(
                    " That is on rank {rank}; {} of {} ranks have it.",
                    each.iter().flatten().count(),
                    each.len()
                );
            }
            Some(finding)
        };
        let mut findings =
            Vec::from_iter(Code::ALL.iter().filter_map(of_job).chain(straggler.clone()));
        findings.sort_by_key(|finding| Reverse(finding.cost_ns));
        let mut steps = Vec::from_iter(diagnoses().filter_map(|(_, own)| own.step.as_ref()));
        steps.sort_by(|a, b| a.length_ns.total_cmp(&b.length_ns));
        let old = all.iter().any(|one| one.diagnosis.is_none()).then_some(Hint::OldSummary);
        let hints = diagnoses().flat_map(|(_, own)| own.hints.iter().copied()).chain(old).collect();
        Self {
            step: steps.get(steps.len() / 2).copied().cloned(),
            ranks: all.iter().filter(|one| one.rank.is_some()).count(),
            findings,
            hints,
            warnings,
        }
    }
}

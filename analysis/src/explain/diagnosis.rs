//! Diagnoses each rank of one trace.

use super::finding::{Code, Diagnosis, Finding, Hint};
use super::gather::gather;
use super::gpu_time::{GpuTime, Kinds};
use super::plan::{Plan, Planner};
use super::rules::{self, Case};
use super::steps::{Step, Steps};
use crate::filter::Filter;
use crate::ranks::{Cycle, StepLog, Summary, Visit, sample_size};
use crate::stats::Outline;
use nvtx_trace::model::{EventKind, Trace};
use nvtx_trace::protocol::fingerprint;
use nvtx_trace::{Progress, Warning};
use rayon::prelude::*;
use std::collections::BTreeMap;

/// 18 years. Only a damaged clock gives more, and sums of such times would overflow.
const LONGEST_TRACE_NS: u64 = 1 << 59;

/// As many as `ranks` compares.
const NAMES_LOGGED: usize = 12;

pub struct Diagnosed {
    pub rank: Option<u32>,
    pub host: String,
    /// The start of its trace, in Unix time.
    pub start_unix_ns: u64,
    /// `None` for a summary that has none.
    pub diagnosis: Option<Diagnosis>,
    pub steps: Option<StepLog>,
}

/// The steps that ranks are compared in. Those of a thinned or overwritten trace have no numbers.
fn step_log(steps: &Steps, most: usize) -> Option<StepLog> {
    let (plan, trace) = (steps.plan, steps.trace);
    let thread = *plan.threads.first().filter(|_| steps.are_real())?;
    let is_wrapped = trace.held.is_some() || plan.thinning.factor > 1;
    let own = steps
        .all
        .iter()
        .filter(|step| step.thread == thread)
        .enumerate()
        .skip(steps.warm_up.saturating_sub(1));
    let mut chosen =
        Vec::from_iter(own.filter_map(|(number, step)| Some((number as u64, step, step.next_ns?))));
    let cycles = if plan.thinning.factor > 1 { plan.count } else { chosen.len() as u64 };
    chosen.sort_by_cached_key(
        |(number, ..)| if is_wrapped { !*number } else { fingerprint(*number) },
    );
    chosen.truncate(most);
    chosen.sort_by_key(|(number, ..)| *number);
    let inside = |from_ns, to_ns| {
        steps.instances[steps.first_from(thread, from_ns)..steps.first_from(thread, to_ns)]
            .iter()
            .filter(move |one| one.end_ns <= to_ns)
    };
    let mut totals = vec![0; plan.names.len()];
    chosen
        .iter()
        .flat_map(|(_, step, next_ns)| inside(step.span.0, *next_ns))
        .for_each(|one| totals[one.name as usize] += one.self_ns);
    let mut names = Vec::from_iter((0..totals.len()).filter(|name| totals[*name] > 0));
    names.sort_by_key(|name| std::cmp::Reverse(totals[*name]));
    names.truncate(NAMES_LOGGED);
    let cycle = |&(number, step, next_ns): &(u64, &Step, u64)| {
        let (start_ns, mut visits) = (step.span.0, vec![None::<Visit>; names.len()]);
        for one in inside(start_ns, next_ns) {
            if let Some(place) = names.iter().position(|name| *name == one.name as usize) {
                let visit = visits[place].get_or_insert(Visit {
                    start_ns: one.start_ns - start_ns,
                    end_ns: 0,
                    self_ns: 0,
                });
                (visit.end_ns, visit.self_ns) =
                    (visit.end_ns.max(one.end_ns - start_ns), visit.self_ns + one.self_ns);
            }
        }
        Cycle { number, start_ns, length_ns: next_ns - start_ns, visits }
    };
    let name = |index: &usize| {
        plan.names.get_index(*index).map(|((name, domain), _)| {
            (name.clone(), trace.domain_name(*domain).clone(), EventKind::PushPop)
        })
    };
    Some(StepLog {
        step: name(&0)?,
        cycles,
        is_wrapped,
        names: names.iter().filter_map(name).collect(),
        sample: chosen.iter().map(cycle).collect(),
    })
}

fn diagnosis(steps: &Steps, kinds: &Kinds) -> Diagnosis {
    if steps.trace.has_gaps() {
        let hints = [Hint::WholeTrace].into();
        return Diagnosis { step: steps.profile(), findings: Vec::new(), hints };
    }
    let (trace, gpu) = (steps.trace, GpuTime::of(steps, kinds));
    let (mut case, rank) = (Case::new(steps, &gpu), trace.processes[steps.plan.processes[0]].rank);
    let found = Code::ALL
        .iter()
        .filter(|_| !steps.all.is_empty())
        .filter_map(|code| rules::apply(*code, &mut case));
    let has_gpus = !trace.gpus().operations.is_empty();
    let lacks = [
        (Hint::Steps, !steps.are_real()),
        (Hint::Samples, trace.samples().is_empty()),
        (Hint::GpuWork, !has_gpus && trace.gpus().traced.is_empty() && trace.samples().is_empty()),
        (
            Hint::Telemetry,
            has_gpus && !trace.gpus().devices.iter().any(|device| device.reports_throttling),
        ),
    ];
    Diagnosis {
        findings: found.map(|finding| Finding { rank, ..finding }).collect(),
        step: steps.profile(),
        hints: lacks
            .into_iter()
            .filter(|(_, is_lacking)| *is_lacking)
            .map(|(hint, _)| hint)
            .collect(),
    }
}

/// One for each rank and host. The filter's `ranges` choose the step, and `outline` is
/// [`Outline::of_steps`] under it.
pub fn diagnose(
    trace: &Trace,
    outline: &Outline,
    filter: &Filter,
    progress: &dyn Progress,
) -> (Vec<Diagnosed>, Vec<Warning>) {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    let is_sound = trace.span.1 <= LONGEST_TRACE_NS;
    for (index, process) in trace.processes.iter().enumerate().filter(|_| is_sound) {
        groups.entry((process.rank, &process.host)).or_default().push(index);
    }
    let plans = Planner::new(trace, outline, &filter.ranges).plans(groups.into_values().collect());
    let (instances, warnings) = gather(trace, &plans, &filter.for_steps(), progress);
    let (kinds, most) = (Kinds::of(trace), sample_size(trace, plans.len()));
    let diagnosed = |(plan, instances): (&Plan, &Vec<_>)| {
        let (first, window) = (&trace.processes[plan.processes[0]], filter.window());
        let (from_ns, to_ns) = kinds.active_span(trace, &plan.processes).unwrap_or(trace.span);
        let whole =
            (from_ns.max(window.start), to_ns.min(window.end).max(from_ns.max(window.start)));
        let steps = Steps::new(trace, plan, instances, whole, filter.skip);
        let log = first.rank.filter(|_| !trace.has_gaps()).and_then(|_| step_log(&steps, most));
        Diagnosed {
            rank: first.rank,
            host: first.host.clone(),
            start_unix_ns: trace.start_unix_ns,
            diagnosis: Some(diagnosis(&steps, &kinds)),
            steps: log,
        }
    };
    (plans.par_iter().zip(&instances).map(diagnosed).collect(), warnings)
}

impl Diagnosed {
    /// Adds to a trace's summary what `explain` needs.
    pub fn add_to(summary: &mut Summary, trace: &Trace, filter: &Filter) {
        let (all, _) = diagnose(trace, &Outline::of_steps(trace, filter, &()), filter, &());
        summary.diagnoses = all.iter().map(|one| serde_json::json!(one.diagnosis)).collect();
    }

    /// A diagnosis with a code that only a newer release knows counts as absent.
    pub fn from_summary(summary: Summary) -> impl Iterator<Item = Self> {
        let mut diagnoses = summary.diagnoses.into_iter();
        summary.ranks.into_iter().map(move |rank| Self {
            diagnosis: diagnoses.next().and_then(|value| serde_json::from_value(value).ok()),
            rank: rank.rank,
            host: rank.host,
            start_unix_ns: summary.start_unix_ns,
            steps: rank.steps,
        })
    }
}

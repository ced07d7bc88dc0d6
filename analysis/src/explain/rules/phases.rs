//! Time outside the steps: before them, in evaluation, and after them. No ledger has it, and nothing
//! overlaps it, so its cost is its length.

use super::super::finding::{Code, Finding, Phase};
use super::super::hot_spot::HotSpot;
use super::context::{RuleContext, percent};
use crate::job::roles::Activity;
use crate::job::{Spans, frames};
use nvtx_settings::format::{counted, duration};

/// Evaluation is worth a finding from the first share of the loop, or if it lasts this long, from the second.
const LEAST_EVALUATION: f64 = 0.5;
const LONG_EVALUATION_NS: u64 = 10_000_000_000;
const LEAST_LONG_EVALUATION: f64 = 0.2;
/// A place with this share of evaluation is named as its cause.
const LEAST_PART: f64 = 0.3;
/// What happens once is worth a finding from this share of the run, and this long.
const LEAST_SHARE_OF_RUN: f64 = 0.2;
const LEAST_NS: u64 = 1_000_000_000;
/// Importing the large frameworks, or compiling a small model, takes some seconds on any machine.
const LEAST_FIXED_NS: u64 = 20_000_000_000;

fn is_large(context: &RuleContext, spans: &Spans, least_ns: u64) -> bool {
    let run_ns = context.rank.recorded_time().total_ns();
    spans.total_ns() >= least_ns.max((LEAST_SHARE_OF_RUN * run_ns as f64) as u64)
}

fn length(spans: &Spans) -> String {
    duration(spans.total_ns() as f64)
}

pub fn evaluation(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let steps = rank.steps.as_ref().filter(|steps| steps.lacking_in_evaluation.is_none())?;
    let spans = steps.evaluation.and(&rank.recorded_time());
    let share = spans.total_ns() as f64 / spans.or(&context.time).total_ns() as f64;
    let times = spans.iter().len() as u64;
    let is_long = spans.total_ns() >= LONG_EVALUATION_NS;
    if times == 0 || share < if is_long { LEAST_LONG_EVALUATION } else { LEAST_EVALUATION } {
        return None;
    }
    let spot = HotSpot::of(rank, &spans)
        .filter(|spot| spot.spans.total_ns() as f64 >= LEAST_PART * spans.total_ns() as f64);
    let message = format!(
        "Evaluation takes {}, where training takes {}. It runs {}.",
        length(&spans),
        length(&context.time),
        if times == 1 { "once".into() } else { counted(times, "time", "times") },
    );
    let Some(spot) = spot else {
        let advice = "Evaluate less often or on a part of the data, and with larger batches, since no gradients are kept.";
        let finding =
            context.outside(Code::Evaluation, Phase::Evaluation, &spans, message, advice)?;
        return Some(Finding { place: context.caller_of(&spans, frames::runs_model), ..finding });
    };
    let part = percent(spot.spans.total_ns() as f64 / spans.total_ns() as f64);
    let message = format!("{message} Of its time, {part} is {}.", spot.in_words());
    let advice = format!("{} Or evaluate less often.", spot.advice());
    let finding = context.outside(Code::Evaluation, Phase::Evaluation, &spans, message, &advice)?;
    Some(Finding { place: spot.place, ..finding })
}

/// The recorded time before the work and after it. A window may begin and end anywhere, so it has neither.
fn around_work(context: &RuleContext) -> Option<(Spans, Spans)> {
    let rank = context.rank;
    let (from_ns, to_ns) = context.time.hull().filter(|_| !rank.is_windowed)?;
    let mut rest = rank.recorded_time();
    for steps in rank.steps.iter() {
        let all = Spans::from_iter(steps.all.iter().map(|step| step.span));
        rest = rest.without(&all).without(&steps.evaluation).without(&steps.idle);
    }
    Some((rest.inside((0, from_ns)).collect(), rest.inside((to_ns, u64::MAX)).collect()))
}

/// What the work is called, before and after which a phase lies.
fn work_words(context: &RuleContext) -> [&'static str; 2] {
    match context.rank.steps {
        Some(_) => ["Before its first step", "After its last step"],
        None => ["Before it uses the GPU", "After it has used the GPU"],
    }
}

/// The program's own preparations.
fn set_up(context: &mut RuleContext, before: &Spans) -> Option<Finding> {
    let spot = HotSpot::of(context.rank, before)
        .filter(|spot| is_large(context, &spot.spans, LEAST_NS))?;
    let [when, _] = work_words(context);
    let message =
        format!("{when}, the program spends {} {}.", length(&spot.spans), spot.in_words());
    let advice = "Keep its result in a file from one run to the next, or do it while the first steps run. It counts for less in a longer run.";
    let finding = context.outside(Code::StartUp, Phase::SetUp, &spot.spans, message, advice)?;
    Some(Finding { place: spot.place, ..finding })
}

pub fn start_up(context: &mut RuleContext) -> Option<Finding> {
    let (before, _) = around_work(context)?;
    if let Some(finding) = set_up(context, &before) {
        return Some(finding);
    }
    let rank = context.rank;
    let shows_import = Activity::Importing.by_stack(rank.trace.samples());
    let imports = rank.seen(|stretch| shows_import[stretch.stack as usize]).and(&before);
    let warm_up = rank.steps.iter().flat_map(|steps| &steps.all[..steps.warm_up]);
    let warm_up = Spans::from_iter(warm_up.map(|step| step.span));
    let (phase, spans, what, advice) = [
        (
            Phase::Imports,
            imports,
            "Importing",
            "Import only what this run needs, and keep the environment on a local disk. python -X importtime lists each module.",
        ),
        (
            Phase::WarmUp,
            warm_up,
            "The warm-up",
            "If the first steps compile or tune kernels, keep that cache from one run to the next.",
        ),
    ]
    .into_iter()
    .max_by_key(|(_, spans, ..)| spans.total_ns())
    .filter(|(_, spans, ..)| is_large(context, spans, LEAST_FIXED_NS))?;
    context.outside(
        Code::StartUp,
        phase,
        &spans,
        format!("{what} takes {}.", length(&spans)),
        advice,
    )
}

pub fn after_steps(context: &mut RuleContext) -> Option<Finding> {
    let (_, after) = around_work(context)?;
    let spot = HotSpot::of(context.rank, &after)
        .filter(|spot| is_large(context, &spot.spans, LEAST_NS))?;
    let [_, when] = work_words(context);
    let message =
        format!("{when}, the program spends {} {}.", length(&spot.spans), spot.in_words());
    let finding =
        context.outside(Code::HotFunction, Phase::Ending, &spot.spans, message, spot.advice())?;
    Some(Finding { place: spot.place, ..finding })
}

//! Steps that take longer than others: a few of them, or more and more.

use super::super::contrast::Contrast;
use super::super::finding::{Code, Finding};
use super::context::{Cost, Offer, RuleContext};
use crate::job::roles::Role;
use crate::job::{Span, Spans, Step, usual};
use nvtx_settings::format::{count, duration};

const LEAST_SHARE: f64 = 0.1;

/// A trend is sought among the medians of so many stretches of the run.
const SEGMENTS: usize = 8;
const FEWEST_FOR_TREND: usize = 2 * SEGMENTS;
/// A busy neighbour can slow a job by a quarter for a while. So steps must grow by more, with nearly
/// every segment above those before it. Where they double, most segments will do.
const LEAST_GROWTH: f64 = 1.35;
const STEADY_RISE: f64 = 0.9;
const STEEP_GROWTH: f64 = 2.0;
const UNSTEADY_RISE: f64 = 0.7;

const FEWEST_FOR_OUTLIERS: usize = 5;
/// A step is slow if it exceeds the median by all three of these.
const SLOW_SHARE: f64 = 0.5;
const SLOW_DEVIATIONS: f64 = 5.0;
const SLOW_NS: f64 = 3e6;
/// Small excesses are jitter if each is under this share of the largest, and together they are under this share of all.
const JITTER_SHARE: f64 = 0.1;
/// One step this many times the median, and this long, is worth a look however rare.
const STALL_STEPS: f64 = 20.0;
const STALL_NS: f64 = 1e8;
/// A GPU that idles in more than this share of the steps does so by the host's pace, and by no accident.
/// The rules for an idle GPU say more of that.
const FREQUENT: f64 = 0.25;

/// Claims so much of each span: first the time in the range that has grown, or else a GPU's idle time.
fn take_excess(
    context: &mut RuleContext,
    amounts: &[(Span, u64)],
    contrast: &Contrast,
    least_share: f64,
) -> Option<Cost> {
    // A serving engine's batches differ in size, and so in the work that they are. Clients set the pace of requests.
    let steps = context.rank.steps.as_ref()?;
    if steps.are_requests || contrast.is_gpu_work && steps.is_serving() {
        return None;
    }
    let preferred = |lane: usize| match contrast.range {
        Some(range) => range.spans(),
        None => context.devices.get(lane).map(|device| device.idle.clone()).unwrap_or_default(),
    };
    context.take(Offer::measured(context.ledger.offer_amounts(amounts, preferred)), least_share)
}

fn with_contrast(finding: Finding, contrast: Contrast) -> Finding {
    Finding {
        message: finding.message + &contrast.in_words(),
        range: contrast.range_title(),
        place: contrast.place.unwrap_or_default(),
        ..finding
    }
}

/// The steps in segments of about equal number.
fn segments(steps: &[Step]) -> [Vec<&Step>; SEGMENTS] {
    let total: u64 = steps.iter().map(|step| step.count).sum();
    let mut segments = [const { Vec::new() }; SEGMENTS];
    let mut before = 0;
    for step in steps {
        segments[(before * SEGMENTS as u64 / total) as usize].push(step);
        before += step.count;
    }
    segments
}

fn is_trend(levels: &[f64]) -> bool {
    let pairs = (0..SEGMENTS).flat_map(|late| (0..late).map(move |early| (early, late)));
    let rising = pairs.clone().filter(|(early, late)| levels[*late] > levels[*early]);
    let rise = rising.count() as f64 / pairs.count() as f64;
    let growth = levels[SEGMENTS - 1].min(levels[SEGMENTS - 2]) / levels[0].max(1.0);
    rise >= STEADY_RISE && growth >= LEAST_GROWTH || rise >= UNSTEADY_RISE && growth >= STEEP_GROWTH
}

/// The level at a share of the run. It is a straight line between the segments' middles, and beyond them.
fn level_at(levels: &[f64], share: f64) -> f64 {
    let place = share * SEGMENTS as f64 - 0.5;
    let before = (place.max(0.0) as usize).min(SEGMENTS - 2);
    levels[before] + (place - before as f64) * (levels[before + 1] - levels[before])
}

pub fn slowing_down(context: &mut RuleContext) -> Option<Finding> {
    let steps = Some(context.rank.steady()).filter(|steps| steps.len() >= FEWEST_FOR_TREND)?;
    let segments = segments(steps);
    let free_ns = |step: &Step| context.ledger.free_ns(step.span) as f64 / step.count as f64;
    let levels: Option<Vec<f64>> =
        segments.iter().map(|steps| usual(steps.iter().copied(), free_ns)).collect();
    let levels = levels.filter(|levels| is_trend(levels))?;
    let first_ns = level_at(&levels, 0.0).clamp(levels[0] / 4.0, levels[0]);
    let total = context.step_count();
    let mut before = 0.0;
    let excess = |step: &Step| {
        let level_ns = level_at(&levels, (before + step.count as f64 / 2.0) / total);
        before += step.count as f64;
        (step.span, ((level_ns - first_ns) * step.count as f64) as u64)
    };
    let amounts = Vec::from_iter(steps.iter().map(excess));
    let [early, .., late] = &segments;
    let contrast = Contrast::of(context.rank, context.devices, late, early);
    let cost = take_excess(context, &amounts, &contrast, LEAST_SHARE)?;
    let [early, late] = [early, late]
        .map(|steps| duration(usual(steps.iter().copied(), Step::mean_ns).unwrap_or(0.0)));
    let message = format!("Steps grow from {early} at the start to {late} at the end.");
    let advice = context.advice(
        "Look for something that grows with each step: a list or a cache that is searched, or a loss that is kept without detach().",
        "Look for something that grows with each step, such as a list or a cache that is searched.",
    );
    Some(with_contrast(context.finding(Code::SlowingDown, &cost, message, advice), contrast))
}

/// The excess up to which a slow step is jitter beside the slowest, and is not counted with it.
fn jitter_ns(excesses: &[f64]) -> f64 {
    let limit_ns = JITTER_SHARE * excesses.iter().copied().fold(0.0, f64::max);
    let small_ns: f64 = excesses.iter().filter(|ns| **ns <= limit_ns).sum();
    if small_ns < JITTER_SHARE * excesses.iter().sum::<f64>() { limit_ns } else { 0.0 }
}

pub fn slow_steps(context: &mut RuleContext) -> Option<Finding> {
    let steps = Some(context.rank.steady()).filter(|steps| steps.len() >= FEWEST_FOR_OUTLIERS)?;
    let free_ns = |step: &Step| context.ledger.free_ns(step.span) as f64 / step.count as f64;
    let usual_ns = usual(steps, Step::mean_ns)?;
    let usual_free_ns = usual(steps, free_ns)?;
    let deviation_ns = usual(steps, |step| (free_ns(step) - usual_free_ns).abs())?;
    let least_ns = (SLOW_SHARE * usual_ns).max(SLOW_DEVIATIONS * deviation_ns).max(SLOW_NS);
    // The excess must be there, and must not be what another finding has claimed.
    let excess_ns = |step: &Step| (step.mean_ns() - usual_ns).min(free_ns(step) - usual_free_ns);
    let is_slow = |step: &Step| step.mean_ns() > usual_ns + least_ns && excess_ns(step) > least_ns;
    let excesses = Vec::from_iter(steps.iter().filter(|step| is_slow(step)).map(excess_ns));
    let jitter_ns = jitter_ns(&excesses);
    let (slow, others): (Vec<&Step>, Vec<&Step>) =
        steps.iter().partition(|step| is_slow(step) && excess_ns(step) > jitter_ns);
    let longest_ns = slow.iter().map(|step| step.mean_ns()).reduce(f64::max)?;
    let has_stall = slow.iter().any(|step| excess_ns(step) > STALL_NS.max(STALL_STEPS * usual_ns));
    let amounts = Vec::from_iter(
        slow.iter().map(|step| (step.span, (excess_ns(step) * step.count as f64) as u64)),
    );
    let contrast = Contrast::of(context.rank, context.devices, &slow, &others);
    let times: u64 = slow.iter().map(|step| step.count).sum();
    let slow_time = Spans::from_iter(slow.iter().map(|step| step.span));
    let idles = 2 * context.offer_on_gpus(|device, _| slow_time.and(&device.idle)).total_ns()
        > slow_time.total_ns();
    if idles && times as f64 > FREQUENT * context.step_count() {
        return None;
    }
    let cost =
        take_excess(context, &amounts, &contrast, if has_stall { 0.0 } else { LEAST_SHARE })?;
    let message = format!(
        "{} of {} steps {} {}, where the usual one takes {}.",
        count(times),
        count(context.rank.steps.as_ref()?.count()),
        if times == 1 { "takes" } else { "take up to" },
        duration(longest_ns),
        duration(usual_ns),
    );
    let advice = if contrast.range.is_some_and(|range| range.has_role(Role::Checkpoint)) {
        super::checkpoints::advice(context)
    } else if contrast.place.is_some() {
        "Do that work less often, or in the background."
    } else if context.rank.trace.samples().is_empty() {
        "Open the slowest step beside a usual one. Recording with --sample would name the function."
    } else {
        "Open the slowest step; the page shows its stacks beside those of a usual one."
    };
    Some(with_contrast(context.finding(Code::SlowSteps, &cost, message, advice), contrast))
}

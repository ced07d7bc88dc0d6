//! The times in a loop that are no part of any step: evaluation, and a server's wait for requests.

use super::super::ranges::Placement;
use super::super::ranks::Rank;
use super::super::roles::Activity;
use super::super::spans::{Span, Spans};
use super::super::step::{Step, StepSource, Steps, usual};
use nvtx_trace::protocol::sampling::State;

/// Passes without gradients belong to the steps if this share of the steps comes after some.
const LEAD_IN_SHARE: f64 = 0.75;
/// The gaps between requests are irregular: each of these quantiles is this many times the one before.
/// Those of a loop are all alike, or of a few lengths.
const GAP_QUANTILES: [f64; 4] = [0.15, 0.4, 0.65, 0.9];
const IRREGULAR: f64 = 1.25;
const FEWEST_GAPS: usize = 8;
/// If the samples show a wait in this share of the gaps' time, the rest is their imprecision.
const WHOLLY_IDLE: f64 = 0.8;

/// In a program that trains, a pass with no backward pass and no optimizer is not a step.
pub fn take_out_evaluation_steps(rank: &Rank, steps: &mut Steps) {
    let on_host = !steps.is_on_gpu && !rank.ranges.training.is_empty();
    let mut trains = Vec::from_iter(
        steps.all.iter().map(|pass| on_host && rank.ranges.training.touches(pass.span)),
    );
    for operation in
        rank.gpu.operations().filter(|operation| !on_host && rank.gpu.is_backward(operation))
    {
        let launch = operation.launch().filter(|_| !steps.is_on_gpu);
        let ns = launch.map_or(operation.start_ns, |launch| launch.start_ns);
        if let Some(pass) = steps.all.partition_point(|pass| pass.span.0 <= ns).checked_sub(1) {
            trains[pass] = true;
        }
    }
    steps.trains = trains.contains(&true);
    if !steps.trains {
        return;
    }
    let updates: u64 = steps
        .all
        .iter()
        .zip(&trains)
        .filter(|(_, trains)| **trains)
        .map(|(step, _)| step.count)
        .sum();
    let resumptions = trains.windows(2).filter(|pair| pair == &[false, true]).count();
    let are_lead_ins = resumptions > 1 && resumptions as f64 >= LEAD_IN_SHARE * updates as f64;

    let passes = Vec::from_iter(std::mem::take(&mut steps.all).into_iter().zip(trains));
    let mut evaluation = Vec::new();
    let mut lead_ins = Vec::new();
    // How long each evaluation goes on after its last pass, as it works out its metrics.
    let mut last_passes: Vec<Step> = Vec::new();
    for run in passes
        .chunk_by(|(pass, trains), (_, next_trains)| trains == next_trains && pass.is_followed)
    {
        let (last, trains) = run[run.len() - 1];
        let span = (run[0].0.span.0, last.span.1);
        if trains {
            let first = steps.all.len();
            steps.all.extend(run.iter().map(|(step, _)| *step));
            if let Some(lead_in) = lead_ins.last().filter(|lead_in: &&Span| lead_in.1 == span.0) {
                steps.all[first].span.0 = lead_in.0;
            }
        } else if are_lead_ins && last.is_followed {
            lead_ins.push(span);
        } else if last.is_followed {
            last_passes.push(last);
            evaluation.push(span);
        } else {
            let gap_ns = usual(&last_passes, Step::gap_ns).unwrap_or(0.0) as u64;
            evaluation.push((span.0, span.1.min(last.range.1 + gap_ns)));
        }
    }
    steps.evaluation = evaluation.into();
    steps.lead_ins = lead_ins.into();
}

/// How often the model is seen at work in a span, and when for the last time: its kernels, or else
/// the ranges that the steps hold.
fn signs_of_model(rank: &Rank, span: Span) -> (usize, u64) {
    let count = |(count, last_ns): (usize, u64), end_ns: u64| (count + 1, last_ns.max(end_ns));
    if rank.gpu.count() > 0 {
        return rank.gpu.kernels_launched_in(span).map(|kernel| kernel.end_ns).fold((0, 0), count);
    }
    let parts = rank
        .ranges
        .names
        .iter()
        .filter(|kept| kept.placement == Placement::Child && kept.role.is_none());
    let instances = parts.flat_map(|kept| {
        let first = kept.batches.partition_point(|batch| batch.start_ns < span.0);
        kept.batches[first..].iter().take_while(|batch| batch.start_ns < span.1)
    });
    instances.map(|batch| batch.end_ns).fold((0, 0), count)
}

/// Evaluation that has no steps' ranges: in a long gap or after the last step, the model does as much
/// as in a step.
pub fn take_out_evaluation_between(rank: &Rank, steps: &mut Steps) {
    let mut lone =
        Vec::from_iter(steps.all.iter().filter(|step| step.count == 1 && step.is_followed));
    lone.sort_by_key(|step| step.span.1 - step.span.0);
    let Some(typical) = lone.get(lone.len() / 2).filter(|_| steps.trains).map(|step| step.span)
    else {
        return;
    };
    let period_ns = typical.1 - typical.0;
    let least_signs = signs_of_model(rank, typical).0.max(1);
    // When the model last ran in a span, if it evaluates there.
    let evaluates_until = |span: Span| {
        let is_long = span.1.saturating_sub(span.0) >= period_ns / 2;
        let trains = || {
            rank.ranges.training.touches(span)
                || rank.gpu.launched_in(span).any(|operation| rank.gpu.is_backward(&operation))
        };
        let (signs, last_ns) = (is_long && !trains()).then(|| signs_of_model(rank, span))?;
        (signs >= least_signs).then_some(last_ns.min(span.1))
    };
    let mut found = Vec::from_iter(steps.evaluation.iter());
    for step in steps.all.iter_mut().filter(|step| step.count == 1 && step.is_followed) {
        let extra = (step.range.1.max(step.span.0 + period_ns), step.span.1);
        if evaluates_until(extra).is_some() {
            found.push(extra);
            step.span.1 = extra.0;
            step.is_followed = false;
        }
    }
    let loop_end_ns =
        found.iter().chain(steps.all.last().map(|step| &step.span)).map(|span| span.1).max();
    found.extend(
        loop_end_ns.and_then(|from_ns| Some((from_ns, evaluates_until((from_ns, rank.span.1))?))),
    );
    steps.evaluation = Spans::from(found).without(&rank.holes);
}

fn are_irregular(steps: &[Step], gaps: &Spans) -> bool {
    let lone = steps.iter().filter(|step| step.count == 1 && step.is_followed);
    let mut lengths = Vec::from_iter(lone.map(|step| gaps.ns_inside(step.span) as f64));
    lengths.sort_by(f64::total_cmp);
    let quantile = |share: f64| lengths[(share * lengths.len() as f64) as usize];
    lengths.len() >= FEWEST_GAPS
        && GAP_QUANTILES.windows(2).all(|pair| quantile(pair[1]) > IRREGULAR * quantile(pair[0]))
        && 2 * gaps.total_ns() > steps.iter().map(|step| step.range_ns).sum::<u64>()
}

/// The gaps in which the thread waited for work from outside. The samples show an event loop with
/// nothing to do. Or the program does not train, and its steps come at random times.
pub fn idle_time(rank: &Rank, steps: &Steps) -> Spans {
    if steps.is_on_gpu || steps.source == StepSource::Stacks {
        return Spans::default();
    }
    let beside = rank.ranges.names.iter().filter(|kept| kept.is_beside_steps());
    let in_ranges =
        Spans::from_iter(beside.flat_map(|kept| &kept.batches).map(|batch| batch.packed()));
    let gaps = Spans::from_iter(steps.all.iter().map(Step::gap)).without(&in_ranges);
    // Ranks wait for each other at irregular times too.
    let is_service =
        !steps.trains && rank.members.rank.is_none() && are_irregular(&steps.all, &gaps);
    let samples = rank.trace.samples();
    if rank.thread.is_none_or(|thread| samples.of_thread(thread).is_empty()) {
        return if is_service { gaps } else { Spans::default() };
    }
    let awaits_requests = Activity::AwaitingRequests.by_stack(samples);
    let is_in_pytorch = Activity::InPyTorch.by_stack(samples);
    let waits = gaps.and(&rank.seen(|stretch| {
        let stack = stretch.stack as usize;
        let is_for_work = match stretch.state {
            State::Io => is_service || awaits_requests[stack] && rank.members.rank.is_none(),
            State::Lock => is_service,
            _ => false,
        };
        is_for_work && !is_in_pytorch[stack]
    }));
    if waits.total_ns() as f64 >= WHOLLY_IDLE * gaps.total_ns() as f64 { gaps } else { waits }
}

//! Finds the time in which a server waits for requests. It is no part of any step.

use super::super::event_loop::waits_of_server;
use super::super::ranges::KeptName;
use super::super::ranks::Rank;
use super::super::roles::Activity;
use super::super::spans::Spans;
use super::super::step::{Step, StepSource, Steps, usual};
use nvtx_trace::model::EventKind;
use nvtx_trace::protocol::sampling::State;

/// The gaps between requests are irregular: each of these quantiles is this many times the one before.
/// Those of a loop are all alike, or of a few lengths.
const GAP_QUANTILES: [f64; 4] = [0.15, 0.4, 0.65, 0.9];
const IRREGULAR: f64 = 1.25;
const FEWEST_GAPS: usize = 8;
/// A serving engine has no requests if it and its GPU do nothing for so many steps' time.
const ENGINE_PAUSE: f64 = 3.0;
/// If the samples show a wait in this share of the gaps' time, the rest is their imprecision.
const WHOLLY_IDLE: f64 = 0.8;

fn are_irregular(steps: &[Step], gaps: &Spans) -> bool {
    let lone = steps.iter().filter(|step| step.count == 1 && step.is_followed);
    let mut lengths = Vec::from_iter(lone.map(|step| gaps.ns_inside(step.span) as f64));
    lengths.sort_by(f64::total_cmp);
    let quantile = |share: f64| lengths[(share * lengths.len() as f64) as usize];
    lengths.len() >= FEWEST_GAPS
        && GAP_QUANTILES.windows(2).all(|pair| quantile(pair[1]) > IRREGULAR * quantile(pair[0]))
        && 3 * gaps.total_ns() > steps.iter().map(|step| step.span.1 - step.span.0).sum::<u64>()
}

/// A serving engine steps for as long as it has requests, so in a long pause it has none.
fn pauses_of_engine(rank: &Rank, steps: &Steps) -> Spans {
    let period_ns = usual(&steps.all, Step::period_ns).unwrap_or(0.0);
    let pause =
        |step: &Step| (rank.gpu.done_ns(step.span).unwrap_or(0).max(step.range.1), step.span.1);
    let pauses =
        steps.of_host().iter().filter(|step| step.count == 1 && step.is_followed).map(pause);
    pauses
        .filter(|(from_ns, to_ns)| to_ns.saturating_sub(*from_ns) as f64 > ENGINE_PAUSE * period_ns)
        .collect()
}

/// The steps of a web server are its event loop's work. That loop also waits while requests are open, as
/// they await a database or a thread. Without samples, all of an open request's time counts as work.
fn pauses_of_server(rank: &Rank, steps: &Steps, requests: &KeptName) -> Spans {
    let whole = Spans::from_iter(steps.all.iter().map(|step| step.span));
    // Samples blur the edges of the ranges that show the thread at work.
    let pushed = rank.ranges.names.iter().filter(|kept| kept.name.kind == EventKind::PushPop);
    let at_work = pushed.filter(|kept| kept.is_beside_steps()).flat_map(|kept| &kept.batches);
    let at_work = Spans::from_iter(at_work.map(|batch| batch.packed()));
    let waits = waits_of_server(rank, true).without(&at_work);
    if waits.is_empty() || whole.without(&waits).is_empty() {
        waits.without(&whole).or(&whole.without(&requests.spans()))
    } else {
        waits
    }
}

/// The gaps in which the thread waited for work from outside. The samples show an event loop with
/// nothing to do. Or the program does not train, and its steps come at random times.
pub fn idle_time(rank: &Rank, steps: &Steps) -> Spans {
    if let Some(requests) = rank.ranges.requests().filter(|_| steps.are_requests) {
        return pauses_of_server(rank, steps, requests);
    }
    if steps.is_serving() {
        return pauses_of_engine(rank, steps);
    }
    if steps.is_on_gpu || steps.source == StepSource::Stacks {
        return Spans::default();
    }
    let beside = rank.ranges.names.iter().filter(|kept| kept.is_beside_steps());
    let in_ranges =
        Spans::from_iter(beside.flat_map(|kept| &kept.batches).map(|batch| batch.packed()));
    let gaps = Spans::from_iter(steps.all.iter().map(Step::gap)).without(&in_ranges);
    // Ranks wait for each other at irregular times too.
    let may_serve = !steps.trains && rank.members.rank.is_none();
    let is_service = may_serve && are_irregular(&steps.all, &gaps);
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
    let waits =
        if waits.total_ns() as f64 >= WHOLLY_IDLE * gaps.total_ns() as f64 { gaps } else { waits };
    // A worker may have a range around its wait for the next job.
    let takes_from_queue = Activity::TakingFromQueue.by_stack(samples);
    let all_steps = Spans::from_iter(steps.all.iter().map(|step| step.span));
    let for_jobs = rank
        .seen(|stretch| {
            takes_from_queue[stretch.stack as usize] && !is_in_pytorch[stretch.stack as usize]
        })
        .and(&all_steps);
    if may_serve && are_irregular(&steps.all, &for_jobs) { waits.or(&for_jobs) } else { waits }
}

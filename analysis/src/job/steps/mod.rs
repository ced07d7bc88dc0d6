//! Finds a rank's steps. Something marks where each begins, and it lasts until the next begins.
//!
//! ```text
//! ranges     [step]  log  [step]  log  [step][step][step]  [step]      [step]  log
//! backward     ▪            ▪                                 ▪           ▪
//! steps      └─ warm-up ─┘└─── 1 ─────┘└─── evaluation ───┘└─ 2 ─┘idle └─── 3 ────┘
//! ```
//!
//! The [`marker`] is a range, or else a kernel or a function with a [`period`]. [`evaluation`]
//! and a server's [`idle`] time are taken out. The last step has no successor, so it gets the time that
//! usually follows a step's range.

mod evaluation;
mod idle;
mod marker;
mod period;

use super::choice::Choice;
use super::ranks::Rank;
use super::roles::{InJax, Role, Served};
use super::spans::{Span, Spans};
use super::step::{Step, Steps, usual};
use crate::filter::Filter;
use marker::Marker;
use std::collections::BTreeMap;

/// The first steps are warm-up while they take this many times the median, up to this share of all.
const WARM_UP_RATIO: f64 = 1.5;
const MOST_WARM_UP: f64 = 0.2;
/// A last step with more than this share of its usual time is whole.
const WHOLE_STEP: f64 = 0.95;

/// Gives each step that has no successor the usual time after its range. A lone step lasts until the
/// GPU has done its work.
fn end_last_steps(rank: &Rank, steps: &mut [Step]) {
    let gap_ns = usual(steps.iter().filter(|step| step.is_followed), Step::gap_ns);
    let count = steps.len();
    for step in steps.iter_mut().filter(|step| !step.is_followed) {
        let gpu_done_ns =
            || rank.gpu.done_ns(if step.range_ns == 0 { rank.span } else { step.range });
        let usual_end_ns = gap_ns.map(|ns| step.range.1 + ns as u64).or_else(gpu_done_ns);
        let mut end_ns = usual_end_ns.unwrap_or(0).max(step.range.1);
        for kept in rank.ranges.names.iter().filter(|kept| kept.is_beside_steps()) {
            let begun =
                &kept.batches[..kept.batches.partition_point(|batch| batch.start_ns < end_ns)];
            match begun {
                // What the loop never did, such as MPI_Finalize, comes after it.
                [first, ..] if first.start_ns >= step.range.1 && count > 1 => {
                    step.span.1 = step.span.1.min(first.start_ns)
                }
                // What most steps do is not cut in two.
                [.., last] if 2 * begun.len() > count && last.count == 1 => {
                    end_ns = end_ns.max(last.end_ns)
                }
                _ => {}
            }
        }
        step.is_cut =
            (step.span.1 - step.span.0) as f64 <= WHOLE_STEP * (end_ns - step.span.0) as f64;
        step.span.1 = step.span.1.min(end_ns);
    }
}

/// How many of the first steps are slow. One that compiles again is no warm-up: that is a finding.
fn warm_up(rank: &Rank, steps: &[Step]) -> usize {
    // The first steps of such a trace need not be the program's first.
    if rank.trace.samples().is_attached {
        return 0;
    }
    let usual_ns = usual(steps, Step::mean_ns).unwrap_or(0.0);
    let compiling = rank.ranges.spans_with_role(Role::Compilation);
    let most = (MOST_WARM_UP * steps.len() as f64).ceil() as usize;
    let warms_up = |(index, step): &(usize, &Step)| {
        step.mean_ns() > WARM_UP_RATIO * usual_ns && (*index == 0 || !compiling.touches(step.span))
    };
    steps.iter().enumerate().take(most).take_while(warms_up).count()
}

fn prefill(rank: &Rank) -> Spans {
    let names = &rank.ranges.names;
    let decodes = names.first().is_some_and(|step| step.served == Some(Served::Decode));
    let prefill = names.iter().find(|kept| decodes && kept.served == Some(Served::Prefill));
    prefill.map(|kept| kept.spans()).unwrap_or_default()
}

/// JAX queues its calls. Unless most steps wait for their result, the host waits for many at once, or in a
/// call that finds the queue full. Which step that falls into says nothing of the step.
fn waits_for_queue(rank: &Rank, steps: &Steps) -> Spans {
    let batches = |kind| rank.ranges.in_jax(kind).flat_map(|kept| &kept.batches);
    let waits: u64 = batches(InJax::Waiting).map(|batch| u64::from(batch.count)).sum();
    if steps.is_on_gpu || 2 * waits > steps.count() {
        return Spans::default();
    }
    let in_jax = batches(InJax::Waiting).chain(batches(InJax::Call)).map(|batch| batch.packed());
    Spans::from_iter(in_jax).without(&rank.ranges.spans_with_role(Role::Compilation))
}

/// At least the filter's first `skip` are warm-up, though one step is always left.
pub fn find(rank: &Rank, choice: Option<Choice>, filter: &Filter) -> Option<Steps> {
    let marker = Marker::find(rank, choice, !filter.step_selectors().is_empty())?;
    let passes = marker.passes(rank);
    let (all, on_host) = match marker.moved_to_gpu(rank, &passes) {
        Some(moved) => (moved.passes(rank), passes),
        None => (passes, Vec::new()),
    };
    let unfinished_ns = rank.ranges.unfinished_step_ns.filter(|_| !marker.is_on_gpu);
    let mut steps = Steps {
        begun: marker.count() + u64::from(unfinished_ns.is_some()),
        last_start_ns: marker.batches.last()?.last_start_ns.max(unfinished_ns.unwrap_or(0)),
        is_on_gpu: marker.is_on_gpu || !on_host.is_empty(),
        all,
        on_host,
        name: marker.name,
        source: marker.source,
        warm_up: 0,
        steady_time: Spans::default(),
        evaluation: Spans::default(),
        prefill: prefill(rank),
        are_requests: rank.ranges.requests().is_some() && !marker.is_on_gpu,
        idle: Spans::default(),
        queued: Spans::default(),
        lead_ins: Spans::default(),
        trains: false,
        lacking_in_evaluation: None,
        turns: Vec::new(),
    };
    if steps.all.is_empty() {
        return None;
    }
    let is_whole = !rank.trace.has_gaps();
    if is_whole {
        evaluation::take_out_passes(rank, &mut steps);
    }
    end_last_steps(rank, &mut steps.all);
    // The last request to come need not be the last to be answered.
    if let Some((last, requests)) = steps.all.last_mut().zip(rank.ranges.requests()) {
        let answered_ns = requests.spans().hull().map_or(0, |hull| hull.1);
        last.span.1 = last.span.1.max(answered_ns.min(rank.span.1));
    }
    if is_whole {
        steps.evaluation =
            steps.evaluation.or(&evaluation::within_steps(rank, &steps).unwrap_or_default());
        steps.idle = idle::idle_time(rank, &steps).without(&steps.evaluation);
        steps.idle = steps.idle.without(&steps.prefill);
    }
    let other_passes = steps.evaluation.or(&steps.prefill);
    for step in &mut steps.all {
        step.evaluation_ns = other_passes.ns_inside(step.span);
        step.length_ns =
            step.span.1 - step.span.0 - step.evaluation_ns - steps.idle.ns_inside(step.span);
    }
    // One round is no period.
    if steps.count() < 2 && !steps.name.kind.is_range() {
        return None;
    }
    let mut skipped = 0;
    let is_skipped = |step: &&Step| {
        skipped += step.count;
        skipped <= filter.skip as u64
    };
    let skipped = steps.all.iter().take_while(is_skipped).count();
    let slow_at_first = if steps.are_requests { 0 } else { warm_up(rank, &steps.all) };
    steps.warm_up = slow_at_first.max(skipped).min(steps.all.len() - 1);
    steps.steady_time = Spans::from_iter(steps.steady().iter().map(|step| step.span))
        .without(&steps.idle.or(&other_passes));
    steps.queued = waits_for_queue(rank, &steps);
    steps.turns = turns_of_threads(rank, &steps.all);
    Some(steps)
}

fn turns_of_threads(rank: &Rank, steps: &[Step]) -> Vec<(usize, Spans)> {
    if steps.iter().all(|step| Some(step.thread) == rank.thread) {
        return Vec::new();
    }
    let mut turns = BTreeMap::<usize, Vec<Span>>::new();
    for step in steps {
        turns.entry(step.thread).or_default().push(step.span);
    }
    turns.into_iter().map(|(thread, spans)| (thread, spans.into())).collect()
}

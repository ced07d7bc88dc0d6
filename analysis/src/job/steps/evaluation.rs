//! Tells evaluation from training by what it does: it has no backward pass and no optimizer.

use super::super::batch::Batch;
use super::super::devices::{GpuClass, launch_ns};
use super::super::ranges::{KeptName, Placement};
use super::super::ranks::Rank;
use super::super::spans::{Span, Spans};
use super::super::step::{Step, Steps, usual};
use nvtx_trace::model::{EventKind, Operation};

/// Passes without gradients belong to the steps if this share of the steps comes after some.
const LEAD_IN_SHARE: f64 = 0.75;
/// Training and evaluation each go on for at least so many passes, and the part that evaluation lacks
/// has this share of a training step.
const SHORTEST_STRETCH: usize = 3;
const LEAST_PHASE_SHARE: f64 = 0.2;

/// Where no name tells of a backward pass: a long part that whole stretches of passes lack, and
/// which passes have it. Training comes first, and has most of the time.
fn with_extra_phase(rank: &Rank, passes: &[Step]) -> Option<(String, Vec<bool>)> {
    let total_ns = passes.iter().map(|pass| pass.range_ns).sum::<u64>() as f64;
    let children = rank.ranges.names.iter().filter(|kept| kept.placement == Placement::Child);
    let presences = children.map(|kept| {
        let hulls = Spans::from_iter(kept.batches.iter().map(Batch::hull));
        (kept, Vec::from_iter(passes.iter().map(|pass| hulls.touches(pass.range))))
    });
    let presences = Vec::from_iter(presences);
    let is_phase = |(kept, has): &&(&KeptName, Vec<bool>)| {
        let mut stretches = has.chunk_by(|a, b| a == b);
        let having = passes.iter().zip(has).filter(|(_, has)| **has);
        let having_ns = having.map(|(pass, _)| pass.range_ns).sum::<u64>() as f64;
        has[0]
            && stretches.clone().count() > 2
            && stretches.all(|stretch| stretch.len() >= SHORTEST_STRETCH)
            && having_ns > total_ns / 2.0
            && kept.spans().total_ns() as f64 >= LEAST_PHASE_SHARE * having_ns
    };
    let (phase, has) = presences.iter().find(is_phase)?;
    // The other passes do nothing that training does not.
    let is_also_trained = |(_, other): &(&KeptName, Vec<bool>)| {
        other.iter().zip(has).any(|(other, has)| *other && *has)
    };
    presences.iter().all(is_also_trained).then(|| (phase.title.clone(), has.clone()))
}

/// In a program that trains, a pass with no backward pass and no optimizer is not a step.
pub fn take_out_passes(rank: &Rank, steps: &mut Steps) {
    // Steps that were moved to the GPU may have left a window. Then only its times are theirs.
    let by_host = steps.name.kind != EventKind::Kernel
        && steps.name.kind != EventKind::Graph
        && steps.of_host().len() == steps.all.len();
    let passes = if by_host { steps.of_host() } else { &steps.all };
    let by_ranges = by_host && !rank.ranges.training.is_empty();
    let mut trains = Vec::from_iter(
        passes.iter().map(|pass| by_ranges && rank.ranges.training.touches(pass.span)),
    );
    for operation in
        rank.gpu.operations().filter(|operation| !by_ranges && rank.gpu.is_backward(operation))
    {
        let ns = if by_host { launch_ns(&operation) } else { operation.start_ns };
        if let Some(pass) = passes.partition_point(|pass| pass.span.0 <= ns).checked_sub(1) {
            trains[pass] = true;
        }
    }
    let has_backward = trains.contains(&true);
    if !has_backward {
        let Some((title, has_phase)) = with_extra_phase(rank, passes).filter(|_| by_host) else {
            return;
        };
        steps.lacking_in_evaluation = Some(title);
        trains = has_phase;
    }
    steps.trains = has_backward;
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

/// Looks for the model's work in the times between backward passes.
struct Search<'a> {
    rank: &'a Rank<'a>,
    steps: &'a Steps,
}

impl Search<'_> {
    fn kernels(&self, span: Span) -> impl Iterator<Item = Operation> {
        let gpu = &self.rank.gpu;
        let operations = gpu.operations_by(
            if self.steps.is_on_gpu { |operation| operation.start_ns } else { launch_ns },
            span,
        );
        operations.filter(|operation| gpu.traits(operation).class != GpuClass::Copy)
    }

    /// When each sign of the model in a span ends: its kernels, or else the ranges that the steps hold.
    fn signs_of_model(&self, span: Span) -> Vec<u64> {
        if self.rank.gpu.count() > 0 {
            return self.kernels(span).map(|kernel| kernel.end_ns).collect();
        }
        let placement =
            if self.steps.has_own_range() { Placement::Child } else { Placement::Sibling };
        let parts = self
            .rank
            .ranges
            .names
            .iter()
            .filter(|kept| kept.placement == placement && kept.role.is_none());
        let instances = parts.flat_map(|kept| {
            let first = kept.batches.partition_point(|batch| batch.start_ns < span.0);
            kept.batches[first..].iter().take_while(move |batch| batch.start_ns < span.1)
        });
        instances.map(|batch| batch.end_ns).collect()
    }

    /// The longest part of a span that has no backward pass and no optimizer.
    fn longest_without_training(&self, span: Span) -> Option<Span> {
        let backward = self.kernels(span).filter(|kernel| self.rank.gpu.is_backward(kernel));
        let times = backward
            .map(|kernel| if self.steps.is_on_gpu { kernel.start_ns } else { launch_ns(&kernel) });
        let in_ranges = self.rank.ranges.training.inside(span).filter(|_| !self.steps.is_on_gpu);
        let training = times.map(|ns| (ns, ns + 1)).chain(in_ranges).collect();
        Spans::from_iter([span]).without(&training).longest()
    }
}

/// Evaluation that has no passes of its own: in a long step or after the last, the model does as
/// much as in a whole step, and does not train.
///
/// ```text
/// usual step   [forward][backward]
/// long step    [forward][backward][forward][forward][forward]
///                                 └─────── evaluation ──────┘
/// ```
pub fn within_steps(rank: &Rank, steps: &Steps) -> Option<Spans> {
    let mut singles =
        Vec::from_iter(steps.all.iter().filter(|step| steps.trains && step.count == 1));
    singles.sort_by_key(|step| step.span.1 - step.span.0);
    let typical = singles.get(singles.len().checked_sub(1)? / 2)?.span;
    let period_ns = typical.1 - typical.0;
    let search = Search { rank, steps };
    // One slow range is no evaluation. Kernels are many, and a forward pass has only a third of them.
    let least_signs =
        search.signs_of_model(typical).len().max(1) + usize::from(rank.gpu.count() == 0);
    let in_step = |step: &Step| {
        let excess_ns =
            (step.span.1 - step.span.0).checked_sub(period_ns).filter(|ns| *ns >= period_ns / 2)?;
        let (from_ns, to_ns) = search.longest_without_training(step.span)?;
        let is_after_range =
            (from_ns..=to_ns).contains(&step.range.1) && step.range.1 + excess_ns / 2 <= to_ns;
        let from_ns = if is_after_range { step.range.1 } else { from_ns };
        let found = (from_ns, to_ns.min(from_ns + excess_ns));
        // What a program does once, as it starts, is in its first step before the backward pass.
        let is_start = from_ns == steps.all[0].span.0;
        (!is_start && search.signs_of_model(found).len() >= least_signs).then_some(found)
    };
    let loop_end_ns =
        steps.all.last()?.span.1.max(steps.evaluation.hull().map_or(0, |hull| hull.1));
    let after_loop = search.longest_without_training((loop_end_ns, rank.span.1)).and_then(|span| {
        let signs = search.signs_of_model(span);
        Some((span.0, span.1.min(*signs.iter().max().filter(|_| signs.len() >= least_signs)?)))
    });
    Some(
        Spans::from_iter(singles.into_iter().filter_map(in_step).chain(after_loop))
            .without(&rank.holes),
    )
}

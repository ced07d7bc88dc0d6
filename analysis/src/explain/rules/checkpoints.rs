//! Time in which the steps wait for a checkpoint to be saved.

use super::super::finding::{Code, Finding};
use super::context::RuleContext;
use crate::job::frames;
use crate::job::roles::Role;
use crate::stacks::{call_title, heaviest};

const LEAST_SHARE: f64 = 0.1;

pub fn advice(context: &RuleContext) -> &'static str {
    context.advice(
        "Save less often, or in the background, as torch.distributed.checkpoint.async_save does.",
        "Save less often, or in the background.",
    )
}

pub fn checkpoints(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    rank.steps.as_ref()?;
    let samples = rank.trace.samples();
    // A trainer saves more than `torch.save` shows, so the outermost function that saves counts.
    let saver = |stack: u32| {
        let functions = samples.frames(stack).map(|frame| frame.function);
        functions
            .filter(|function| frames::saves_checkpoint(&samples.functions[*function as usize]))
            .last()
    };
    let has_saver = samples.functions.iter().any(frames::saves_checkpoint);
    let seen = rank.seen(|stretch| has_saver && saver(stretch.stack).is_some());
    let spans = rank.ranges.spans_with_role(Role::Checkpoint).or(&seen).and(&context.time);
    let cost = context.take(context.offer_on_host(&spans), LEAST_SHARE)?;

    let saving_steps = rank.steady().iter().filter(|step| spans.touches(step.span));
    let message = format!(
        "Saving checkpoints takes {}.{} The program saves in {} of {} steps.",
        context.each(spans.total_ns()),
        context.of_that(spans.total_ns(), &cost),
        saving_steps.map(|step| step.count).sum::<u64>(),
        context.step_count(),
    );
    let mut finding = context.finding(Code::Checkpoints, &cost, message, advice(context));
    let stacks = rank.sampled(&spans).stacks;
    let call = heaviest(stacks.into_iter().filter_map(|(stack, ns)| Some((saver(stack)?, ns))));
    finding.place = context.caller_of(&spans, frames::saves_checkpoint);
    finding.place.call = call.map(|(function, _)| call_title(samples, function));
    finding.range = rank.ranges.with_role(Role::Checkpoint).next().map(|kept| kept.title.clone());
    Some(finding)
}

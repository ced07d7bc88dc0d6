//! Time that Python and its compiler take for themselves.

use super::super::finding::{Code, Finding};
use super::context::RuleContext;
use crate::job::Spans;
use crate::job::roles::Role;
use nvtx_settings::format::{counted, duration};

const LEAST_SHARE: f64 = 0.05;
/// Importing makes much garbage, and without steps cannot be told from the work.
const LEAST_SHARE_WITHOUT_STEPS: f64 = 0.2;

/// Any program that compiles does so in its first step.
pub fn recompilation(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let first_step = Spans::from_iter([rank.steps.as_ref()?.all[0].span]);
    let names = rank.ranges.with_role(Role::Compilation).filter(|kept| !rank.is_whole_loop(kept));
    let main = names.clone().max_by_key(|kept| kept.spans().total_ns())?;
    let spans = names.fold(Spans::default(), |spans, kept| spans.or(&kept.spans()));
    let spans = spans.and(&context.time).without(&first_step);
    let mut cost = context.take(context.offer_on_host(&spans), LEAST_SHARE)?;
    cost.worst = spans.longest()?;
    let times = counted(spans.iter().len() as u64, "more time", "more times");
    let message = format!(
        "After the first step, the program compiles {times}, for {}.",
        duration(spans.total_ns() as f64)
    );
    let advice = "Run with TORCH_LOGS=recompiles to see which guard fails. Pad inputs to a few shapes or compile with dynamic=True, \
        and pass numbers that change as tensors.";
    Some(Finding {
        range: Some(main.title.clone()),
        ..context.finding(Code::Recompilation, &cost, message, advice)
    })
}

pub fn garbage_collection(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let threads = &rank.trace.track_groups;
    let process = threads[rank.thread?].process;
    let batches = rank
        .ranges
        .with_role(Role::Collection)
        .filter(|kept| !rank.is_whole_loop(kept))
        .flat_map(|kept| &kept.batches);
    let batches = batches.filter(|batch| {
        threads[batch.thread as usize].process == process && context.time.touches(batch.hull())
    });
    let count = batches.clone().map(|batch| u64::from(batch.count)).sum();
    let longest =
        batches.clone().max_by_key(|batch| batch.total_ns / u64::from(batch.count)).copied()?;
    let spans = Spans::from_iter(batches.map(|batch| batch.packed())).and(&context.time);
    let least_share = if rank.steps.is_some() { LEAST_SHARE } else { LEAST_SHARE_WITHOUT_STEPS };
    let mut cost = context.take(context.offer_on_host(&spans), least_share)?;
    cost.worst = longest.hull();
    let message = format!(
        "Python's garbage collector takes {}.{} It runs {}, for up to {}.",
        context.each(spans.total_ns()),
        context.of_that(spans.total_ns(), &cost),
        context.times(count),
        duration(longest.total_ns as f64 / f64::from(longest.count)),
    );
    let advice = "Call gc.freeze() after set-up, so that long-lived objects are not searched again. Make fewer objects in a step, \
        or call gc.disable() and collect every few hundred steps.";
    Some(context.finding(Code::GarbageCollection, &cost, message, advice))
}

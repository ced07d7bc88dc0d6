//! Time that Python and its compiler take for themselves.

use super::super::finding::{Code, Finding};
use super::context::RuleContext;
use crate::job::roles::{InJax, Role};
use crate::job::{KeptName, Spans};
use crate::stacks::Place;
use nvtx_settings::format::{counted, duration};

const LEAST_SHARE: f64 = 0.05;
/// Importing makes much garbage, and without steps cannot be told from the work.
const LEAST_SHARE_WITHOUT_STEPS: f64 = 0.2;

/// JAX also compiles each operation outside `jit`, once for each shape. Fewer of those are a loop's
/// first logging or the like. With no steps it takes more, since setting a model up compiles many.
const FEWEST_OUTSIDE_JIT: usize = 10;
const FEWEST_WITHOUT_STEPS: usize = 100;
const JAX_ADVICE: &str = "Call jax.jit once, outside the loop: a new lambda or closure is compiled anew. Pad inputs to a few shapes, and keep numbers that change \
    out of static_argnums. JAX_EXPLAIN_CACHE_MISSES=1 says what has changed.";

/// Gives no finding. It keeps the other rules from time that belongs to no one step.
pub fn set_aside_queued(context: &mut RuleContext) -> Option<Finding> {
    let queued = &context.rank.steps.as_ref()?.queued;
    if context.devices.is_empty() {
        context.ledger.take(&context.ledger.offer(|_, _| queued.clone()));
    }
    None
}

/// Each jitted function compiles in its first call, whenever that comes.
fn recompilation_in_jax(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let compile = rank.ranges.in_jax(InJax::Compiling).next()?;
    let calls = rank.ranges.in_jax(InJax::Call);
    let first_calls = calls.clone().filter_map(|kept| Some(kept.batches.first()?.hull()));
    let first_step = rank.steps.as_ref().map(|steps| steps.all[0].span);
    let mut later = context.time.without(&first_calls.chain(first_step).collect());
    let compiles_in = |time: &Spans| {
        let batches = compile.batches.iter().filter(|batch| time.touches(batch.hull()));
        batches.map(|batch| batch.count as usize).sum::<usize>()
    };
    let in_calls =
        Spans::from_iter(calls.clone().flat_map(|kept| &kept.batches).map(|batch| batch.hull()));
    let fewest = if rank.steps.is_some() { FEWEST_OUTSIDE_JIT } else { FEWEST_WITHOUT_STEPS };
    if compiles_in(&later.without(&in_calls)) < fewest {
        later = later.and(&in_calls);
    }
    let count = Some(compiles_in(&later)).filter(|count| *count > 0)?;
    let stages = rank.ranges.in_jax(InJax::Preparing);
    let spans = stages.fold(compile.spans(), |spans, kept| spans.or(&kept.spans())).and(&later);
    let least_share = if rank.steps.is_some() { LEAST_SHARE } else { LEAST_SHARE_WITHOUT_STEPS };
    let cost = context.take(context.offer_on_host(&spans), least_share)?;

    let share_of = |kept: &KeptName| kept.spans().and(&spans).total_ns();
    let main = calls
        .max_by_key(|kept| share_of(kept))
        .filter(|kept| 2 * share_of(kept) > spans.total_ns());
    let is_outside_jit = 2 * spans.and(&in_calls).total_ns() < spans.total_ns();
    let subject = match main {
        Some(kept) => format!(", mostly in {}", kept.title),
        None if is_outside_jit => ", mostly single operations outside any jit".into(),
        None => String::new(),
    };
    let times = match rank.steps {
        Some(_) => format!(
            "After the first step, JAX compiles {}",
            counted(count as u64, "more time", "more times")
        ),
        None => format!("JAX compiles {}", counted(count as u64, "time", "times")),
    };
    let message = format!("{times}, for {}{subject}.", duration(spans.total_ns() as f64));
    let advice = match is_outside_jit {
        true => {
            "Each new shape compiles each operation anew. Pad arrays to a few shapes, or slice and prepare them with NumPy."
        }
        false => JAX_ADVICE,
    };
    let range = Some(main.unwrap_or(compile).title.clone());
    let finding = context.finding(Code::Recompilation, &cost, message, advice);
    // The samples know the call only by the name of JAX's dispatcher.
    let place = Place { call: main.map(|kept| kept.title.clone()), ..finding.place };
    Some(Finding { range, place, ..finding })
}

/// Any program that compiles does so in its first step.
pub fn recompilation(context: &mut RuleContext) -> Option<Finding> {
    if let Some(finding) = recompilation_in_jax(context) {
        return Some(finding);
    }
    let rank = context.rank;
    let first_step = Spans::from_iter([rank.steps.as_ref()?.all[0].span]);
    let names = rank.ranges.with_role(Role::Compilation);
    let names = names.filter(|kept| kept.in_jax.is_none() && !rank.is_whole_loop(kept));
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

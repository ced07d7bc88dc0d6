//! Waiting for input.

use super::super::finding::{Code, Finding};
use super::context::{Cost, RuleContext, percent};
use crate::job::roles::{self, Activity, Role};
use crate::job::{Input, InputSign, Span, Spans, frames};
use crate::stacks::Sampled;
use nvtx_settings::format::duration;
use nvtx_trace::protocol::sampling::State;

const LEAST_SHARE: f64 = 0.1;
/// Fetching any batch takes about this long. A phase that costs a step less needs the larger share.
const BRIEF_NS: f64 = 1e6;
const LEAST_SHARE_IF_BRIEF: f64 = 0.5;

/// Claims a phase of the host. Input has no lower bar than any other, so a name changes no cost.
pub fn take_host_phase(context: &mut RuleContext, spans: &Spans) -> Option<Cost> {
    let offer = context.offer_on_host(spans);
    let is_brief = (offer.claim.total_ns() as f64) < BRIEF_NS * context.step_count();
    context.take(offer, if is_brief { LEAST_SHARE_IF_BRIEF } else { LEAST_SHARE })
}

/// What a DataLoader's workers ran, in other processes or threads.
fn in_workers(context: &RuleContext) -> Sampled {
    let makes_batch = Activity::MakingBatch.by_stack(context.rank.trace.samples());
    let whole_loop = Spans::from_iter(context.time.hull());
    context.rank.sampled_beside(&whole_loop, |stretch| makes_batch[stretch.stack as usize])
}

/// Each time that a DataLoader has started its workers again: from then until its first batch has come.
fn restarts(context: &RuleContext, input: &Spans) -> Spans {
    let ranges = context.rank.ranges.with_role(Role::Input);
    let (starts, fetches): (Vec<_>, Vec<_>) =
        ranges.partition(|kept| frames::starts_loader(&kept.name.name));
    let fetches =
        Spans::from_iter(fetches.iter().flat_map(|kept| &kept.batches).map(|batch| batch.packed()));
    let until_batch =
        |(from_ns, to_ns): Span| Some((from_ns, fetches.inside((to_ns, u64::MAX)).next()?.1));
    let starts = starts.iter().flat_map(|kept| &kept.batches).filter(|batch| batch.count == 1);
    Spans::from_iter(starts.filter_map(|batch| until_batch(batch.hull()))).and(input)
}

/// The finding for a loader whose time mostly goes to starting workers, if it has any.
fn workers_restart(context: &RuleContext, input: &Spans, cost: &Cost) -> Option<Finding> {
    let samples = context.rank.trace.samples();
    let restarts =
        Some(restarts(context, input)).filter(|spans| spans.total_ns() > input.total_ns() / 2)?;
    let is_in_worker = |stack| {
        samples
            .frames(stack)
            .any(|frame| frames::is_loader_worker(&samples.functions[frame.function as usize]))
    };
    let workers = context.rank.sampled_beside(&restarts, |stretch| is_in_worker(stretch.stack));
    let (place, share) = workers.top_place(samples)?;
    let message = format!(
        "The DataLoader starts its workers again in each epoch. The program waits {} for their first batches, {} of its time in loading. \
        Meanwhile they spend {} of their time in {}.",
        duration(restarts.total_ns() as f64),
        percent(restarts.total_ns() as f64 / input.total_ns() as f64),
        percent(share),
        place.title(),
    );
    let advice = "Keep them: DataLoader(persistent_workers=True).";
    Some(Finding { place, ..context.finding(Code::DataLoading, cost, message, advice) })
}

pub fn data_loading(context: &mut RuleContext) -> Option<Finding> {
    let Input { spans, range, sign } = Input::of(context.rank, context.devices)?;
    let cost = take_host_phase(context, &spans)?;

    if let Some(finding) = workers_restart(context, &spans, &cost) {
        return Some(Finding { range, ..finding });
    }

    let samples = context.rank.trace.samples();
    let own = context.rank.sampled(&spans);
    let workers = in_workers(context);
    let has_workers =
        workers.samples > 0 || range.as_ref().is_some_and(|name| roles::has_workers(name));
    let only_waits = own.states.share(State::Lock) + own.states.share(State::Io) > 0.5;
    let in_feeders = (only_waits && !has_workers).then(|| context.of_workers(&spans)).flatten();
    let is_fed = has_workers || in_feeders.is_some();
    let top = in_feeders.or_else(|| if has_workers { &workers } else { &own }.top_place(samples));
    let state = own.states.largest().title();
    let detail =
        top.as_ref().map_or(String::new(), |(place, share)| match (is_fed, place.title()) {
            (true, function) => {
                format!(" Its workers spend {} of their time in {function}.", percent(*share))
            }
            (_, function) if only_waits => {
                format!(" It mostly waits there, in {function}, {state}.")
            }
            (_, function) => {
                format!(" Of its time there, {} is in {function}, {state}.", percent(*share))
            }
        });
    let place = match (&range, sign) {
        (Some(name), InputSign::RangeName) => format!("in {name}, which by its name loads data"),
        (Some(name), _) => format!("in {name}"),
        (None, InputSign::Queue) => "between steps, taking from a queue".into(),
        (None, InputSign::Upload) => {
            "before copies to the GPU, probably loading what they copy".into()
        }
        (None, InputSign::FunctionName) => "in a function that by its name loads data".into(),
        (None, _) => "in the DataLoader".into(),
    };
    let advice = match sign {
        _ if has_workers => {
            "Raise num_workers, and set persistent_workers=True. If the cores are all busy, make each sample cheaper: decode it once, and cache it."
        }
        InputSign::DataLoader if samples.is_empty() && range.as_deref() == Some("data") => {
            "Give the DataLoader workers, or more of them (num_workers), or make each sample cheaper."
        }
        InputSign::DataLoader => {
            "Load ahead in other processes: DataLoader(num_workers=4, persistent_workers=True). Or make each sample cheaper."
        }
        _ if only_waits => "Load further ahead or on more threads, or make each batch cheaper.",
        _ => {
            "Load the next batch while this one is in use, on more threads if need be, or make each batch cheaper."
        }
    };
    let measured_ns = spans.total_ns();
    let message = format!(
        "The program spends {} {place}.{}{}{detail}",
        context.each(measured_ns),
        context.of_that(measured_ns, &cost),
        context.if_rare(&cost)
    );
    let place = top.map(|(place, _)| place).unwrap_or_default();
    Some(Finding { range, place, ..context.finding(Code::DataLoading, &cost, message, advice) })
}

//! Time in which a GPU waits for its host.

use super::super::finding::{Code, Finding};
use super::context::{Offer, RuleContext, mostly_in, percent};
use super::data::take_host_phase;
use super::pricing::Cure;
use crate::durations::median;
use crate::job::{KeptName, Placement, Span, Spans};
use crate::stacks::Place;
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_settings::format::{duration, quantity, size};
use nvtx_trace::model::{EventKind, Operation};
use std::sync::Arc;

const LEAST_SHARE: f64 = 0.1;
/// One line of code mostly cures these, so less is worth telling.
const LEAST_SHARE_IF_EASY: f64 = 0.03;
/// In a longer gap the host did more than prepare a launch.
const LONGEST_LAUNCH_GAP_NS: u64 = 1_000_000;
/// What pinned memory reaches on PCIe 3 with 16 lanes, the slowest link that such a GPU commonly has.
const PINNED_BYTES_A_NS: f64 = 12.0;
/// A smaller copy is too short to show the rate of its link.
const STEADY_COPY_BYTES: u64 = 1 << 20;
/// The median kernel is that of about so many.
const KERNELS_MEASURED: usize = 10_000;
const HOST_WORK_ADVICE: &str =
    "Do that work beforehand, in another process, or after launching the GPU's.";

/// The number and the time of the operations that have one name.
#[derive(Clone, Copy, Default)]
pub struct Total {
    count: u64,
    ns: u64,
}

/// The name that has the most time among operations.
pub fn main_name(
    context: &RuleContext,
    operations: impl Iterator<Item = Operation>,
) -> Option<(Arc<str>, Total)> {
    let mut totals = HashMap::<&Arc<str>, Total>::default();
    for operation in operations {
        let total = totals.entry(&context.rank.trace.gpus().site(&operation).name).or_default();
        total.count += 1;
        total.ns += operation.duration_ns();
    }
    totals
        .into_iter()
        .max_by_key(|(name, total)| (total.ns, *name))
        .map(|(name, total)| (name.clone(), total))
}

/// The innermost range that holds most of these times.
fn main_range(context: &RuleContext, spans: &Spans) -> Option<String> {
    let has_own_range = context.rank.steps.as_ref().is_some_and(|steps| steps.has_own_range());
    let holds_most = |kept: &&KeptName| {
        (kept.placement != Placement::Step || !has_own_range)
            && 2.0 * kept.ns_in(spans, |batch| batch.total_ns) > spans.total_ns() as f64
    };
    let holders = context.rank.ranges.names.iter().filter(holds_most);
    holders.min_by_key(|kept| kept.spans().total_ns()).map(|kept| kept.title.clone())
}

/// Where the host was at these times, and a sentence that says so.
fn main_place(context: &RuleContext, spans: &Spans) -> (Place, String) {
    let top = context.rank.sampled(spans).top_place(context.rank.trace.samples());
    let in_words = |(place, share): (Place, f64)| {
        let words = format!(" Of that, {} is in {}.", percent(share), place.title());
        (place, words)
    };
    top.map(in_words).unwrap_or_default()
}

/// The part of each step that launches nothing and leaves the GPU idle the longest. Of ranges that
/// hold about as much of that time, the innermost says the most.
pub fn idle_in_host_phase(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let phases = rank.ranges.names.iter().filter(|kept| {
        !context.devices.is_empty() && rank.steps.is_some() && rank.is_host_phase(kept)
    });
    let phases = Vec::from_iter(
        phases.map(|kept| (kept, context.offer_on_host(&kept.spans()).claim.total_ns())),
    );
    let most_ns = phases.iter().map(|(_, ns)| *ns).max()?;
    let holders = phases.into_iter().filter(|(_, ns)| *ns >= most_ns - most_ns / 20);
    let (phase, _) = holders.min_by_key(|(kept, _)| kept.spans().total_ns())?;
    let spans = phase.spans().and(&context.time);
    let cost = take_host_phase(context, &spans)?;
    let (place, detail) = main_place(context, &spans);
    let message = format!(
        "The host spends {} in {}, and launches no kernel there.{}{}{detail}",
        context.each(spans.total_ns()),
        phase.title,
        context.of_that(spans.total_ns(), &cost),
        context.if_rare(&cost)
    );
    let range = Some(phase.title.clone());
    Some(Finding {
        range,
        place,
        ..context.finding(Code::GpuIdle, &cost, message, HOST_WORK_ADVICE)
    })
}

/// The rate at which copies from pinned memory would run: that of the rank's quickest large copy over the link, or the usual one.
fn pinned_bytes_a_ns(context: &RuleContext) -> f64 {
    let gpu = &context.rank.gpu;
    let copies =
        gpu.operations().filter(|copy| gpu.traits(copy).is_upload || gpu.traits(copy).is_pageable);
    let large = copies.filter(|copy| {
        gpu.traits(copy).copied_bytes >= STEADY_COPY_BYTES && copy.duration_ns() > 0
    });
    large
        .map(|copy| gpu.traits(&copy).copied_bytes as f64 / copy.duration_ns() as f64)
        .fold(PINNED_BYTES_A_NS, f64::max)
}

pub fn pageable_copies(context: &mut RuleContext) -> Option<Finding> {
    let claim = context.offer_on_gpus(|device, _| device.pageable.clone());
    if claim.total_ns() == 0 {
        return None;
    }
    let gpu = &context.rank.gpu;
    let pinned_rate = pinned_bytes_a_ns(context);
    let pageable = gpu
        .operations()
        .filter(|copy| gpu.traits(copy).is_pageable)
        .unique_by(Operation::site_index);
    let pinned = pageable
        .map(|copy| (copy.site_index(), gpu.traits(&copy).copied_bytes as f64 / pinned_rate));
    let cost =
        context.take(Offer { claim, cure: Cure::Pinned(pinned.collect()) }, LEAST_SHARE_IF_EASY)?;
    let mut total = Total::default();
    let mut bytes = 0_u64;
    for copy in gpu.operations_in(&context.time).filter(|copy| gpu.traits(copy).is_pageable) {
        total.count += 1;
        total.ns += copy.duration_ns();
        bytes = bytes.saturating_add(gpu.traits(&copy).copied_bytes);
    }
    let message = format!(
        "Copies of pageable memory keep the GPU from computing for {}: {}, of {} on average, at {}. The cost is what {} would save.",
        context.each(cost.total_ns),
        context.often(total.count, "copy", "copies"),
        size(bytes / total.count.max(1)),
        quantity(bytes as f64 * 1e9 / total.ns.max(1) as f64, "byte/second"),
        quantity(pinned_rate * 1e9, "byte/second"),
    );
    let advice = context.advice(
        "Pin the host's buffers (DataLoader(pin_memory=True), cudaHostAlloc), and copy with non_blocking=True or on another stream.",
        "Keep the data on the GPU from one step to the next. Pin the buffers that must be copied (cudaHostAlloc, cudaHostRegister), and copy on another stream.",
    );
    Some(context.finding(Code::PageableCopies, &cost, message, advice))
}

/// Without its waits the host would be ahead by as long, and would use that to fill the next gaps.
///
/// ```text
/// host   launch ──wait──▶ prepare launch
/// GPU          [ kernel ] ~~~~~~~~~~~~~~[ kernel ]      ~ is filled, up to the length of the wait
/// ```
fn filled_by_running_ahead(gaps: impl Iterator<Item = Span>, waits: &Spans) -> Spans {
    let mut waits = waits.iter().peekable();
    let mut lead_ns = 0;
    let fill = |(from, to): Span| {
        while let Some((start, end)) = waits.next_if(|wait| wait.0 <= from) {
            lead_ns += end - start;
        }
        let filled_ns = lead_ns.min(to - from);
        lead_ns -= filled_ns;
        (filled_ns > 0).then_some((from, from + filled_ns))
    };
    gaps.filter_map(fill).collect()
}

pub fn host_sync(context: &mut RuleContext) -> Option<Finding> {
    let rank = context.rank;
    let waits =
        Spans::from_iter(rank.gpu.waits(&context.time).map(|call| (call.start_ns, call.end_ns)));
    let claim = context.offer_on_gpus(|device, free| {
        let gaps = device.starved().flat_map(|gap| free.inside(gap));
        filled_by_running_ahead(gaps, &waits.without(&device.idle).without(&device.pageable))
    });
    let (name, total) = main_name(context, rank.gpu.waits(&context.time))?;
    let cost = context.take(Offer { claim, cure: Cure::NoSynchronization }, LEAST_SHARE_IF_EASY)?;
    let range = main_range(context, &waits);
    let message = format!(
        "The host calls {name} {}, and waits there for {}{}. It then has nothing queued, and the GPU idles for {}.",
        context.times(total.count),
        context.each(total.ns),
        mostly_in(range.as_ref()),
        context.each(cost.total_ns),
    );
    let advice = context.advice("Keep results on the GPU: move .item(), .cpu(), print and tests of tensors out of the step, and give .to() non_blocking=True. \
        torch.cuda.set_sync_debug_mode(\"warn\") names each line.",
        "Wait only where the host needs a result: kernels on one stream run in order anyway. With OpenACC use async, and with OpenMP nowait.",
    );
    let place = context.place_of(&waits);
    Some(Finding { range, place, ..context.finding(Code::HostSync, &cost, message, advice) })
}

fn is_short((from_ns, to_ns): &Span) -> bool {
    to_ns - from_ns <= LONGEST_LAUNCH_GAP_NS
}

pub fn launch_bound(context: &mut RuleContext) -> Option<Finding> {
    let offer = context.offer_gaps(|device| device.starved().filter(is_short).collect());
    let cost = context.take(offer, LEAST_SHARE)?;
    let rank = context.rank;
    let is_kernel =
        |operation: &Operation| rank.trace.gpus().site(operation).kind == EventKind::Kernel;
    let kernels = || rank.gpu.operations_in(&context.time).filter(is_kernel);
    let measured = kernels().step_by(rank.gpu.count() / KERNELS_MEASURED + 1);
    let usual =
        median(measured.map(|kernel| kernel.duration_ns() as f64)).map_or(String::new(), |ns| {
            let often = context.often(kernels().count() as u64, "kernel", "kernels");
            format!(" It runs {often}, whose median is {}.", duration(ns))
        });
    let message = format!(
        "The GPU finishes work faster than the host launches it, and idles for {}.{usual}",
        context.each(cost.total_ns)
    );
    let advice = context.advice("Launch less and larger work: a larger batch, fused kernels (torch.compile, fused=True), or CUDA graphs (mode=\"reduce-overhead\").",
        "Launch less and larger work: fuse kernels, give each more to do, or launch them as a CUDA graph.");
    Some(context.finding(Code::LaunchBound, &cost, message, advice))
}

pub fn gpu_idle(context: &mut RuleContext) -> Option<Finding> {
    let offer =
        context.offer_gaps(|device| device.starved().filter(|gap| !is_short(gap)).collect());
    let cost = context.take(offer, LEAST_SHARE)?;
    let gaps = cost.claim.spans();
    let range = main_range(context, &gaps);
    let steps = context.rank.steps.as_ref().filter(|steps| steps.has_own_range());
    let between_ns: u64 =
        steps.iter().flat_map(|steps| steps.steady()).map(|step| gaps.ns_inside(step.gap())).sum();
    let within = if range.is_none() && 2 * between_ns > gaps.total_ns() {
        ", mostly between steps".into()
    } else {
        mostly_in(range.as_ref())
    };
    let (place, detail) = main_place(context, &gaps);
    let idlest = context.devices.iter().max_by_key(|device| device.idle.total_ns())?;
    let longest_ns = idlest
        .starved()
        .filter(|gap| gaps.touches(*gap))
        .map(|(from, to)| to - from)
        .max()
        .unwrap_or(0);
    let idles = format!(
        "idles for {}, in gaps of up to {}",
        context.each(cost.total_ns),
        duration(longest_ns as f64)
    );
    let waits = Spans::from_iter(
        context.rank.gpu.waits(&context.time).map(|call| (call.start_ns, call.end_ns)),
    );
    let waited_ns: u64 = waits.iter().map(|wait| cost.claim.ns_inside(wait)).sum();
    if context.devices.len() > 1 && 2 * waited_ns > cost.total_ns {
        let index = context.rank.trace.gpus().devices[idlest.device].index;
        let message = format!(
            "On average a GPU {idles}, while the host waits for another. GPU {index} idles the most."
        );
        let advice = "Launch the work of all GPUs before waiting for any, and give each as much.";
        return Some(context.finding(Code::GpuIdle, &cost, message, advice));
    }
    let subject = if context.devices.len() > 1 { "On average a GPU" } else { "The GPU" };
    let message = format!("{subject} {idles}, while the host does other work{within}.{detail}");
    Some(Finding {
        range,
        place,
        ..context.finding(Code::GpuIdle, &cost, message, HOST_WORK_ADVICE)
    })
}

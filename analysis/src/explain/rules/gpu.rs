//! Time in which a GPU does not compute, or computes slowly.

use super::super::activity::Activity;
use super::super::finding::{Code, Finding};
use super::super::gpu_time::{DeviceTime, GpuTime, copied_bytes};
use super::super::spans::Spans;
use super::case::{Case, Charge, percent};
use crate::gpu::Class;
use crate::stats::median;
use nvtx_settings::format::{duration, quantity, size};
use nvtx_trace::model::EventKind;
use nvtx_trace::protocol::site::Payload;

/// For what one line of code mostly cures, and for the rest.
const LEAST_SHARES: (f64, f64) = (0.03, 0.1);
const NAME_LETTERS: usize = 60;

fn charge(case: &Case, least_share: f64, part: fn(&DeviceTime) -> &Spans) -> Option<Charge> {
    let mut charge = case
        .charge(least_share, |_, step| case.gpu.ns_inside(part, step.span))
        .filter(|_| !case.gpu.devices.is_empty())?;
    if !case.steps.are_real() {
        let (from_ns, to_ns) = case
            .gpu
            .devices
            .iter()
            .filter_map(|(_, own)| part(own).longest())
            .max_by_key(|(from, to)| to - from)?;
        let margin_ns = ((to_ns - from_ns) / 8).max(500_000);
        charge.worst = (from_ns.saturating_sub(margin_ns), to_ns + margin_ns);
    }
    Some(charge)
}

/// The kept range that has the most of these spans, the innermost of those that have as much.
fn main_range(case: &Case, spans: &Spans) -> Option<String> {
    let (steps, mut totals) = (case.steps, vec![(0, 0); case.steps.plan.names.len()]);
    for one in steps.instances.iter().filter(|one| one.name != 0 || !steps.are_real()) {
        let (inside_ns, all_ns) = &mut totals[one.name as usize];
        (*inside_ns, *all_ns) = (
            *inside_ns + spans.ns_inside((one.start_ns, one.end_ns)),
            *all_ns + one.end_ns - one.start_ns,
        );
    }
    let names = (0..totals.len()).filter(|name| 2 * totals[*name].0 > spans.total_ns());
    names.min_by_key(|name| totals[*name].1).map(|name| steps.title(name as u32))
}

fn mostly_in(range: Option<&String>) -> String {
    range.map_or(String::new(), |name| format!(", mostly in {name}"))
}

pub fn pageable_copies(case: &mut Case) -> Option<Finding> {
    let (charge, gpus) =
        (charge(case, LEAST_SHARES.0, |own| &own.pageable)?, case.steps.trace.gpus());
    let (bytes, ns) = case.gpu.pageable.iter().fold((0, 0), |(bytes, ns), one| {
        (copied_bytes(gpus.site(one)).saturating_add(bytes), ns + one.duration_ns())
    });
    let (often, rate) = (
        case.often(case.gpu.pageable.len() as u64, "copy", "copies"),
        quantity(bytes as f64 * 1e9 / ns.max(1) as f64, "byte/second"),
    );
    let each = size(bytes / case.gpu.pageable.len().max(1) as u64);
    let message = format!(
        "Copies of pageable memory keep the GPU from computing for {}: {often}, of {each} on average, at {rate}.",
        case.each(charge.total_ns)
    );
    let advice = "Pin the host's buffers (DataLoader(pin_memory=True), cudaHostAlloc), and copy with non_blocking=True or on another stream.";
    Some(charge.finding(Code::PageableCopies, message, advice))
}

pub fn host_sync(case: &mut Case) -> Option<Finding> {
    let charge = charge(case, LEAST_SHARES.0, |own| &own.after_waits)?;
    let (name, count, ns) = GpuTime::main_name(case.steps.trace, case.gpu.waits.iter())?;
    let range =
        main_range(case, &case.gpu.waits.iter().map(|call| (call.start_ns, call.end_ns)).collect());
    let waited = case.each(ns as f64 * case.steps.count() / case.steps.steady().len() as f64);
    let (often, idle) = (case.often(count, "time", "times"), case.each(charge.total_ns));
    let message = format!(
        "The host calls {name} {often}, and waits there for {waited}{}. It then has nothing queued, and the GPU idles for {idle}.",
        mostly_in(range.as_ref())
    );
    let advice = "Keep results on the GPU: move .item(), .cpu(), print and tests of tensors out of the step, and give .to() non_blocking=True. \
        torch.cuda.set_sync_debug_mode(\"warn\") names each line.";
    Some(Finding { range, ..charge.finding(Code::HostSync, message, advice) })
}

pub fn launch_bound(case: &mut Case) -> Option<Finding> {
    let (charge, gpus) =
        (charge(case, LEAST_SHARES.1, |own| &own.launching)?, case.steps.trace.gpus());
    let kernels =
        || case.gpu.operations.iter().filter(|one| gpus.site(one).kind == EventKind::Kernel);
    let usual_ns = median(
        kernels()
            .step_by(case.gpu.operations.len() / 10_000 + 1)
            .map(|one| one.duration_ns() as f64),
    )?;
    let (idle, often) =
        (case.each(charge.total_ns), case.often(kernels().count() as u64, "kernel", "kernels"));
    let message = format!(
        "The GPU finishes work faster than the host launches it, and idles for {idle}. It runs {often}, whose median is {}.",
        duration(usual_ns)
    );
    let advice = "Launch less and larger work: a larger batch, fused kernels (torch.compile, fused=True), or CUDA graphs (mode=\"reduce-overhead\").";
    Some(charge.finding(Code::LaunchBound, message, advice))
}

pub fn gpu_idle(case: &mut Case) -> Option<Finding> {
    let charge = charge(case, LEAST_SHARES.1, |own| &own.unfed)?;
    let gaps = Spans::from_iter(case.gpu.devices.iter().flat_map(|(_, own)| own.unfed.0.clone()));
    let (range, (from_ns, to_ns)) = (main_range(case, &gaps), gaps.longest()?);
    let (idle, longest) = (case.each(charge.total_ns), duration((to_ns - from_ns) as f64));
    let message = format!(
        "The GPU idles for {idle}, in gaps of up to {longest}, while the host does other work{}.",
        mostly_in(range.as_ref())
    );
    Some(Finding {
        range,
        ..charge.finding(
            Code::GpuIdle,
            message,
            "Do that work beforehand, in another process, or after launching the GPU's.",
        )
    })
}

pub fn exposed_communication(case: &mut Case) -> Option<Finding> {
    let (steps, trace) = (case.steps, case.steps.trace);
    let advice = "Overlap it with computing, or send less: accumulate gradients under no_sync(), use larger buckets or bf16, and check the links with nccl-tests. \
        Some of it may be waiting for a late rank, which the traces of all ranks together would show.";
    if case.gpu.devices.is_empty() {
        let charge = case.charge(LEAST_SHARES.1, |_, step| {
            steps.spans_of(step, Activity::Communication).total_ns()
        })?;
        let range = steps.main_name(Activity::Communication);
        let message = format!(
            "Communication takes {}{}, with nothing computed meanwhile.",
            case.each(charge.total_ns),
            mostly_in(range.as_ref())
        );
        return Some(Finding {
            range,
            ..charge.finding(Code::ExposedCommunication, message, advice)
        });
    }
    let charge = charge(case, LEAST_SHARES.1, |own| &own.communication)?;
    let own = || {
        case.gpu.operations.iter().filter(|one| {
            trace.gpus().site(one).kind == EventKind::Kernel
                && case.gpu.class(one) == Class::Communication
        })
    };
    let ((name, ..), all) = (
        GpuTime::main_name(trace, own())?,
        Spans::from_iter(own().map(|one| (one.start_ns, one.end_ns))),
    );
    let exposed =
        Spans::from_iter(case.gpu.devices.iter().flat_map(|(_, own)| own.communication.0.clone()));
    let name: String =
        name.split(['(', '<']).next().unwrap_or_default().chars().take(NAME_LETTERS).collect();
    let share = percent(exposed.total_ns() as f64 / all.total_ns().max(1) as f64);
    let message = format!(
        "The GPU only communicates for {}, which is {share} of all communication. Most of it is {name}.",
        case.each(charge.total_ns)
    );
    Some(charge.finding(Code::ExposedCommunication, message, advice))
}

/// The cost is by how much throttled steps are slower, or where too few are not, by how low the clock is.
pub fn throttled(case: &mut Case) -> Option<Finding> {
    let (steps, trace) = (case.steps, case.steps.trace);
    let own = trace
        .gpus()
        .devices
        .iter()
        .enumerate()
        .filter(|(_, device)| steps.plan.processes.contains(&device.process));
    let (index, device, spans) = own
        .map(|(index, device)| (index, device, Spans::from_iter(device.throttled.iter().copied())))
        .max_by_key(|(.., spans)| spans.total_ns())?;
    let clock = trace.tables.series.iter().find(|series| {
        series.site.thread == device.thread && series.site.name.ends_with("SM clock")
    });
    let readings = clock.iter().flat_map(|series| series.samples.iter()).filter_map(|sample| {
        match sample.payload()? {
            Payload::Float(megahertz) => {
                Some((spans.ns_inside((sample.time_ns, sample.time_ns + 1)) > 0, megahertz))
            }
            _ => None,
        }
    });
    let clocks = median(readings.clone().filter(|(is_held, _)| *is_held).map(|(_, low)| low))
        .zip(readings.map(|(_, any)| any).reduce(f64::max));
    let is_held = |span: (u64, u64)| 2 * spans.ns_inside(span) > span.1 - span.0;
    let side = |wanted| {
        Vec::from_iter(
            steps
                .steady()
                .iter()
                .filter(|step| is_held(step.span) == wanted)
                .map(|step| step.length_ns as f64),
        )
    };
    let [held_ns, free_ns] = [true, false]
        .map(|wanted| Some(side(wanted)).filter(|lengths| lengths.len() >= 3).and_then(median));
    let busy = case
        .gpu
        .devices
        .iter()
        .find(|(other, _)| *other == index)
        .map_or(spans.clone(), |(_, own)| own.busy.and(&spans));
    let charge = case.charge(LEAST_SHARES.0, |_, step| match (held_ns.zip(free_ns), clocks) {
        (Some((held_ns, free_ns)), _) if is_held(step.span) => (held_ns - free_ns) as u64,
        (None, Some((low, high))) => (busy.ns_inside(step.span) as f64 * (1.0 - low / high)) as u64,
        _ => 0,
    })?;
    case.settle(&charge);
    let share = percent(steps.sum(|_, step| spans.ns_inside(step.span)) / steps.total_ns());
    let clocks = clocks
        .filter(|(low, high)| low < high)
        .map_or(String::new(), |(low, high)| format!(", at {low:.0} MHz in place of {high:.0}"));
    let pace = held_ns.zip(free_ns).map_or(String::new(), |(held, free)| {
        format!(" A step then takes {} in place of {}.", duration(held), duration(free))
    });
    let message =
        format!("GPU {} is throttled for {share} of the time{clocks}.{pace}", device.index);
    let advice = "The timeline gives the reason. Check the cooling and the power limit with nvidia-smi -q -d PERFORMANCE,POWER,TEMPERATURE.";
    Some(charge.finding(Code::Throttled, message, advice))
}

//! Why a rank's GPUs did not compute. Each instant of a device has one reason at most.

use super::activity::Activity;
use super::spans::{Span, Spans};
use super::steps::Steps;
use crate::gpu::Class;
use foldhash::HashMap;
use nvtx_trace::model::{Operation, Site, Trace};
use nvtx_trace::protocol::gpu::{MEMORY_KINDS, Work};
use std::sync::Arc;

/// In a longer gap the host did more than prepare a launch.
const LONGEST_LAUNCH_GAP_NS: u64 = 1_000_000;
/// A smaller copy, such as that of one number, costs its wait and not its bytes.
const SMALLEST_COPY: u64 = 64 << 10;

#[derive(Default)]
pub struct DeviceTime {
    pub idle: Spans,
    pub busy: Spans,
    pub communication: Spans,
    pub pageable: Spans,
    /// Idle time that the host would have filled, had it not waited earlier.
    pub after_waits: Spans,
    /// Short gaps, and long ones, before work that had not been launched.
    pub launching: Spans,
    pub unfed: Spans,
}

/// Of the steps after the warm-up.
#[derive(Default)]
pub struct GpuTime<'a> {
    pub devices: Vec<(usize, DeviceTime)>,
    pub operations: Vec<Operation>,
    pub pageable: Vec<Operation>,
    /// The calls in which the host waited for a GPU.
    pub waits: Vec<Operation>,
    classes: &'a [Class],
}

fn span(operation: &Operation) -> Span {
    (operation.start_ns, operation.end_ns)
}

pub fn copied_bytes(site: &Site) -> u64 {
    match site.gpu().map(|own| own.work) {
        Some(Work::Memcpy(copy)) => copy.bytes,
        _ => 0,
    }
}

fn is_pageable(site: &Site) -> bool {
    let kinds = site
        .gpu()
        .iter()
        .flat_map(|own| [own.properties.source, own.properties.destination])
        .flatten()
        .collect::<Vec<_>>();
    copied_bytes(site) >= SMALLEST_COPY
        && kinds.iter().any(|kind| MEMORY_KINDS.get(usize::from(*kind)) == Some(&"pageable"))
}

/// What each site's operations count as. A trace has far fewer sites than operations.
pub struct Kinds {
    classes: Vec<Class>,
    are_pageable: Vec<bool>,
    may_wait: Vec<bool>,
    /// The indices of each process's operations and calls.
    by_process: HashMap<usize, [Vec<u32>; 2]>,
}

impl Kinds {
    pub fn of(trace: &Trace) -> Self {
        let (gpus, mut by_process) = (trace.gpus(), HashMap::<_, [Vec<u32>; 2]>::default());
        let waits = |site: &Site| site.name.contains("Synchronize") || site.name.contains("Memcpy");
        let may_wait = Vec::from_iter(gpus.sites().iter().map(waits));
        for (list, all) in [&gpus.operations, &gpus.calls].into_iter().enumerate() {
            for (index, one) in
                all.iter().enumerate().filter(|(_, one)| list == 0 || may_wait[one.site_index()])
            {
                by_process.entry(trace.track_groups[gpus.site(&one).thread].process).or_default()
                    [list]
                    .push(index as u32);
            }
        }
        Self {
            classes: gpus.sites().iter().map(Class::of).collect(),
            are_pageable: gpus.sites().iter().map(is_pageable).collect(),
            may_wait,
            by_process,
        }
    }

    /// From the first launch of these processes to the end of their last operation.
    pub fn active_span(&self, trace: &Trace, processes: &[usize]) -> Option<Span> {
        let own = processes
            .iter()
            .filter_map(|process| self.by_process.get(process))
            .flat_map(|[own, _]| own);
        let mut all = trace.gpus().operations.cursor();
        own.map(|index| span(&all.at(*index as usize))).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }
}

/// The host is ahead by as long as it has waited, and would have used that to fill the next gaps.
fn filled_by_running_ahead(gaps: &Spans, waits: &Spans) -> Spans {
    let (mut waits, mut lead_ns) = (waits.0.iter().peekable(), 0);
    let fill = |&(from, to): &Span| {
        while let Some((start, end)) = waits.next_if(|wait| wait.0 <= from) {
            lead_ns += end - start;
        }
        let filled_ns = lead_ns.min(to - from);
        lead_ns -= filled_ns;
        (from, from + filled_ns)
    };
    gaps.0.iter().map(fill).collect()
}

impl<'a> GpuTime<'a> {
    pub fn of(steps: &Steps<'a>, kinds: &'a Kinds) -> Self {
        let (gpus, mut all) =
            (steps.trace.gpus(), Self { classes: &kinds.classes, ..Self::default() });
        let window = Spans::from_iter(steps.steady().iter().map(|step| step.span));
        let (mut all_operations, mut all_calls) = (gpus.operations.cursor(), gpus.calls.cursor());
        let is_inside = |one: &Operation| {
            window.inside((one.start_ns, one.end_ns.max(one.start_ns + 1))).next().is_some()
        };
        for [operations, calls] in
            steps.plan.processes.iter().filter_map(|process| kinds.by_process.get(process))
        {
            all.operations.extend(
                operations.iter().map(|index| all_operations.at(*index as usize)).filter(is_inside),
            );
            all.waits.extend(
                calls
                    .iter()
                    .map(|index| all_calls.at(*index as usize))
                    .filter(is_inside)
                    .filter(|call| kinds.may_wait[call.site_index()]),
            );
        }
        all.pageable = all
            .operations
            .iter()
            .copied()
            .filter(|one| kinds.are_pageable[one.site_index()])
            .collect();
        // A copy that returns before it has run has not waited.
        let ends: HashMap<u32, u64> = all
            .operations
            .iter()
            .filter(|one| kinds.classes[one.site_index()] == Class::Copy)
            .map(|one| (one.correlation, one.end_ns))
            .collect();
        let has_waited = |call: &Operation| {
            gpus.site(call).name.contains("Synchronize")
                || ends.get(&call.correlation).is_some_and(|end| *end <= call.end_ns)
        };
        all.waits.retain(has_waited);
        let waits = Spans::from_iter(all.waits.iter().map(span));
        let activities =
            [Activity::Data, Activity::Collection, Activity::Compilation, Activity::Evaluation];
        let explained = Spans::from_iter(steps.steady().iter().flat_map(|step| {
            activities.into_iter().flat_map(|activity| steps.spans_of(step, activity).0)
        }));

        let mut by_device = std::collections::BTreeMap::<_, Vec<&Operation>>::new();
        all.operations
            .iter()
            .for_each(|one| by_device.entry(gpus.device_of(one)).or_default().push(one));
        for (device, own) in by_device {
            let those = |is_meant: &dyn Fn(usize) -> bool| {
                Spans::from_iter(
                    own.iter().filter(|one| is_meant(one.site_index())).map(|one| span(one)),
                )
            };
            let (busy, compute) =
                (those(&|_| true), those(&|site| kinds.classes[site] == Class::Compute));
            let communication = those(&|site| kinds.classes[site] == Class::Communication)
                .without(&compute)
                .and(&window);
            let copies = own.iter().filter(|one| kinds.are_pageable[one.site_index()]);
            let staging = Spans::from_iter(
                copies
                    .filter_map(|one| one.launch())
                    .map(|launch| (launch.start_ns, launch.end_ns)),
            );
            let idle = window.without(&busy);
            let exposed = those(&|site| kinds.are_pageable[site])
                .without(&compute)
                .without(&communication)
                .and(&window);
            let pageable = Spans::from_iter(exposed.0.into_iter().chain(staging.and(&idle).0));
            // Until its launch has returned, work cannot start. A gap after that is the device's own.
            let launched: HashMap<u64, u64> =
                own.iter().filter_map(|one| Some((one.start_ns, one.launch()?.end_ns))).collect();
            let is_hosts = |gap: &Span| launched.get(&gap.1).is_none_or(|ns| *ns > gap.0);
            let gaps = Spans(idle.0.iter().copied().filter(is_hosts).collect())
                .without(&explained)
                .without(&pageable);
            let after_waits = filled_by_running_ahead(&gaps, &waits.and(&busy).without(&pageable));
            let (short, long) =
                gaps.0.iter().partition(|(from, to)| to - from <= LONGEST_LAUNCH_GAP_NS);
            let [launching, unfed] = [short, long].map(|gaps| Spans(gaps).without(&after_waits));
            all.devices.push((
                device,
                DeviceTime { idle, busy, communication, pageable, after_waits, launching, unfed },
            ));
        }
        all
    }

    pub fn class(&self, operation: &Operation) -> Class {
        self.classes[operation.site_index()]
    }

    /// The mean over the devices, of their time inside a span.
    pub fn ns_inside(&self, part: impl Fn(&DeviceTime) -> &Spans, span: Span) -> u64 {
        self.devices.iter().map(|(_, own)| part(own).ns_inside(span)).sum::<u64>()
            / self.devices.len().max(1) as u64
    }

    /// The name that has the most time among operations, with their number and time.
    pub fn main_name<'b>(
        trace: &Trace,
        operations: impl Iterator<Item = &'b Operation>,
    ) -> Option<(Arc<str>, u64, u64)> {
        let mut totals = HashMap::<&Arc<str>, (u64, u64)>::default();
        for one in operations {
            let (count, ns) = totals.entry(&trace.gpus().site(one).name).or_default();
            (*count, *ns) = (*count + 1, *ns + one.duration_ns());
        }
        totals
            .into_iter()
            .max_by_key(|(name, (_, ns))| (*ns, *name))
            .map(|(name, (count, ns))| (name.clone(), count, ns))
    }
}

//! Adds to a rank's sampled steps what its GPU did, and what it waited for on other threads.
//!
//! A GPU's time goes to its kernels. Communication gets only the time in which nothing is computed, and the host's
//! ranges only that in which the GPU is idle. So work that is off the path makes no rank late.

use super::step_log::{Name, StepLog, Visit};
use crate::job::threads::{NameId, Thread};
use crate::job::{DeviceTime, GpuClass, Job, Rank, Span, Spans, kernel_title, roles};
use crate::keyed::Keyed;
use itertools::Itertools;
use nvtx_trace::model::EventKind;
use std::cmp::Reverse;

/// How many names get a column: of kernels that compute, and of all that a rank may wait for.
const KERNELS_KEPT: usize = 4;
const AWAITED_KEPT: usize = 8;
const OTHER_KERNELS: &str = "other GPU work";

impl StepLog {
    /// The index of the cycle that holds a time.
    fn cycle_at(&self, ns: u64) -> Option<usize> {
        let index = self.sample.partition_point(|cycle| cycle.start_ns <= ns).checked_sub(1)?;
        (ns < self.sample[index].span().1).then_some(index)
    }

    fn add_column(&mut self, name: Name, spans: &Spans) {
        let column = self.names.iter().position(|own| *own == name).unwrap_or(self.names.len());
        if column == self.names.len() {
            self.names.push(name);
            self.offloaded += 1;
        }
        for cycle in &mut self.sample {
            cycle.visits.resize(self.names.len(), None);
            for (from_ns, to_ns) in spans.inside(cycle.span()) {
                let [start_ns, end_ns] = [from_ns, to_ns].map(|ns| ns - cycle.start_ns);
                let visit = Visit { start_ns, end_ns, self_ns: to_ns - from_ns };
                cycle.visits[column] =
                    Some(cycle.visits[column].map_or(visit, |known| known.merged(visit)));
            }
        }
    }

    /// Adds the names with the most time, and returns the time of the others.
    fn add_longest(&mut self, all: Keyed<Name, Vec<Span>>, most: usize, mut free: Spans) -> Spans {
        let all = all.into_iter().map(|(name, spans)| (name, Spans::from(spans).and(&free)));
        let all = all
            .filter(|(_, spans)| !spans.is_empty())
            .sorted_by_cached_key(|(_, spans)| Reverse(spans.total_ns()));
        for (name, spans) in all.take(most) {
            self.add_column(name, &spans.and(&free));
            free = free.without(&spans);
        }
        free
    }

    fn time(&self) -> Spans {
        self.sample.iter().map(|cycle| cycle.span()).collect()
    }
}

/// The device that is busiest in these times.
pub fn busiest_device(rank: &Rank, time: &Spans) -> Option<DeviceTime> {
    rank.gpu.device_times(time).into_iter().min_by_key(|device| device.idle.total_ns())
}

pub fn add_gpu(job: &Job, rank: &Rank, device: &DeviceTime, log: &mut StepLog) {
    let gpus = job.trace.gpus();
    let time = log.time();
    let mut by_name = Keyed::<u32, (Name, bool, Vec<Span>)>::default();
    for operation in rank.gpu.operations().filter(|one| gpus.device_of(one) == device.device) {
        let span = (operation.start_ns, operation.end_ns);
        let traits = rank.gpu.traits(&operation);
        if time.touches(span) {
            let communicates = traits.class == GpuClass::Communication;
            let named = || {
                let whole = &gpus.site(&operation).name;
                let title = kernel_title(whole);
                // The name is all that a summary has to tell what communicates.
                let is_telling = roles::is_communication_kernel(&job.given, &title) == communicates;
                (
                    (
                        if is_telling { title.into() } else { whole.clone() },
                        "".into(),
                        EventKind::Kernel,
                    ),
                    communicates,
                    Vec::new(),
                )
            };
            by_name.entry(traits.name).or_insert_with(named).2.push(span);
        }
    }
    let mut classes = [Keyed::<Name, Vec<Span>>::default(), Keyed::default()];
    for (name, communicates, spans) in by_name.into_values() {
        classes[usize::from(communicates)].entry(name).or_default().extend(spans);
    }
    let [working, communicating] = classes;
    log.add_longest(communicating, AWAITED_KEPT, device.communication.clone());
    let busy = time.without(&device.idle).without(&device.communication);
    let rest = log.add_longest(working, KERNELS_KEPT, busy);
    log.add_column((OTHER_KERNELS.into(), "".into(), EventKind::Kernel), &rest);
}

/// `free` is the time that the GPU leaves to the host.
pub fn add_helpers(job: &Job, threads: &[Thread], free: Option<&Spans>, log: &mut StepLog) {
    let name_of = |name: NameId| {
        let name = job.threads().name(name);
        (name.name.clone(), job.trace.domain_name(name.domain).clone(), name.kind)
    };
    let free = free.cloned().unwrap_or_else(|| log.time());
    let mut by_name = Keyed::<Name, Vec<Span>>::default();
    for awaited in crate::job::threads::awaited_by_host(threads) {
        by_name.entry(name_of(awaited.name)).or_default().push(awaited.span);
        // That time was the self time of the range in which the host waited.
        let column = awaited
            .inside
            .map(name_of)
            .and_then(|inside| log.names.iter().position(|own| *own == inside));
        if let Some((cycle, column)) = log.cycle_at(awaited.span.0).zip(column)
            && let Some(visit) = &mut log.sample[cycle].visits[column]
        {
            visit.self_ns = visit.self_ns.saturating_sub(free.ns_inside(awaited.span));
        }
    }
    log.add_longest(by_name, AWAITED_KEPT, free);
}

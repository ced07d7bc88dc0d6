//! How busy each GPU was, what the host did while it idled, and the work that no range owns.

use super::attribution::{Attribution, DeviceShare};
use super::idle::{IdleMeter, IdleSpan, known_part};
use super::time_split::{Backlog, BacklogMeter, TimeSplit};
use super::transfers::{CollectiveRow, CopyRow, NcclRanges, Transfers};
use super::unfinished::{UnfinishedRow, unfinished_rows};
use crate::filter::Filter;
use nvtx_trace::model::{Operation, Range, Site, Trace};
use nvtx_trace::spill::Sorter;
use rayon::prelude::*;
use serde::Serialize;
use std::cmp::Reverse;
use std::sync::Arc;

/// The window of a filter that has neither `--from` nor `--to`.
const ALL_TIME: std::ops::Range<u64> = 0..u64::MAX;

#[derive(Serialize)]
pub struct DeviceRow {
    pub host: String,
    pub pid: u32,
    pub device: u32,
    pub name: Option<String>,
    pub uuid: Option<String>,
    /// Busy and idle time add up to the time between these two, less a profiler's holes. That is the
    /// filter's window, or without one from the device's first operation to its last.
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
    pub busy_ns: Option<u64>,
    #[serde(flatten)]
    pub split: TimeSplit<Option<u64>>,
    #[serde(flatten)]
    pub backlog: Backlog,
    pub throttled_ns: Option<u64>,
    pub energy_j: Option<f64>,
}

/// A time in which a device ran nothing.
#[derive(Clone, Serialize)]
pub struct Gap {
    pub pid: u32,
    pub device: u32,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The innermost range that was open at the gap's middle. One on the thread whose launch ended
    /// the gap is preferred.
    pub range: Option<Arc<str>>,
    pub domain: Option<Arc<str>>,
    #[serde(skip)]
    process: usize,
    /// The thread that launched the operation after the gap.
    #[serde(skip)]
    launcher: Option<usize>,
    /// Ranks the candidates for `range`, least first: whether it is on another thread than
    /// `launcher`, then its duration.
    #[serde(skip)]
    remoteness: (bool, u64),
}

#[derive(Serialize)]
pub struct GpuSummary {
    pub devices: Vec<DeviceRow>,
    /// The longest first.
    pub idle_gaps: Vec<Gap>,
    /// The time of all operations, and of those that belong to no chosen range.
    pub total_ns: u64,
    pub unattributed_ns: u64,
    pub copies: Vec<CopyRow>,
    pub collectives: Vec<CollectiveRow>,
    pub unfinished: Vec<UnfinishedRow>,
    /// Whether the filter has chosen a span of time.
    #[serde(skip)]
    pub has_window: bool,
}

/// What a walk learns of the GPUs: which work belongs to some range, which range was open during
/// each long idle gap, and what was moved.
#[derive(Clone)]
pub(crate) struct Coverage {
    /// In order of their middles.
    gaps: Vec<Gap>,
    covered: Vec<Covered>,
    /// Only operations that start in it count.
    window: std::ops::Range<u64>,
    pub transfers: Transfers,
    pub nccl: NcclRanges,
}

/// The positions `from..to` in one queue, whose operations some range accounts for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Covered {
    queue: usize,
    from: usize,
    to: usize,
}

impl Gap {
    fn new(trace: &Trace, IdleSpan { duration_ns, start_ns, device, launcher }: IdleSpan) -> Self {
        let device = &trace.gpus().devices[device];
        Self {
            pid: trace.processes[device.process].pid,
            device: device.index,
            start_ns,
            duration_ns,
            range: None,
            domain: None,
            process: device.process,
            launcher,
            remoteness: (true, u64::MAX),
        }
    }

    fn middle(&self) -> u64 {
        self.start_ns + self.duration_ns / 2
    }
}

/// Finds each device's busy time and the longest idle gaps, before any range is seen.
pub(crate) fn survey(trace: &Trace, filter: &Filter) -> (Vec<DeviceRow>, Coverage) {
    let gpus = trace.gpus();
    let window = filter.window();
    let mut backlogs = Vec::from_iter(gpus.devices.iter().map(|_| BacklogMeter::default()));
    // By device, from the start of its first operation to the end of its last.
    let mut active: Vec<Option<(u64, u64)>> = vec![None; gpus.devices.len()];
    // Each process's operations are nearly in that order already, so little needs merging.
    let mut by_start = Sorter::new(|operation: &Operation| operation.start_ns);
    for operation in gpus.operations.iter() {
        let device = gpus.device_of(&operation);
        let (first_ns, last_ns) = active[device].get_or_insert((u64::MAX, 0));
        *first_ns = operation.start_ns.min(*first_ns);
        *last_ns = operation.end_ns.max(*last_ns);
        if window.contains(&operation.start_ns) {
            backlogs[device].add(&operation);
        }
        // Work that began before the window keeps the device busy in it.
        if operation.start_ns < window.end && operation.end_ns >= window.start {
            by_start.push(operation);
        }
    }

    // What an excerpt with gaps lacks would count as idle time, and would not hide other work.
    let is_complete = !trace.has_gaps();
    let base = |(device, active): (usize, Option<(u64, u64)>)| {
        let active = active.filter(|_| is_complete)?;
        if window == ALL_TIME {
            return Some(active);
        }
        let (from_ns, to_ns) = known_part(trace, device, active, (window.start, window.end));
        (from_ns < to_ns).then_some((from_ns, to_ns))
    };
    let bases = Vec::from_iter(active.into_iter().enumerate().map(base));
    let mut meter = IdleMeter::new(trace, &filter.given, bases.clone());
    by_start.finish().into_rows().for_each(|operation| meter.add(operation));
    let (splits, longest) = meter.finish();
    let mut gaps = Vec::from_iter(longest.into_iter().map(|gap| Gap::new(trace, gap)));
    gaps.sort_by_key(Gap::middle);

    let row = |(index, backlog): (usize, BacklogMeter)| {
        let device = &gpus.devices[index];
        let split = splits[index];
        let energy = device.energy.first().zip(device.energy.last());
        DeviceRow {
            host: trace.processes[device.process].host.clone(),
            pid: trace.processes[device.process].pid,
            device: device.index,
            name: device.product.clone(),
            uuid: device.uuid.clone(),
            from_ns: bases[index].map(|(from_ns, _)| from_ns),
            to_ns: bases[index].map(|(_, to_ns)| to_ns),
            busy_ns: split.map(|parts| parts[..3].iter().sum()),
            split: TimeSplit::from_parts(split.map_or([None; 4], |parts| parts.map(Some))),
            backlog: if is_complete { backlog.finish() } else { backlog.finish().without_depth() },
            throttled_ns: device
                .reports_throttling
                .then(|| device.throttled.iter().map(|(from, to)| to.saturating_sub(*from)).sum()),
            energy_j: energy.map(|(first, last)| last.1 - first.1),
        }
    };
    let rows = backlogs.into_iter().enumerate().map(row).collect();
    let transfers = Transfers::default();
    (rows, Coverage { gaps, covered: Vec::new(), window, transfers, nccl: NcclRanges::new(trace) })
}

impl Coverage {
    pub fn reads_payloads(&self) -> bool {
        self.nccl.domain.is_some()
    }

    pub fn cover(&mut self, &DeviceShare { queue, ref positions, .. }: &DeviceShare) {
        let (mut from, mut to) = (positions.start, positions.end);
        // Ranges come as they end, so the last ones are mostly this one's children or its neighbour.
        while let Some(last) =
            self.covered.pop_if(|last| last.queue == queue && last.from <= to && from <= last.to)
        {
            (from, to) = (from.min(last.from), to.max(last.to));
        }
        self.covered.push(Covered { queue, from, to });
    }

    /// Offers a range as what the host was doing in the gaps that it spans.
    pub fn see(&mut self, trace: &Trace, site: &Site, range: &Range) {
        let first = self.gaps.partition_point(|gap| gap.middle() < range.start_ns);
        for gap in self.gaps[first..].iter_mut().take_while(|gap| gap.middle() <= range.end_ns) {
            let remoteness = (gap.launcher != Some(site.thread), range.duration_ns());
            if gap.process == trace.track_groups[site.thread].process && remoteness < gap.remoteness
            {
                (gap.remoteness, gap.range, gap.domain) = (
                    remoteness,
                    Some(site.name.clone()),
                    Some(trace.domain_name(site.domain).clone()),
                );
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.covered.extend(other.covered);
        self.transfers.merge(other.transfers);
        self.nccl.merge(other.nccl);
        for (ours, theirs) in self
            .gaps
            .iter_mut()
            .zip(other.gaps)
            .filter(|(ours, theirs)| theirs.remoteness < ours.remoteness)
        {
            *ours = theirs;
        }
    }

    pub fn summary(
        mut self,
        trace: &Trace,
        attribution: &Attribution,
        devices: Vec<DeviceRow>,
    ) -> GpuSummary {
        let counted_ns = |(start_ns, end_ns): (u64, u64)| {
            if self.window.contains(&start_ns) { end_ns - start_ns } else { 0 }
        };
        let spans = trace.gpus().operations.iter().map(|one| (one.start_ns, one.end_ns));
        let total_ns = spans.map(counted_ns).fold(0, u64::saturating_add);
        let (mut unattributed_ns, mut reached) = (total_ns, (0, 0));
        // An operation of a backward pass is in two queues, and must count once.
        let mut is_owned = vec![false; trace.gpus().operations.len()];
        self.covered.par_sort_unstable();
        for Covered { queue, from, to } in self.covered {
            let fresh =
                if reached.0 == queue { from.max(reached.1)..to.max(reached.1) } else { from..to };
            reached = (queue, fresh.end);
            for one in attribution.queued(queue, fresh) {
                if !std::mem::replace(&mut is_owned[one.index as usize], true) {
                    let duration_ns = counted_ns((one.start_ns, one.end_ns));
                    unattributed_ns = unattributed_ns.saturating_sub(duration_ns);
                }
            }
        }
        self.gaps.sort_by_key(|gap| Reverse(gap.duration_ns));
        let (copies, collectives) = self.transfers.rows(self.nccl);
        GpuSummary {
            devices,
            idle_gaps: self.gaps,
            total_ns,
            unattributed_ns,
            copies,
            collectives,
            unfinished: unfinished_rows(trace),
            has_window: self.window != ALL_TIME,
        }
    }
}

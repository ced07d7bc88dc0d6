//! Which GPU work belongs to a range: that which was launched while it was open.
//!
//! ```text
//! thread   [ range   a   b   ]   c             the launches of a, b and c
//! GPU                  [ a ]       [ b ][ c ]  the range's GPU time is a + b
//!                      <-- projected -->
//! ```
//!
//! The work often runs after the range has ended, so only the time of its launch counts. Each thread
//! has a queue for each device, in order of launch, and a range's work is a slice of it, found by
//! binary search. Running sums give the slice's GPU time and a [`MinMaxTree`] its span, without
//! a look at each operation.

use super::autograd::Callers;
use crate::filter::Attribute;
use crate::min_max_tree::{MinMaxTree, joined};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::{Device, EventKind, Launch, Operation, Range, Site, Trace};
use nvtx_trace::spill::{Rows, Table};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// NVML's energy counter moves about this often, so a shorter range would get a guess.
const SHORTEST_FOR_ENERGY_NS: u64 = 100_000_000;

type Positions = std::ops::Range<usize>;

/// An operation in a queue.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Queued {
    /// When its launch began and returned.
    called_ns: u64,
    returned_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    /// Running sums over the queue so far, this operation included.
    sum_ns: u64,
    kernels: u32,
    /// The operation's index in the trace.
    pub index: u32,
}

/// What one thread or process launched on one device, in order of launch.
#[derive(Default)]
struct Queue {
    device: usize,
    operations: Table<Queued>,
    /// Gives the earliest start and the latest end of any run of `operations`.
    extremes: MinMaxTree<u64>,
}

/// An index of a trace's GPU work by who launched it and when.
pub struct Attribution<'a> {
    trace: &'a Trace,
    by: Attribute,
    queues: Vec<Queue>,
    /// Indices into `queues`, by launching thread or process.
    queues_of: HashMap<usize, Vec<usize>>,
    /// The devices of each process.
    devices_of: HashMap<usize, Vec<&'a Device>>,
}

/// A range's operations on one device.
#[derive(Clone)]
pub struct DeviceShare {
    pub device: usize,
    /// From the first start to the last end.
    pub span: (u64, u64),
    pub(super) queue: usize,
    /// The operations' positions in that queue.
    pub(super) positions: Positions,
    gpu_ns: u64,
    kernels: u32,
}

/// What a range did on the GPUs. Each is `None` where it was not recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct GpuUse {
    pub gpu_ns: Option<u64>,
    /// From the start of its first operation to the end of its last.
    pub projected_ns: Option<u64>,
    pub kernels: Option<u64>,
    pub gpu_operations: Option<u64>,
    /// Instances that ran while a GPU was throttled.
    pub throttled: Option<u64>,
    pub energy_j: Option<f64>,
    /// Instances that were long enough to tell their energy.
    pub energy_count: Option<u64>,
}

impl GpuUse {
    pub fn add(&mut self, other: &Self) {
        fn add<T: Copy>(ours: &mut Option<T>, theirs: Option<T>, plus: fn(T, T) -> T) {
            *ours = ours.iter().copied().chain(theirs).reduce(plus);
        }
        add(&mut self.gpu_ns, other.gpu_ns, u64::saturating_add);
        add(&mut self.projected_ns, other.projected_ns, u64::saturating_add);
        add(&mut self.kernels, other.kernels, u64::saturating_add);
        add(&mut self.gpu_operations, other.gpu_operations, u64::saturating_add);
        add(&mut self.throttled, other.throttled, u64::saturating_add);
        add(&mut self.energy_j, other.energy_j, |a, b| a + b);
        add(&mut self.energy_count, other.energy_count, u64::saturating_add);
    }
}

impl Queued {
    fn span(self) -> (u64, u64) {
        (self.start_ns, self.end_ns)
    }
}

/// The joules between two times, if at least two readings lie between them and some around them.
fn energy(readings: &[(u64, f64)], from: u64, to: u64) -> Option<f64> {
    let after = |time: u64| readings.partition_point(|(read_ns, _)| *read_ns <= time);
    let interpolated = |time: u64| {
        let (earlier_ns, earlier) = readings.get(after(time).checked_sub(1)?)?;
        let (later_ns, later) = readings.get(after(time))?;
        let rise = (later - earlier) * (time - earlier_ns) as f64;
        Some(earlier + rise / (later_ns - earlier_ns) as f64)
    };
    if to - from < SHORTEST_FOR_ENERGY_NS || after(to) - after(from) < 2 {
        return None;
    }
    Some(interpolated(to)? - interpolated(from)?).filter(|joules| *joules >= 0.0)
}

/// Whether a device was throttled between two times, and the energy that it used.
fn telemetry(device: &Device, (from, to): (u64, u64)) -> GpuUse {
    let next = device.throttled.partition_point(|(_, end_ns)| *end_ns <= from);
    let is_throttled = device.throttled.get(next).is_some_and(|(start_ns, _)| *start_ns < to);
    let throttled = device.reports_throttling.then_some(is_throttled.into());
    GpuUse { throttled, energy_j: energy(&device.energy, from, to), ..GpuUse::default() }
}

impl<'a> Attribution<'a> {
    /// `None` if the trace knows nothing of a GPU.
    pub fn new(trace: &'a Trace, by: Attribute) -> Option<Self> {
        let gpus = trace.gpus();
        if gpus.devices.is_empty() && gpus.traced.is_empty() {
            return None;
        }
        let by_process = gpus.devices.iter().into_group_map_by(|device| device.process);
        let devices_of = HashMap::from_iter(by_process);
        let mut attribution =
            Self { trace, by, queues: Vec::new(), queues_of: HashMap::default(), devices_of };
        let mut callers = Callers::new(trace).filter(|_| by == Attribute::Caller);
        for (index, operation) in gpus.operations.iter().enumerate() {
            let Some(launch) = operation.launch() else { continue };
            attribution.enqueue(attribution.owner(launch.thread), index, &operation, launch);
            if let Some(callers) = &mut callers
                && let Some(caller) = callers.caller_of(&operation, launch)
            {
                attribution.enqueue(caller, index, &operation, launch);
            }
        }
        for queue in &mut attribution.queues {
            let mut cursor = queue.operations.cursor();
            queue.extremes = MinMaxTree::new(queue.operations.len(), |at| cursor.at(at).span());
        }
        Some(attribution)
    }

    fn enqueue(&mut self, owner: usize, index: usize, operation: &Operation, launch: Launch) {
        let gpus = self.trace.gpus();
        let device = gpus.device_of(operation);
        let owned = self.queues_of.entry(owner).or_default();
        let known = owned.iter().copied().find(|queue| self.queues[*queue].device == device);
        let queue = known.unwrap_or(self.queues.len());
        if known.is_none() {
            owned.push(queue);
            self.queues.push(Queue { device, ..Queue::default() });
        }
        let operations = &mut self.queues[queue].operations;
        let before = operations.last().unwrap_or_default();
        operations.push(Queued {
            called_ns: launch.start_ns,
            returned_ns: launch.end_ns,
            start_ns: operation.start_ns,
            end_ns: operation.end_ns,
            sum_ns: before.sum_ns.wrapping_add(operation.duration_ns()),
            kernels: before.kernels + u32::from(gpus.site(operation).kind == EventKind::Kernel),
            index: index as u32,
        });
    }

    fn owner(&self, thread: usize) -> usize {
        if self.by == Attribute::Process { self.trace.track_groups[thread].process } else { thread }
    }

    /// The GPU work that a range launched, one share for each device. A range that ends on another
    /// thread has none, except under [`Attribute::Process`].
    pub fn shares(&self, site: &Site, range: &Range) -> impl Iterator<Item = DeviceShare> {
        let changes_thread = range.end_thread.is_some_and(|thread| thread != site.thread);
        let counts = site.kind.is_range() && (self.by == Attribute::Process || !changes_thread);
        let from = range.start_ns;
        let to = if range.is_finished() { range.end_ns } else { u64::MAX };
        let queues = self.queues_of.get(&self.owner(site.thread)).filter(|_| counts);
        queues.into_iter().flatten().filter_map(move |queue| self.share(*queue, from, to))
    }

    /// What was launched into one queue between two times. `None` if nothing was.
    fn share(&self, queue: usize, from: u64, to: u64) -> Option<DeviceShare> {
        let Queue { device, operations, extremes } = &self.queues[queue];
        let mut cursor = operations.cursor();
        let first = cursor.partition_point(0, |queued| queued.called_ns < from);
        // A thread's launch lies wholly inside its range. Another thread's need only begin there.
        let end = cursor.partition_point(first, |queued| match self.by {
            Attribute::Process => queued.called_ns <= to,
            _ => queued.returned_ns <= to,
        });
        let span = extremes.of(first..end, |at| cursor.at(at).span())?;
        let last = cursor.at(end - 1);
        let before = first.checked_sub(1).map(|at| cursor.at(at)).unwrap_or_default();
        let gpu_ns = last.sum_ns.wrapping_sub(before.sum_ns);
        let kernels = last.kernels - before.kernels;
        Some(DeviceShare { device: *device, span, queue, positions: first..end, gpu_ns, kernels })
    }

    /// A share's operations, each with its index in the trace.
    pub fn operations(
        &self,
        share: &DeviceShare,
    ) -> impl Iterator<Item = (usize, Operation)> + use<'a, '_> {
        let mut cursor = self.trace.gpus().operations.cursor();
        let queued = self.queued(share.queue, share.positions.clone());
        queued.map(move |Queued { index, .. }| (index as usize, cursor.at(index as usize)))
    }

    pub(super) fn queued(&self, queue: usize, positions: Positions) -> Rows<'_, Queued> {
        self.queues[queue].operations.rows(positions)
    }

    /// What the range did on the GPUs; `each` gets its shares. If it launched work, throttling and
    /// energy cover the span of that work, on the devices that it used. Otherwise they cover the
    /// range's own span, on all devices of its process.
    pub fn use_of(&self, site: &Site, range: &Range, mut each: impl FnMut(DeviceShare)) -> GpuUse {
        let gpus = self.trace.gpus();
        let process = self.trace.track_groups[site.thread].process;
        // Launching nothing counts as zero only in a process whose GPU work was traced.
        let zero = gpus.traced.binary_search(&process).ok().map(|_| 0);
        let mut used =
            GpuUse { gpu_ns: zero, kernels: zero, gpu_operations: zero, ..GpuUse::default() };
        let mut projected: Option<(u64, u64)> = None;
        for share in self.shares(site, range) {
            used.add(&GpuUse {
                gpu_ns: Some(share.gpu_ns),
                kernels: Some(share.kernels.into()),
                gpu_operations: Some(share.positions.len() as u64),
                ..telemetry(&gpus.devices[share.device], share.span)
            });
            projected = Some(joined(projected.unwrap_or(share.span), share.span));
            each(share);
        }
        if projected.is_none() {
            for device in self.devices_of.get(&process).into_iter().flatten() {
                used.add(&telemetry(device, (range.start_ns, range.end_ns.max(range.start_ns))));
            }
        }
        GpuUse {
            projected_ns: projected.map(|(from, to)| to - from).or(zero),
            throttled: used.throttled.map(|devices| devices.min(1)),
            energy_count: used.energy_j.map(|_| 1),
            ..used
        }
    }
}

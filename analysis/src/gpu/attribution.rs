//! Which GPU work belongs to a range: that which was launched while it was open.

use super::autograd::Callers;
use crate::filter::Attribute;
use crate::min_max_tree::MinMaxTree;
use foldhash::HashMap;
use nvtx_trace::model::{Device, EventKind, Launch, Operation, Range, Site, Trace};
use nvtx_trace::spill::{Rows, Table};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// NVML's energy counter moves about this often, so a shorter range would get a guess.
const SHORTEST_FOR_ENERGY_NS: u64 = 100_000_000;

/// An operation in a queue.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Queued {
    /// When its launch began and returned.
    called_ns: u64,
    returned_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    /// These two count all operations of the queue so far, this one too.
    sum_ns: u64,
    kernels: u32,
    /// In the trace.
    pub index: u32,
}

/// What one thread or process launched on one device, in order of launch.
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
    pub(super) positions: std::ops::Range<usize>,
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
fn energy(readings: &[(u64, f64)], (from, to): (u64, u64)) -> Option<f64> {
    let after = |time: u64| readings.partition_point(|reading| reading.0 <= time);
    let at = |time: u64| {
        let (earlier, later) =
            (readings.get(after(time).checked_sub(1)?)?, readings.get(after(time))?);
        Some(
            earlier.1
                + (later.1 - earlier.1) * (time - earlier.0) as f64 / (later.0 - earlier.0) as f64,
        )
    };
    (to - from >= SHORTEST_FOR_ENERGY_NS && after(to) - after(from) >= 2)
        .then(|| Some(at(to)? - at(from)?))?
        .filter(|joules| *joules >= 0.0)
}

impl<'a> Attribution<'a> {
    /// `None` if the trace knows nothing of a GPU.
    pub fn new(trace: &'a Trace, by: Attribute) -> Option<Self> {
        let gpus = Some(trace.gpus())
            .filter(|gpus| !(gpus.devices.is_empty() && gpus.traced.is_empty()))?;
        let mut all = Self {
            trace,
            by,
            queues: Vec::new(),
            queues_of: HashMap::default(),
            devices_of: HashMap::default(),
        };
        gpus.devices
            .iter()
            .for_each(|device| all.devices_of.entry(device.process).or_default().push(device));
        let mut callers = Callers::new(trace).filter(|_| by == Attribute::Caller);
        for (index, operation) in gpus.operations.iter().enumerate() {
            let Some(launch) = operation.launch() else { continue };
            all.enqueue(all.owner(launch.thread), index, &operation, launch);
            if let Some(caller) = callers.as_mut().and_then(|all| all.caller_of(&operation, launch))
            {
                all.enqueue(caller, index, &operation, launch);
            }
        }
        for queue in &mut all.queues {
            let mut cursor = queue.operations.cursor();
            queue.extremes = MinMaxTree::new(queue.operations.len(), |at| cursor.at(at).span());
        }
        Some(all)
    }

    fn enqueue(&mut self, owner: usize, index: usize, operation: &Operation, launch: Launch) {
        let (gpus, queues) = (self.trace.gpus(), &mut self.queues);
        let (device, own) = (gpus.device_of(operation), self.queues_of.entry(owner).or_default());
        let known = own.iter().copied().find(|queue| queues[*queue].device == device);
        let place = known.unwrap_or_else(|| {
            queues.push(Queue {
                device,
                operations: Table::default(),
                extremes: MinMaxTree::default(),
            });
            own.push(queues.len() - 1);
            queues.len() - 1
        });
        let before = queues[place].operations.last().unwrap_or_default();
        queues[place].operations.push(Queued {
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
        let by_thread = self.by != Attribute::Process;
        let counts = site.kind.is_range()
            && !(by_thread && range.end_thread.is_some_and(|thread| thread != site.thread));
        let (from, to) =
            (range.start_ns, if range.is_finished() { range.end_ns } else { u64::MAX });
        self.queues_of
            .get(&self.owner(site.thread))
            .filter(|_| counts)
            .into_iter()
            .flatten()
            .filter_map(move |index| {
                let queue = &self.queues[*index];
                let mut cursor = queue.operations.cursor();
                let first = cursor.partition_point(0, |one| one.called_ns < from);
                let end = cursor.partition_point(first, |one| {
                    to >= if by_thread { one.returned_ns } else { one.called_ns }
                });
                let span = queue.extremes.of(first..end, |at| cursor.at(at).span())?;
                let last = cursor.at(end - 1);
                let before = first.checked_sub(1).map(|at| cursor.at(at)).unwrap_or_default();
                Some(DeviceShare {
                    device: queue.device,
                    span,
                    queue: *index,
                    positions: first..end,
                    gpu_ns: last.sum_ns.wrapping_sub(before.sum_ns),
                    kernels: last.kernels - before.kernels,
                })
            })
    }

    /// A share's operations, each with its index in the trace.
    pub fn operations(
        &self,
        share: &DeviceShare,
    ) -> impl Iterator<Item = (usize, Operation)> + use<'a, '_> {
        let mut all = self.trace.gpus().operations.cursor();
        let indices =
            self.queued(share.queue, share.positions.clone()).map(|one| one.index as usize);
        indices.map(move |index| (index, all.at(index)))
    }

    pub(super) fn queued(
        &self,
        queue: usize,
        positions: std::ops::Range<usize>,
    ) -> Rows<'_, Queued> {
        self.queues[queue].operations.rows(positions)
    }

    /// What the range did on the GPUs; `each` gets its shares. If it launched work, throttling and
    /// energy cover the span of that work, on the devices that it used. Otherwise they cover the
    /// range's own span, on all devices of its process.
    pub fn use_of(&self, site: &Site, range: &Range, mut each: impl FnMut(DeviceShare)) -> GpuUse {
        let (gpus, process) = (self.trace.gpus(), self.trace.track_groups[site.thread].process);
        let zero = gpus.traced.binary_search(&process).ok().map(|_| 0);
        let mut used = GpuUse {
            gpu_ns: zero,
            projected_ns: zero,
            kernels: zero,
            gpu_operations: zero,
            ..GpuUse::default()
        };
        let state = |device: &Device, span @ (from, to): (u64, u64)| {
            let next = device
                .throttled
                .get(device.throttled.partition_point(|throttle| throttle.1 <= from));
            let throttled = device
                .reports_throttling
                .then(|| next.is_some_and(|throttle| throttle.0 < to).into());
            GpuUse { throttled, energy_j: energy(&device.energy, span), ..GpuUse::default() }
        };
        let mut whole: Option<(u64, u64)> = None;
        for share in self.shares(site, range) {
            used.add(&GpuUse {
                gpu_ns: Some(share.gpu_ns),
                kernels: Some(share.kernels.into()),
                gpu_operations: Some(share.positions.len() as u64),
                ..state(&gpus.devices[share.device], share.span)
            });
            whole = Some(whole.map_or(share.span, |whole| {
                (whole.0.min(share.span.0), whole.1.max(share.span.1))
            }));
            each(share);
        }
        if whole.is_none() {
            let span = (range.start_ns, range.end_ns.max(range.start_ns));
            self.devices_of
                .get(&process)
                .into_iter()
                .flatten()
                .for_each(|device| used.add(&state(device, span)));
        }
        GpuUse {
            projected_ns: whole.map(|(from, to)| to - from).or(zero),
            throttled: used.throttled.map(|devices| devices.min(1)),
            energy_count: used.energy_j.map(|_| 1),
            ..used
        }
    }
}

//! Keeps a file's calls and GPU operations until it is known to which process each belongs.
//!
//! Profilers file an operation under its device, as if that were a process.

use super::activity::{Awaited, DeviceActivity, Xla};
use super::device_numbers::renumbering;
use super::jax;
use super::owners::{Owners, Thread};
use crate::input::process_writer::ProcessWriter;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::gpu::{self, CudaEvent, Launch, Properties, Work};
use nvtx_protocol::limits;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

/// So many of a device's operations are enough to find its process.
const OPERATIONS_SAMPLED: usize = 1000;

struct Call {
    correlation: u32,
    tid: u32,
    name: Option<u32>,
    start_ns: i64,
    length_ns: u64,
}

struct Operation {
    /// The index of the thread under which the file has it.
    thread: u32,
    correlation: u32,
    device: Option<u32>,
    stream: Option<u32>,
    work: Work,
    properties: u32,
    /// An index into [`GpuWork::events`].
    event: Option<u32>,
    start_ns: i64,
    length_ns: u64,
}

/// An event of XLA's that came before the name of its process.
pub struct Undecided {
    pub thread: u32,
    pub name: Box<[u8]>,
    pub xla: Xla,
    pub times: (i64, i64),
}

#[derive(Default)]
pub struct GpuWork {
    pub undecided: Vec<Undecided>,
    /// The devices on which PyTorch's allocator was active.
    pub allocating: BTreeSet<u32>,
    /// By the index of their process.
    calls: BTreeMap<usize, Vec<Call>>,
    /// By the index of the process under which the file has them.
    operations: BTreeMap<usize, Vec<Operation>>,
    names: IndexSet<Box<[u8]>, RandomState>,
    properties: IndexSet<Properties, RandomState>,
    events: IndexSet<Awaited, RandomState>,
    /// The first start and the last end of what was added, without the times that were lost.
    bounds: Option<[i64; 2]>,
}

/// The first number in a name such as `Stream #13(Compute)`.
fn number_in(name: &str) -> Option<u32> {
    name.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}

impl GpuWork {
    fn name(&mut self, name: &[u8]) -> u32 {
        self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0)
            as u32
    }

    fn widen_bounds(&mut self, start_ns: i64, length_ns: i64) {
        if start_ns != 0 {
            let [first, last] = self.bounds.get_or_insert([start_ns; 2]);
            *first = start_ns.min(*first);
            *last = start_ns.saturating_add(length_ns).max(*last);
        }
    }

    /// The first and the last time of the calls and operations added since it was last asked.
    pub fn take_bounds(&mut self) -> Option<[i64; 2]> {
        self.bounds.take()
    }

    /// The index of the first process that made a call.
    pub fn first_caller(&self) -> Option<usize> {
        self.calls.keys().next().copied()
    }

    pub fn add_call(
        &mut self,
        (process, tid): (usize, u32),
        name: Option<&[u8]>,
        correlation: u32,
        (start_ns, length_ns): (i64, i64),
    ) {
        self.widen_bounds(start_ns, length_ns);
        let name = name.map(|name| self.name(name));
        let length_ns = length_ns.max(0) as u64;
        self.calls.entry(process).or_default().push(Call {
            correlation,
            tid,
            name,
            start_ns,
            length_ns,
        });
    }

    pub fn add_operation(
        &mut self,
        (process, thread): (usize, u32),
        name: &[u8],
        activity: DeviceActivity,
        (start_ns, length_ns): (i64, i64),
    ) {
        let DeviceActivity {
            mut work,
            correlation,
            device,
            stream,
            mut properties,
            launch,
            awaited,
        } = activity;
        self.widen_bounds(start_ns, length_ns);
        if let Work::Kernel(kernel) = &mut work {
            kernel.name = self.name(name);
        }
        if let Some((tid, start_ns, length_ns)) = launch {
            self.add_call((process, tid), None, correlation, (start_ns, length_ns));
        }
        if properties.arguments.len() > limits::ARGUMENT_BYTES {
            properties.arguments.clear();
        }
        let (properties, length_ns) =
            (self.properties.insert_full(properties).0 as u32, length_ns as u64);
        let operation = Operation {
            thread,
            correlation,
            device,
            stream,
            work,
            properties,
            event: awaited.map(|awaited| self.events.insert_full(awaited).0 as u32),
            start_ns,
            length_ns,
        };
        self.operations.entry(process).or_default().push(operation);
    }

    /// Call it once the names of all processes are known.
    pub fn decide(&mut self, owners: &Owners) {
        for Undecided { thread, name, xla, times } in std::mem::take(&mut self.undecided) {
            let Thread { process, tid, .. } = owners.threads[thread as usize];
            let correlation = xla.correlation;
            let on_gpu = match owners.processes[process].name.as_deref() {
                Some(name) => jax::is_gpu_process(name),
                None => xla.has_details,
            };
            match xla.activity.filter(|_| on_gpu) {
                Some(activity) => self.add_operation((process, thread), &name, *activity, times),
                None => self.add_call((process, tid), Some(&name), correlation, times),
            }
        }
    }

    /// Drops the calls and operations that start at zero, and returns their number.
    pub fn drop_untimed(&mut self) -> u64 {
        let before = self.starts().count();
        self.calls.values_mut().for_each(|calls| calls.retain(|call| call.start_ns != 0));
        self.operations.values_mut().for_each(|all| all.retain(|one| one.start_ns != 0));
        self.calls.retain(|_, calls| !calls.is_empty());
        self.operations.retain(|_, operations| !operations.is_empty());
        (before - self.starts().count()) as u64
    }

    /// The indices of the threads under which the file has operations.
    pub fn streams(&self) -> BTreeSet<u32> {
        let mut streams = BTreeSet::new();
        streams.extend(self.operations.values().flatten().map(|operation| operation.thread));
        streams
    }

    pub fn starts(&self) -> impl Iterator<Item = i64> {
        let calls = self.calls.values().flatten().map(|call| call.start_ns);
        calls.chain(self.operations.values().flatten().map(|operation| operation.start_ns))
    }

    /// Gives the operations the numbers that PyTorch has for their devices.
    fn renumber_devices(&mut self, owners: &Owners) {
        if owners.is_our_export() {
            return;
        }
        let mut working = BTreeSet::new();
        working.extend(self.operations.values().flatten().filter_map(|one| one.device));
        let allocating = Some(&self.allocating).filter(|_| owners.is_rocm);
        let numbers = renumbering(&working, &owners.listed_devices, allocating);
        for device in self.operations.values_mut().flatten().filter_map(|one| one.device.as_mut()) {
            *device = numbers.get(device).copied().unwrap_or(*device);
        }
    }

    /// The process whose calls launched most of `operations`, and of equals the most promptly.
    fn launcher(&self, operations: &[Operation]) -> Option<usize> {
        let score = |calls: &[Call]| {
            let delay = |operation: &Operation| {
                let at =
                    calls.binary_search_by_key(&operation.correlation, |call| call.correlation);
                u64::try_from(operation.start_ns.saturating_sub(calls[at.ok()?].start_ns)).ok()
            };
            let delays = operations.iter().take(OPERATIONS_SAMPLED).filter_map(delay);
            delays.fold((0, Reverse(0)), |(count, Reverse(sum)), ns| {
                (count + 1, Reverse(ns.saturating_add(sum)))
            })
        };
        self.calls.iter().max_by_key(|(_, calls)| score(calls)).map(|(process, _)| *process)
    }

    /// `main` gets the operations if no process made a call.
    pub fn write(
        mut self,
        owners: &Owners,
        main: Option<usize>,
        origin_ns: i64,
        writers: &mut HashMap<usize, ProcessWriter>,
        new_writer: impl Fn(usize) -> ProcessWriter,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.renumber_devices(owners);
        self.calls.values_mut().for_each(|calls| calls.sort_by_key(|call| call.correlation));
        for (listed, operations) in std::mem::take(&mut self.operations) {
            let is_ours = owners.threads[operations[0].thread as usize].track.is_some();
            let process =
                (!is_ours).then(|| self.launcher(&operations).or(main)).flatten().unwrap_or(listed);
            let writer = writers.entry(process).or_insert_with(|| new_writer(process));
            let device = &owners.processes[listed];
            // As in `node7 /device:GPU:1`.
            let named = device.name.as_ref().and_then(|name| number_in(name.split_once("GPU")?.1));
            let device = named.unwrap_or(device.pid);
            for mut operation in operations {
                if let Work::Kernel(kernel) = &mut operation.work {
                    kernel.name = writer.name(out, &self.names[kernel.name as usize])?;
                }
                if let Some(event) = operation.event {
                    let Awaited { stream, correlation } = self.events[event as usize];
                    // The profiler writes -1 for a call that it has not seen.
                    let correlation =
                        if correlation > operation.correlation { 0 } else { correlation };
                    writer
                        .cuda_event(out, CudaEvent { correlation, stream, event, ticks: None })?;
                }
                let thread = &owners.threads[operation.thread as usize];
                let record = gpu::Operation {
                    correlation: operation.correlation,
                    device: operation.device.unwrap_or(device),
                    stream: operation
                        .stream
                        .or_else(|| number_in(thread.name.as_ref()?))
                        .unwrap_or(thread.tid),
                    start: operation.start_ns.abs_diff(origin_ns),
                    length: operation.length_ns,
                    work: Variant::Known(operation.work),
                    properties: Some(
                        writer.properties(out, &self.properties[operation.properties as usize])?,
                    ),
                    event: operation.event,
                };
                writer.operation(out, record)?;
            }
        }
        for (process, calls) in self.calls {
            let writer = writers.entry(process).or_insert_with(|| new_writer(process));
            for Call { correlation, tid, name, start_ns, length_ns: length } in calls {
                let name =
                    name.map(|name| writer.name(out, &self.names[name as usize])).transpose()?;
                let start = start_ns.abs_diff(origin_ns);
                writer.call(out, Launch { correlation, tid, start, length, name, kernel: None })?;
            }
        }
        Ok(())
    }
}

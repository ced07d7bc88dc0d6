//! The events of the PyTorch profiler. Our own exports write GPU work in the same way.

use super::activity::{
    Awaited, DeviceActivity, Meaning, Memory, direction, id, index_in, memory_kind,
};
use super::event::{Event, nanoseconds};
use crate::json::Raw;
use nvtx_protocol::gpu::{Dim3, Kernel, MEMORY_KINDS, Memcpy, NO_STREAM, SYNC_KINDS, Work};

/// The categories with a capital are those of 2021.
pub fn meaning<'a>(event: &Event<'a>) -> Option<Meaning<'a>> {
    let (category, name) = (event.category.bare(), event.name.bare());
    match (event.phase, category, name) {
        (b'X', ..) => {}
        (b'i' | b'I', _, b"[memory]") => return Some(Meaning::Memory(memory(event.arguments))),
        (b'i' | b'I', _, b"Record Window End") => return Some(Meaning::Ignored),
        (b'i' | b'I', ..) if is_span_start(event) => return Some(Meaning::Ignored),
        (b'C', b"hardware_counters", _) => return Some(Meaning::DeviceCounter),
        // Correlation ids and sequence numbers say what these flows say.
        (b's' | b'f', b"ac2g" | b"async_cpu_to_gpu" | b"fwdbwd" | b"forward_backward", _)
        | (b's' | b'f', b"async", b"launch") => return Some(Meaning::Ignored),
        _ => return None,
    }
    let kernel = Kernel { name: 0, grid: Dim3::default(), block: Dim3::default() };
    Some(match category {
        b"cpu_op" | b"user_annotation" | b"Operator" => Meaning::Host(""),
        // Frames and annotations overlap in part, since an annotation begins inside a call.
        b"python_function" => Meaning::Host("python"),
        b"overhead" => Meaning::Host("profiler"),
        b"cuda_runtime"
        | b"cuda_driver"
        | b"Runtime"
        | b"xpu_runtime"
        | b"xpu_driver"
        | b"privateuse1_runtime"
        | b"privateuse1_driver" => {
            let correlation = id(event.arguments.field("correlation"));
            // Other programs have a category `Runtime` too.
            Meaning::Call(correlation.or((category != b"Runtime").then_some(0))?)
        }
        b"kernel" | b"Kernel" => on_device(event, Work::Kernel(kernel))?,
        b"gpu_memcpy" | b"Memcpy" => {
            on_device(event, Work::Memcpy(Memcpy { direction: 0, bytes: 0 }))?
        }
        b"gpu_memset" | b"Memset" => on_device(event, Work::Memset(0))?,
        b"gpu_graph" => on_device(event, Work::Graph(0))?,
        b"cuda_sync" => {
            on_device(event, Work::Sync(index_in(&SYNC_KINDS, &event.name.text()).unwrap_or(0)))?
        }
        b"gpu_user_annotation" => Meaning::Ignored,
        b"Trace" if event.pid.bare() == b"Spans" || event.tid.bare().ends_with(b"Profiler") => {
            Meaning::Ignored
        }
        b"cuda_profiler_range" => Meaning::KernelCounters,
        b"cuda_event" => Meaning::Unread("cuda_event"),
        b"graph_event_node" => Meaning::Unread("graph_event_node"),
        b"graph_host_node" => Meaning::Unread("graph_host_node"),
        b"xpu_sync" => Meaning::Unread("xpu_sync"),
        _ => return None,
    })
}

/// Whether it marks where the profiler, or one of its plug-ins, began.
fn is_span_start(event: &Event) -> bool {
    let span = event.name.bare().strip_prefix(b"Iteration Start: ");
    span.is_some_and(|span| span == b"PyTorch Profiler" || event.pid.bare() == b"Traces")
}

fn memory(arguments: Raw) -> Memory {
    let (mut memory, mut is_on_cpu) = (Memory::default(), false);
    for (key, value) in arguments.fields() {
        match key.bare() {
            b"Device Type" => is_on_cpu = value.bare() == b"0",
            b"Device Id" => memory.device = value.number(),
            b"Addr" => memory.address = value.number(),
            b"Bytes" => memory.change = value,
            b"Total Allocated" => memory.allocated = value,
            b"Total Reserved" => memory.reserved = value,
            _ => {}
        }
    }
    Memory { device: memory.device.filter(|_| !is_on_cpu), ..memory }
}

fn sides(list: Raw) -> Dim3 {
    let mut sides = list.items().map(|side| side.number().unwrap_or(0));
    [(); 3].map(|()| sides.next().unwrap_or(1)).into()
}

/// Reads a name such as `Memcpy HtoD (Pageable -> Device)` or `Memset (Device)`.
fn read_name(name: &str, activity: &mut DeviceActivity) {
    let split = name.strip_suffix(')').and_then(|name| name.split_once(" ("));
    let (front, kinds) = split.unwrap_or((name, ""));
    let (source, destination) = kinds.split_once(" -> ").unwrap_or(("", kinds));
    activity.properties.source = memory_kind(source);
    activity.properties.destination = memory_kind(destination);
    if let Work::Memcpy(copy) = &mut activity.work {
        copy.direction = direction(front);
    }
}

/// `None` if nothing shows that a GPU ran it: an operating system has a kernel too.
fn on_device<'a>(event: &Event, work: Work) -> Option<Meaning<'a>> {
    let mut activity = DeviceActivity::new(work);
    if matches!(work, Work::Memcpy(_) | Work::Memset(_)) {
        read_name(&event.name.text(), &mut activity);
    }
    let (mut correlation, mut launch) = (None, (None, None, None));
    let mut awaited_stream = None;
    let mut recorded_by = None;
    for (key, value) in event.arguments.fields() {
        let (properties, kind) =
            (&mut activity.properties, || index_in(&MEMORY_KINDS, &value.text()));
        match (key.bare(), &mut activity.work) {
            (b"correlation", _) => correlation = id(value),
            (b"device", _) => activity.device = id(value),
            (b"stream", _) => activity.stream = id(value),
            (b"context", _) => properties.context = value.number(),
            (b"grid", Work::Kernel(kernel)) => kernel.grid = sides(value),
            (b"block", Work::Kernel(kernel)) => kernel.block = sides(value),
            (b"registers per thread", _) => properties.registers = value.number(),
            (b"shared memory", _) => properties.shared_bytes = value.number(),
            (b"dynamic shared memory", _) => properties.dynamic_shared_bytes = value.number(),
            (b"bytes", Work::Memcpy(Memcpy { bytes, .. }) | Work::Memset(bytes)) => {
                *bytes = value.number().unwrap_or(0)
            }
            (b"source", _) => properties.source = kind(),
            (b"destination", _) => properties.destination = kind(),
            // The collector `cuspy` calls every copy `Memcpy`, and says the rest in these. Where it has
            // no name for a direction, it gives CUPTI's number.
            (b"copy kind", Work::Memcpy(copy)) => {
                copy.direction = value.number().unwrap_or_else(|| direction(&value.text()))
            }
            (b"src kind", Work::Memcpy(_)) => properties.source = memory_kind(&value.text()),
            (b"dst kind", Work::Memcpy(_)) | (b"memory kind", Work::Memset(_)) => {
                properties.destination = memory_kind(&value.text())
            }
            (b"graph", Work::Graph(graph)) => *graph = value.number().unwrap_or(0),
            (b"graph" | b"graph id", _) => properties.graph = value.number().filter(|id| *id != 0),
            (b"launching tid", _) => launch.0 = id(value),
            (b"launch ts", _) => launch.1 = nanoseconds(value.bare()),
            (b"launch dur", _) => launch.2 = nanoseconds(value.bare()),
            (b"wait_on_stream", Work::Sync(_)) if id(value).is_some_and(|id| id != NO_STREAM) => {
                awaited_stream = id(value)
            }
            (b"wait_on_cuda_event_record_corr_id", _) => recorded_by = id(value),
            // These only number the event or follow from the rest. Without them, events are alike
            // and share one definition.
            (
                b"External id"
                | b"external id"
                | b"Ev Idx"
                | b"queued"
                | b"cuda_sync_kind"
                | b"memory bandwidth (GB/s)"
                | b"graph node id"
                | b"wait_on_cuda_event_id",
                _,
            ) => {}
            _ => activity.keep(key, value),
        }
    }
    correlation.or(activity.stream).or(activity.device)?;
    activity.correlation = correlation.unwrap_or(0);
    // Older files name only the stream. The event was put there by the time of the wait's own call.
    let correlation = recorded_by.unwrap_or(activity.correlation);
    activity.awaited = awaited_stream.map(|stream| Awaited { stream, correlation });
    activity.launch = launch.0.zip(launch.1.zip(launch.2)).map(|(tid, (at, ns))| (tid, at, ns));
    Some(Meaning::Device(activity))
}

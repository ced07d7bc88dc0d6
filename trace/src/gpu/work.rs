//! Gives each kernel, copy, memset, graph and wait its launch and its site.

use super::event_waits::{EventWait, Waiting};
use super::launches::{Events, Launches};
use super::operation::{NO_LAUNCHER, Operation};
use super::process::GpuProcess;
use super::tracks::{Tracks, WorkKey};
use crate::clock::Segment;
use crate::index::{GpuRecords, OperationLog, OperationShape};
use crate::spill::{Sorter, Table};
use foldhash::HashMap;
use nvtx_protocol::gpu::{GRAPH_NAME, Kernel, Launch, NO_DEVICE, Work};
use std::mem::take;

pub struct PlacedWork {
    /// In order of launch.
    pub operations: Table<Operation>,
    /// The waits, in the same order.
    pub syncs: Table<Operation>,
    /// In order of `wait_ns` and `correlation`.
    pub event_waits: Table<EventWait>,
    /// How many operations are of a kind that only a newer release knows.
    pub unknown: u64,
    /// How many lack their launch.
    pub unlaunched: u64,
}

/// When the first graph was launched that has no operation. Under a window, work without a launch is
/// normally from outside it. But before 13.1 Update 1, CUPTI may give a graph's work a wrong id
/// once tracing has been restarted, so from then on such work is taken to belong inside.
fn first_graph_without_work(
    process: GpuProcess,
    log: &OperationLog,
    launches: &mut Launches,
) -> Option<u64> {
    if !log.shapes.iter().any(|shape| process.is_in_graph(shape.properties)) {
        return None;
    }
    for row in log.rows.iter() {
        launches.of(row.correlation, row.start);
    }
    let graphs = launches.without_work().filter(|launch| process.launches_graph(launch));
    graphs.map(|launch| launch.start).min()
}

/// CUPTI's record may have a stale name once a module was unloaded. The launch has the right one.
fn named_as_launched(
    process: GpuProcess,
    work: Work,
    properties: Option<u32>,
    launch: Option<Launch>,
) -> Work {
    match (work, launch.and_then(|launch| launch.kernel)) {
        (Work::Kernel(kernel), Some(name))
            if name != kernel.name
                && !process.is_in_graph(properties)
                && !["", GRAPH_NAME].contains(&process.symbol(name)) =>
        {
            Work::Kernel(Kernel { name, ..kernel })
        }
        _ => work,
    }
}

pub fn place_work(
    process: GpuProcess,
    records: &mut GpuRecords,
    launches: &mut Launches,
    tracks: &mut impl Tracks,
) -> PlacedWork {
    let log = take(&mut records.operations);
    let events = Events::new(take(&mut records.events));
    let context_of = |properties| process.properties(properties).context;
    let on_devices = log.shapes.iter().filter(|shape| shape.device != NO_DEVICE);
    let device_of_context: HashMap<_, _> =
        on_devices.map(|shape| (context_of(shape.properties), shape.device)).collect();
    let strays_from = match records.has_window {
        true => first_graph_without_work(process, &log, launches),
        false => None,
    };

    let by_launch = || Sorter::new(|one: &Operation| (one.launch_ns, one.start_ns));
    let mut operations = by_launch();
    let mut syncs = by_launch();
    let mut event_waits = Sorter::new(|wait: &EventWait| (wait.wait_ns, wait.correlation));
    let mut unknown = 0;
    let mut unlaunched = 0;
    let mut sites = HashMap::default();
    let mut recent = Segment::default();
    for row in log.rows.into_rows() {
        let OperationShape { device, stream, work, properties } = log.shapes[row.shape as usize];
        let Some(work) = work else {
            unknown += 1;
            continue;
        };
        let launch = launches.in_cycle(row.correlation, row.start, &records.cycle_starts);
        let work = named_as_launched(process, work, properties, launch);
        let is_migration = matches!(work, Work::Memcpy(copy) if copy.is_migration());
        let is_sync = matches!(work, Work::Sync(_));
        let is_stray =
            strays_from.is_some_and(|from| row.start >= from) && process.is_in_graph(properties);
        let is_wanted = launch.is_some() || is_migration || is_stray || !records.has_window;
        // CUPTI also reports a wait for each poll of an event, whose call we do not trace.
        let device = match device {
            NO_DEVICE => launch.and(device_of_context.get(&context_of(properties)).copied()),
            _ => is_wanted.then_some(device),
        };
        let Some(device) = device else { continue };
        unlaunched += u64::from(launch.is_none() && !is_migration && !is_sync);

        let (start_ns, end_ns) = process.clock.span_near(row.start, row.length, &mut recent);
        let (launch_ns, returned_ns) = launch.map_or((start_ns, start_ns), |launch| {
            process.clock.span_near(launch.start, launch.length, &mut recent)
        });
        let event = row.event().and_then(|event| events.latest(event, row.correlation));
        if let Some((call, event)) = launch.zip(event)
            && let Some(wait) = (Waiting { call, work, stream, event }).resolve(
                tracks.process(),
                process,
                launches,
                &records.cycle_starts,
            )
        {
            event_waits.push(wait);
        }
        let awaited = event.map(|event| event.stream);
        let key = WorkKey { device, stream, work, properties, awaited };
        let operation = Operation {
            start_ns,
            end_ns,
            launch_ns,
            launch_length: (returned_ns - launch_ns).min(u32::MAX.into()) as u32,
            launcher: launch.map_or(NO_LAUNCHER, |call| tracks.thread(call.tid, launch_ns) as u32),
            site: *sites.entry(key).or_insert_with(|| tracks.add_work(key)),
            correlation: row.correlation,
            id: 0,
        };
        let sorter = if is_sync { &mut syncs } else { &mut operations };
        sorter.push(operation);
    }
    PlacedWork {
        operations: operations.finish(),
        syncs: syncs.finish(),
        event_waits: event_waits.finish(),
        unknown,
        unlaunched,
    }
}

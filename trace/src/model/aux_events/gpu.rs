//! Joins GPU work to its launches, and puts it and the API's calls on their tracks.

use super::gpu_names::{kind_and_name, payload, without_version};
use super::launches::{Delays, Events, Launches, by_correlation};
use super::layout::Layout;
use super::{gpu_counters, telemetry};
use crate::index::{GpuRecords, LaunchRow, OperationLog, OperationShape};
use crate::model::symbol::demangled;
use crate::model::{
    Details, Device, Ending, EventKind, GpuSite, Operation, Process, Site, TrackGroupKind,
    UnfinishedKernel,
};
use crate::spill::{Sorter, Table};
use foldhash::{HashMap, HashSet};
use nvtx_protocol::definition::{Defined, Definition};
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::gpu::{self, GpuName, NO_DEVICE, NO_STREAM, Properties, Work};
use std::mem::take;
use std::sync::{Arc, LazyLock};

/// What the operations of one site have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct SiteKey {
    device: u32,
    stream: u32,
    work: Work,
    properties: Option<u32>,
    /// The stream whose event a wait waits for.
    awaited: Option<u32>,
}

fn properties(process: &Process, number: Option<u32>) -> &Properties {
    static NONE: LazyLock<Properties> = LazyLock::new(Properties::default);
    match number.and_then(|number| process.definitions.numbered(number)) {
        Some(Defined { what: Definition::Operation(known), .. }) => known,
        _ => &NONE,
    }
}

fn is_in_graph(process: &Process, number: Option<u32>) -> bool {
    properties(process, number).graph.is_some()
}

fn launches_graph(process: &Process, launch: &gpu::Launch) -> bool {
    launch.kernel.is_some_and(|name| process.definitions.object(name.into()).1 == gpu::GRAPH_NAME)
}

/// When the first graph was launched that has no operation. Under a window, work without a launch is
/// normally from outside it. But before 13.1 Update 1, CUPTI may give a graph's work a wrong id
/// once tracing has been restarted, so from then on such work is taken to belong inside.
fn first_graph_without_work(
    process: &Process,
    log: &OperationLog,
    launches: &mut Launches,
) -> Option<u64> {
    if !log.shapes.iter().any(|shape| is_in_graph(process, shape.properties)) {
        return None;
    }
    for row in log.rows.iter() {
        launches.of(row.correlation, row.start);
    }
    let graphs = launches.without_work().filter(|launch| launches_graph(process, launch));
    graphs.map(|launch| launch.start).min()
}

/// Adds one process's devices, streams and operations to the tables.
struct GpuBuilder<'a, 'b> {
    layout: &'a mut Layout<'b>,
    names: Vec<GpuName>,
    devices: HashMap<u32, usize>,
    /// By definition number, a kernel's demangled and mangled name.
    kernels: HashMap<u32, [Arc<str>; 2]>,
    /// By tid, the first time and the index of each thread that had it.
    threads: HashMap<u32, Vec<(u64, usize)>>,
    thread_names: HashMap<u32, String>,
}

impl GpuBuilder<'_, '_> {
    fn device(&mut self, index: u32) -> usize {
        *self.devices.entry(index).or_insert_with(|| {
            let named = |by_driver| {
                self.names.iter().rfind(|name| {
                    name.stream.is_none()
                        && name.device == index
                        && (name.uuid.is_some() || name.is_product) == by_driver
                })
            };
            let title = named(false)
                .or(named(true))
                .map_or(format!("GPU {index}"), |named| format!("GPU {index}: {}", named.name));
            let thread = self.layout.track_group(TrackGroupKind::Gpu(index, None), 0, &title);
            let devices = &mut self.layout.tables.gpus.devices;
            devices.push(Device {
                process: self.layout.index,
                index,
                thread,
                product: named(true).map(|named| named.name.clone()),
                uuid: named(true).and_then(|named| named.uuid.clone()),
                reports_throttling: false,
                throttled: Vec::new(),
                energy: Vec::new(),
            });
            devices.len() - 1
        })
    }

    fn add_site(&mut self, site: Site, details: Details) -> u32 {
        let sites = &mut self.layout.tables.gpus.sites;
        sites.push(Site { details: Some(Arc::new(details)), ..site });
        sites.len() as u32 - 1
    }

    /// The demangled and the mangled name with a definition's number.
    fn kernel_names(&mut self, number: u32) -> [Arc<str>; 2] {
        let names = self.kernels.entry(number).or_insert_with(|| {
            let (_, symbol) = self.layout.process.definitions.object(number.into());
            [demangled(symbol).as_deref().unwrap_or(symbol).into(), symbol.into()]
        });
        names.clone()
    }

    fn site(
        &mut self,
        SiteKey { device: index, stream, work, properties: number, awaited }: SiteKey,
    ) -> u32 {
        let (device, given) =
            (self.device(index), self.names.iter().rfind(|name| name.stream == Some(stream)));
        let title = given
            .map_or(format!("stream {stream}"), |given| format!("stream {stream}: {}", given.name));
        let thread = match stream {
            NO_STREAM => self.layout.tables.gpus.devices[device].thread,
            _ => self.layout.track_group(TrackGroupKind::Gpu(index, Some(stream)), 0, &title),
        };
        let mut symbol = None;
        let (kind, name) = kind_and_name(work, |number| {
            let [name, mangled] = self.kernel_names(number);
            symbol = Some(mangled);
            name
        });
        let properties = properties(self.layout.process, number).clone();
        let limits = self
            .names
            .iter()
            .filter(|name| name.device == index)
            .find_map(|name| name.multiprocessor);
        let data = Some(payload(work, &properties, limits, awaited));
        let gpu = Some(Box::new(GpuSite { device, stream, work, properties }));
        self.add_site(
            Site::plain(thread, kind, name),
            Details { data, gpu, symbol, ..Details::default() },
        )
    }

    /// Each delay lies inside its call, on the same track.
    fn calls(&mut self, launches: &Table<LaunchRow>, delays: &Delays) {
        let process = self.layout.process;
        let mut calls = Sorter::new(|call: &Operation| (call.start_ns, call.correlation));
        let (mut sites, mut recent) = (HashMap::default(), Default::default());
        let mut delay_sites = HashMap::default();
        for launch in launches.iter().map(Into::into) {
            let gpu::Launch { correlation, tid, start, length, name, .. } = launch;
            let Some(name) = name else { continue };
            let [start_ns, end_ns] = [start, start.saturating_add(length)]
                .map(|ticks| process.clock.ns_near(ticks, &mut recent));
            let thread = self.launcher(tid, start_ns);
            let site = *sites.entry((thread, name)).or_insert_with(|| {
                let (_, symbol) = process.definitions.object(name.into());
                let site = Site::plain(thread, EventKind::ApiCall, without_version(symbol).into());
                self.add_site(site, Details { symbol: Some(symbol.into()), ..Details::default() })
            });
            let call = Operation {
                start_ns,
                end_ns: end_ns.max(start_ns),
                launch_ns: start_ns,
                launch_length: 0,
                launcher: u32::MAX,
                site,
                correlation,
                id: 0,
            };
            calls.push(call);
            for (cause, ticks) in delays.inside(&launch) {
                let site = *delay_sites.entry((thread, cause)).or_insert_with(|| {
                    let site = Site::plain(thread, EventKind::ApiCall, cause.into());
                    self.add_site(site, Details::default())
                });
                let [start_ns, end_ns] =
                    ticks.map(|ticks| process.clock.ns_near(ticks, &mut recent));
                let end_ns = end_ns.max(start_ns);
                calls.push(Operation { start_ns, end_ns, launch_ns: start_ns, site, ..call });
            }
        }
        let (gpus, calls) = (&mut self.layout.tables.gpus, calls.finish());
        gpus.with_calls.extend((!calls.is_empty()).then_some(self.layout.index));
        gpus.calls.append(calls);
    }

    /// The index of the thread that had `tid` at `time`. The OS reuses tids, and a thread may
    /// launch work without ever calling NVTX.
    fn launcher(&mut self, tid: u32, time: u64) -> usize {
        let known = self.threads.entry(tid).or_insert_with(|| {
            let name = self.thread_names.get(&tid).map_or("thread", String::as_str);
            vec![(0, self.layout.track_group(TrackGroupKind::Thread, tid, name))]
        });
        known[known.partition_point(|(first, _)| *first <= time).max(1) - 1].1
    }

    fn operations(&mut self, launches: &mut Launches, records: &mut GpuRecords) {
        let (log, events) = (take(&mut records.operations), Events::new(take(&mut records.events)));
        let (process, clock) = (self.layout.process, &self.layout.process.clock);
        let context_of = |number| properties(process, number).context;
        let placed = log.shapes.iter().filter(|shape| shape.device != NO_DEVICE);
        let contexts: HashMap<_, _> =
            placed.map(|shape| (context_of(shape.properties), shape.device)).collect();
        let strays_from =
            records.has_window.then(|| first_graph_without_work(process, &log, launches)).flatten();
        let (mut sites, mut recent) = (HashMap::default(), Default::default());
        let by_launch = || Sorter::new(|one: &Operation| (one.launch_ns, one.start_ns));
        let (mut operations, mut syncs) = (by_launch(), by_launch());
        for row in log.rows.into_rows() {
            let (correlation, start, length) = (row.correlation, row.start, row.length);
            let OperationShape { device, stream, work, properties } =
                log.shapes[row.shape as usize];
            let Some(work) = work else {
                self.layout.stats.unknown_records += 1;
                continue;
            };
            let launch = launches.in_cycle(correlation, start, &records.cycle_starts);
            let work = self.named_as_launched(work, properties, launch);
            let is_migration = matches!(work, Work::Memcpy(copy) if copy.is_migration());
            let is_stray =
                strays_from.is_some_and(|from| start >= from) && is_in_graph(process, properties);
            let is_wanted = launch.is_some() || is_migration || is_stray || !records.has_window;
            // CUPTI also reports a wait for each poll of an event, whose call we do not trace.
            let device = match device {
                NO_DEVICE => launch.and(contexts.get(&context_of(properties)).copied()),
                _ => is_wanted.then_some(device),
            };
            let Some(device) = device else { continue };
            let awaited = row.event().and_then(|event| events.stream_of(event, correlation));
            let is_sync = matches!(work, Work::Sync(_));
            self.layout.stats.unlaunched +=
                u64::from(launch.is_none() && !is_migration && !is_sync);
            let mut span = |start: u64, length| {
                (
                    clock.ns_near(start, &mut recent),
                    clock.ns_near(start.saturating_add(length), &mut recent),
                )
            };
            let ((start_ns, end_ns), called) =
                (span(start, length), launch.map(|launch| span(launch.start, launch.length)));
            let (launch_ns, returned_ns) = called.unwrap_or((start_ns, start_ns));
            let operation = Operation {
                start_ns,
                end_ns: end_ns.max(start_ns),
                launch_ns,
                launch_length: returned_ns.saturating_sub(launch_ns).min(u32::MAX.into()) as u32,
                launcher: launch
                    .map_or(u32::MAX, |launch| self.launcher(launch.tid, launch_ns) as u32),
                site: *sites
                    .entry(SiteKey { device, stream, work, properties, awaited })
                    .or_insert_with_key(|key| self.site(*key)),
                correlation,
                id: 0,
            };
            if is_sync { &mut syncs } else { &mut operations }.push(operation);
        }
        self.layout.tables.gpus.operations.append(operations.finish());
        self.layout.tables.gpus.syncs.append(syncs.finish());
    }

    /// CUPTI's record may have a stale name once a module was unloaded. The launch has the right one.
    fn named_as_launched(
        &self,
        work: Work,
        number: Option<u32>,
        launch: Option<gpu::Launch>,
    ) -> Work {
        let process = self.layout.process;
        match (work, launch.and_then(|launch| launch.kernel)) {
            (Work::Kernel(kernel), Some(name))
                if name != kernel.name
                    && !is_in_graph(process, number)
                    && !["", gpu::GRAPH_NAME]
                        .contains(&process.definitions.object(name.into()).1) =>
            {
                Work::Kernel(gpu::Kernel { name, ..kernel })
            }
            _ => work,
        }
    }

    /// Lists the kernels that were launched, and of whose end the trace knows nothing.
    fn unfinished(&mut self, mut launches: Launches, records: &GpuRecords) {
        let (process, counted) = (self.layout.process, self.layout.stats.counters);
        let is_cut_short = matches!(process.ending, Ending::CutShort(_) | Ending::Replaced);
        // At an exit, CUPTI hands over what is unfinished without times. What it dropped, or the
        // trace had no room for, may have finished long before.
        let may_have_some = is_cut_short
            || process.ending == Ending::Running
            || counted[Diagnostic::UntimedGpuRecord as usize] > 0;
        if !may_have_some
            || counted[Diagnostic::DroppedGpuRecord as usize] > 0
            || self.layout.stats.stopped
        {
            return;
        }
        // Part of a graph's work may have come, so its launch is judged by what CUPTI held.
        let held = records.held_graphs.as_ref();
        let running_graphs = held.iter().flat_map(|held| &held.running);
        let mut pending = Vec::from_iter(running_graphs.filter_map(|graph| {
            let launch = launches.of(graph.correlation, u64::MAX)?;
            Some(gpu::Launch { kernel: Some(graph.kernel.or(launch.kernel)?), ..launch })
        }));
        let launches = Vec::from_iter(launches.without_work());
        let mut running = HashSet::from_iter(launches.iter().map(|launch| launch.correlation));
        records.finished.iter().for_each(|correlation| _ = running.remove(&correlation));
        let mut lost = held.map_or(0, |held| held.ended_kernels);
        for launch in launches {
            if running.contains(&launch.correlation) {
                pending.push(launch);
            } else if held.is_none() || !launches_graph(process, &launch) {
                lost = lost.saturating_add(1);
            }
        }
        if is_cut_short {
            let counted = &mut self.layout.stats.lost_kernel_times;
            *counted = counted.saturating_add(lost);
        }
        pending.sort_by_key(|launch| launch.start);
        for gpu::Launch { tid, start, kernel, .. } in pending {
            let (launch_ns, [name, _]) =
                (process.clock.ns(start), self.kernel_names(kernel.unwrap_or_default()));
            let thread = self.launcher(tid, launch_ns);
            self.layout.tables.gpus.unfinished.push(UnfinishedKernel { name, thread, launch_ns });
        }
    }
}

pub fn lay_out(mut records: GpuRecords, layout: &mut Layout) {
    layout.tables.gpus.traced.extend(records.is_traced.then_some(layout.index));
    let mut threads: HashMap<u32, Vec<_>> = HashMap::default();
    for (index, thread) in layout
        .threads
        .iter()
        .enumerate()
        .skip(layout.thread(0))
        .filter(|(_, thread)| thread.kind == TrackGroupKind::Thread)
    {
        threads.entry(thread.tid).or_default().push((thread.first_ns, index));
    }
    let mut builder = GpuBuilder {
        layout,
        names: take(&mut records.names),
        thread_names: take(&mut records.thread_names),
        devices: HashMap::default(),
        kernels: HashMap::default(),
        threads,
    };
    records.telemetry.sort_by_key(|reading| (reading.device, reading.ticks));
    for readings in records.telemetry.chunk_by(|a, b| a.device == b.device) {
        telemetry::lay_out(readings, builder.device(readings[0].device), builder.layout);
    }
    let calls = take(&mut records.launches);
    let delays = Delays::new(take(&mut records.delays));
    let ((), sorted) = rayon::join(|| builder.calls(&calls, &delays), || by_correlation(&calls));
    drop(calls);
    let mut launches = Launches::new(&sorted);
    builder.operations(&mut launches, &mut records);
    builder.unfinished(launches, &records);
    records.allocations.sort_by_key(|one| (one.device, one.ticks));
    for own in records.allocations.chunk_by(|a, b| a.device == b.device) {
        gpu_counters::lay_out_allocations(own, builder.device(own[0].device), builder.layout);
    }
    records
        .pm_samples
        .sort_by_key(|some| (some.device, some.samples.first().map(|first| first.start)));
    for own in records.pm_samples.chunk_by(|a, b| a.device == b.device) {
        gpu_counters::lay_out_pm_samples(own, builder.device(own[0].device), builder.layout);
    }
}

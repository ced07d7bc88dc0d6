//! Joins GPU work to its launches, and puts it and the API's calls on their tracks.

use super::gpu_names::{kind_and_name, payload, without_version};
use super::launches::{Events, Launches, by_correlation};
use super::layout::Layout;
use super::{gpu_counters, telemetry};
use crate::index::{GpuRecords, LaunchRow, OperationShape};
use crate::model::symbol::demangled;
use crate::model::{
    Details, Device, Ending, EventKind, GpuSite, Operation, Process, Site, TrackGroupKind,
    UnfinishedKernel,
};
use crate::table::{Sorter, Table};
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

    fn calls(&mut self, launches: &Table<LaunchRow>) {
        let process = self.layout.process;
        let mut calls = Sorter::new(|call: &Operation| (call.start_ns, call.correlation));
        let (mut sites, mut recent) = (HashMap::default(), Default::default());
        for gpu::Launch { correlation, tid, start, length, name, .. } in
            launches.iter().map(Into::into)
        {
            let Some(name) = name else { continue };
            let [start_ns, end_ns] = [start, start.saturating_add(length)]
                .map(|ticks| process.clock.ns_near(ticks, &mut recent));
            let thread = self.launcher(tid, start_ns);
            let site = *sites.entry((thread, name)).or_insert_with(|| {
                let (_, symbol) = process.definitions.object(name.into());
                let site = Site::plain(thread, EventKind::ApiCall, without_version(symbol).into());
                self.add_site(site, Details { symbol: Some(symbol.into()), ..Details::default() })
            });
            calls.push(Operation {
                start_ns,
                end_ns: end_ns.max(start_ns),
                launch_ns: start_ns,
                launch_length: 0,
                launcher: u32::MAX,
                site,
                correlation,
                id: 0,
            });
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
            let launch = launches.of(correlation, start);
            let work = self.named_as_launched(work, properties, launch);
            let is_migration = matches!(work, Work::Memcpy(copy) if copy.is_migration());
            // CUPTI also reports a wait for each poll of an event, whose call we do not trace.
            let device = match device {
                NO_DEVICE => launch.and(contexts.get(&context_of(properties)).copied()),
                _ => (launch.is_some() || is_migration || !records.has_window).then_some(device),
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
                    && properties(process, number).graph.is_none()
                    && !["", gpu::GRAPH_NAME]
                        .contains(&process.definitions.object(name.into()).1) =>
            {
                Work::Kernel(gpu::Kernel { name, ..kernel })
            }
            _ => work,
        }
    }

    /// Lists the kernels that were launched, and of whose end the trace knows nothing.
    fn unfinished(&mut self, launches: Launches, finished: &Table<u32>) {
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
        let launches = Vec::from_iter(launches.without_work());
        let mut running = HashSet::from_iter(launches.iter().map(|launch| launch.correlation));
        finished.iter().for_each(|correlation| _ = running.remove(&correlation));
        let (mut pending, done): (Vec<_>, Vec<_>) =
            launches.into_iter().partition(|launch| running.contains(&launch.correlation));
        self.layout.stats.lost_kernel_times += if is_cut_short { done.len() as u64 } else { 0 };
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
    let ((), sorted) = rayon::join(|| builder.calls(&calls), || by_correlation(&calls));
    drop(calls);
    let mut launches = Launches::new(&sorted);
    builder.operations(&mut launches, &mut records);
    builder.unfinished(launches, &records.finished);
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

//! Makes the devices, streams and sites of one process's GPU work, and names them.

use crate::gpu::{Tracks, WorkKey, payload};
use crate::index::GpuRecords;
use crate::model::layout::Layout;
use crate::model::symbol::demangled;
use crate::model::{Details, Device, EventKind, GpuSite, Site, TrackGroupKind};
use foldhash::HashMap;
use nvtx_protocol::gpu::{DIRECTIONS, GpuName, NO_STREAM, SYNC_KINDS, Work};
use std::mem::take;
use std::sync::Arc;

pub struct GpuSites<'a, 'b> {
    pub layout: &'a mut Layout<'b>,
    names: Vec<GpuName>,
    /// By CUDA's number, each device's index in the trace.
    devices: HashMap<u32, usize>,
    /// By definition number, a kernel's demangled and mangled name.
    kernels: HashMap<u32, [Arc<str>; 2]>,
    /// By tid, the first time and the index of each thread that had it. The OS reuses tids.
    threads: HashMap<u32, Vec<(u64, usize)>>,
    thread_names: HashMap<u32, String>,
}

/// Without the CUDA version that CUPTI appends, as in `cudaMemcpy_v3020`.
fn without_version(function: &str) -> &str {
    let is_version =
        |digits: &str| digits.len() >= 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    function
        .rsplit_once("_v")
        .filter(|(_, digits)| is_version(digits))
        .map_or(function, |(name, _)| name)
}

impl<'a, 'b> GpuSites<'a, 'b> {
    /// Takes the names out of `records`.
    pub fn new(layout: &'a mut Layout<'b>, records: &mut GpuRecords) -> Self {
        let mut threads: HashMap<u32, Vec<_>> = HashMap::default();
        for (index, group) in layout.threads.iter().enumerate().skip(layout.thread(0)) {
            if group.kind == TrackGroupKind::Thread {
                threads.entry(group.tid).or_default().push((group.first_ns, index));
            }
        }
        Self {
            layout,
            names: take(&mut records.names),
            devices: HashMap::default(),
            kernels: HashMap::default(),
            threads,
            thread_names: take(&mut records.thread_names),
        }
    }

    /// The index in the trace of the device with CUDA's number `index`. It is made on first use.
    pub fn device(&mut self, index: u32) -> usize {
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

    /// The track group of a stream. What concerns no single stream lies in the device's own.
    fn stream(&mut self, device: usize, stream: u32) -> usize {
        let Device { index, thread, .. } = self.layout.tables.gpus.devices[device];
        if stream == NO_STREAM {
            return thread;
        }
        let title = match self.names.iter().rfind(|name| name.stream == Some(stream)) {
            Some(given) => format!("stream {stream}: {}", given.name),
            None => format!("stream {stream}"),
        };
        self.layout.track_group(TrackGroupKind::Gpu(index, Some(stream)), 0, &title)
    }

    fn add_site(&mut self, site: Site, details: Details) -> u32 {
        let sites = &mut self.layout.tables.gpus.sites;
        sites.push(Site { details: Some(Arc::new(details)), ..site });
        sites.len() as u32 - 1
    }

    /// The demangled and the mangled name with a definition's number.
    fn kernel_names(&mut self, number: u32) -> &[Arc<str>; 2] {
        self.kernels.entry(number).or_insert_with(|| {
            let symbol = self.layout.process.for_gpu().symbol(number);
            [demangled(symbol).as_deref().unwrap_or(symbol).into(), symbol.into()]
        })
    }

    fn kind_and_name(&mut self, work: Work) -> (EventKind, Arc<str>) {
        match work {
            Work::Kernel(kernel) => (EventKind::Kernel, self.kernel_name(kernel.name)),
            Work::Memcpy(copy) => {
                let direction = DIRECTIONS.get(usize::from(copy.direction)).unwrap_or(&"");
                (EventKind::Memcpy, format!("Memcpy {direction}").trim().into())
            }
            Work::Memset(_) => (EventKind::Memset, "Memset".into()),
            Work::Graph(id) => (EventKind::Graph, format!("Graph {id}").into()),
            Work::Sync(kind) => {
                let name = SYNC_KINDS.get(usize::from(kind)).unwrap_or(&SYNC_KINDS[0]);
                (EventKind::Sync, (*name).into())
            }
        }
    }
}

impl Tracks for GpuSites<'_, '_> {
    fn process(&self) -> u32 {
        self.layout.index as u32
    }

    #[inline]
    fn thread(&mut self, tid: u32, time_ns: u64) -> usize {
        // A thread may launch work without ever calling NVTX.
        let known = self.threads.entry(tid).or_insert_with(|| {
            let name = self.thread_names.get(&tid).map_or("thread", String::as_str);
            vec![(0, self.layout.track_group(TrackGroupKind::Thread, tid, name))]
        });
        known[known.partition_point(|(first_ns, _)| *first_ns <= time_ns).max(1) - 1].1
    }

    fn add_work(&mut self, key: WorkKey) -> u32 {
        let WorkKey { stream, work, awaited, .. } = key;
        let device = self.device(key.device);
        let thread = self.stream(device, stream);
        let (kind, name) = self.kind_and_name(work);
        let symbol = match work {
            Work::Kernel(kernel) => Some(self.kernel_names(kernel.name)[1].clone()),
            _ => None,
        };
        let properties = self.layout.process.for_gpu().properties(key.properties).clone();
        let mut of_device = self.names.iter().filter(|name| name.device == key.device);
        let limits = of_device.find_map(|name| name.multiprocessor);
        let data = Some(payload(work, &properties, limits, awaited));
        let gpu = Some(Box::new(GpuSite { device, stream, work, properties }));
        let details = Details { data, gpu, symbol, ..Details::default() };
        self.add_site(Site::plain(thread, kind, name), details)
    }

    fn add_call(&mut self, thread: usize, function: u32) -> u32 {
        let symbol = self.layout.process.for_gpu().symbol(function);
        let site = Site::plain(thread, EventKind::ApiCall, without_version(symbol).into());
        self.add_site(site, Details { symbol: Some(symbol.into()), ..Details::default() })
    }

    fn add_delay(&mut self, thread: usize, cause: &str) -> u32 {
        self.add_site(Site::plain(thread, EventKind::ApiCall, cause.into()), Details::default())
    }

    fn kernel_name(&mut self, name: u32) -> Arc<str> {
        self.kernel_names(name)[0].clone()
    }
}

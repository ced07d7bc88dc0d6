//! Writes one process's kept GPU work, waits and calls.

use super::super::{EventWait, GpuSite, Operation, Site};
use super::names::Names;
use super::plan::{Breadth, Excerpt};
use crate::spill::{Cursor, Table};
use foldhash::HashMap;
use nvtx_protocol::definition::Definition;
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::gpu::{self, CudaEvent, Kernel, Launch, Properties, Work};
use nvtx_protocol::payload::Value;
use nvtx_protocol::record::Record;
use std::io;

/// Calls and operations are written this many to a record.
const BATCH: usize = 4096;
const AWAITED_STREAM: &str = "wait_on_stream";

struct Writer<'a, 'b> {
    names: &'a mut Names<'b>,
    /// By index of the site: an operation of it, but for its times and its correlation id.
    shapes: HashMap<usize, gpu::Operation>,
    /// By index of the site, the number of the function's name.
    functions: HashMap<usize, u32>,
    /// By launching thread and time, the number of the name of each kernel that never finished.
    unfinished: HashMap<(usize, u64), u32>,
    launches: Vec<Launch>,
    operations: Vec<gpu::Operation>,
    events: Vec<CudaEvent>,
    /// How many events it has had. Each wait gets one of its own.
    event_count: u32,
    event_waits: Cursor<'b, EventWait>,
    process: u32,
    /// Where the kept time begins. An event from before it concerns no kept work.
    first_ns: u64,
}

/// The stream for whose event a wait waits.
fn awaited_stream(site: &Site) -> Option<u32> {
    let Some(Value::Fields(fields)) = site.data() else { return None };
    let (_, stream) = fields.iter().find(|(name, _)| &**name == AWAITED_STREAM)?;
    stream.integer()?.try_into().ok()
}

/// `process` is the process's index.
pub fn write(
    excerpt: &Excerpt,
    process: usize,
    kept: &Table<Operation>,
    names: &mut Names,
    write_record: &mut dyn FnMut(&Record) -> io::Result<()>,
) -> io::Result<()> {
    let trace = excerpt.trace;
    let unfinished = (trace.gpus().unfinished.iter())
        .filter(|kernel| trace.track_groups[kernel.thread].process == process)
        .filter(|kernel| excerpt.covers(kernel.thread, kernel.launch_ns))
        .map(|kernel| ((kernel.thread, kernel.launch_ns), names.object(0, &kernel.name)))
        .collect();
    let event_waits = names.trace.gpus().event_waits.cursor();
    let launches = kept.iter().map(|operation| operation.launch_ns);
    let window_start = (excerpt.breadth != Breadth::Ranges).then_some(excerpt.window.start);
    let mut writer = Writer {
        names,
        shapes: HashMap::default(),
        functions: HashMap::default(),
        unfinished,
        launches: Vec::new(),
        operations: Vec::new(),
        events: Vec::new(),
        event_count: 0,
        event_waits,
        process: process as u32,
        first_ns: launches.chain(window_start).min().unwrap_or(0),
    };
    for operation in kept.iter() {
        let site = trace.gpus().site(&operation);
        match site.gpu() {
            Some(place) => writer.add_work(site, place, &operation),
            None => writer.add_call(site, &operation),
        }
        if writer.launches.len() + writer.operations.len() >= BATCH {
            writer.flush(write_record)?;
        }
    }
    writer.add_unfinished_without_calls();
    // Even an empty list says that GPU work was recorded.
    if trace.gpus().traced.binary_search(&process).is_ok() {
        writer.flush(write_record)?;
    }
    Ok(())
}

impl Writer<'_, '_> {
    fn flush(&mut self, write_record: &mut dyn FnMut(&Record) -> io::Result<()>) -> io::Result<()> {
        write_record(&Record::Launches(std::mem::take(&mut self.launches)))?;
        write_record(&Record::Operations(std::mem::take(&mut self.operations)))?;
        write_record(&Record::CudaEvents(std::mem::take(&mut self.events)))
    }

    fn launch(&self, thread: usize, correlation: u32, start: u64, end: u64) -> Launch {
        let tid = self.names.trace.track_groups[thread].tid;
        Launch { correlation, tid, start, length: end - start, name: None, kernel: None }
    }

    fn add_call(&mut self, site: &Site, call: &Operation) {
        let function = self.functions.entry(call.site_index());
        let name = Some(*function.or_insert_with(|| self.names.object(0, site.symbol())));
        let kernel = self.unfinished.remove(&(site.thread, call.start_ns));
        let launch = self.launch(site.thread, call.correlation, call.start_ns, call.end_ns);
        self.launches.push(Launch { name, kernel, ..launch });
    }

    /// Where calls were not recorded, such a kernel's launch has neither a length nor an id.
    fn add_unfinished_without_calls(&mut self) {
        let mut unfinished = Vec::from_iter(self.unfinished.drain());
        unfinished.sort_unstable();
        let unused_ids = (0..=u32::MAX).rev();
        for (((thread, start), kernel), correlation) in unfinished.into_iter().zip(unused_ids) {
            let launch = self.launch(thread, correlation, start, start);
            self.launches.push(Launch { kernel: Some(kernel), ..launch });
        }
    }

    fn add_work(&mut self, site: &Site, place: &GpuSite, operation: &Operation) {
        let Operation { correlation, start_ns, .. } = *operation;
        if let Some(call) = self.names.trace.unnamed_launch(operation) {
            let launch = self.launch(call.thread, correlation, call.start_ns, call.end_ns);
            // The nodes of a graph share one launch.
            if self.launches.last() != Some(&launch) {
                self.launches.push(launch);
            }
        }
        let shape = match self.shapes.get(&operation.site_index()) {
            Some(shape) => *shape,
            None => self.shape(site, place),
        };
        self.shapes.insert(operation.site_index(), shape);
        let length = operation.duration_ns();
        let event = self.add_event(site, place, operation);
        self.operations.push(gpu::Operation {
            correlation,
            start: start_ns,
            length,
            event,
            ..shape
        });
    }

    /// Adds the event for which an operation waits, if it does, and returns its id.
    fn add_event(&mut self, site: &Site, place: &GpuSite, wait: &Operation) -> Option<u32> {
        // A stream that is among the arguments has been written with them.
        if !matches!(place.work, Work::Sync(_))
            || place.properties.arguments.contains(AWAITED_STREAM)
        {
            return None;
        }
        let stream = awaited_stream(site)?;
        let own = (self.process, wait.launch_ns, wait.correlation);
        let key = |known: &EventWait| (known.process, known.wait_ns, known.correlation);
        let at = self.event_waits.partition_point(0, |known| key(known) < own);
        let known = self.event_waits.get(at).filter(|known| key(known) == own);
        let ticks = known.map(|known| known.recorded_ns).filter(|ns| *ns >= self.first_ns);
        self.event_count += 1;
        self.events.push(CudaEvent { correlation: 0, stream, event: self.event_count, ticks });
        Some(self.event_count)
    }

    fn shape(&mut self, site: &Site, place: &GpuSite) -> gpu::Operation {
        let trace = self.names.trace;
        let work = match place.work {
            Work::Kernel(kernel) => {
                Work::Kernel(Kernel { name: self.names.object(0, site.symbol()), ..kernel })
            }
            other => other,
        };
        let arguments = trace.shown_json(place.properties.arguments.as_bytes());
        let arguments = String::from_utf8_lossy(&arguments).into();
        let properties = Properties { arguments, ..place.properties.clone() };
        gpu::Operation {
            correlation: 0,
            device: trace.gpus().devices[place.device].index,
            stream: place.stream,
            start: 0,
            length: 0,
            work: Variant::Known(work),
            properties: Some(self.names.share(0, Definition::Operation(properties))),
            event: None,
        }
    }
}

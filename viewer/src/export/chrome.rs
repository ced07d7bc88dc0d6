//! Chrome's trace events. The format has no track but a thread's, so each other gets a made-up one.

use super::events::{Body, Event, distinct_ids};
use super::tracks::{Edge, Sink, Track, annotations, lay_out};
use crate::timeline::{Layout, TrackKind};
use foldhash::HashSet;
use nvtx_analysis::filter::Filter;
use nvtx_trace::input::{CHROME_EXPORT_START, CHROME_TRACK};
use nvtx_trace::model::{EventKind, Operation, Site, Trace, TrackGroupKind};
use nvtx_trace::{Progress, Warning};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Above all that [`distinct_ids`] gives.
const FIRST_MADE_UP_TID: u32 = 1 << 24;

struct Writer<'a> {
    trace: &'a Trace,
    out: &'a mut dyn Write,
    /// Each track group's pid and tid.
    threads: Vec<(u32, u32)>,
    /// Each track is at its id minus one.
    tracks: Vec<ChromeTrack>,
    counters: HashSet<(u32, Option<String>, Option<String>)>,
    /// The process and the index of each GPU that has a track.
    devices: HashSet<(usize, u32)>,
}

struct ChromeTrack {
    pid: u32,
    tid: u32,
    name: Option<String>,
    /// Tells a counter from others of its name. The format ignores a counter's tid.
    counter_id: Option<String>,
}

struct Microseconds(u64);

impl std::fmt::Display for Microseconds {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The PyTorch profiler's, so that its readers know the event too.
fn gpu_category(kind: EventKind) -> Option<&'static str> {
    const CATEGORIES: [(EventKind, &str); 6] = [
        (EventKind::Kernel, "kernel"),
        (EventKind::Memcpy, "gpu_memcpy"),
        (EventKind::Memset, "gpu_memset"),
        (EventKind::Graph, "gpu_graph"),
        (EventKind::Sync, "cuda_sync"),
        (EventKind::ApiCall, "cuda_runtime"),
    ];
    CATEGORIES.iter().find(|(known, _)| *known == kind).map(|(_, category)| *category)
}

/// Where an operation ran, and the times of a launch that has no event of its own.
fn gpu_arguments(trace: &Trace, site: &Site, operation: &Operation) -> Vec<(String, Value)> {
    let place = site.gpu().map(|gpu| {
        [("device", trace.gpus().devices[gpu.device].index.into()), ("stream", gpu.stream.into())]
    });
    // As text, since a JSON value here would hold a float.
    let times = trace.unnamed_launch(operation).map(|launch| {
        [("launch ts", launch.start_ns), ("launch dur", launch.end_ns - launch.start_ns)]
            .map(|(name, ns)| (name, Microseconds(ns).to_string().into()))
    });
    place.into_iter().chain(times).flatten().map(|(name, value)| (name.into(), value)).collect()
}

/// What a track stands for, so that our importer can put its events back.
fn description(trace: &Trace, site: &Site) -> Value {
    let (group, process) = (&trace.track_groups[site.thread], trace.process_of(site.thread));
    let style = match TrackKind::of(site.kind).layout() {
        Layout::Nested | Layout::Marks => "nested",
        Layout::Plot => "counter",
        Layout::Lanes if gpu_category(site.kind).is_some() => "gpu",
        Layout::Lanes if site.kind.is_range() => "async",
        Layout::Lanes => "state",
    };
    json!({
        "style": style,
        "group": site.thread,
        "tid": group.known_tid(),
        "thread": group.name,
        "domain": trace.domain_name(site.domain),
        "counter": site.gauge().map(|_| &site.name),
        "unit": site.gauge().map(|gauge| &gauge.unit),
        "host": process.host,
        "rank": process.rank,
        "ranks": process.ranks,
    })
}

impl Sink for Writer<'_> {
    fn track(&mut self, Track { id, site, name }: Track) -> io::Result<()> {
        let (pid, own) = self.threads[site.thread];
        let tid = if name.is_some() { FIRST_MADE_UP_TID + id as u32 } else { own };
        let thread = self.trace.track_groups[site.thread].name.as_deref().unwrap_or("thread");
        let title = name.iter().fold(thread.to_owned(), |thread, name| format!("{thread}: {name}"));
        let group = &self.trace.track_groups[site.thread];
        if let TrackGroupKind::Gpu(device, _) = group.kind {
            self.devices.insert((group.process, device));
        }
        let owners = [
            None,
            group.known_tid().map(|_| format!("{thread} {own}")),
            Some(format!("{thread} #{id}")),
        ];
        // A thread's counter always names its thread, and any other only to keep it apart.
        let mut ids =
            owners.into_iter().filter(|owner| owner.is_some() || group.known_tid().is_none());
        let counter_id = site.gauge().and_then(|_| {
            ids.find(|owner| self.counters.insert((pid, name.clone(), owner.clone())))?
        });
        self.tracks.push(ChromeTrack { pid, tid, name, counter_id });
        let about = description(self.trace, site);
        write!(
            self.out,
            ",\n{}",
            json!({ "ph": "M", "name": CHROME_TRACK, "pid": pid, "tid": tid, "args": about })
        )?;
        if site.gauge().is_some() {
            return Ok(());
        }
        for (kind, name) in
            [("process_name", &self.trace.process_of(site.thread).program), ("thread_name", &title)]
        {
            write!(
                self.out,
                ",\n{}",
                json!({ "ph": "M", "name": kind, "pid": pid, "tid": tid, "args": { "name": name } })
            )?;
        }
        Ok(())
    }

    fn edge(&mut self, track: u64, edge: Edge, event: &Event) -> io::Result<()> {
        let (ChromeTrack { pid, tid, name: track_name, counter_id }, site, out) =
            (&self.tracks[track as usize - 1], &event.site, &mut *self.out);
        let (name, arguments) = match event.body {
            _ if edge == Edge::End => return Ok(()),
            Body::Sample(sample) => match sample.payload.filter(|value| value.as_f64().is_finite())
            {
                Some(value) => (
                    track_name.as_deref().unwrap_or_default(),
                    vec![("value".into(), json!(value))],
                ),
                None => return Ok(()),
            },
            Body::Operation(operation) => {
                let mut arguments = annotations(self.trace, event);
                arguments.extend(gpu_arguments(self.trace, site, &operation));
                (
                    if site.kind == EventKind::ApiCall { &**site.symbol() } else { &*site.name },
                    arguments,
                )
            }
            Body::Range(_) | Body::Mark(_) => (&*site.name, annotations(self.trace, event)),
        };
        write!(
            out,
            ",\n{{\"pid\":{pid},\"tid\":{tid},\"ts\":{},\"name\":",
            Microseconds(event.start_ns())
        )?;
        serde_json::to_writer(&mut *out, name)?;
        match event.body {
            Body::Sample(_) => write!(out, ",\"ph\":\"C\""),
            Body::Mark(_) => write!(out, ",\"ph\":\"i\",\"s\":\"t\""),
            _ => write!(
                out,
                ",\"ph\":\"X\",\"dur\":{}",
                Microseconds(event.end_ns() - event.start_ns())
            ),
        }?;
        counter_id.iter().try_for_each(|id| write!(out, ",\"id\":{}", json!(id)))?;
        let domain = (site.domain != 0).then(|| &**self.trace.domain_name(site.domain));
        if let Some(category) = gpu_category(site.kind).or(domain) {
            write!(out, ",\"cat\":{}", json!(category))?;
        }
        if !arguments.is_empty() {
            write!(out, ",\"args\":{}", json!(arguments.into_iter().collect::<Map<_, _>>()))?;
        }
        out.write_all(b"}")
    }
}

/// Returns the trace's warnings.
pub fn write_chrome(
    out: &mut dyn Write,
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> io::Result<Vec<Warning>> {
    let threads = distinct_ids(trace);
    // Start with a harmless event, so that every later one can be written after a comma.
    let pid = threads.first().map_or(0, |ids| ids.0);
    write!(out, "{CHROME_EXPORT_START},\"pid\":{pid},\"args\":{{\"sort_index\":0}}}}")?;
    let mut writer = Writer {
        trace,
        out,
        threads,
        tracks: Vec::new(),
        counters: HashSet::default(),
        devices: HashSet::default(),
    };
    let warnings = lay_out(trace, filter, progress, &mut writer)?;
    let Writer { out, devices, .. } = writer;
    let products = trace
        .gpus()
        .devices
        .iter()
        .filter(|device| devices.contains(&(device.process, device.index)))
        .filter_map(|device| Some((device.index, device.product.as_ref()?)));
    let products = BTreeMap::from_iter(products)
        .into_iter()
        .map(|(id, name)| json!({ "id": id, "name": name }));
    writeln!(out, "\n],\"deviceProperties\":{}}}", products.collect::<Value>()).map(|()| warnings)
}

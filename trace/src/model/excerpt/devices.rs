//! Keeps the names and the readings of the GPUs and streams on which an excerpt has something.

use super::super::{Process, TrackGroupKind};
use super::gathered::Gathered;
use super::plan::{Breadth, Excerpt};
use foldhash::HashSet;
use indexmap::IndexMap;
use nvtx_protocol::gpu::{GpuName, PmSamples};
use nvtx_protocol::record::Record;

/// What a [`GpuName`] names. A later name for the same replaces an earlier one.
#[derive(PartialEq, Eq, Hash)]
enum Named {
    Stream(u32),
    Device(u32),
    Product(u32),
}

/// Those of one process.
pub struct Devices<'a> {
    excerpt: &'a Excerpt<'a>,
    process: &'a Process,
    devices: HashSet<u32>,
    streams: HashSet<u32>,
    /// The hardware counters whose samples were chosen.
    metrics: HashSet<&'a str>,
    names: IndexMap<Named, GpuName>,
}

fn retained<T>(all: &mut Vec<T>, is_kept: impl FnMut(&mut T) -> bool) -> bool {
    all.retain_mut(is_kept);
    !all.is_empty()
}

impl<'a> Devices<'a> {
    pub fn new(excerpt: &'a Excerpt<'a>, process: &'a Process, gathered: &'a Gathered) -> Self {
        let mut devices = HashSet::default();
        let mut streams = HashSet::default();
        for group in &gathered.groups {
            if let TrackGroupKind::Gpu(device, stream) = excerpt.trace.track_groups[*group].kind {
                devices.insert(device);
                streams.extend(stream);
            }
        }
        let gauges = gathered.series.iter().filter_map(|(site, _)| site.gauge());
        let metrics = gauges.map(|gauge| gauge.description.as_str()).collect();
        Self { excerpt, process, devices, streams, metrics, names: IndexMap::new() }
    }

    /// What is to be written now of a record. `None` if it is not about a kept device.
    pub fn keep(&mut self, mut record: Record) -> Option<Record> {
        let clock = &self.process.clock;
        let window = &self.excerpt.window;
        let is_kept = match &mut record {
            Record::GpuName(name) => {
                self.note_name(name);
                false
            }
            Record::Telemetry(reading) => {
                reading.ticks = clock.ns(reading.ticks);
                self.devices.contains(&reading.device) && window.contains(&reading.ticks)
            }
            // The memory in use counts from the start.
            Record::Allocations(all) => retained(all, |one| {
                one.ticks = clock.ns(one.ticks);
                self.devices.contains(&one.device) && one.ticks < window.end
            }),
            Record::PmSamples(samples) => self.keep_samples(samples),
            _ => false,
        };
        is_kept.then_some(record)
    }

    fn note_name(&mut self, name: &GpuName) {
        let named = match name.stream {
            Some(stream) => Named::Stream(stream),
            None if name.uuid.is_some() || name.is_product => Named::Product(name.device),
            None => Named::Device(name.device),
        };
        let is_used = match named {
            Named::Stream(stream) => self.streams.contains(&stream),
            Named::Device(device) | Named::Product(device) => self.devices.contains(&device),
        };
        if is_used || self.excerpt.breadth == Breadth::Everything {
            let earlier = self.names.get(&named).and_then(|earlier| earlier.multiprocessor);
            let multiprocessor = earlier.or(name.multiprocessor);
            let shown = self.excerpt.trace.shown_name(&name.name).into();
            self.names.insert(named, GpuName { name: shown, multiprocessor, ..name.clone() });
        }
    }

    fn keep_samples(&self, PmSamples { device, metrics, samples }: &mut PmSamples) -> bool {
        let clock = &self.process.clock;
        let are_chosen =
            Vec::from_iter(metrics.iter().map(|one| self.metrics.contains(&*one.name)));
        self.devices.contains(device)
            && retained(metrics, |one| self.metrics.contains(&*one.name))
            && retained(samples, |sample| {
                let end = clock.ns(sample.start.saturating_add(sample.length));
                sample.start = clock.ns(sample.start);
                sample.length = end.saturating_sub(sample.start);
                let mut columns = are_chosen.iter();
                sample.values.retain(|_| columns.next() == Some(&true));
                self.excerpt.window.contains(&end)
            })
    }

    /// Ask once all records have been seen.
    pub fn names(self) -> impl Iterator<Item = Record> {
        self.names.into_values().map(Record::GpuName)
    }
}

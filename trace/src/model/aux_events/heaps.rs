//! The Mem extension: each heap's bytes in use over time, and the lives of named regions.

use crate::model::layout::Layout;
use crate::model::tables::{Point, Series};
use crate::model::{EventKind, Gauge, Range, Site, TrackGroupKind};
use foldhash::HashMap;
use nvtx_protocol::aux_events::{
    self, Change, Heap, MemoryChange, NO_HEAP, Reference, RegionName, Resize, definition_of,
};
use nvtx_protocol::site::Payload;
use std::collections::{BTreeMap, BTreeSet};

struct Region {
    domain: u32,
    heap: u64,
    address: u64,
    bytes: u64,
    since: u64,
    name: Option<String>,
}

struct Heaps<'a, 'b> {
    layout: &'a mut Layout<'b>,
    track_group: usize,
    /// Heaps of one name share a series. Beside it is their current number of bytes in use.
    series: BTreeMap<(u32, Option<u32>), (Series, u64)>,
    capacities: HashMap<(u32, Option<u32>), Option<u64>>,
    regions: BTreeMap<u64, Region>,
    /// Domain, address and handle. A region may hold a heap, whose first region has its address.
    by_address: BTreeSet<(u32, u64, u64)>,
    /// Heap, domain and handle.
    by_heap: BTreeSet<(u64, u32, u64)>,
}

fn key(domain: u32, heap: u64) -> (u32, Option<u32>) {
    (domain, (heap != 0).then(|| definition_of(heap)))
}

impl Heaps<'_, '_> {
    fn account(&mut self, (domain, heap): (u32, u64), time_ns: u64, freed: u64, taken: u64) {
        if heap == NO_HEAP {
            return;
        }
        let process = self.layout.process;
        let (series, used) = self.series.entry(key(domain, heap)).or_insert_with(|| {
            let name = Some(process.definitions.object(heap).1)
                .filter(|name| heap != 0 && !name.is_empty())
                .unwrap_or("heap");
            let site = Site {
                domain: process.domain(domain),
                ..Site::plain(self.track_group, EventKind::Counter, name.into())
            };
            let max = self
                .capacities
                .get(&key(domain, heap))
                .copied()
                .flatten()
                .map(|bytes| bytes as f64);
            let gauge = Gauge {
                unit: "byte".into(),
                description: "bytes in use".into(),
                min: Some(0.0),
                max,
                ..Gauge::default()
            };
            (Series::new(site, gauge), 0)
        });
        *used = used.saturating_sub(freed).saturating_add(taken);
        series.samples.pop_if(|last| last.time_ns == time_ns);
        series.samples.push(Point::new(time_ns, Some(Payload::Unsigned(*used))));
    }

    fn find(&self, domain: u32, reference: Reference) -> Option<u64> {
        match reference {
            Reference::Handle(handle) => Some(handle),
            Reference::Address(address) => Some(
                self.by_address
                    .range((domain, address, 0)..=(domain, address, u64::MAX))
                    .next_back()?
                    .2,
            ),
        }
    }

    /// Frees a region at `time`. `None` means that it outlives the trace.
    fn free(&mut self, handle: u64, time: Option<u64>) -> Option<()> {
        let Region { domain, heap, address, bytes, since, name } = self.regions.remove(&handle)?;
        self.by_address.remove(&(domain, address, handle));
        self.by_heap.remove(&(heap, domain, handle));
        time.inspect(|time| self.account((domain, heap), *time, bytes, 0));
        let process = self.layout.process;
        let site = self.layout.tables.add_site(Site {
            domain: process.domain(domain),
            ..Site::plain(self.track_group, EventKind::Region, name?.into())
        });
        let range = Range {
            start_ns: since,
            end_ns: time.unwrap_or(process.last_ns).max(since),
            end_thread: time.map(|_| self.track_group),
            payload: Some(Payload::Unsigned(bytes)),
            ..Range::default()
        };
        self.layout.tables.add_span(site, range, None);
        Some(())
    }

    fn apply(&mut self, MemoryChange { ticks, domain, change }: MemoryChange) -> Option<()> {
        let time = self.layout.process.clock.ns(ticks);
        match change {
            Change::Heap(Heap { handle: heap, .. }) => self.account((domain, heap), time, 0, 0),
            Change::Reset(heap) | Change::Close(heap) => {
                let inside: Vec<u64> = self
                    .by_heap
                    .range((heap, domain, 0)..=(heap, domain, u64::MAX))
                    .map(|entry| entry.2)
                    .collect();
                inside.into_iter().for_each(|handle| _ = self.free(handle, Some(time)));
            }
            Change::Region(aux_events::Region { heap, handle, address, bytes }) => {
                self.regions.insert(
                    handle,
                    Region { domain, heap, address, bytes, since: time, name: None },
                );
                self.by_address.insert((domain, address, handle));
                self.by_heap.insert((heap, domain, handle));
                self.account((domain, heap), time, 0, bytes);
            }
            Change::Resize(Resize { address, bytes }) => {
                let handle = self.find(domain, Reference::Address(address))?;
                let region = self.regions.get_mut(&handle)?;
                let (heap, before) = (region.heap, std::mem::replace(&mut region.bytes, bytes));
                self.account((domain, heap), time, before, bytes);
            }
            Change::Free(reference) => self.free(self.find(domain, reference)?, Some(time))?,
            Change::Name(RegionName { region: reference, name }) => {
                let handle = self.find(domain, reference)?;
                self.regions.get_mut(&handle)?.name = Some(name);
            }
        }
        Some(())
    }
}

pub fn lay_out(mut changes: Vec<MemoryChange>, layout: &mut Layout) {
    if changes.is_empty() {
        return;
    }
    changes.sort_by_key(|change| change.ticks);
    // Several heaps of one name have no one limit.
    let mut capacities = HashMap::default();
    for MemoryChange { domain, change, .. } in &changes {
        if let Change::Heap(Heap { handle: heap, bytes, .. }) = change {
            capacities
                .entry(key(*domain, *heap))
                .and_modify(|known| *known = None)
                .or_insert(*bytes);
        }
    }
    let track_group = layout.track_group(TrackGroupKind::Scope, 0, "memory");
    let (series, regions, by_address, by_heap) = Default::default();
    let mut heaps = Heaps { layout, track_group, series, capacities, regions, by_address, by_heap };
    changes.into_iter().for_each(|change| _ = heaps.apply(change));
    while let Some(&handle) = heaps.regions.keys().next() {
        heaps.free(handle, None);
    }
    heaps.layout.tables.series.extend(heaps.series.into_values().map(|(series, _)| series));
}

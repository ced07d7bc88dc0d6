//! Writes the kept locks, regions, resources and submitted events as records that give just those.

use super::super::{EventKind, Range, Resource, Site};
use super::gathered::acquisition;
use super::names::Names;
use super::payloads::Copies;
use foldhash::HashMap;
use nvtx_protocol::aux_events::{
    Change, LockStep, MemoryChange, NO_HEAP, Reference, Region, RegionName, Step, Submitted,
};
use nvtx_protocol::headers::{entry_flag, half_range, schema_role};
use nvtx_protocol::record::{self, Record};
use nvtx_protocol::site::Payload;

/// One process's records, by the index of the thread that must write them. `None` is any thread.
pub type Records = HashMap<Option<usize>, Vec<Record>>;

struct Writer<'a, 'b> {
    names: &'a mut Names<'b>,
    records: Records,
}

pub fn records<'a>(
    spans: &[(Site, Range)],
    resources: impl Iterator<Item = &'a Resource>,
    names: &mut Names,
) -> Records {
    let mut writer = Writer { names, records: Records::default() };
    // Each span of a lock gets a handle of its own, but a hold shares that of its wait.
    let mut waits = HashMap::default();
    for ((site, range), serial) in spans.iter().zip(1..) {
        match site.kind {
            EventKind::LockWait => {
                waits.insert(acquisition(site, range.end_ns), serial);
                writer.lock(site, serial, range, [Some(Step::Wait), None]);
            }
            EventKind::LockFailure => {
                writer.lock(site, serial, range, [Some(Step::Wait), Some(Step::Fail)])
            }
            EventKind::LockHold => {
                let serial = waits.remove(&acquisition(site, range.start_ns)).unwrap_or(serial);
                writer.lock(site, serial, range, [Some(Step::Hold), Some(Step::Release)]);
            }
            EventKind::Region => writer.region(site, serial, range),
            EventKind::PushPop | EventKind::StartEnd | EventKind::Mark => {
                writer.submitted(site, range)
            }
            // Throttling comes with its device's readings, and the other kinds are no spans.
            _ => {}
        }
    }
    resources.zip(1..).for_each(|(resource, id)| writer.resource(resource, id));
    writer.records
}

impl Writer<'_, '_> {
    fn add(&mut self, thread: Option<usize>, record: Record) {
        self.records.entry(thread).or_default().push(record);
    }

    /// `steps` are those at the span's start and at its end.
    fn lock(&mut self, site: &Site, serial: u64, range: &Range, steps: [Option<Step>; 2]) {
        let domain = self.names.domain(site.domain);
        let handle = serial << u32::BITS | u64::from(self.names.object(domain, &site.name));
        let places = [(Some(site.thread), range.start_ns), (range.end_thread, range.end_ns)];
        for (step, (thread, ticks)) in steps.into_iter().zip(places) {
            if let (Some(step), Some(_)) = (step, thread) {
                self.add(thread, Record::Lock(LockStep { ticks, handle, step }));
            }
        }
    }

    /// It lies in no heap, since a heap's level is written as a counter.
    fn region(&mut self, site: &Site, handle: u64, range: &Range) {
        let domain = self.names.domain(site.domain);
        let bytes = if let Some(Payload::Unsigned(bytes)) = range.payload { bytes } else { 0 };
        let region = Reference::Handle(handle);
        let name = self.names.trace.shown_name(&site.name).into();
        let changes = [
            (range.start_ns, Change::Region(Region { heap: NO_HEAP, handle, address: 0, bytes })),
            (range.end_ns, Change::Name(RegionName { region, name })),
        ];
        let freed = range.is_finished().then_some((range.end_ns, Change::Free(region)));
        for (ticks, change) in changes.into_iter().chain(freed) {
            self.add(None, Record::Memory(MemoryChange { ticks, domain, change }));
        }
    }

    fn submitted(&mut self, site: &Site, range: &Range) {
        let process = self.names.process;
        let group = &self.names.trace.track_groups[site.thread];
        let domain = self.names.domain(site.domain);
        let scope = match group.known_tid() {
            Some(_) => None,
            None => Some(self.names.scope(domain, group.name.as_deref().unwrap_or_default())),
        };
        let (role, purpose) = match (site.kind, range.is_finished()) {
            (EventKind::Mark, _) => (schema_role::MARK, entry_flag::MARK),
            (EventKind::PushPop, true) => (schema_role::RANGE_PUSHPOP, entry_flag::RANGE_BEGIN),
            (EventKind::PushPop, false) => (half_range::PUSH, entry_flag::RANGE_BEGIN),
            (_, true) => (schema_role::RANGE_STARTEND, entry_flag::RANGE_BEGIN),
            (_, false) => (half_range::START, entry_flag::RANGE_BEGIN),
        };
        let mut copies = Copies::new(self.names, domain);
        copies.time(role, purpose, process.monotonic_ns(range.start_ns));
        if range.is_finished() {
            copies.time(role, entry_flag::RANGE_END, process.monotonic_ns(range.end_ns));
        }
        if let Some(tid) = group.known_tid() {
            copies.tid(tid);
        }
        copies.attributes(Some(&site.name), site.color, site.category);
        copies.value(site.data());
        let ticks = range.end_ns.min(process.last_ns);
        let event = Submitted { ticks, domain, scope, base: None, copies: copies.all };
        self.add(None, Record::Submitted(event));
    }

    fn resource(&mut self, resource: &Resource, id: u64) {
        let created = record::Resource {
            id,
            ticks: resource.created_ns,
            domain: self.names.domain(resource.domain),
            name: self.names.trace.shown_name(&resource.name).into(),
            identifier_type: resource.identifier_type,
            identifier: resource.identifier,
        };
        self.add(Some(resource.thread), Record::Resource(created));
        if let Some(ticks) = resource.destroyed_ns {
            self.add(Some(resource.thread), Record::ResourceDestroyed { id, ticks });
        }
    }
}

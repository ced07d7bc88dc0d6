//! Extended payloads, and auxiliary events: counter samples, locks, memory and the like.

use super::chunk_definitions::CopyOnlySchema;
use super::state::Recorder;
use crate::call::Attachment;
use crate::definitions;
use crate::event::Event;
use nvtx_protocol::aux_events::{Change, LockStep, MemoryChange, PayloadCopy, Step};
use nvtx_protocol::definition::Defined;
use nvtx_protocol::encode::{self, EVENT_BYTES, SITE_BYTES, SiteCode};
use nvtx_protocol::record::Record;

const NS_BETWEEN_SYNCS: u64 = 10_000_000;
const LOCKS_REMEMBERED: usize = 64;
/// Room for the copy of a start/end range that a ring's chunk may get before the range's end.
const COPIED_START_BYTES: usize = 512;

impl Recorder {
    pub fn payload_limit(&self) -> usize {
        self.process.limits.payload_bytes
    }

    pub fn is_recording(&self) -> bool {
        self.process.window.is_open()
    }

    /// Writes the payloads of the next event. It makes room for that event too, so that both land
    /// in the same chunk.
    #[inline(always)]
    pub(super) fn attach(&mut self, attachment: Option<&Attachment>, event: &Event) {
        let Some(attachment) = attachment.filter(|attachment| !attachment.copies.is_empty()) else {
            return;
        };
        let (bytes, domain) = (encode::payloads(&attachment.copies), self.domain_id(event.domain));
        let name =
            event.message.text().map_or(0, |name| name.len().min(self.process.limits.name_bytes));
        let room = bytes.len() + SITE_BYTES + name + EVENT_BYTES;
        // Without room the event is dropped too, and that is counted.
        if self.make_room_with(room, (domain, event.category), &attachment.needs).is_err() {
            return;
        }
        self.chunk.write(bytes.len(), |out| out.raw(&bytes));
        // One payload that needed no decoding: next time, the fast path can copy it.
        if let ([PayloadCopy { kind: ..0, .. }], [number], None) =
            (&attachment.copies[..], &attachment.needs[..], &attachment.found)
            && let Some(known) = definitions::by_number(*number)
        {
            let schemas = &mut self.definitions.copy_only_schemas;
            schemas[known.defined.id as usize % schemas.len()] = CopyOnlySchema {
                domain: event.domain,
                id: known.defined.id,
                code: SiteCode::new(*number),
            };
        }
    }

    /// Appends the payloads to `records`, which the caller writes before its pop or end.
    #[inline(always)]
    pub(super) fn attach_to_pop_or_end(
        &mut self,
        attachment: Option<&Attachment>,
        domain: u32,
        records: &mut Vec<u8>,
    ) {
        if let Some(attachment) = attachment.filter(|attachment| !attachment.copies.is_empty()) {
            records.extend(encode::payloads(&attachment.copies));
            let category = attachment.found.as_ref().and_then(|found| found.category).unwrap_or(0);
            let _ = self.make_room_with(
                records.len() + COPIED_START_BYTES + EVENT_BYTES,
                (domain, category),
                &attachment.needs,
            );
        }
    }

    /// Writes the record that `make` builds from the current time. `needs` are the numbers of the
    /// definitions that it uses.
    pub fn write_aux_event(
        &mut self,
        domain: u32,
        needs: &[u32],
        make: impl FnOnce(u64) -> Record,
    ) {
        let now = self.clock.now();
        let bytes = make(now).encoded();
        match self.make_room_with(bytes.len(), (domain, 0), needs) {
            Ok(()) => _ = self.write_records(&bytes),
            Err(diagnostic) => self.count_dropped(diagnostic),
        }
        if now >= self.clock_pair_due {
            self.write_clock_pair();
        }
    }

    /// Written at once, since a definition that is already in the chunk may refer to it.
    pub fn write_definition(&mut self, defined: &Defined) {
        let _ = self.make_room_with(1, (defined.domain, 0), &[defined.number]);
    }

    /// Whether to compare the other clocks with ours again. `sources` identifies the program's own
    /// clocks in the event's domain, and is zero if it has none.
    pub fn is_time_to_sync(&mut self, now_ns: u64, sources: u64) -> bool {
        let (then, known) = (self.aux.last_sync_ns, self.aux.synced_sources);
        let is_due =
            then == 0 || now_ns - then >= NS_BETWEEN_SYNCS || sources != 0 && sources != known;
        if is_due {
            (self.aux.last_sync_ns, self.aux.synced_sources) = (now_ns, sources);
        }
        is_due
    }

    /// A wait or a hold that was recorded gets its end, even once the window has closed.
    pub fn lock_step(&mut self, named: &Defined, handle: u64, step: Step) {
        let locks = &mut self.aux.locks;
        let was_seen = locks
            .iter()
            .rposition(|lock| *lock == handle)
            .filter(|_| step != Step::Wait)
            .map(|at| locks.remove(at));
        if was_seen.is_some() || self.process.window.is_open() {
            if matches!(step, Step::Wait | Step::Hold) {
                locks.drain(..locks.len().saturating_sub(LOCKS_REMEMBERED));
                locks.push(handle);
            }
            self.write_aux_event(named.domain, &[named.number], |ticks| {
                Record::Lock(LockStep { ticks, handle, step })
            });
        }
    }

    /// Recorded even while the window is closed, or the bytes in use would be wrong once it opens.
    pub fn change_memory(&mut self, domain: u32, heap: Option<&Defined>, change: Change) {
        let needs = heap.map(|named| named.number);
        self.write_aux_event(domain, needs.as_slice(), |ticks| {
            Record::Memory(MemoryChange { ticks, domain, change })
        });
    }
}

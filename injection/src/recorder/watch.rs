//! Ranges that the settings single out. They never enter the memo, so all others keep the hot
//! path to themselves.

use super::Recorder;
use super::measure::names;
use crate::event::{Event, Message};
use crate::measuring::{Concern, Running};
use crate::os::Errno;
use crate::registry;
use nvtx_headers::{NO_PUSH_POP_TRACKING, RangeId};
use nvtx_protocol::encode::EVENT_BYTES;
use nvtx_protocol::record::RANGE_COUNT_BITS;
use nvtx_protocol::site::Kind;

/// Set in the id that the program gets for a watched start/end range, and never in the trace.
pub const WATCHED_ID: RangeId = 1 << (RANGE_COUNT_BITS - 1);

#[derive(Default)]
pub struct Watch {
    /// A name that begins with none of these is not watched.
    prefixes: Vec<Box<[u8]>>,
    /// The thread's watched push/pop ranges, outermost first, with their domains and starts.
    open: Vec<(u16, u64, Running)>,
}

impl Watch {
    pub fn new<'a>(prefixes: impl Iterator<Item = &'a str>) -> Self {
        Self {
            prefixes: prefixes.map(|prefix| prefix.as_bytes().into()).collect(),
            open: Vec::new(),
        }
    }

    /// Quick enough for programs that give each range a new name.
    #[inline(always)]
    fn may_concern(&self, message: Message) -> bool {
        let text = if let Message::Narrow(text) = message { text } else { &[] };
        self.prefixes.iter().any(|prefix| prefix.iter().zip(text).all(|(a, b)| a == b))
    }

    /// Their pops will not be recorded.
    pub fn abandon_before(&mut self, ticks: u64) {
        let _errno = Errno::save();
        self.open.retain(|(_, start, _)| *start >= ticks);
    }
}

impl Recorder {
    #[inline(always)]
    pub(super) fn concern(&self, kind: Kind, event: &Event) -> Option<Concern> {
        if self.watch.may_concern(event.message) {
            self.concern_by_name(kind, *event)
        } else {
            None
        }
    }

    #[inline(never)]
    fn concern_by_name(&self, kind: Kind, event: Event) -> Option<Concern> {
        let (domain, name) = names(registry::known_domain_id(event.domain), event.message);
        self.gauge.as_ref()?.chooser.concern(kind, &name, &domain)
    }

    #[cold]
    pub(super) fn push_watched(&mut self, event: Event, concern: Concern) -> i32 {
        let _errno = Errno::save();
        let mut running = self.begin_measuring(Kind::Push, &event, concern);
        let Some(mut recorded) = self.record_checked(Kind::Push, event) else {
            return NO_PUSH_POP_TRACKING;
        };
        recorded.site.owner.watch();
        let depth = self.stack.push(&recorded);
        self.keep_clock();
        self.watch.open.reserve(1);
        self.start_counting(&mut running);
        self.watch.open.push((recorded.site.owner.domain, recorded.ticks, running));
        depth
    }

    /// Returns the time of the pop, and the records that go before it.
    #[cold]
    pub(super) fn pop_watched(&mut self, domain: u32) -> (u64, Vec<u8>) {
        let _errno = Errno::save();
        let place = self.watch.open.iter().rposition(|(own, ..)| u32::from(*own) == domain);
        let running = place.map(|place| self.watch.open.remove(place).2);
        self.finish_measuring(running.unwrap_or_default())
    }

    #[cold]
    pub(super) fn start_watched(&mut self, event: Event, concern: Concern) -> RangeId {
        let _errno = Errno::save();
        let mut running = self.begin_measuring(Kind::Start, &event, concern);
        let recorded = self.record_checked(Kind::Start, event);
        let id = self.note_start(recorded);
        self.start_counting(&mut running);
        let Some(shared) = &self.process.measuring else { return id };
        let Some(refused) = shared.started.leave(id, running) else { return id | WATCHED_ID };
        shared.close(&refused.members);
        let message =
            "some metrics are missing: over 1,024 chosen start/end ranges are open; choose fewer";
        self.warn_once("metrics_unavailable", message.into());
        id
    }

    /// As [`Self::pop_watched`].
    #[cold]
    pub(super) fn end_watched(&mut self, id: RangeId) -> (u64, Vec<u8>) {
        let _errno = Errno::save();
        let running = self.process.measuring.as_ref().and_then(|shared| shared.started.take(id));
        self.finish_measuring(running.unwrap_or_default())
    }

    /// Makes room for a pop or an end, and writes the records that belong to it.
    #[inline(always)]
    pub(super) fn prepare_closing(&mut self, records: &[u8]) -> bool {
        if records.is_empty() {
            return self.make_room_or_count(EVENT_BYTES);
        }
        // A range is worth more than its metrics.
        if self.make_room(records.len() + EVENT_BYTES).is_err() {
            return self.make_room_or_count(EVENT_BYTES);
        }
        self.definitions.has_metrics = true;
        self.chunk.write(records.len(), |out| out.raw(records))
    }
}

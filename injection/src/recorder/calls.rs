//! Push, pop, mark, start and end, in every case that [`super::quick`] leaves.

use super::sites::Found;
use super::{Recorded, Recorder, WATCHED_ID};
use crate::event::{Call, Event, payload_value};
use nvtx_headers::{DomainHandle, NO_PUSH_POP_TRACKING, RangeId};
use nvtx_protocol::encode::{EVENT_BYTES, Encoder};
use nvtx_protocol::oddity::Oddity;
use nvtx_protocol::site::Kind;

impl Recorder {
    #[inline(always)]
    pub fn push<'a>(&mut self, call: impl Call<'a>) -> i32 {
        if !self.stack.has_room() && !self.grow_stack() {
            self.process.sink.count(Oddity::DroppedNoResources, 1);
            return NO_PUSH_POP_TRACKING;
        }
        let event = call.event();
        if let Some(concern) = self.concern(Kind::Push, &event) {
            return self.push_watched(event, concern);
        }
        let Some(recorded) = self.record(Kind::Push, call, &event) else {
            return NO_PUSH_POP_TRACKING;
        };
        let depth = self.stack.push(&recorded);
        self.keep_clock();
        depth
    }

    pub fn pop(&mut self, domain: DomainHandle) -> i32 {
        let (now, domain) = (self.clock.now(), crate::registry::domain_id(domain));
        let position = self.stack.position_of_innermost(domain);
        if let Some(position) = position {
            let is_watched = self.stack.ranges()[position].owner.is_watched();
            let (now, records) =
                if is_watched { self.pop_watched(domain) } else { (now, Vec::new()) };
            if self.prepare_closing(&records) {
                match position + 1 == self.stack.ranges().len() {
                    true => self.write(now, |out, elapsed| out.pop(elapsed)),
                    false => self.write(now, |out, elapsed| out.pop_at(position, elapsed)),
                };
            }
        }
        let depth = self.stack.pop_at(position, domain).unwrap_or_else(|| {
            self.process.sink.count(Oddity::StrayPop, 1);
            -1
        });
        self.keep_clock();
        depth
    }

    #[inline(always)]
    pub fn mark<'a>(&mut self, call: impl Call<'a>) {
        self.record(Kind::Mark, call, &call.event());
        self.keep_clock();
    }

    #[inline(always)]
    pub fn start<'a>(&mut self, call: impl Call<'a>) -> RangeId {
        let event = call.event();
        if let Some(concern) = self.concern(Kind::Start, &event) {
            return self.start_watched(event, concern);
        }
        let recorded = self.record(Kind::Start, call, &event);
        self.note_start(recorded)
    }

    #[inline(always)]
    pub(super) fn note_start(&mut self, recorded: Option<Recorded>) -> RangeId {
        self.last_range_id += 1;
        recorded.inspect(|recorded| self.remember_start(recorded));
        self.keep_clock();
        self.last_range_id
    }

    pub fn end(&mut self, given: RangeId) {
        let id = given & !WATCHED_ID;
        let (now, records) =
            if id == given { (self.clock.now(), Vec::new()) } else { self.end_watched(id) };
        if self.prepare_end(id, records.len()) && self.prepare_closing(&records) {
            let id_offset = id.wrapping_sub(self.last_range_id) as i64;
            self.write(now, |out, elapsed| out.end(id_offset, elapsed));
        }
        self.keep_clock();
    }

    #[inline(always)]
    pub(super) fn write_occurrence(&mut self, site: Found, event: &Event) -> Recorded {
        let ticks = self.write(
            self.clock.now(),
            #[inline(always)]
            |out, elapsed| {
                out.at_site(site.code);
                out.occurrence(elapsed, payload_value(event.payload_type, event.payload));
            },
        );
        Recorded { site, ticks, payload: event.payload }
    }

    /// Writes an event for which there is room, and returns the time that it got.
    #[inline(always)]
    fn write(&mut self, now: u64, write: impl FnOnce(&mut Encoder, u64)) -> u64 {
        let elapsed = self.advance_to(now);
        self.chunk.write(
            EVENT_BYTES,
            #[inline(always)]
            |out| write(out, elapsed),
        );
        self.last_ticks
    }

    #[inline(always)]
    pub(super) fn advance_to(&mut self, now: u64) -> u64 {
        let Some(elapsed) = now.checked_sub(self.last_ticks) else {
            crate::gate::count(Oddity::ClockBackwards);
            return 0;
        };
        self.last_ticks = now;
        elapsed
    }

    #[inline(always)]
    pub(super) fn keep_clock(&mut self) {
        if self.last_ticks >= self.clock_pair_due {
            self.note_clock();
        }
    }

    /// At the limit, the outer half of the open ranges is given up, so that a program which
    /// forgets to pop still has its later ranges recorded.
    #[cold]
    fn grow_stack(&mut self) -> bool {
        let limit = self.process.bounds.open_ranges;
        if self.stack.ranges().len() < limit {
            return self.stack.grow(limit);
        }
        self.process.sink.count(Oddity::DroppedNesting, limit as u64 / 2);
        self.stack.abandon_outermost(limit / 2);
        self.watch
            .abandon_before(self.stack.ranges().first().map_or(u64::MAX, |range| range.ticks));
        self.retire_chunk();
        true
    }
}

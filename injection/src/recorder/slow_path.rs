//! Push, pop, mark, start and end, in every case that [`super::fast_path`] declines.

use super::site_ref::{Recorded, SiteRef};
use super::state::{Recorder, UNRECORDED_ID, WATCHED_ID};
use crate::call::{Attachment, Call};
use crate::event::{Event, payload_value};
use nvtx_headers::{DomainHandle, NO_PUSH_POP_TRACKING, RangeId};
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::encode::{EVENT_BYTES, Encoder};
use nvtx_protocol::site::Kind;

impl Recorder {
    #[inline(always)]
    pub fn push<'a>(&mut self, call: impl Call<'a>) -> i32 {
        if !self.stack.has_room() && !self.grow_stack() {
            self.process.sink.count(Diagnostic::DroppedNoResources, 1);
            return NO_PUSH_POP_TRACKING;
        }
        let event = call.event();
        if let Some(reason) = self.watch_reason(Kind::Push, &event) {
            return self.push_watched(event, call.attachment(), reason);
        }
        if !self.process.window.is_open() {
            return self.push_hidden(event.domain);
        }
        self.attach(call.attachment(), &event);
        let Some(recorded) = self.record(Kind::Push, call, &event) else {
            return NO_PUSH_POP_TRACKING;
        };
        let depth = self.stack.push(&recorded);
        self.write_clock_pair_if_due();
        depth
    }

    /// Tracks the depth of a push that is not recorded, so that its pop is not recorded either.
    pub(super) fn push_hidden(&mut self, domain: DomainHandle) -> i32 {
        self.stack.push_hidden(self.domain_id(domain)).unwrap_or(NO_PUSH_POP_TRACKING)
    }

    pub fn pop(&mut self, domain: DomainHandle) -> i32 {
        self.pop_with(domain, None)
    }

    #[inline(always)]
    pub fn pop_with(&mut self, domain: DomainHandle, attachment: Option<&Attachment>) -> i32 {
        let domain = self.domain_id(domain);
        let position = self.stack.position_to_pop(domain);
        if let Some(position) = position {
            let is_watched = self.stack.ranges()[position].owner.is_watched();
            let (now, mut records) = if is_watched {
                self.pop_watched(domain, attachment.is_some())
            } else {
                (self.clock.now(), Vec::new())
            };
            self.attach_to_pop_or_end(attachment, domain, &mut records);
            if self.prepare_pop_or_end(&records) {
                match position + 1 == self.stack.ranges().len() {
                    true => self.write(now, |out, elapsed| out.pop(elapsed)),
                    false => self.write(now, |out, elapsed| out.pop_at(position, elapsed)),
                };
            }
        }
        let depth = self.stack.pop_at(position, domain).unwrap_or_else(|| {
            self.process.sink.count(Diagnostic::StrayPop, 1);
            -1
        });
        if let Some(position) = position.filter(|position| *position < self.stack.ranges().len()) {
            self.sites.close_gap(self.stack.ranges_mut(), position);
        }
        self.write_clock_pair_if_due();
        depth
    }

    #[inline(always)]
    pub fn mark<'a>(&mut self, call: impl Call<'a>) {
        if self.process.window.is_open() {
            let event = call.event();
            self.attach(call.attachment(), &event);
            if self.record(Kind::Mark, call, &event).is_some() {
                self.count_mark();
            }
            self.write_clock_pair_if_due();
        }
    }

    #[inline(always)]
    pub fn start<'a>(&mut self, call: impl Call<'a>) -> RangeId {
        let event = call.event();
        if let Some(reason) = self.watch_reason(Kind::Start, &event) {
            return self.start_watched(event, call.attachment(), reason);
        }
        if !self.process.window.is_open() {
            return UNRECORDED_ID;
        }
        self.attach(call.attachment(), &event);
        let recorded = self.record(Kind::Start, call, &event);
        self.issue_range_id(recorded)
    }

    #[inline(always)]
    pub(super) fn issue_range_id(&mut self, recorded: Option<Recorded>) -> RangeId {
        self.count_start(recorded.is_some());
        recorded.inspect(|recorded| self.remember_start(recorded));
        self.write_clock_pair_if_due();
        self.last_range_id
    }

    pub fn end(&mut self, given: RangeId) {
        self.end_with(given, None);
    }

    /// The attachment comes with the number of its domain.
    #[inline(always)]
    pub fn end_with(&mut self, given: RangeId, attached: Option<(&Attachment, u32)>) {
        if given == UNRECORDED_ID {
            return;
        }
        let id = given & !WATCHED_ID;
        let (now, mut records) = if id == given {
            (self.clock.now(), Vec::new())
        } else {
            self.end_watched(id, attached.is_some())
        };
        if let Some((attachment, domain)) = attached {
            self.attach_to_pop_or_end(Some(attachment), domain, &mut records);
        }
        if self.prepare_end(id, records.len()) && self.prepare_pop_or_end(&records) {
            let id_offset = id.wrapping_sub(self.last_range_id) as i64;
            self.write(now, |out, elapsed| out.end(id_offset, elapsed));
            self.count_end(id);
        }
        self.write_clock_pair_if_due();
    }

    /// The present, as [`Self::as_of`] takes it.
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// Gives the events that `write` makes an earlier time, though none before the thread's latest.
    pub fn as_of<T>(&mut self, ticks: u64, write: impl FnOnce(&mut Self) -> T) -> T {
        self.backdated_to = Some(ticks);
        let result = write(self);
        self.backdated_to = None;
        result
    }

    /// Writes an event at a site that the chunk has. There must be room.
    #[inline(always)]
    pub(super) fn write_occurrence(&mut self, site: SiteRef, event: &Event) -> Recorded {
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

    /// Returns the ticks since the last event. A clock that went backwards gives zero, and is
    /// counted.
    #[inline(always)]
    pub(super) fn advance_to(&mut self, now: u64) -> u64 {
        let now = self.backdated_to.map_or(now, |ticks| ticks.max(self.last_ticks));
        let Some(elapsed) = now.checked_sub(self.last_ticks) else {
            self.process.sink.count(Diagnostic::ClockBackwards, 1);
            return 0;
        };
        self.last_ticks = now;
        elapsed
    }

    #[inline(always)]
    pub(super) fn write_clock_pair_if_due(&mut self) {
        if self.last_ticks >= self.clock_pair_due {
            self.write_clock_pair();
        }
    }

    /// At the limit, the outer half of the open ranges is abandoned, so that a program which
    /// forgets to pop still has its later ranges recorded.
    #[cold]
    fn grow_stack(&mut self) -> bool {
        let limit = self.process.limits.open_ranges;
        if self.stack.ranges().len() < limit {
            return self.stack.grow(limit);
        }
        self.process.sink.count(Diagnostic::DroppedNesting, limit as u64 / 2);
        self.retire_chunk();
        self.stack.abandon_outermost(limit / 2);
        self.watch
            .abandon_before(self.stack.ranges().first().map_or(u64::MAX, |range| range.ticks));
        true
    }
}

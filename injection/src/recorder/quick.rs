//! The hot path: a call that repeats an earlier one, while its chunk has room.
//!
//! Each function either records the event, or changes nothing and returns `None`, and the call
//! then goes to [`super::calls`]. Nothing here calls a function, takes a lock or can panic.
//! It runs only where the clock is the CPU's counter.

use super::{Recorded, Recorder};
use crate::event::Call;
use crate::os::Clock;
use nvtx_headers::payload_type::{I64, U64};
use nvtx_headers::{DomainHandle, RangeId};
use nvtx_protocol::encode::{EVENT_BYTES, Encoder, SMALL_PAYLOAD_BYTES, SiteCode};
use nvtx_protocol::site::{Kind, Payload};

impl Recorder {
    #[inline(always)]
    pub fn quick_push<'a>(&mut self, call: impl Call<'a>) -> Option<i32> {
        if !self.stack.has_room() {
            return None;
        }
        let recorded = self.repeat(Kind::Push, call)?;
        Some(self.stack.push_common(&recorded))
    }

    #[inline(always)]
    pub fn quick_pop(&mut self, domain: DomainHandle) -> Option<i32> {
        let innermost = self.stack.innermost_if_common(domain)?;
        self.quick_write(
            #[inline(always)]
            |out, elapsed| out.pop(elapsed),
        )?;
        Some(self.stack.pop_common(innermost))
    }

    #[inline(always)]
    pub fn quick_mark<'a>(&mut self, call: impl Call<'a>) -> Option<()> {
        self.repeat(Kind::Mark, call).map(drop)
    }

    #[inline(always)]
    pub fn quick_start<'a>(&mut self, call: impl Call<'a>) -> Option<RangeId> {
        self.repeat(Kind::Start, call)?;
        self.last_range_id += 1;
        Some(self.last_range_id)
    }

    #[inline(always)]
    pub fn quick_end(&mut self, id: RangeId) -> Option<()> {
        if !self.started_here(id) || self.process.started.is_some() {
            return None;
        }
        let id_offset = id.wrapping_sub(self.last_range_id) as i64;
        self.quick_write(
            #[inline(always)]
            |out, elapsed| out.end(id_offset, elapsed),
        )
        .map(drop)
    }

    #[inline(always)]
    fn repeat<'a>(&mut self, kind: Kind, call: impl Call<'a>) -> Option<Recorded> {
        let (identity, payload) = call.identity().filter(|_| self.process.window.seems_open())?;
        let site = *self.sites.memo.recall(kind, call, &identity)?;
        if let Some((id, bytes)) = call.small_payload() {
            let (domain, known_id, schema) =
                self.definitions.plain[id as usize % self.definitions.plain.len()];
            let bytes = Some(bytes).filter(|_| (domain, known_id) == (identity.domain, id))?;
            let ticks = self.quick_write_in(
                SMALL_PAYLOAD_BYTES + bytes.len() + EVENT_BYTES,
                #[inline(always)]
                |out, elapsed| {
                    out.small_payload(schema, bytes);
                    out.at_site(site.code);
                    out.occurrence(elapsed, None);
                },
            )?;
            return Some(Recorded { site, ticks, payload });
        }
        // A copy for each usual case, so that it passes no further test of the payload's type.
        let ticks = match identity.payload_type {
            0 => self.quick_occurrence(site.code, None),
            // Below this, the two 64-bit integer types are written alike.
            U64 | I64 if payload <= i64::MAX as u64 => {
                self.quick_occurrence(site.code, Some(Payload::Unsigned(payload)))
            }
            kind => self.quick_occurrence(site.code, Payload::from_union(kind as u8, payload)),
        }?;
        Some(Recorded { site, ticks, payload })
    }

    #[inline(always)]
    fn quick_occurrence(&mut self, code: SiteCode, payload: Option<Payload>) -> Option<u64> {
        self.quick_write(
            #[inline(always)]
            |out, elapsed| {
                out.at_site(code);
                out.occurrence(elapsed, payload);
            },
        )
    }

    #[inline(always)]
    fn quick_write(&mut self, write: impl FnOnce(&mut Encoder, u64)) -> Option<u64> {
        self.quick_write_in(EVENT_BYTES, write)
    }

    #[inline(always)]
    fn quick_write_in(
        &mut self,
        bytes: usize,
        write: impl FnOnce(&mut Encoder, u64),
    ) -> Option<u64> {
        if !self.chunk.has_room(bytes) {
            return None;
        }
        let now = Clock::counter();
        let elapsed = now.wrapping_sub(self.last_ticks);
        // Events this close fill the chunk, which brings a clock pair, before one is missed.
        if elapsed >= 0x80 && (elapsed > u32::MAX.into() || now >= self.clock_pair_due) {
            return None;
        }
        self.last_ticks = now;
        self.chunk.write(
            bytes,
            #[inline(always)]
            |out| write(out, elapsed),
        );
        Some(now)
    }
}

//! A push, mark or start that the call cache does not know, while nothing else is due. Its name is
//! in another buffer than before, or is new.
//!
//! As on the fast path, each function either records the event or returns `None`. The call then
//! goes to [`super::slow_path`], which costs a second reading of the clock and its other tests.

use super::event_writer::EventWriter;
use super::site_key::Key;
use super::site_ref::Recorded;
use super::state::Recorder;
use crate::call::Call;
use crate::event::{Event, payload_value};
use crate::os;
use nvtx_headers::RangeId;
use nvtx_protocol::encode::{EVENT_BYTES, Encoder, SITE_BYTES};
use nvtx_protocol::site::Kind;

impl Recorder {
    #[inline(always)]
    pub fn uncached_push<'a>(&mut self, call: impl Call<'a>) -> Option<i32> {
        if !self.stack.has_room() {
            return None;
        }
        let recorded = self.record_uncached(Kind::Push, call)?;
        Some(self.stack.push(&recorded))
    }

    #[inline(always)]
    pub fn uncached_mark<'a>(&mut self, call: impl Call<'a>) -> Option<()> {
        self.record_uncached(Kind::Mark, call).map(|_| self.count_mark())
    }

    #[inline(always)]
    pub fn uncached_start<'a>(&mut self, call: impl Call<'a>) -> Option<RangeId> {
        if self.process.started.is_some() {
            return None;
        }
        self.record_uncached(Kind::Start, call)?;
        Some(self.count_start(true))
    }

    #[inline(always)]
    fn record_uncached<'a>(&mut self, kind: Kind, call: impl Call<'a>) -> Option<Recorded> {
        if !self.process.window.is_open_here() || os::is_out_of_memory() {
            return None;
        }
        let event = call.event_if_valid()?;
        if kind != Kind::Mark && self.watch_reason(kind, &event).is_some() {
            return None;
        }
        let key = Key::new(kind, &event);
        let (site, ticks) = match self.sites.find(&key) {
            Ok(site) => {
                self.cache_call(kind, call, &event, site);
                let ticks = self.write_if_nothing_is_due(
                    &event,
                    0,
                    #[inline(always)]
                    |out| out.at_site(site.code),
                );
                (site, ticks)
            }
            Err(slot) => {
                let (site, kept) = self.insert_renamed(slot, &key, &event)?;
                let ticks = self.write_renamed(kept, key.text, &event);
                if ticks.is_none() {
                    self.sites.remove_newest(slot);
                }
                (site, ticks)
            }
        };
        Some(Recorded { site, ticks: ticks?, payload: event.payload })
    }

    /// Writes an event at a new site, whose name begins with `kept` bytes of the last site's. Returns
    /// its time.
    #[inline(always)]
    pub(super) fn write_renamed(&mut self, kept: usize, name: &[u8], event: &Event) -> Option<u64> {
        let ticks = match *name.get(kept..)? {
            // Usually a number in the name went up by one. A fixed size needs no bounds checks.
            [digit @ ..0x80] => self.write_if_nothing_is_due(
                event,
                SITE_BYTES,
                #[inline(always)]
                |out| out.at_renamed_site(kept, &[digit]),
            ),
            ref suffix => self.write_if_nothing_is_due(
                event,
                SITE_BYTES + suffix.len(),
                #[inline(always)]
                |out| out.at_renamed_site(kept, suffix),
            ),
        }?;
        self.definitions.sites += 1;
        Some(ticks)
    }

    #[inline(always)]
    fn write_if_nothing_is_due(
        &mut self,
        event: &Event,
        site_bytes: usize,
        write_site: impl FnOnce(&mut Encoder),
    ) -> Option<u64> {
        let Self { chunk, last_ticks, deadlines, process, .. } = self;
        EventWriter { chunk, last_ticks, deadlines }.write(
            site_bytes + EVENT_BYTES,
            #[inline(always)]
            |out, ticks, elapsed| {
                // This reads the trace, which is safe only once the deadlines were tested.
                if process.window.is_paused() {
                    return None;
                }
                write_site(out);
                out.occurrence(elapsed, payload_value(event.payload_type, event.payload));
                Some(ticks)
            },
        )
    }
}

//! The fast path: a call that repeats an earlier one, while its chunk has room.
//!
//! Each function either records the event, or changes nothing and returns `None`, and the call then
//! goes to [`super::fresh_path`] or [`super::uncached`]. Nothing here calls a function, takes a lock
//! or can panic. It runs only where the clock is the CPU's counter.

use super::chunk_definitions::CopyOnlySchema;
use super::event_writer::EventWriter;
use super::site_ref::{Recorded, SiteRef};
use super::stack::Stack;
use super::state::Recorder;
use crate::call::Call;
use crate::window::Window;
use nvtx_headers::payload_type::{I64, U64};
use nvtx_headers::{DomainHandle, RangeId};
use nvtx_protocol::encode::{EVENT_BYTES, SMALL_PAYLOAD_BYTES, SiteCode};
use nvtx_protocol::site::{Kind, Payload};

impl Recorder {
    #[inline(always)]
    pub fn fast_push<'a>(&mut self, call: impl Call<'a>) -> Option<i32> {
        self.record_repeat(Kind::Push, call)
    }

    #[inline(always)]
    pub fn fast_pop(&mut self, domain: DomainHandle) -> Option<i32> {
        let innermost = self.stack.innermost_if_fast(domain)?;
        let Self { chunk, last_ticks, deadlines, .. } = self;
        EventWriter { chunk, last_ticks, deadlines }.write(
            EVENT_BYTES,
            #[inline(always)]
            |out, _, elapsed| {
                out.pop(elapsed);
                Some(())
            },
        )?;
        Some(self.stack.pop_fast(innermost, domain))
    }

    #[inline(always)]
    pub fn fast_mark<'a>(&mut self, call: impl Call<'a>) -> Option<()> {
        self.record_repeat(Kind::Mark, call).map(|_| self.count_mark())
    }

    #[inline(always)]
    pub fn fast_start<'a>(&mut self, call: impl Call<'a>) -> Option<RangeId> {
        self.record_repeat(Kind::Start, call)?;
        Some(self.count_start(true))
    }

    #[inline(always)]
    pub fn fast_end(&mut self, id: RangeId) -> Option<()> {
        if !self.started_here(id) || self.process.started.is_some() {
            return None;
        }
        let id_offset = id.wrapping_sub(self.last_range_id) as i64;
        let Self { chunk, last_ticks, deadlines, .. } = self;
        EventWriter { chunk, last_ticks, deadlines }.write(
            EVENT_BYTES,
            #[inline(always)]
            |out, _, elapsed| {
                out.end(id_offset, elapsed);
                Some(())
            },
        )?;
        self.count_end(id);
        Some(())
    }

    /// Records a push, mark or start that the call cache knows. Returns the depth of a push.
    #[inline(always)]
    fn record_repeat<'a>(&mut self, kind: Kind, call: impl Call<'a>) -> Option<i32> {
        let window = &self.process.window;
        let (raw_args, bits) = call.raw_args().filter(|_| window.is_open_here())?;
        let site = self.sites.call_cache.get(kind, call, &raw_args)?;
        let mut attached = None;
        if let Some((id, bytes)) = call.small_payload() {
            let schemas = &self.definitions.copy_only_schemas;
            let CopyOnlySchema { domain, id: known_id, code: schema } =
                schemas[id as usize % schemas.len()];
            attached =
                Some(((domain, known_id) == (raw_args.domain, id)).then_some((schema, bytes))?);
        }
        let Self { chunk, last_ticks, deadlines, stack, .. } = self;
        let writer = EventWriter { chunk, last_ticks, deadlines };
        let stack = (kind == Kind::Push).then_some((stack, raw_args.domain));
        let event = RepeatedEvent { window, stack, site, bits, attached };
        // Each usual case gets its own inlined copy, which has no further test of the type.
        match raw_args.payload_type {
            _ if attached.is_some() => event.write(writer, None),
            0 => event.write(writer, None),
            // In this range, MessagePack encodes signed and unsigned integers alike.
            U64 | I64 if bits <= i64::MAX as u64 => {
                event.write(writer, Some(Payload::Unsigned(bits)))
            }
            other => event.write(writer, Payload::from_union(other as u8, bits)),
        }
    }
}

/// An event whose site was found in the call cache.
struct RepeatedEvent<'a> {
    window: &'a Window,
    /// Set for a push.
    stack: Option<(&'a mut Stack, DomainHandle)>,
    site: &'a SiteRef,
    bits: u64,
    /// The encoded number of a schema, and the bytes of an extended payload.
    attached: Option<(SiteCode, &'a [u8])>,
}

impl RepeatedEvent<'_> {
    #[inline(always)]
    fn write(self, writer: EventWriter, payload: Option<Payload>) -> Option<i32> {
        let Self { window, stack, site, bits, attached } = self;
        writer.write(
            EVENT_BYTES + attached.map_or(0, |_| SMALL_PAYLOAD_BYTES),
            #[inline(always)]
            move |out, ticks, elapsed| {
                // This reads the trace, which is safe only once the deadlines were tested.
                if window.is_paused() {
                    return None;
                }
                let depth = match stack {
                    Some((stack, domain)) => {
                        stack.push_fast(&Recorded { site: *site, ticks, payload: bits }, domain)?
                    }
                    None => 0,
                };
                if let Some((schema, bytes)) = attached {
                    out.small_payload(schema, bytes);
                }
                out.at_site(site.code);
                out.occurrence(elapsed, payload);
                Some(depth)
            },
        )
    }
}

//! Finds an event's site in the site cache, or defines it in the chunk, and writes the event.

use super::site_key::{Key, shared_prefix};
use super::site_ref::{FAST_DOMAINS, Recorded, SiteRef};
use super::state::Recorder;
use crate::call::Call;
use crate::event::{Event, Message, payload_value};
use crate::registry;
use crate::validate;
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::encode::{EVENT_BYTES, SITE_BYTES, SiteCode};
use nvtx_protocol::site::Kind;

impl Recorder {
    /// Writes a push, mark or start. `None` without memory.
    #[inline(always)]
    pub(super) fn record<'a, C: Call<'a>>(
        &mut self,
        kind: Kind,
        call: C,
        event: &Event<'a>,
    ) -> Option<Recorded> {
        let key = Key::new(kind, event);
        let done = match self.sites.find(&key) {
            Ok(site) if self.chunk.has_room(EVENT_BYTES) => {
                self.cache_call(kind, call, event, site);
                Some(self.write_occurrence(site, event))
            }
            Ok(site) => {
                self.process.sink.stopped().filter(|_| !self.chunk.exists()).map(|reason| {
                    self.process.sink.count(reason, 1);
                    Recorded { site, ticks: self.last_ticks, payload: event.payload }
                })
            }
            Err(slot) => self.record_renamed(slot, &key, event),
        };
        done.or_else(|| self.record_validated(kind, *event))
    }

    /// Lets repeats of this call take the fast path, if that can serve them.
    #[inline(always)]
    pub(super) fn cache_call<'a, C: Call<'a>>(
        &mut self,
        kind: Kind,
        call: C,
        event: &Event,
        site: SiteRef,
    ) {
        if self.has_fast_path
            && !event.had_errors
            && usize::from(site.owner.domain) < FAST_DOMAINS
            && (kind != Kind::Start || self.process.started.is_none())
            && let Some((raw_args, _)) = call.raw_args()
        {
            self.sites.call_cache.insert(kind, C::FORM, raw_args, event.message, site);
        }
    }

    /// The name of the site defined last, if the event differs from it only in its name.
    #[inline(always)]
    fn previous_name(&self, key: &Key, event: &Event) -> Option<&[u8]> {
        let (packed, previous) = self.sites.newest()?;
        (matches!(event.message, Message::Narrow(_)) && packed.differs_only_in_text(&key.packed))
            .then_some(previous)
    }

    /// A shortcut for a new name. All else equals the site defined
    /// last, so the handles need no checking, and only the end of the name has to be written.
    /// Returns the site, and the length of the name's start that is kept.
    #[inline(always)]
    pub(super) fn insert_renamed(
        &mut self,
        slot: usize,
        key: &Key,
        event: &Event,
    ) -> Option<(SiteRef, usize)> {
        let previous = self.previous_name(key, event)?;
        if key.text.len() > self.process.limits.name_bytes || self.sites.is_full() {
            return None;
        }
        let kept = shared_prefix(previous, key.text);
        let domain = registry::known_domain_id(event.domain);
        Some((self.sites.insert(slot, key, domain, SiteCode::new(self.definitions.sites))?, kept))
    }

    #[inline(always)]
    fn record_renamed(&mut self, slot: usize, key: &Key, event: &Event) -> Option<Recorded> {
        let bytes = SITE_BYTES + key.text.len() + EVENT_BYTES;
        if !self.chunk.has_room(bytes) {
            return None;
        }
        let (site, kept) = self.insert_renamed(slot, key, event)?;
        self.definitions.sites += 1;
        let elapsed = self.advance_to(self.clock.now());
        self.chunk.write(bytes, |out| {
            out.at_renamed_site(kept, &key.text[kept..]);
            out.occurrence(elapsed, payload_value(event.payload_type, event.payload));
        });
        Some(Recorded { site, ticks: self.last_ticks, payload: event.payload })
    }

    /// Checks the handles and the name's length, and corrects them. Only the corrected site is
    /// cached, so each bad call comes here again and is counted.
    #[inline(never)]
    pub(super) fn record_validated(&mut self, kind: Kind, given: Event) -> Option<Recorded> {
        let domain = self.domain_id(given.domain);
        let mut event = Event { domain: registry::domain_handle(domain), ..given };
        let whole = event.message.text().unwrap_or_else(|| {
            self.process.sink.count(Diagnostic::UnknownHandle, 1);
            event.message = Message::None;
            Default::default()
        });
        let name =
            validate::truncate(&whole, self.process.limits.name_bytes, self.process.counter());
        if name.len() < whole.len() {
            event.message = Message::Narrow(name);
        }
        let key = Key::new(kind, &event);
        let recorded = match self.sites.find(&key) {
            Ok(site) if self.chunk.has_room(EVENT_BYTES) => {
                Some(self.write_occurrence(site, &event))
            }
            _ if self.stack.reserve_domain(domain) => self.define(&key, &event, domain, name),
            _ => None,
        };
        if recorded.is_none() {
            self.process.sink.count(Diagnostic::DroppedNoResources, 1);
        }
        recorded
    }

    fn define(&mut self, key: &Key, event: &Event, domain: u32, name: &[u8]) -> Option<Recorded> {
        let bytes = SITE_BYTES + name.len() + EVENT_BYTES;
        let has_room = self.make_room_in_context(bytes, domain, event.category);
        if self.sites.is_full() {
            self.sites.reset(self.stack.ranges_mut());
        }
        let kept = match self.sites.newest().map(|(packed, text)| packed.message(text)) {
            Some(Message::Narrow(previous)) => shared_prefix(previous, name),
            _ => 0,
        };
        let site = match self.sites.find(key) {
            Ok(site) => site,
            Err(slot) => {
                let site =
                    self.sites.insert(slot, key, domain, SiteCode::new(self.definitions.sites))?;
                self.definitions.sites += u32::from(has_room);
                let attributes = key.packed.attributes(domain);
                self.chunk.write(SITE_BYTES + name.len(), |out| {
                    out.site(&attributes, kept, &name[kept..])
                });
                site
            }
        };
        // Without a chunk, the stack still needs the site. The next chunk's prologue defines it.
        Some(match has_room {
            true => self.write_occurrence(site, event),
            false => Recorded { site, ticks: self.clock.now(), payload: event.payload },
        })
    }
}

//! A push, mark or start with a new name, on a thread whose names are ever new.
//!
//! As on the fast path, each function either records the event, or changes nothing and returns
//! `None`. The call then goes to [`super::uncached`].

use super::fresh_names::FreshNames;
use super::site_key::{Key, shared_prefix};
use super::site_ref::{RangeOwner, Recorded, SiteRef};
use super::state::Recorder;
use crate::call::Call;
use crate::event::Message;
use nvtx_headers::{DomainHandle, RangeId};
use nvtx_protocol::site::Kind;

impl Recorder {
    #[inline(always)]
    pub fn fresh_push<'a>(&mut self, call: impl Call<'a>) -> Option<i32> {
        if !self.stack.has_room() {
            return None;
        }
        let (recorded, domain) = self.record_fresh(Kind::Push, call)?;
        self.stack.push_fast(&recorded, domain)
    }

    #[inline(always)]
    pub fn fresh_mark<'a>(&mut self, call: impl Call<'a>) -> Option<()> {
        self.record_fresh(Kind::Mark, call).map(|_| self.count_mark())
    }

    #[inline(always)]
    pub fn fresh_start<'a>(&mut self, call: impl Call<'a>) -> Option<RangeId> {
        if self.process.started.is_some() {
            return None;
        }
        self.record_fresh(Kind::Start, call)?;
        Some(self.count_start(true))
    }

    #[inline(always)]
    fn record_fresh<'a>(
        &mut self,
        kind: Kind,
        call: impl Call<'a>,
    ) -> Option<(Recorded, DomainHandle)> {
        if !self.sites.fresh.are_expected() || !self.process.window.is_open_here() {
            return None;
        }
        let event = call.event_if_valid()?;
        let (Message::Narrow(name), depth) = (event.message, self.stack.ranges().len()) else {
            return None;
        };
        if !FreshNames::can_hold(depth, name) || name.len() > self.process.limits.name_bytes {
            return None;
        }
        let (key, previous) = (Key::new(kind, &event), self.sites.newest_if_fresh()?);
        if !previous.packed.differs_only_in_text(&key.packed)
            || kind != Kind::Mark && self.watch.may_match(event.message)
        {
            return None;
        }
        let (kept, domain) = (shared_prefix(previous.text(), name), event.domain);
        let ticks = self.write_renamed(kept, name, &event)?;
        let owner = self.sites.insert_fresh(depth, &key, RangeOwner::of_fast_domain(domain));
        let site = SiteRef { owner, ..SiteRef::default() };
        Some((Recorded { site, ticks, payload: event.payload }, domain))
    }
}

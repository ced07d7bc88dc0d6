//! Keeps start/end ranges readable in a ring, where the chunk with the start may be overwritten.

use super::site_ref::Recorded;
use super::state::Recorder;
use crate::started_ranges::Start;
use nvtx_headers::RangeId;
use nvtx_protocol::encode::EVENT_BYTES;
use nvtx_protocol::record::{Record, starter_of};

impl Recorder {
    pub(super) fn remember_start(&self, &Recorded { site, ticks, payload }: &Recorded) {
        let Some(table) = &self.process.started else { return };
        let (attributes, message) = self.sites.describe(site.owner.site);
        let (id, tid, name) =
            (self.last_range_id, self.thread.tid, &message.text().unwrap_or_default());
        table.insert(&Start { id, ticks, tid, attributes, payload, name });
    }

    /// Makes sure that the chunk knows the range that ends, and returns whether to write the end.
    /// `records` bytes will be written before it.
    #[inline(never)]
    pub(super) fn prepare_end(&mut self, id: RangeId, records: usize) -> bool {
        if (1..=self.process.inherited_threads).contains(&starter_of(id)) {
            // The range is the parent's, and ends when the parent ends it.
            return false;
        }
        let Some(table) = &self.process.started else { return true };
        // The current chunk has listed or started this thread's own ranges. Any other range, or one
        // whose end needs a new chunk, is copied in.
        let is_known = self.started_here(id) && self.chunk.has_room(records + EVENT_BYTES);
        let Some(range) = table.remove(id, !is_known) else { return true };
        let (domain, category) = (range.domain, range.category);
        let copy = Record::Started { ranges: vec![range], complete_at: None }.encoded();
        self.make_room_in_context(copy.len() + records + EVENT_BYTES, domain, category)
            && self.write_records(&copy)
    }
}

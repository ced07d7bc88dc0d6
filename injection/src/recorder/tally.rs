//! Keeps count of what the current chunk holds, and ends the chunk with its [`Tally`].

use super::state::{ChunkCounts, Recorder};
use nvtx_headers::RangeId;
use nvtx_protocol::decode::Body;
use nvtx_protocol::record::Record;
use nvtx_protocol::tally::{OpenPush, SMALLEST_TALLIED, TALLY_BYTES, Tally};

/// An extent takes up to 11 bytes, so more might not fit.
const MOST_EXTENTS: usize = TALLY_BYTES / 12;

impl Recorder {
    pub(super) fn begin_tally(&mut self) {
        self.stack.renumber();
        self.counts = ChunkCounts {
            carried: self.stack.next_id,
            head_ticks: self.last_ticks,
            id_before_first: self.last_range_id,
            ..ChunkCounts::default()
        };
    }

    #[inline(always)]
    pub(super) fn count_mark(&mut self) {
        self.stack.next_id += 1;
        self.counts.marks += 1;
    }

    /// Returns the id for the program. It gets one even if the start could not be recorded.
    #[inline(always)]
    pub(super) fn count_start(&mut self, is_recorded: bool) -> RangeId {
        self.stack.next_id += u64::from(is_recorded);
        self.counts.id_before_first += u64::from(!is_recorded);
        self.last_range_id += 1;
        self.last_range_id
    }

    #[inline(always)]
    pub(super) fn count_end(&mut self, id: RangeId) {
        let tally = &mut self.counts.tally;
        (tally.ends, tally.ended_ids) = (tally.ends + 1, tally.ended_ids.wrapping_add(id));
    }

    /// Every record must be written through this, or a reader of the tally would miss it. Returns
    /// false if there is no room.
    pub(super) fn write_records(&mut self, records: &[u8]) -> bool {
        let at = self.chunk.body().len();
        let is_written = self.chunk.write(records.len(), |out| out.raw(records));
        if is_written && self.counts.tally.records.len() <= MOST_EXTENTS {
            self.counts.tally.add_records(at, records.len());
        }
        is_written
    }

    /// A chunk with too many records or open ranges gets none, and is decoded instead.
    pub(super) fn write_tally(&mut self) {
        let (body, counts) = (self.chunk.body(), std::mem::take(&mut self.counts));
        let open = self.stack.ranges();
        if body.len() < SMALLEST_TALLIED
            || counts.tally.records.len().max(open.len()) > MOST_EXTENTS
        {
            return;
        }
        // This reads only the prologue and the first event.
        let Some(elapsed) = Body::new(body).items().find_map(|item| item.elapsed()) else { return };
        let (ids, starts) = (self.stack.next_id, self.last_range_id - counts.id_before_first);
        let pops = ids - counts.marks - starts - open.len() as u64;
        let tally = Tally {
            events: ids - counts.carried + pops + counts.tally.ends,
            ids,
            starts,
            sites: self.definitions.sites.into(),
            first_ticks: counts.head_ticks + elapsed,
            last_ticks: self.last_ticks,
            open: open
                .iter()
                .map(|push| OpenPush { start_ticks: push.ticks, id: push.id })
                .collect(),
            ..counts.tally
        };
        let record = Record::Tally(Box::new(tally.signed(body))).encoded();
        self.chunk.free_tally_room();
        if record.len() <= TALLY_BYTES {
            self.chunk.write(record.len(), |out| out.raw(&record));
        }
    }
}

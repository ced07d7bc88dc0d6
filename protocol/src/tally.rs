//! What a chunk's events add up to, and where its records lie. With that, a reader opens a chunk
//! without decoding its events.

use crate::evolution::encode_as_array;
use crate::frame::Seal;
use crate::msgpack;

/// The most that a `tally` record takes at the end of a chunk.
pub const TALLY_BYTES: usize = 1024;
/// A smaller chunk gets none, since it is decoded about as quickly.
pub const SMALLEST_TALLIED: usize = 32 << 10;
/// How its record begins.
const KEY: &[u8] = b"\x81\xa5tally";

/// A push/pop range that outlasts its chunk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OpenPush {
    pub start_ticks: u64,
    /// Counts from its chunk's first id.
    pub id: u64,
}
encode_as_array!(OpenPush { start_ticks, id });

/// Some bytes of a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    pub at: u32,
    pub length: u32,
}
encode_as_array!(Extent { at, length });

impl Extent {
    pub fn range(self) -> std::ops::Range<usize> {
        self.at as usize..self.at as usize + self.length as usize
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// Pushes, pops, marks, starts and ends.
    pub events: u64,
    /// Its ranges and marks take an id each, in order of start. Those that it continues come first.
    pub ids: u64,
    pub starts: u64,
    pub ends: u64,
    /// The sum of the range ids that its ends name, modulo 2⁶⁴.
    pub ended_ids: u64,
    pub sites: u64,
    /// The times of its first and last event. Zero if it has none.
    pub first_ticks: u64,
    pub last_ticks: u64,
    /// Outermost first.
    pub open: Vec<OpenPush>,
    /// Joined, these are a body without events: all records, and the sites that `open` needs.
    pub records: Vec<Extent>,
    pub checksum: u32,
}
encode_as_array!(Tally {
    events,
    ids,
    starts,
    ends,
    ended_ids,
    sites,
    first_ticks,
    last_ticks,
    open,
    records,
    checksum
});

impl Tally {
    /// The one in the last [`TALLY_BYTES`] of a body.
    pub fn find(end_of_body: &[u8]) -> Option<Self> {
        let at = end_of_body.windows(KEY.len()).rposition(|bytes| bytes == KEY)?;
        rmp_serde::from_slice(&end_of_body[at + KEY.len()..]).ok()
    }

    /// Adds to `records`, which must grow in order.
    pub fn add_records(&mut self, at: usize, length: usize) {
        match self.records.last_mut() {
            Some(last) if last.range().end == at => last.length += length as u32,
            _ => self.records.push(Extent { at: at as u32, length: length as u32 }),
        }
    }

    /// Sets the checksum, given the body.
    pub fn signed(self, body: &[u8]) -> Self {
        let parts = self.records.iter().filter_map(|extent| body.get(extent.range()));
        Self { checksum: self.checksum_with(parts), ..self }
    }

    /// Whether both it and the bytes of its `records` are as they were written.
    pub fn is_intact(&self, records: &[u8]) -> bool {
        self.checksum == self.checksum_with([records].into_iter())
    }

    fn checksum_with<'a>(&self, records: impl Iterator<Item = &'a [u8]>) -> u32 {
        let mut own = KEY.to_vec();
        msgpack::append_named(&mut own, &Self { checksum: 0, ..self.clone() });
        records.fold(Seal::of(&own, false), |seal, part| seal.extended(part, false)).checksum
    }
}

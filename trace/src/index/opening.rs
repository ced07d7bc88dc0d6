//! Gets one chunk's summary: from its tally, from a cached one, or else by decoding it.

use super::cache::Cache;
use super::chunk_summary::ChunkSummary;
use crate::input::{Part, RawChunk, Source, append_range};
use nvtx_protocol::record::Record;
use nvtx_protocol::tally::{TALLY_BYTES, Tally};

/// Enough for a chunk's head and the record after it.
const HEAD_BYTES: usize = 1024;
/// With its records in more places, one read of the whole chunk is the quicker.
pub const MOST_READS: usize = 32;

pub struct Opened {
    pub summary: ChunkSummary,
    pub parts: Vec<Part>,
    /// No damage was found.
    pub is_whole: bool,
    /// One that is worth caching.
    pub new_tally: Option<Tally>,
}

pub fn is_samplers(chunk: &RawChunk, sources: &[Source], body: &mut Vec<u8>) -> bool {
    body.clear();
    append_range(&chunk.assumed_parts(), 0..HEAD_BYTES, body, sources);
    matches!(ChunkSummary::of(body).records[..], [Record::Sampler(_), ..])
}

impl Opened {
    pub fn unchecked(summary: ChunkSummary, parts: Vec<Part>) -> Self {
        Self { summary, parts, is_whole: true, new_tally: None }
    }

    /// `body` is scratch space.
    pub fn by_tally(
        chunk: &RawChunk,
        cache: &Cache,
        sources: &[Source],
        body: &mut Vec<u8>,
    ) -> Option<Self> {
        let (parts, length) =
            (chunk.seal().map(|_| chunk.assumed_parts())?, chunk.bytes() as usize);
        body.clear();
        let tally = cache.get(chunk).or_else(|| {
            append_range(&parts, length.saturating_sub(TALLY_BYTES)..length, body, sources)?;
            Tally::find(body)
        })?;
        let is_in_order =
            tally.records.windows(2).all(|pair| pair[0].range().end <= pair[1].range().start);
        is_in_order.then(|| body.clear())?;
        if tally.records.len() > MOST_READS {
            let mut whole = Vec::new();
            append_range(&parts, 0..length, &mut whole, sources)?;
            for extent in &tally.records {
                body.extend_from_slice(whole.get(extent.range())?);
            }
        } else {
            let mut extents = tally.records.iter();
            extents.try_for_each(|extent| append_range(&parts, extent.range(), body, sources))?;
        }
        Some(Self::unchecked(ChunkSummary::from_tally(tally, body)?, parts))
    }

    pub fn by_decoding(
        chunk: &RawChunk,
        wants_tally: bool,
        sources: &[Source],
        body: &mut Vec<u8>,
    ) -> Self {
        let (parts, is_whole) = chunk.verify(sources, body);
        let summary = ChunkSummary::of(body);
        // A chunk that is mostly records must be decoded anyway.
        let record_bytes: usize = summary.tally.records.iter().map(|one| one.range().len()).sum();
        let is_useful =
            wants_tally && is_whole && !summary.malformed && record_bytes < body.len() / 2;
        let new_tally = is_useful.then(|| summary.tally.clone().signed(body));
        Self { summary, parts, is_whole, new_tally }
    }
}

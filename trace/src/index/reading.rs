//! Which chunks an opening reads, and what it remembers of them for the next.

use super::cache::cache_folder;
use super::chunk_summary::ChunkSummary;
use crate::input::RawChunk;
use foldhash::HashMap;
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId};
use std::path::PathBuf;

/// A thread's newest chunks hold at least this much, so that they show its steps.
const LEAST_BYTES: u64 = 16 << 10;

/// A process's id, and the number of one of its threads.
pub type ThreadKey = (u64, u32);

/// Each thread's last chunk is always read, and says which ranges are open.
#[derive(Clone, Default)]
pub enum Scope {
    #[default]
    All,
    /// The newest chunks, of about so many bytes in all.
    Newest(u64),
    /// Everything if that is at most so many bytes, and else only each thread's last.
    AllWithin(u64),
    /// Each thread's chunks from this one on.
    Since(HashMap<ThreadKey, u32>),
}

pub struct Reading {
    pub scope: Scope,
    pub skips_samples: bool,
    /// If set, each chunk's size and summary as of the last opening.
    pub known: Option<HashMap<ChunkId, (u64, ChunkSummary)>>,
    /// About so many bytes of large chunks are decoded whatever their tallies, for their names.
    pub sampled_bytes: u64,
    /// Whether tallies stand in for the other large chunks. That changes no answer.
    pub uses_tallies: bool,
    pub cache_folder: Option<PathBuf>,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            scope: Scope::All,
            skips_samples: false,
            known: None,
            sampled_bytes: 16 << 20,
            uses_tallies: true,
            cache_folder: cache_folder(),
        }
    }
}

impl Scope {
    /// For each of the chunks, which are in order of their ids, whether it is read.
    pub(super) fn choose(&self, chunks: &[RawChunk]) -> Vec<bool> {
        let threads = Vec::from_iter(
            chunks.chunk_by(|a, b| (a.id.process, a.id.thread) == (b.id.process, b.id.thread)),
        );
        let mut sizes =
            Vec::from_iter(threads.iter().map(|own| own.iter().map(RawChunk::bytes).sum::<u64>()));
        // What a quiet thread leaves of its share goes to the others.
        let mut share = |mut left: u64| {
            sizes.sort_unstable();
            let over = sizes.iter().zip((1..=sizes.len() as u64).rev()).find(|(size, count)| {
                **size > left / count || {
                    left -= **size;
                    false
                }
            });
            over.map_or(u64::MAX, |(_, count)| left / count)
        };
        let most = match *self {
            Self::Newest(bytes) => share(bytes).max(LEAST_BYTES),
            Self::AllWithin(bytes) if share(bytes) != u64::MAX => LEAST_BYTES,
            _ => u64::MAX,
        };
        let of_thread = |own: &[RawChunk]| {
            let (id, mut bytes) = (own[0].id, 0);
            let first = match self {
                _ if id.thread == COUNTS_THREAD => 0,
                Self::Since(known) => known
                    .get(&(id.process, id.thread))
                    .map_or(0, |since| own.partition_point(|chunk| chunk.id.sequence < *since)),
                _ => own
                    .iter()
                    .rposition(|chunk| {
                        bytes += chunk.bytes();
                        bytes >= most
                    })
                    .unwrap_or(0),
            };
            let count = own.len();
            (0..count).map(move |index| index >= first.min(count - 1))
        };
        threads.iter().flat_map(|own| of_thread(own)).collect()
    }
}

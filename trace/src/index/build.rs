//! Indexes the chunks of all sources, in parallel.

use super::cache::Cache;
use super::load_stats::LoadStats;
use super::opening::{Opened, is_samplers};
use super::process_index::ProcessIndex;
use super::reading::{Reading, ThreadKey};
use super::sampled_processes::{distribute, note_end};
use crate::input::{self, RawChunk, ReadError, Scan, Source};
use crate::progress::Progress;
use foldhash::HashMap;
use nvtx_protocol::fingerprint;
use nvtx_protocol::frame::{COUNTS_THREAD, ChunkId};
use nvtx_protocol::record::Record;
use nvtx_protocol::tally::SMALLEST_TALLIED;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// The records of so many chunks, for each core, are in memory before they are folded together.
const CHUNKS_A_CORE: usize = 16;

/// A chunk, and how much of it is wanted.
struct Task<'a> {
    chunk: &'a RawChunk,
    /// If not, only its description of the process is.
    is_chosen: bool,
    /// Set if its names are, so that it must be decoded: how many chunks it then stands for.
    sample_weight: Option<u64>,
}

fn is_large(chunk: &RawChunk) -> bool {
    chunk.bytes() >= SMALLEST_TALLIED as u64
}

/// Each thread gets an equal share of the sample, so that one with many names is never drowned out.
fn tasks<'a>(chunks: &'a [RawChunk], reading: &Reading) -> Vec<Task<'a>> {
    let chosen = Vec::from_iter(chunks.iter().zip(reading.scope.choose(chunks)));
    let mut large_bytes = HashMap::<ThreadKey, u64>::default();
    for (chunk, _) in chosen.iter().filter(|(chunk, is_chosen)| *is_chosen && is_large(chunk)) {
        *large_bytes.entry((chunk.id.process, chunk.id.thread)).or_default() += chunk.bytes();
    }
    let share = match large_bytes.values().sum::<u64>() <= reading.sampled_bytes {
        true => u64::MAX,
        false => reading.sampled_bytes.div_ceil(large_bytes.len() as u64),
    };
    let task = |(chunk, is_chosen): (&'a RawChunk, bool)| {
        let ChunkId { process, thread, sequence } = chunk.id;
        let bytes = large_bytes.get(&(process, thread)).filter(|_| is_large(chunk));
        let (one_in, sequence) = (bytes.map_or(1, |all| all.div_ceil(share)), u64::from(sequence));
        // One of each group, by a hash: even steps could fall in with a rhythm of the program's.
        let drawn = fingerprint((process, thread, sequence / one_in)) % one_in;
        Task { chunk, is_chosen, sample_weight: (sequence % one_in == drawn).then_some(one_in) }
    };
    chosen.into_iter().map(task).collect()
}

/// `None` if it is left out, or a ring has overwritten it meanwhile.
fn open(
    &Task { chunk, sample_weight, .. }: &Task,
    (reading, cache): (&Reading, &Cache),
    sources: &[Source],
    body: &mut Vec<u8>,
) -> Option<Opened> {
    let known = reading.known.as_ref().and_then(|known| known.get(&chunk.id));
    if let Some((_, summary)) = known.filter(|(bytes, _)| *bytes == chunk.bytes()) {
        return Some(Opened::unchecked(summary.clone(), chunk.assumed_parts()));
    }
    (!reading.skips_samples || !is_samplers(chunk, sources, body)).then_some(())?;
    let uses_tally = reading.uses_tallies && sample_weight.is_none();
    let opened = (uses_tally.then(|| Opened::by_tally(chunk, cache, sources, body)).flatten())
        .unwrap_or_else(|| Opened::by_decoding(chunk, uses_tally, sources, body));
    chunk.assumed_parts().iter().all(|part| part.is_still_of(chunk.id, sources)).then_some(opened)
}

/// Returns the processes by id, and counts in `stats` what was damaged or lost.
pub fn index(
    sources: &[Source],
    reading: &mut Reading,
    stats: &mut LoadStats,
    progress: &dyn Progress,
) -> Result<BTreeMap<u64, ProcessIndex>, ReadError> {
    let scan = |(index, source): (usize, &Source)| {
        Scan::of(source, index as u32)
            .map_err(|error| ReadError { path: source.path.clone(), cause: error.into() })
    };
    let mut pieces = Vec::new();
    for (source, scan) in
        sources.iter().zip(sources.par_iter().enumerate().map(scan).collect::<Result<Vec<_>, _>>()?)
    {
        stats.add_source(source, &scan);
        pieces.extend(scan.pieces);
    }
    let chunks = input::assemble(pieces);
    let mut tasks = tasks(&chunks, reading);
    stats.is_partial = tasks.iter().any(|task| !task.is_chosen);
    // Only a thread's first chunk is sure to describe its process.
    tasks.retain(|task| task.is_chosen || task.chunk.id.sequence == 0);
    let folder = reading
        .cache_folder
        .as_ref()
        .filter(|_| tasks.iter().any(|one| one.sample_weight.is_none()));
    let mut cache = folder.map(|folder| Cache::open(folder, sources)).unwrap_or_default();
    progress.begin("indexing", tasks.iter().map(|task| task.chunk.bytes()).sum());
    let (mut processes, mut ends) = (BTreeMap::<u64, ProcessIndex>::new(), Vec::new());
    for batch in tasks.chunks(CHUNKS_A_CORE * rayon::current_num_threads().clamp(2, 8)) {
        let opened: Vec<_> = (batch.par_iter())
            .map_init(Vec::new, |body, task| open(task, (reading, &cache), sources, body))
            .collect();
        for (&Task { chunk, is_chosen, sample_weight }, opened) in batch.iter().zip(opened) {
            progress.advance(chunk.bytes());
            let Some(Opened { mut summary, parts, is_whole, new_tally }) = opened else { continue };
            new_tally.into_iter().for_each(|tally| cache.insert(chunk, tally));
            // Whether it had a tally must make no difference. While a trace grows the sample
            // changes, and whatever was decoded once serves.
            summary.names.take_if(|_| sample_weight.is_none() && reading.known.is_none());
            if !is_chosen {
                summary.records.retain(|record| matches!(record, Record::Process(_)));
                summary.records.into_iter().for_each(|record| {
                    processes.entry(chunk.id.process).or_default().describe(record)
                });
                continue;
            }
            if let Some(known) = reading.known.as_mut()
                && is_whole
                && chunk.id.thread != COUNTS_THREAD
                && known.get(&chunk.id).is_none_or(|(bytes, _)| *bytes != chunk.bytes())
            {
                known.insert(chunk.id, (chunk.bytes(), summary.clone()));
            }
            stats.damaged_chunks += u64::from(!is_whole || summary.malformed);
            stats.names.add(
                summary.names.as_ref(),
                summary.tally.sites,
                sample_weight.unwrap_or(1),
            );
            stats.unknown_records += summary.unknown_records;
            match (summary.head.take(), &summary.records[..]) {
                (Some(head), [Record::Sampler(_), ..]) => {
                    stats.sampler_chunks.push((chunk.id, parts));
                    stats.damaged_chunks +=
                        u64::from(stats.samples.add(chunk.id, head, summary.records).is_none())
                }
                (Some(head), _) => processes
                    .entry(chunk.id.process)
                    .or_default()
                    .add(chunk.id, head, summary, parts),
                (None, [_, Record::Ended(ended)]) => ends.push((chunk.id.process, *ended)),
                (None, [Record::Counts(counts), ..]) => stats.add_counts(counts),
                _ => {}
            }
        }
    }
    cache.save();
    processes.retain(|_, process| !process.threads.is_empty());
    for &(process, ended) in &ends {
        processes.entry(process).and_modify(|process| process.ended = Some(ended));
    }
    // The clock pairs of overwritten chunks keep the times that an earlier opening gave.
    for (id, (_, summary)) in
        reading.known.iter().flatten().filter(|_| sources.iter().any(Source::is_ring))
    {
        processes.entry(id.process).and_modify(|process| process.pairs.extend(summary.pairs()));
    }
    distribute(&mut stats.samples, &mut processes);
    for (_, ended) in ends.into_iter().filter(|(_, ended)| ended.pid.is_some()) {
        note_end(ended, &mut processes);
    }
    progress.end();
    Ok(processes)
}

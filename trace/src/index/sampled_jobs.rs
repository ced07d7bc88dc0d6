//! Finds the files that a sampler's file belongs with.
//!
//! Where each process has a file of its own, so has the sampler, and its samples mean little without
//! the ranges in the other files of its job on its host.

use super::chunk_summary::ChunkSummary;
use super::opening::is_samplers;
use crate::input::{Scan, Source, assemble};
use foldhash::{HashMap, HashSet};
use nvtx_protocol::frame::COUNTS_THREAD;
use rayon::prelude::*;

/// A job's name, and a host's.
pub type SampledJob = (String, String);

/// The host of the file's first chunk, and whether a sampler wrote that.
fn first_writer(source: &Source) -> Option<(String, bool)> {
    let mut pieces = Scan::of(source, 0).ok()?.pieces;
    let first = pieces.iter().find(|piece| piece.frame.id.thread != COUNTS_THREAD)?.frame.id;
    pieces.retain(|piece| piece.frame.id == first);
    let mut start = Vec::new();
    let is_sampler =
        is_samplers(assemble(pieces).first()?, std::slice::from_ref(source), &mut start);
    Some((ChunkSummary::of(&start).head?.host, is_sampler))
}

fn job_of(source: &Source) -> Option<&String> {
    source.description()?.job.as_ref()
}

/// For each source, its job and host, if one of the sources is the sampler's of those.
pub fn sampled_jobs(sources: &[Source]) -> Vec<Option<SampledJob>> {
    let mut files_of_job = HashMap::<&String, usize>::default();
    for job in sources.iter().filter_map(job_of) {
        *files_of_job.entry(job).or_default() += 1;
    }
    let writer = |source: &Source| {
        let job = job_of(source).filter(|job| files_of_job[job] > 1)?;
        let (host, is_sampler) = first_writer(source)?;
        Some(((job.clone(), host), is_sampler))
    };
    let writers: Vec<_> = sources.par_iter().map(writer).collect();
    let samplers = writers.iter().flatten().filter(|(_, is_sampler)| *is_sampler);
    let sampled = HashSet::from_iter(samplers.map(|(job, _)| job.clone()));
    let if_sampled = |(job, _)| sampled.contains(&job).then_some(job);
    writers.into_iter().map(|writer| writer.and_then(if_sampled)).collect()
}

//! Opens each run of a side. Ranks that were recorded apart are one run if they share a folder.
//!
//! A folder may hold several such runs. A rank's first file then belongs to the first, its second to
//! the second, and so on.

use nvtx_trace::Progress;
use nvtx_trace::input::{ReadError, Source};
use nvtx_trace::model::Trace;
use nvtx_trace::protocol::header::GENERATED_JOB_PREFIX;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The files of some of a job's ranks.
struct SomeRanks {
    folder: Option<PathBuf>,
    /// The job's name, unless `record` made it up.
    job: Option<String>,
    ranks: BTreeSet<u32>,
    start_unix_ns: u64,
    sources: Vec<Source>,
}

/// The ranks of a trace, unless it has none or is known to have all.
fn part_of_ranks(trace: &Trace) -> Option<BTreeSet<u32>> {
    let ranks = BTreeSet::from_iter(trace.processes.iter().filter_map(|process| process.rank));
    let size = trace.processes.iter().filter_map(|process| process.ranks).max();
    (!ranks.is_empty() && size != Some(ranks.len() as u32)).then_some(ranks)
}

impl SomeRanks {
    fn new(trace: Trace, ranks: BTreeSet<u32>) -> Self {
        let first = trace.sources.first();
        let job = first.and_then(|source| source.description()?.job.clone());
        Self {
            folder: first.and_then(|source| source.path.parent()).map(Path::to_owned),
            job: job.filter(|job| !job.starts_with(GENERATED_JOB_PREFIX)),
            ranks,
            start_unix_ns: trace.start_unix_ns,
            sources: trace.sources,
        }
    }

    fn lacks(&self, other: &Self) -> bool {
        (&self.folder, &self.job) == (&other.folder, &other.job)
            && self.ranks.is_disjoint(&other.ranks)
    }
}

/// What `each` makes of every run. Only one run is open at a time.
pub fn each_run<T>(
    paths: &[PathBuf],
    progress: &dyn Progress,
    mut each: impl FnMut(Trace) -> T,
) -> Result<Vec<T>, ReadError> {
    let mut parts = Vec::new();
    let mut results = Vec::new();
    Trace::each_run(paths, progress, |trace| match part_of_ranks(&trace) {
        Some(ranks) => parts.push(SomeRanks::new(trace, ranks)),
        None => results.push(each(trace)),
    })?;
    parts.sort_by_key(|part| part.start_unix_ns);
    let mut runs: Vec<SomeRanks> = Vec::new();
    for part in parts {
        match runs.iter_mut().find(|run| run.lacks(&part)) {
            Some(run) => {
                run.ranks.extend(part.ranks);
                run.sources.extend(part.sources);
            }
            None => runs.push(part),
        }
    }
    for run in runs {
        results.push(each(Trace::from_sources(run.sources)?));
    }
    Ok(results)
}

//! The ways to open a [`Trace`].

use super::trace::Trace;
use crate::index::{LoadStats, Reading, SampledJob, Scope, index, sampled_jobs};
use crate::input::{self, ReadError, Source};
use crate::progress::Progress;
use crate::warning::Code;
use indexmap::IndexMap;
use std::collections::BTreeMap;
use std::path::PathBuf;

impl Trace {
    pub fn open(paths: &[PathBuf], progress: &dyn Progress) -> Result<Self, ReadError> {
        let (sources, unreadable) = input::open_all(paths)?;
        Self::load(sources, LoadStats { unreadable, ..LoadStats::default() }, progress)
    }

    /// For a running job. A ring is read where it lies, so a later walk lacks what it has
    /// overwritten since, unless the sources are frozen.
    pub fn read(
        sources: Vec<Source>,
        reading: &mut Reading,
        progress: &dyn Progress,
    ) -> Result<Self, ReadError> {
        let mut stats = LoadStats::default();
        let processes = index(&sources, reading, &mut stats, progress)?;
        Ok(Self::build(sources, processes, stats))
    }

    /// Drops what `reading` knows of chunks that a ring has overwritten, or of an earlier trace.
    pub fn forget_other_chunks(&self, reading: &mut Reading) {
        let own = foldhash::HashSet::from_iter(
            self.chunks
                .iter()
                .map(|chunk| self.chunk_id(chunk))
                .chain(self.sampler_chunks.iter().map(|(id, _)| *id)),
        );
        reading.known.iter_mut().for_each(|known| known.retain(|id, _| own.contains(id)));
    }

    /// What leaves out all that this has read in full.
    pub fn scope_of_rest(&self) -> Scope {
        Scope::Since(
            self.chunks
                .iter()
                .map(|chunk| (self.thread_key(chunk.thread), chunk.sequence))
                .collect(),
        )
    }

    /// The same trace, with each of these hosts' clocks set back by its offset.
    pub fn shifted(
        self,
        offsets: BTreeMap<String, i64>,
        progress: &dyn Progress,
    ) -> Result<Self, ReadError> {
        let recorded =
            self.warnings.into_iter().filter(|warning| warning.is(Code::UnreadableFile)).collect();
        Self::load(self.sources, LoadStats { offsets, recorded, ..LoadStats::default() }, progress)
    }

    /// Each trace is one run, together with its copies. So are all files of one `record`, and those
    /// of one job in one folder.
    pub fn each_run<T>(
        paths: &[PathBuf],
        progress: &dyn Progress,
        mut each: impl FnMut(Self) -> T,
    ) -> Result<Vec<T>, ReadError> {
        let mut runs: Vec<(_, Vec<Source>)> = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            let (sources, unreadable) = input::open_all(std::slice::from_ref(path))?;
            unreadable.into_iter().next().map_or(Ok(()), Err)?;
            for source in sources {
                let job = source.header.as_ref().and_then(|header| header.description.job.clone());
                let key = job.map(|job| {
                    (
                        (!job.starts_with(nvtx_protocol::header::GENERATED_JOB_PREFIX))
                            .then_some(index),
                        job,
                    )
                });
                let is_same_run = |(other, members): &&mut (_, Vec<Source>)| {
                    key.is_some() && *other == key
                        || members.iter().any(|member| member.is_copy_of(&source))
                };
                match runs.iter_mut().find(is_same_run) {
                    Some((_, members)) => members.push(source),
                    None => runs.push((key, vec![source])),
                }
            }
        }
        runs.into_iter()
            .map(|(_, sources)| Self::load(sources, LoadStats::default(), progress).map(&mut each))
            .collect()
    }

    /// Opens the sources one at a time, each together with its copies. A sampler's own file is opened
    /// with those of the processes that it saw.
    pub fn each_file(sources: Vec<Source>) -> impl Iterator<Item = Result<Self, ReadError>> {
        #[derive(PartialEq, Eq, Hash)]
        enum Group {
            Sampled(SampledJob),
            Copies { trace_id: u64 },
            Alone { position: usize },
        }
        let jobs = sampled_jobs(&sources);
        let mut files = IndexMap::<Group, Vec<Source>>::new();
        for (position, (source, job)) in sources.into_iter().zip(jobs).enumerate() {
            let group = match (job, source.trace_id) {
                (Some(job), _) => Group::Sampled(job),
                (None, Some(trace_id)) => Group::Copies { trace_id },
                (None, None) => Group::Alone { position },
            };
            files.entry(group).or_default().push(source);
        }
        files.into_values().map(Self::from_sources)
    }

    pub fn from_sources(sources: Vec<Source>) -> Result<Self, ReadError> {
        Self::load(sources, LoadStats::default(), &())
    }

    fn load(
        mut sources: Vec<Source>,
        mut stats: LoadStats,
        progress: &dyn Progress,
    ) -> Result<Self, ReadError> {
        sources.iter_mut().try_for_each(Source::freeze)?;
        let processes = index(&sources, &mut Reading::default(), &mut stats, progress)?;
        Ok(Self::build(sources, processes, stats))
    }
}

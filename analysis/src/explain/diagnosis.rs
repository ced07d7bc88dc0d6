//! Diagnoses each rank of one trace.

use super::finding::{Diagnosis, Hint, MemoryFinding};
use super::{memory, rules};
use crate::filter::Filter;
use crate::graph::Graph;
use crate::job::threads::Threads;
use crate::job::{Attempt, Job, Profile, Rank};
use crate::job::{frames, roles};
use crate::ranks::{LastSeen, StepLog, Summary, job_size, step_logs};
use itertools::Itertools;
use nvtx_trace::model::Ending;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// With fewer, a line that has a fifth of the time gets too few samples to be named.
const FEW_TICKS: u64 = 50;

pub struct RankDiagnosis {
    pub rank: Option<u32>,
    pub host: String,
    /// The start of its trace, in Unix time.
    pub start_unix_ns: u64,
    /// `None` for a summary that has none.
    pub diagnosis: Option<Diagnosis>,
    pub steps: Option<StepLog>,
    pub last_seen: Option<LastSeen>,
    /// How many ranks the job should have.
    pub size: Option<u32>,
}

/// What a recording could add. It never asks for a setting that was on.
fn hints(rank: &Rank) -> BTreeSet<Hint> {
    let trace = rank.trace;
    let samples = trace.samples();
    // A program that already runs can give nothing but samples.
    if samples.is_attached {
        let are_few = samples.sampler.as_ref().is_some_and(|sampler| sampler.ticks < FEW_TICKS);
        return BTreeSet::from_iter(are_few.then_some(Hint::MoreSamples));
    }
    let has_gpu_work = !trace.gpus().operations.is_empty();
    let has_domain = |domain: &str| trace.domains.iter().any(|name| **name == *domain);
    let has_step_range = rank.steps.as_ref().is_some_and(|steps| steps.name.kind.is_range());
    let runs_pytorch = || {
        samples.functions.iter().any(frames::calls_forward)
            || rank.ranges.names.iter().any(|kept| roles::is_operator(&kept.name.name))
    };
    let is_annotated = has_domain(roles::TORCH_DOMAIN)
        || rank.ranges.with_role(roles::Role::Collection).next().is_some();
    let needs_annotation = !has_step_range && !is_annotated && runs_pytorch();
    let reports_throttling = trace.gpus().devices.iter().any(|device| device.reports_throttling);
    let lacks = [
        (Hint::Annotation, needs_annotation),
        (Hint::Steps, rank.steps.is_none() && !needs_annotation),
        (Hint::Samples, samples.is_empty()),
        (Hint::GpuWork, !has_gpu_work && trace.gpus().traced.is_empty() && samples.is_empty()),
        (Hint::Telemetry, has_gpu_work && !reports_throttling),
    ];
    lacks.into_iter().filter(|(_, is_lacking)| *is_lacking).map(|(hint, _)| hint).collect()
}

/// One for each of the job's ranks. All are `None` where no hang can show, which saves a walk.
fn last_seen(job: &Job, filter: &Filter) -> Vec<Option<LastSeen>> {
    let trace = job.trace;
    let all_exited = trace.processes.iter().all(|process| process.ending == Ending::Exited);
    let lacks_end = trace.has_gaps() || filter.window().end < trace.span.1;
    if all_exited || lacks_end { vec![None; job.ranks.len()] } else { LastSeen::of_job(job) }
}

fn diagnose(job: &Job, threads: &Threads, index: usize, memory: Vec<MemoryFinding>) -> Diagnosis {
    let rank = &job.ranks[index];
    if rank.trace.has_gaps() {
        let step = Profile::of(rank, &[]).step;
        return Diagnosis { step, hints: [Hint::WholeTrace].into(), ..Diagnosis::default() };
    }
    let devices = rank.gpu.device_times(&rank.working_time());
    let Profile { run, step } = Profile::of(rank, &devices);
    let unpriced = rules::apply(rank, &threads.of_rank[index], threads, &devices);
    drop(devices);
    let (findings, path) = rules::price(&Graph::of_rank(job, threads, index), unpriced);
    let places = rank.members.rank.iter().flat_map(|_| rank.main_places()).map(|(place, _)| place);
    Diagnosis {
        run: Some(run),
        step,
        path,
        findings,
        memory,
        hints: hints(rank),
        places: places.collect(),
    }
}

impl RankDiagnosis {
    pub fn of_each(job: &Job, filter: &Filter) -> Vec<Self> {
        let threads = job.threads();
        let mut logs = if job.is_ranked() { step_logs(job, filter) } else { Vec::new() };
        logs.resize_with(job.ranks.len(), Default::default);
        let last_seen = last_seen(job, filter);
        let size = job_size(job.trace);
        let memory = memory::of_each_rank(job, filter);
        let diagnosed = |(index, (rank, steps)): (usize, (&Rank, _))| Self {
            rank: rank.members.rank,
            host: rank.members.host.clone(),
            start_unix_ns: job.trace.start_unix_ns,
            diagnosis: Some(diagnose(job, threads, index, memory[index].clone())),
            steps,
            last_seen: last_seen[index].clone(),
            size,
        };
        job.ranks.par_iter().zip(logs).enumerate().map(diagnosed).collect()
    }

    /// Adds to a trace's summary what `explain` needs.
    pub fn add_to(summary: &mut Summary, job: &Job) {
        let memory = memory::of_each_rank(job, &job.outline.filter).into_iter().enumerate();
        summary.diagnoses = memory
            .map(|(index, memory)| serde_json::json!(diagnose(job, job.threads(), index, memory)))
            .collect();
    }

    /// A diagnosis with a code that only a newer release knows counts as absent.
    pub fn from_summary(summary: Summary) -> impl Iterator<Item = Self> {
        let mut diagnoses = summary.diagnoses.into_iter();
        summary.ranks.into_iter().map(move |rank| Self {
            diagnosis: diagnoses.next().and_then(|value| serde_json::from_value(value).ok()),
            rank: rank.rank,
            host: rank.host,
            start_unix_ns: summary.start_unix_ns,
            steps: rank.steps,
            last_seen: rank.last_seen,
            size: summary.size,
        })
    }

    /// A rank that is killed before its first step counts too. Times count from `origin_ns`.
    pub(super) fn worst_of_memory(all: &[Self], origin_ns: u64) -> Vec<MemoryFinding> {
        let found = all.iter().flat_map(|one| {
            let own = one.diagnosis.iter().flat_map(|diagnosis| &diagnosis.memory);
            own.map(|finding| (one.start_unix_ns - origin_ns, finding))
        });
        memory::worst(found, all.iter().filter_map(|one| one.rank).unique().count())
    }

    pub(super) fn attempt(&self) -> Attempt {
        let diagnosis = self.diagnosis.as_ref();
        Attempt {
            is_running: false,
            has_steps: self.steps.is_some() || diagnosis.is_some_and(|own| own.step.is_some()),
            length_ns: diagnosis.and_then(|own| own.run.as_ref()).map_or(0, |run| run.total_ns),
        }
    }
}

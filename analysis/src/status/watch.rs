//! Looks at a job again and again. After the first look, it reads only each thread's newest chunks,
//! for as long as nothing is amiss.

use super::look::Look;
use super::processes::{Here, processes};
use super::progress::{Progress, ThreadLook, first_step};
use super::report::{ProcessStatus, Status, StepStatus};
use super::stacks::mark_stuck_threads;
use super::suspects::Sightings;
use crate::durations::median;
use crate::filter::{Filter, NameGroups};
use crate::job::{Job, Members};
use crate::ranks::{LEAST_QUIET_NS, Stoppage, silence_ns};
use foldhash::{HashMap, HashSet};
use nvtx_trace::input::{self, ReadError};
use nvtx_trace::model::{Reading, Scope, ThreadKey, Trace};
use nvtx_trace::{Code, Warning};
use std::cmp::Reverse;
use std::path::PathBuf;

/// A first look reads all of a job that has at most this much, and so can count its steps.
const WHOLE_BYTES: u64 = 64 << 20;
/// Another host's page cache may hold its events back for this long.
const CACHE_DELAY_NS: f64 = 60e9;
/// What the table says, and what comes of reading only the end, is no warning here.
const NOT_WARNED_OF: [Code; 5] = [
    Code::UnfinishedRanges,
    Code::ProcessRunning,
    Code::ProcessCutShort,
    Code::UnfinishedKernels,
    Code::StreamTailLost,
];

pub struct Watch {
    /// It gives the step and the waits, and its `domains` the ranges that count.
    filter: Filter,
    here: Here,
    /// What a first look reads.
    first_scope: Scope,
    /// What is new since the last look, if nothing was amiss then.
    rest: Option<Scope>,
    progress: HashMap<ThreadKey, Progress>,
    /// The names that earlier looks have found to hold a counter.
    name_groups: NameGroups,
}

/// A rank, or a process that stands alone.
struct Group {
    is_rank: bool,
    processes: Vec<usize>,
    nodes: Vec<usize>,
}

/// A rank that was started again, perhaps on another host, is the processes that run now.
fn groups(trace: &Trace, look: &Look, filter: &Filter) -> Vec<Group> {
    let mut ranks = Members::of_each_rank(trace, &look.outline, filter);
    ranks.retain(|members| members.rank.is_some());
    ranks.sort_by_key(|members| (members.rank, Reverse(members.attempt)));
    ranks.dedup_by_key(|members| members.rank);
    let in_ranks = HashSet::from_iter(ranks.iter().flat_map(|members| members.processes.clone()));
    let others = look.outline.nodes_by_process(trace, filter).into_iter().enumerate();
    let others = others.filter(|(process, _)| !in_ranks.contains(process));
    let others =
        others.map(|(process, nodes)| Group { is_rank: false, processes: vec![process], nodes });
    let ranks = ranks.into_iter().map(|Members { processes, nodes, .. }| Group {
        is_rank: true,
        processes,
        nodes,
    });
    ranks.chain(others).collect()
}

/// Whether a rank may hold up the others, or be held up.
fn is_amiss(process: &ProcessStatus) -> bool {
    let is_quiet = process.threads.first().is_some_and(|thread| thread.silent_ns > LEAST_QUIET_NS);
    let is_rank = process.is_main && process.rank.is_some();
    is_rank && (is_quiet || process.stopped || process.alive == Some(false))
}

fn delay_ns(trace: &Trace, processes: &[ProcessStatus]) -> f64 {
    let mut descriptions = trace.sources.iter().filter_map(|source| source.description());
    let has_page_cache = descriptions.any(|own| own.page_cache.is_some());
    let is_far = |process: &ProcessStatus| !process.is_local && process.alive != Some(false);
    if has_page_cache && processes.iter().any(is_far) { CACHE_DELAY_NS } else { 0.0 }
}

/// The whole model also finds steps in kernels, and tells them from evaluation.
fn count_steps(job: &Job, processes: &mut [ProcessStatus]) {
    for rank in &job.ranks {
        let Some((thread, steps)) = rank.thread.zip(rank.steps.as_ref()) else { continue };
        let count = steps.count() + u64::from(rank.ranges.unfinished_step_ns.is_some());
        let status = &mut processes[job.trace.track_groups[thread].process];
        status.is_main |= status.rank.is_none();
        status.step = Some(StepStatus {
            name: steps.name.name.clone(),
            domain: job.trace.domain_name(steps.name.domain).clone(),
            count: Some(count),
            per_second: (count > 1).then(|| 1e9 / steps.mean_period_ns().max(1.0)),
        });
    }
}

impl Watch {
    pub fn new(filter: Filter, here: Here, reads_all: bool) -> Self {
        let scope = if reads_all { Scope::All } else { Scope::AllWithin(WHOLE_BYTES) };
        Self {
            filter,
            here,
            first_scope: scope,
            rest: None,
            progress: HashMap::default(),
            name_groups: NameGroups::default(),
        }
    }

    /// Once something is amiss, it takes the counts of collectives and the samples to say what.
    pub fn look(&mut self, paths: &[PathBuf]) -> Result<Status, ReadError> {
        if let Some(scope) = self.rest.take() {
            let status = self
                .look_within(paths, Reading { scope, skips_samples: true, ..Reading::default() })?;
            if self.rest.is_some() {
                return Ok(status);
            }
        }
        self.look_within(paths, Reading { scope: self.first_scope.clone(), ..Reading::default() })
    }

    fn look_within(
        &mut self,
        paths: &[PathBuf],
        mut reading: Reading,
    ) -> Result<Status, ReadError> {
        let (sources, unreadable) = input::open_all(paths)?;
        let trace = Trace::read(sources, &mut reading, &())?;
        let mut status = self.look_at(&trace);
        self.rest = (!status.processes.iter().any(is_amiss)).then(|| trace.scope_of_rest());
        let warn = |error: &ReadError| Warning::new(Code::UnreadableFile, error.to_string(), 1);
        status.warnings.extend(unreadable.iter().map(warn));
        Ok(status)
    }

    /// A thread that has made steps goes on making the same ones.
    fn progress_of(
        &self,
        trace: &Trace,
        look: &Look,
        nodes: &[usize],
    ) -> Option<(usize, Progress)> {
        let mut threads = nodes.iter().map(|node| look.outline.path(*node).thread);
        let earlier = threads
            .find_map(|thread| Some((thread, self.progress.get(&trace.thread_key(thread))?)));
        let (thread, step) = match earlier {
            Some((thread, earlier)) => (thread, earlier.step.clone()),
            None => first_step(trace, look, nodes, &self.filter)?,
        };
        let thread_look = ThreadLook { trace, look, thread, nodes };
        Some((thread, thread_look.progress(step, earlier.map(|(_, earlier)| earlier))))
    }

    /// For a trace that is open already.
    pub fn look_at(&mut self, trace: &Trace) -> Status {
        let counted = |thread: usize| {
            Some((thread, self.progress.get(&trace.thread_key(thread))?.counted(trace)?))
        };
        let counted = (0..trace.track_groups.len()).filter_map(counted).collect();
        let grouping = Filter { name_groups: Some(self.name_groups.clone()), ..Filter::default() };
        let look = Look::at(trace, grouping.with_fewer_names(trace), &counted);
        self.name_groups = look.outline.filter.name_groups.clone().unwrap_or_default();

        let (mut processes, mut threads): (Vec<_>, Vec<_>) =
            processes(trace, &look, &self.here, &self.filter).into_iter().unzip();
        let groups = groups(trace, &look, &self.filter);
        let mut courses = Vec::new();
        let mut progress_by_thread = HashMap::default();
        for Group { is_rank, processes: members, nodes } in &groups {
            let (stepping, progress) = self.progress_of(trace, &look, nodes).unzip();
            let eldest = members.iter().flat_map(|process| &threads[*process]).copied().max_by_key(
                |thread| {
                    let is_main = trace.track_groups[*thread].tid == trace.process_of(*thread).pid;
                    (Reverse(trace.track_groups[*thread].process), is_main)
                },
            );
            let Some(thread) = stepping.or(eldest) else { continue };
            let process = trace.track_groups[thread].process;
            let status = &mut processes[process];
            if let Some(place) = threads[process].iter().position(|own| *own == thread) {
                status.threads[..=place].rotate_right(1);
                threads[process][..=place].rotate_right(1);
            }
            status.is_main = *is_rank || status.rank.is_none();
            status.step = progress.as_ref().map(|progress| progress.step.clone());
            if *is_rank {
                let thread_look = ThreadLook { trace, look: &look, thread, nodes };
                courses.push(thread_look.course(progress.as_ref(), members));
            }
            progress_by_thread
                .extend(progress.map(|progress| (trace.thread_key(thread), progress)));
        }
        self.progress = progress_by_thread;

        let may_have_suspects = !trace.has_gaps() && processes.iter().any(is_amiss);
        let is_whole = !trace.is_partial && trace.held.is_none();
        let needs_job = is_whole && (may_have_suspects || !trace.is_live());
        let job = needs_job.then(|| Job::new(trace, &self.filter, &()));
        if let Some(job) = &job {
            count_steps(job, &mut processes);
        }
        let delay_ns = delay_ns(trace, &processes);
        let sightings = || match &job {
            Some(job) => Sightings::of_job(job),
            None => Sightings::of_courses(trace, &look.outline, &courses),
        };
        let stoppage = may_have_suspects
            .then(|| sightings().stoppage(trace, &processes, &self.filter.given, delay_ns));
        let Stoppage { suspects: reasons, held: places, .. } = stoppage.unwrap_or_default();

        let steps = processes.iter().filter_map(|process| process.step.as_ref());
        let cycle_ns = median(steps.filter_map(|step| Some(1e9 / step.per_second?)));
        for (process, threads) in processes.iter_mut().zip(&threads) {
            let is_suspect = reasons.iter().any(|suspect| Some(suspect.rank) == process.rank);
            let is_held = is_suspect || process.rank.is_some() && !places.is_empty();
            mark_stuck_threads(trace, process, threads, is_held, silence_ns(cycle_ns, delay_ns));
        }
        // A process that only the sampler saw has no ranges to show.
        let mut are_sampled = trace.processes.iter().map(|process| process.is_only_sampled);
        processes.retain(|_| are_sampled.next() == Some(false));
        processes.sort_by_key(|process| (process.rank.is_none(), process.rank, !process.is_main));
        let is_told = |warning: &Warning| {
            (warning.is_loss() || warning.is(Code::CutWithGaps))
                && warning.code != "overwritten_chunks"
                && !NOT_WARNED_OF.iter().any(|code| warning.is(*code))
        };
        let warnings = look.warnings.into_iter().filter(is_told).collect();
        Status {
            suspects: reasons.iter().map(|suspect| suspect.rank).collect(),
            all_held: reasons.is_empty() && !places.is_empty(),
            reasons,
            places,
            processes,
            warnings,
        }
    }
}

//! Looks at a job again and again. After the first look, it reads only each thread's newest chunks.

use super::look::Look;
use super::processes::{Here, processes};
use super::progress::{Progress, ThreadLook, first_step};
use super::report::{ProcessStatus, Status, StepStatus, Suspect};
use super::suspects::suspects;
use crate::durations::median;
use crate::filter::{Filter, NameGroups};
use crate::job::{Job, Members};
use crate::ranks::silence_ns;
use foldhash::{HashMap, HashSet};
use nvtx_trace::input::{self, ReadError};
use nvtx_trace::model::{Reading, Scope, ThreadKey, Trace};
use nvtx_trace::{Code, Warning};
use std::cmp::Reverse;
use std::path::PathBuf;

/// A first look reads all of a job that has at most this much, and so can count its steps.
const WHOLE_BYTES: u64 = 64 << 20;
/// A healthy rank may be silent this long: once it steps, before it does, and where another host's
/// page cache holds its events back.
const SILENCE_IN_STEPS_NS: f64 = 1e9;
const SILENCE_BEFORE_STEPS_NS: f64 = 5e9;
const SILENCE_IN_CACHE_NS: f64 = 60e9;
const LARGEST_JOB: u32 = 1 << 20;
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
    scope: Scope,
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

/// How many ranks there should be. It is not known if only some were to be recorded.
fn job_size(trace: &Trace) -> u32 {
    let are_chosen = trace.filters.iter().any(|(setting, _)| setting == "only_ranks");
    let size = trace.processes.iter().filter_map(|process| process.ranks).max();
    size.filter(|_| !are_chosen).unwrap_or(0).min(LARGEST_JOB)
}

fn mark_stuck_threads(process: &mut ProcessStatus, suspects: &[Suspect], silence_ns: f64) {
    let is_suspect =
        process.is_main && suspects.iter().any(|suspect| Some(suspect.rank) == process.rank);
    for (place, thread) in process.threads.iter_mut().enumerate() {
        let is_at_work = !thread.open.is_empty() || place == 0 && is_suspect;
        thread.is_stuck = is_at_work && (process.stopped || thread.silent_ns as f64 > silence_ns);
    }
}

impl Watch {
    pub fn new(filter: Filter, here: Here, reads_all: bool) -> Self {
        let scope = if reads_all { Scope::All } else { Scope::AllWithin(WHOLE_BYTES) };
        Self {
            filter,
            here,
            scope,
            progress: HashMap::default(),
            name_groups: NameGroups::default(),
        }
    }

    pub fn look(&mut self, paths: &[PathBuf]) -> Result<Status, ReadError> {
        let (sources, unreadable) = input::open_all(paths)?;
        let mut reading =
            Reading { scope: self.scope.clone(), skips_samples: true, ..Reading::default() };
        let trace = Trace::read(sources, &mut reading, &())?;
        self.scope = trace.scope_of_rest();
        let mut status = self.look_at(&trace);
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

    /// How long a rank may be silent before it is a suspect.
    fn silence_ns(&self, trace: &Trace, processes: &[ProcessStatus]) -> f64 {
        let cycle_ns = median(
            self.progress.values().filter_map(|progress| Some(1e9 / progress.step.per_second?)),
        );
        let has_page_cache = trace
            .sources
            .iter()
            .any(|source| source.description().is_some_and(|own| own.page_cache.is_some()));
        let least_ns = if has_page_cache
            && processes.iter().any(|process| !process.is_local && process.alive != Some(false))
        {
            SILENCE_IN_CACHE_NS
        } else if cycle_ns.is_some() {
            SILENCE_IN_STEPS_NS
        } else {
            SILENCE_BEFORE_STEPS_NS
        };
        silence_ns(cycle_ns).max(least_ns)
    }

    /// A job that has ended and was read whole gets its steps from the whole model, which also finds
    /// them in kernels, and tells them from evaluation.
    fn count_steps_of_ended_job(&self, trace: &Trace, processes: &mut [ProcessStatus]) {
        if trace.is_partial || trace.held.is_some() || trace.is_live() {
            return;
        }
        for rank in Job::new(trace, &self.filter, &()).ranks {
            let Some((thread, steps)) = rank.thread.zip(rank.steps.as_ref()) else { continue };
            let count = steps.count() + u64::from(rank.ranges.unfinished_step_ns.is_some());
            let status = &mut processes[trace.track_groups[thread].process];
            status.is_main |= status.rank.is_none();
            status.step = Some(StepStatus {
                name: steps.name.name.clone(),
                domain: trace.domain_name(steps.name.domain).clone(),
                count: Some(count),
                per_second: (count > 1).then(|| 1e9 / steps.mean_period_ns().max(1.0)),
            });
        }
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

        let (mut processes, threads): (Vec<_>, Vec<_>) =
            processes(trace, &look, &self.here, &self.filter).into_iter().unzip();
        let mut ranks = Vec::new();
        let mut progress_by_thread = HashMap::default();
        for Group { is_rank, processes: members, nodes } in groups(trace, &look, &self.filter) {
            let (stepping, progress) = self.progress_of(trace, &look, &nodes).unzip();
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
            }
            status.is_main = is_rank || status.rank.is_none();
            status.step = progress.as_ref().map(|progress| progress.step.clone());
            if is_rank {
                ranks.extend(
                    ThreadLook { trace, look: &look, thread, nodes: &nodes }
                        .rank_state(progress.as_ref(), status),
                );
            }
            progress_by_thread
                .extend(progress.map(|progress| (trace.thread_key(thread), progress)));
        }
        self.progress = progress_by_thread;
        self.count_steps_of_ended_job(trace, &mut processes);

        let silence_ns = self.silence_ns(trace, &processes);
        let (reasons, all_held) = match trace.has_gaps() {
            true => Default::default(),
            false => suspects(&ranks, job_size(trace), silence_ns, &self.filter.given),
        };
        processes.sort_by_key(|process| (process.rank.is_none(), process.rank, !process.is_main));
        for process in processes.iter_mut().filter(|process| process.alive == Some(true)) {
            mark_stuck_threads(process, &reasons, silence_ns);
        }
        let is_told = |warning: &Warning| {
            (warning.is_loss() || warning.is(Code::CutWithGaps))
                && warning.code != "overwritten_chunks"
                && !NOT_WARNED_OF.iter().any(|code| warning.is(*code))
        };
        let warnings = look.warnings.into_iter().filter(is_told).collect();
        Status {
            suspects: reasons.iter().map(|suspect| suspect.rank).collect(),
            reasons,
            all_held,
            processes,
            warnings,
        }
    }
}

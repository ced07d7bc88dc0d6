//! Looks at a job again and again. After the first look, it reads only each thread's newest chunks.

use super::look::{CountedStep, Look};
use super::report::{OpenRange, ProcessStatus, Status, StepStatus, ThreadStatus};
use super::suspects::{RankState, suspects};
use crate::filter::Filter;
use crate::gpu::unfinished_rows;
use crate::ranks::{LastSeen, Name, RankOptions, silence_ns};
use crate::stats::{StepFinder, median};
use foldhash::{HashMap, HashSet};
use nvtx_trace::input::{self, ReadError};
use nvtx_trace::model::{
    Ending, EventKind, Process, Reading, Scope, Site, ThreadKey, Trace, TrackGroupKind,
};
use nvtx_trace::{Code, Warning};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// A first look reads all of a job that has at most this much, and so can count its steps.
const WHOLE_BYTES: u64 = 64 << 20;
/// A healthy rank may be silent this long: once it steps, before it does, and where another host's
/// page cache holds its events back.
const LEAST_SILENCE_NS: [f64; 3] = [1e9, 5e9, 60e9];
const LARGEST_JOB: u32 = 1 << 20;
const COLLECTIVES: [&str; 5] = ["allreduce", "allgather", "alltoall", "reducescatter", "barrier"];
/// A later opening may move a time by this much.
const SHIFT_NS: u64 = 50;

/// What is known of the machine on which the look is taken.
pub struct Here {
    pub host: String,
    pub is_stopped: fn(u32) -> bool,
}

/// What earlier looks have learnt of a stepping thread. Times are Unix times.
#[derive(Clone)]
struct Pace {
    step: StepStatus,
    last_start_ns: u64,
    /// The names that most steps have.
    usual: Vec<(Arc<str>, Arc<str>)>,
}

pub struct Watch {
    /// Its `ranges` choose the step, and its `domains` the ranges that count.
    options: RankOptions,
    here: Here,
    scope: Scope,
    paces: HashMap<ThreadKey, Pace>,
}

impl Watch {
    pub fn new(options: RankOptions, here: Here, reads_all: bool) -> Self {
        Self {
            options,
            here,
            scope: if reads_all { Scope::All } else { Scope::AllWithin(WHOLE_BYTES) },
            paces: HashMap::default(),
        }
    }

    pub fn look(&mut self, paths: &[PathBuf]) -> Result<Status, ReadError> {
        let (sources, unreadable) = input::open_all(paths)?;
        let trace = Trace::read(
            sources,
            &mut Reading { scope: self.scope.clone(), skips_samples: true, ..Reading::default() },
            &(),
        )?;
        self.scope = trace.scope_of_rest();
        let mut status = self.look_at(&trace);
        status.warnings.extend(
            unreadable.iter().map(|error| Warning::new(Code::UnreadableFile, error.to_string(), 1)),
        );
        Ok(status)
    }

    /// The stepping thread among `nodes`, which are one rank's, with its pace.
    fn pace(
        &self,
        trace: &Trace,
        look: &Look,
        finder: &StepFinder,
        nodes: &[usize],
    ) -> Option<(usize, Pace)> {
        let (outline, asked) = (&look.outline, &self.options.filter.ranges);
        let name = |node: usize| {
            (outline.path(node).name.clone(), trace.domain_name(outline.path(node).domain).clone())
        };
        let earlier = nodes.iter().find_map(|node| {
            Some((
                outline.path(*node).thread,
                self.paces.get(&trace.thread_key(outline.path(*node).thread))?,
            ))
        });
        let is_meant = |node: &usize| match (earlier, name(*node)) {
            (Some((thread, pace)), (name, domain)) => {
                (thread, &pace.step.name, &pace.step.domain)
                    == (outline.path(*node).thread, &name, &domain)
            }
            (None, (name, domain)) => asked.iter().any(|selector| selector.matches(&name, &domain)),
        };
        let step = match nodes
            .iter()
            .copied()
            .filter(is_meant)
            .max_by_key(|node| outline.0[*node].total_ns)
        {
            None if earlier.is_some() || !asked.is_empty() => {
                return earlier.map(|(thread, pace)| (thread, pace.clone()));
            }
            None => finder.first_in_turn(finder.among(nodes)?, nodes),
            Some(step) => step,
        };
        let (thread, sums) = (outline.path(step).thread, outline.0[step]);
        let open = look.open.get(&thread).into_iter().flatten();
        let is_step = |site: &Site| {
            (&*Filter::default().for_steps().grouped_name(&site.name), site.domain)
                == (&*outline.path(step).name, outline.path(step).domain)
        };
        let open_ns = open.filter(|one| is_step(&one.site)).map(|one| one.range.start_ns).next();
        let (tally, is_whole) = (
            look.tallies.get(&thread).copied().unwrap_or_default(),
            !trace.is_partial && trace.held.is_none(),
        );
        let is_torchs = &*name(step).1 == "torch";
        let count = match earlier {
            _ if is_torchs && tally.number.is_some() => {
                tally.number.map(|number| number.saturating_add(1))
            }
            _ if is_whole => Some(sums.count + u64::from(open_ns.is_some())),
            Some((_, pace))
                if trace.held.is_none()
                    || sums.first_start_ns
                        <= pace.last_start_ns.saturating_sub(trace.start_unix_ns) =>
            {
                pace.step.count.map(|count| count + tally.fresh)
            }
            _ => None,
        };
        let per_second = (sums.count > 1).then(|| {
            (sums.count - 1) as f64 * 1e9 / (sums.last_start_ns - sums.first_start_ns).max(1) as f64
        });
        let is_usual = |node: &&usize| {
            outline.path(**node).thread == thread
                && outline.0[**node].count + 1 >= sums.count
                && outline.0[**node].last_start_ns > sums.first_start_ns
        };
        let (name_of_step, domain) = name(step);
        let pace = Pace {
            step: StepStatus {
                name: name_of_step,
                domain,
                count,
                per_second: per_second.or(earlier.and_then(|(_, pace)| pace.step.per_second)),
            },
            last_start_ns: trace.start_unix_ns + open_ns.unwrap_or(sums.last_start_ns),
            usual: earlier.filter(|_| sums.count < 3).map_or_else(
                || nodes.iter().filter(is_usual).map(|node| name(*node)).collect(),
                |(_, pace)| pace.usual.clone(),
            ),
        };
        Some((thread, pace))
    }

    fn state(
        &self,
        trace: &Trace,
        look: &Look,
        nodes: &[usize],
        (thread, pace): (usize, Option<&Pace>),
        status: &ProcessStatus,
    ) -> Option<RankState> {
        let (process, outline, grouping) =
            (trace.process_of(thread), &look.outline, Filter::default().for_steps());
        let own = || {
            nodes
                .iter()
                .filter(|node| outline.path(**node).thread == thread)
                .map(|node| (outline.path(*node), outline.0[*node]))
                .filter(|(_, sums)| sums.count > 0)
        };
        let open = Vec::from_iter(status.threads.first()?.open.iter().map(|one| -> Name {
            (grouping.grouped_name(&one.name).into(), one.domain.clone(), EventKind::PushPop)
        }));
        let since_ns =
            pace.map_or(0, |pace| pace.last_start_ns.saturating_sub(trace.start_unix_ns));
        let is_usual = |name: &Arc<str>, domain: &Arc<str>| {
            pace.is_none_or(|pace| pace.usual.contains(&(name.clone(), domain.clone())))
        };
        let ended = own()
            .filter(|(path, sums)| {
                sums.last_start_ns + SHIFT_NS >= since_ns
                    && is_usual(&path.name, trace.domain_name(path.domain))
            })
            .count();
        let progress =
            2 * ended + open.iter().filter(|(name, domain, _)| is_usual(name, domain)).count();
        let mut collectives = BTreeMap::new();
        let begun = own()
            .map(|(path, sums)| (&path.name, sums.count))
            .chain(open.iter().map(|(name, ..)| (name, 1)));
        for (name, count) in begun.filter(|_| !trace.is_partial && trace.held.is_none()) {
            if COLLECTIVES
                .iter()
                .any(|word| name.to_lowercase().replace(['_', ' '], "").contains(word))
            {
                *collectives.entry(name.clone()).or_default() += count;
            }
        }
        let seen = LastSeen {
            ending: status.ending.unwrap_or(Ending::Running),
            open,
            entered: None,
            last_event_ns: trace.track_groups[thread].last_ns.min(process.until_ns),
            until_ns: process.until_ns,
            is_watched: process.is_watched,
            steps_begun: pace.and_then(|pace| pace.step.count).unwrap_or(0),
            progress: progress as u64,
            is_step_whole: pace.is_some_and(|pace| progress >= 2 * pace.usual.len()),
        };
        Some(RankState {
            rank: process.rank?,
            seen,
            is_counted: pace.is_none_or(|pace| pace.step.count.is_some()),
            is_stopped: status.stopped,
            collectives,
        })
    }

    fn processes(&self, trace: &Trace, look: &Look) -> Vec<(ProcessStatus, Vec<usize>)> {
        // Where one process of a host shows as running, its locks reach us.
        let seen_running = HashSet::from_iter(
            trace.processes.iter().filter(|one| one.ending == Ending::Running).map(|one| &one.host),
        );
        let is_collected = trace
            .sources
            .iter()
            .any(|source| source.description().is_some_and(|own| own.collected));
        let status = |process: &Process| {
            let is_local = process.host == self.here.host;
            let is_known = process.ending == Ending::Running
                || process.is_known_to_have_ended()
                || is_local
                || seen_running.contains(&process.host) && !is_collected;
            let ending =
                Some(process.ending).filter(|ending| is_known && *ending != Ending::Unknown);
            let (host, program, alive) = (
                process.host.clone(),
                process.program.clone(),
                ending.map(|ending| ending == Ending::Running),
            );
            let (stopped, (step, threads, kernels)) = (
                is_local && alive == Some(true) && (self.here.is_stopped)(process.pid),
                Default::default(),
            );
            (
                ProcessStatus {
                    host,
                    pid: process.pid,
                    program,
                    rank: process.rank,
                    alive,
                    stopped,
                    ending,
                    step,
                    threads,
                    kernels,
                    is_main: false,
                    is_local,
                },
                Vec::new(),
            )
        };
        let mut all = Vec::from_iter(trace.processes.iter().map(status));
        for (index, group) in trace.track_groups.iter().enumerate().filter(|(index, group)| {
            group.kind == TrackGroupKind::Thread
                && (group.events > 0 || look.open.contains_key(index))
        }) {
            let open = look.open.get(&index).into_iter().flatten().map(|one| OpenRange {
                name: one.site.name.clone(),
                domain: trace.domain_name(one.site.domain).clone(),
                for_ns: one.range.duration_ns(),
            });
            let (open, silent_ns) = (
                open.filter(|one| self.options.filter.wants_domain(&one.domain)).collect(),
                trace.processes[group.process].until_ns.saturating_sub(group.last_ns),
            );
            let (status, threads) = &mut all[group.process];
            status.threads.push(ThreadStatus {
                tid: group.tid,
                name: group.name.clone(),
                open,
                silent_ns,
                state: None,
                stack: None,
                is_stuck: false,
            });
            threads.push(index);
        }
        for (row, kernel) in unfinished_rows(trace).into_iter().zip(&trace.gpus().unfinished) {
            all[trace.track_groups[kernel.thread].process].0.kernels.push(row);
        }
        all
    }

    /// For a trace that is open already.
    pub fn look_at(&mut self, trace: &Trace) -> Status {
        let counted = |thread: usize| -> Option<(usize, CountedStep)> {
            let Pace { step, last_start_ns, .. } = self.paces.get(&trace.thread_key(thread))?;
            let domain = trace.domains.iter().position(|name| *name == step.domain)?;
            let until_ns = last_start_ns.saturating_sub(trace.start_unix_ns) + SHIFT_NS;
            Some((thread, CountedStep { name: step.name.clone(), domain: domain as _, until_ns }))
        };
        let look = Look::at(trace, &(0..trace.track_groups.len()).filter_map(counted).collect());
        let (finder, mut all) =
            (StepFinder::new(trace, &look.outline), self.processes(trace, &look));
        // After a restart a rank has been two processes, and the later counts. A worker is no restart.
        let pids =
            HashSet::from_iter(trace.processes.iter().map(|one| (one.rank, &one.host, one.pid)));
        let is_worker = |one: &Process| {
            one.parent_pid.is_some_and(|parent| pids.contains(&(one.rank, &one.host, parent)))
        };
        let running = HashSet::from_iter(
            trace
                .processes
                .iter()
                .filter(|one| one.ending == Ending::Running && !is_worker(one))
                .filter_map(|one| one.rank),
        );
        let group_of = |process: usize| {
            trace.processes[process]
                .rank
                .filter(|rank| {
                    trace.processes[process].ending == Ending::Running || !running.contains(rank)
                })
                .ok_or(process)
        };
        let mut groups = BTreeMap::<_, (Vec<usize>, Vec<usize>)>::new();
        (0..all.len())
            .for_each(|process| groups.entry(group_of(process)).or_default().0.push(process));
        for (node, path) in
            look.outline.0.keys().enumerate().filter(|(_, path)| {
                self.options.filter.wants_domain(trace.domain_name(path.domain))
            })
        {
            groups
                .entry(group_of(trace.track_groups[path.thread].process))
                .or_default()
                .1
                .push(node);
        }
        let (mut ranks, mut paces) = (Vec::new(), HashMap::default());
        for (group, (processes, nodes)) in &groups {
            let paced = self.pace(trace, &look, &finder, nodes);
            let threads = processes.iter().flat_map(|process| &all[*process].1).copied();
            let eldest = threads.max_by_key(|thread| {
                (
                    Reverse(trace.track_groups[*thread].process),
                    trace.track_groups[*thread].tid == trace.process_of(*thread).pid,
                )
            });
            let Some(thread) = paced.as_ref().map(|(thread, _)| *thread).or(eldest) else {
                continue;
            };
            let ((status, threads), pace) =
                (&mut all[trace.track_groups[thread].process], paced.map(|(_, pace)| pace));
            threads
                .iter()
                .position(|own| *own == thread)
                .inspect(|place| status.threads[..=*place].rotate_right(1));
            (status.is_main, status.step) = (
                group.is_ok() || status.rank.is_none(),
                pace.as_ref().map(|pace| pace.step.clone()),
            );
            ranks.extend(
                group
                    .ok()
                    .and_then(|_| self.state(trace, &look, nodes, (thread, pace.as_ref()), status)),
            );
            paces.extend(pace.map(|pace| (trace.thread_key(thread), pace)));
        }
        let cycle_ns = median(paces.values().filter_map(|pace| Some(1e9 / pace.step.per_second?)));
        let lags = all.iter().any(|(one, _)| !one.is_local && one.alive != Some(false))
            && trace
                .sources
                .iter()
                .any(|source| source.description().is_some_and(|own| own.page_cache.is_some()));
        let silence_ns = silence_ns(cycle_ns)
            .max(LEAST_SILENCE_NS[if lags { 2 } else { usize::from(cycle_ns.is_none()) }]);
        let is_chosen = !trace.filters.iter().any(|(setting, _)| setting == "only_ranks");
        let size = trace
            .processes
            .iter()
            .filter_map(|one| one.ranks)
            .max()
            .filter(|_| is_chosen)
            .unwrap_or(0)
            .min(LARGEST_JOB);
        let (reasons, all_held) = if trace.has_gaps() {
            Default::default()
        } else {
            suspects(&ranks, size, silence_ns, &self.options)
        };
        self.paces = paces;

        let mut processes = Vec::from_iter(all.into_iter().map(|(status, _)| status));
        processes.sort_by_key(|one| (one.rank.is_none(), one.rank, !one.is_main));
        for one in processes.iter_mut().filter(|one| one.alive == Some(true)) {
            for (place, thread) in one.threads.iter_mut().enumerate() {
                let is_at_work = !thread.open.is_empty()
                    || place == 0
                        && one.is_main
                        && reasons.iter().any(|suspect| Some(suspect.rank) == one.rank);
                thread.is_stuck =
                    is_at_work && (one.stopped || thread.silent_ns as f64 > silence_ns);
            }
        }
        // What the table says, and what comes of reading only the end, is no warning here.
        let shown = [
            Code::UnfinishedRanges,
            Code::ProcessRunning,
            Code::ProcessCutShort,
            Code::UnfinishedKernels,
            Code::StreamTailLost,
        ];
        let is_kept = |warning: &Warning| {
            (warning.is_loss() || warning.is(Code::CutWithGaps))
                && warning.code != "overwritten_chunks"
                && !shown.iter().any(|code| warning.is(*code))
        };
        Status {
            suspects: reasons.iter().map(|one| one.rank).collect(),
            reasons,
            all_held,
            processes,
            warnings: look.warnings.into_iter().filter(is_kept).collect(),
        }
    }
}

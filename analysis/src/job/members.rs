//! Which processes are one rank, and which thread stands for it.

use super::devices::GpuWork;
use super::outline::Outline;
use super::spans::Span;
use crate::filter::Filter;
use crate::stacks::user_code::{UserStack, is_python};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use nvtx_trace::model::{Ending, Trace};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The launches that are looked at to find the thread that launches the most.
const LAUNCHES_COUNTED: usize = 10_000;

/// Of a rank that was started several times, or that has several files, the greatest stands for it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    pub is_running: bool,
    /// A launcher has none, nor has a worker.
    pub has_steps: bool,
    pub length_ns: u64,
}

/// The processes of one rank on one host.
pub struct Members {
    pub rank: Option<u32>,
    pub host: String,
    /// Those of the attempt that stands for the rank.
    pub processes: Vec<usize>,
    /// The outline's entries for their ranges, in the domains that the filter wants.
    pub nodes: Vec<usize>,
    pub attempt: Attempt,
    first_ns: u64,
}

/// When each process's first thread began.
fn first_times(trace: &Trace) -> Vec<u64> {
    let mut first_ns = Vec::from_iter(trace.processes.iter().map(|process| process.last_ns));
    for thread in trace.track_groups.iter().filter(|thread| thread.events > 0) {
        first_ns[thread.process] = first_ns[thread.process].min(thread.first_ns);
    }
    for samples in &trace.samples().threads {
        let process = trace.track_groups[samples.thread].process;
        if let Some(tick) = samples.all_ticks().next() {
            first_ns[process] = first_ns[process].min(samples.time_ns(tick));
        }
    }
    first_ns
}

/// Splits a rank's processes wherever one begins after all before it have ended.
fn attempts(trace: &Trace, first_ns: &[u64], mut processes: Vec<usize>) -> Vec<(Span, Vec<usize>)> {
    processes.sort_by_key(|process| first_ns[*process]);
    let mut attempts: Vec<(Span, Vec<usize>)> = Vec::new();
    for process in processes {
        let until_ns = trace.processes[process].until_ns;
        match attempts.last_mut() {
            Some((span, members)) if first_ns[process] <= span.1 => {
                span.1 = span.1.max(until_ns);
                members.push(process);
            }
            _ => attempts.push(((first_ns[process], until_ns), vec![process])),
        }
    }
    attempts
}

/// Whether a thread is mostly in the user's Python, or in a program that was running already, in any of
/// the user's code. It then matters more than a busy thread of a library, though it only waits for that.
fn is_users(trace: &Trace, thread: usize) -> bool {
    let samples = trace.samples();
    let stretches = samples.of_thread(thread).iter().flat_map(|own| own.stretches(own.all_ticks()));
    let by_stack = stretches.map(|one| (one.stack, one.ns)).into_grouping_map().sum();
    let is_meant = |stack: u32| {
        let own = UserStack::of(samples, stack);
        own.is_some_and(|own| {
            samples.is_attached || is_python(&samples.functions[own.function as usize])
        })
    };
    let users_ns: u64 =
        by_stack.iter().filter(|(stack, _)| is_meant(**stack)).map(|(_, ns)| ns).sum();
    users_ns > by_stack.values().sum::<u64>() / 2
}

impl Members {
    pub fn of_each_rank(trace: &Trace, outline: &Outline, filter: &Filter) -> Vec<Self> {
        let nodes = outline.nodes_by_process(trace, filter);
        let mut ranks = BTreeMap::<_, Vec<usize>>::new();
        for (index, process) in trace.processes.iter().enumerate() {
            ranks.entry((process.rank, &process.host)).or_default().push(index);
        }
        let first_ns = first_times(trace);
        let runs = |process: &usize| trace.processes[*process].ending == Ending::Running;
        let repeats =
            |process: &usize| nodes[*process].iter().any(|node| outline.entries[*node].count > 1);
        let rate = |(span, processes): &(Span, Vec<usize>)| Attempt {
            is_running: processes.iter().any(runs),
            has_steps: processes.iter().any(repeats),
            length_ns: span.1.saturating_sub(span.0),
        };
        let members = |((rank, host), processes): ((Option<u32>, &String), Vec<usize>)| {
            let attempts = attempts(trace, &first_ns, processes.clone());
            let best = attempts.into_iter().max_by_key(rate).unwrap_or_default();
            let attempt = rate(&best);
            // Processes without a rank may be a script's programs, one after another.
            let processes = if rank.is_some() { best.1 } else { processes };
            Self {
                rank,
                host: host.clone(),
                nodes: processes.iter().flat_map(|process| &nodes[*process]).copied().collect(),
                attempt,
                first_ns: processes.iter().map(|process| first_ns[*process]).min().unwrap_or(0),
                processes,
            }
        };
        ranks.into_iter().map(members).collect()
    }

    /// From the first sign of life to the last.
    pub fn span(&self, trace: &Trace, gpu: &GpuWork) -> Span {
        let ends = self.processes.iter().map(|process| trace.processes[*process].until_ns);
        let host = (self.first_ns, ends.max().unwrap_or(0).min(trace.span.1));
        gpu.span().map_or(host, |gpu| (host.0.min(gpu.0), host.1.max(gpu.1)))
    }

    /// The thread that stands for a rank with no step range: the one that launches the most GPU
    /// work, or else one in the user's code, or else a main thread that does something, the eldest process's first.
    pub fn busiest_thread(&self, trace: &Trace, outline: &Outline, gpu: &GpuWork) -> Option<usize> {
        let threads = &trace.track_groups;
        let mut launches = HashMap::<usize, u64>::default();
        let counted = gpu.operations().step_by(gpu.count() / LAUNCHES_COUNTED + 1);
        for launch in counted.filter_map(|operation| operation.launch()) {
            *launches.entry(launch.thread).or_default() +=
                u64::from(!threads[launch.thread].is_autograd);
        }
        let with_ranges =
            HashSet::from_iter(self.nodes.iter().map(|node| outline.path(*node).thread));
        let is_ours = |thread: &usize| {
            threads[*thread].tid != 0 && self.processes.contains(&threads[*thread].process)
        };
        (0..threads.len()).filter(is_ours).max_by_key(|&thread| {
            let samples = trace.samples().of_thread(thread);
            let is_busy = samples.iter().any(|samples| !samples.is_idle());
            let is_main = threads[thread].tid == trace.process_of(thread).pid;
            let changes: usize =
                samples.iter().map(|all| all.stretches(all.all_ticks()).count()).sum();
            let launched = launches.get(&thread).copied().unwrap_or(0);
            let runs_block = trace.samples().block_tid == Some(threads[thread].tid);
            let is_meant = (launched, with_ranges.contains(&thread), runs_block);
            (is_meant, is_users(trace, thread), is_busy, is_main, changes, Reverse(thread))
        })
    }
}

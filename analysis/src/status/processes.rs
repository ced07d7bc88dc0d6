//! Whether each process lives, and what its threads have open.

use super::look::Look;
use super::report::{OpenRange, ProcessStatus, ThreadStatus};
use crate::filter::Filter;
use crate::gpu::unfinished_rows;
use foldhash::HashSet;
use nvtx_trace::model::{Ending, Process, Trace, TrackGroupKind};

/// What is known of the machine on which the look is taken.
pub struct Here {
    pub host: String,
    pub is_stopped: fn(u32) -> bool,
}

/// Each process, with the indices of the threads that its status lists.
pub fn processes(
    trace: &Trace,
    look: &Look,
    here: &Here,
    filter: &Filter,
) -> Vec<(ProcessStatus, Vec<usize>)> {
    // Where one process of a host shows as running, its locks reach us.
    let running = trace.processes.iter().filter(|process| process.ending == Ending::Running);
    let hosts_seen = HashSet::from_iter(running.map(|process| &process.host));
    let is_collected =
        trace.sources.iter().any(|source| source.description().is_some_and(|own| own.collected));
    let status = |process: &Process| {
        let is_local = process.host == here.host;
        let is_known = process.ending == Ending::Running
            || process.is_known_to_have_ended()
            || is_local
            || hosts_seen.contains(&process.host) && !is_collected;
        let ending = Some(process.ending).filter(|ending| is_known && *ending != Ending::Unknown);
        let alive = ending.map(|ending| ending == Ending::Running);
        ProcessStatus {
            host: process.host.clone(),
            pid: process.pid,
            program: process.program.clone(),
            rank: process.rank,
            alive,
            stopped: is_local && alive == Some(true) && (here.is_stopped)(process.pid),
            ending,
            step: None,
            threads: Vec::new(),
            kernels: Vec::new(),
            is_main: false,
            is_local,
        }
    };
    let mut all =
        Vec::from_iter(trace.processes.iter().map(|process| (status(process), Vec::new())));
    for (index, thread) in trace.track_groups.iter().enumerate() {
        if thread.kind != TrackGroupKind::Thread
            || thread.events == 0 && !look.open.contains_key(&index)
        {
            continue;
        }
        let open = look.open.get(&index).into_iter().flatten().map(|open| OpenRange {
            name: open.site.name.clone(),
            domain: trace.domain_name(open.site.domain).clone(),
            for_ns: open.range.duration_ns(),
        });
        let (status, threads) = &mut all[thread.process];
        status.threads.push(ThreadStatus {
            tid: thread.tid,
            name: thread.name.clone(),
            open: open.filter(|open| filter.wants_domain(&open.domain)).collect(),
            silent_ns: trace.processes[thread.process].until_ns.saturating_sub(thread.last_ns),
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

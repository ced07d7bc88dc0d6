//! Gives each sampled thread to its process. One that made no NVTX call becomes a process here.

use super::process_index::ProcessIndex;
use super::samples::{Run, Runs, SampleIndex, ThreadRuns, Ticks};
use crate::spill::Table;
use foldhash::HashMap;
use nvtx_protocol::fingerprint;
use nvtx_protocol::record::{self, ClockPair, Ended, Head, HeadClock};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A first NVTX call may come this long before the sampler finds the process, or after it last saw it.
const SLACK_NS: u64 = 1_000_000_000;

fn sampled_only(sampler: &Head, threads: &[ThreadRuns], last_ns: u64) -> ProcessIndex {
    let about = &threads
        .iter()
        .find(|thread| thread.about.tid == thread.about.pid)
        .unwrap_or(&threads[0])
        .about;
    let origin = ClockPair { ticks: about.since_ns, ns: about.since_ns };
    let mut process = ProcessIndex::default();
    process.head = Head {
        program: about.program.clone(),
        pid: about.pid,
        clock: HeadClock { origin, latest: origin },
        wall_ns: sampler.wall_ns.wrapping_add(origin.ns.wrapping_sub(sampler.clock.origin.ns)),
        ..sampler.clone()
    };
    process.description = Some(record::Process {
        parent_pid: about.parent_pid,
        rank: about.rank,
        ..Default::default()
    });
    (process.exit_ticks, process.is_only_sampled) = (Some(last_ns), true);
    process
}

/// The part of a thread's runs that lies between two ticks.
fn between(thread: &ThreadRuns, from: u32, to: u32) -> Option<ThreadRuns> {
    let mut cursor = thread.runs.all.cursor();
    let first = cursor.partition_point(0, |run| run.first_tick <= from).saturating_sub(1);
    let inside = cursor.rows(first..usize::MAX).take_while(|run| run.first_tick < to);
    let mut runs: Table<_> = inside.map(|run| run.since(from)).collect();
    runs.extend(runs.last()?.state().map(|_| Run::unsampled(to)));
    let readings = thread.runs.readings.iter().filter(|one| (from..to).contains(&one.tick));
    let runs = Runs { all: runs, readings: readings.collect() };
    (from < to && runs.all.len() > 1).then(|| ThreadRuns { about: thread.about.clone(), runs })
}

/// Gives an end that names only a pid to the process that the sampler last saw with it.
pub fn note_end(ended: Ended, processes: &mut BTreeMap<u64, ProcessIndex>) {
    let has_pid = |one: &&mut ProcessIndex| one.is_only_sampled && Some(one.head.pid) == ended.pid;
    let candidates = processes.values_mut().filter(has_pid);
    if let Some(process) = candidates.min_by_key(|one| one.sampled_until_ns.abs_diff(ended.ns)) {
        process.exit_ticks = None;
        // `record` notes it only once the whole job has ended.
        process.ended = Some(Ended { ns: process.sampled_until_ns, ..ended });
    }
}

pub fn distribute(samples: &mut SampleIndex, processes: &mut BTreeMap<u64, ProcessIndex>) {
    let mut by_pid = HashMap::<_, Vec<_>>::default();
    for (id, ProcessIndex { head, .. }) in processes.iter().filter(|_| !samples.samplers.is_empty())
    {
        by_pid
            .entry((head.host.clone(), head.boot, head.pid))
            .or_default()
            .push((head.clock.origin.ns, *id));
    }
    for (id, sampler) in &mut samples.samplers {
        let ticks: Arc<Ticks> = Arc::new(std::mem::take(&mut sampler.ticks));
        for threads in SampleIndex::processes(std::mem::take(&mut sampler.threads).into_values()) {
            let (pid, since_ns) = (threads[0].about.pid, threads[0].about.since_ns);
            let end = threads
                .iter()
                .flat_map(|thread| thread.runs.all.last())
                .map(|run| run.first_tick)
                .max()
                .unwrap_or(1);
            let last_ns = ticks.times[end as usize - 1];
            // After an `exec`, one pid is several recorded processes.
            let mut own = by_pid
                .get(&(sampler.head.host.clone(), sampler.head.boot, pid))
                .cloned()
                .unwrap_or_default();
            own.retain(|(ns, _)| {
                (since_ns.saturating_sub(SLACK_NS)..last_ns + SLACK_NS).contains(ns)
            });
            own.sort_unstable();
            if own.is_empty() {
                own.push((0, fingerprint((id, pid, since_ns))));
                processes.insert(own[0].1, sampled_only(&sampler.head, &threads, last_ns));
            }
            for row in sampler.memory.remove(&(since_ns, pid)).unwrap_or_default().into_rows() {
                let (_, owner) = own[own[1..].partition_point(|(ns, _)| *ns <= row.ns)];
                processes.entry(owner).or_default().aux.resident.push(row);
            }
            let later =
                own[1..].iter().map(|(ns, _)| ticks.times.partition_point(|time| time < ns) as u32);
            let edges = Vec::from_iter([0].into_iter().chain(later).chain([end]));
            let parts = match own.len() {
                1 => vec![threads],
                _ => edges
                    .windows(2)
                    .map(|edge| {
                        threads
                            .iter()
                            .filter_map(|thread| between(thread, edge[0], edge[1]))
                            .collect()
                    })
                    .collect(),
            };
            processes.entry(own[own.len() - 1].1).or_default().sampled_until_ns = last_ns;
            for ((_, id), part) in own.into_iter().zip(parts) {
                processes
                    .entry(id)
                    .or_default()
                    .aux
                    .sampled
                    .extend(part.into_iter().map(|thread| (ticks.clone(), thread)));
            }
        }
    }
}

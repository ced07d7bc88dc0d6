//! What is known of each device's memory, as rows.

use super::device::{HOST, Reading};
use super::holders::{Holder, alive_at, holders, instant_of};
use super::origin::main_thread;
use super::outlook::Limit;
use super::ranges_at::{Instant, Namer, ranges_at};
use super::survey::{Surveyed, is_killed, survey};
use crate::filter::Filter;
use crate::job::{Job, Rank};
use foldhash::HashSet;
use itertools::Itertools;
use nvtx_trace::Warning;
use nvtx_trace::model::{BlockRow, MemoryMeasure};
use serde::Serialize;
use std::cmp::Reverse;
use std::sync::Arc;

/// A helper is small below this share of its rank's largest peak.
const LEAST_SHARE: f64 = 0.1;
/// A child that lives less long has only its parent's pages, until it calls `exec`.
const SHORTEST_LIFE_NS: u64 = 100_000_000;

#[derive(Serialize)]
pub struct DeviceMemory {
    /// `GPU 0`, or `host`.
    pub name: String,
    pub rank: Option<u32>,
    pub pid: u32,
    pub program: String,
    /// `resident`, `allocated` or `from_driver`.
    pub measure: &'static str,
    pub peak_bytes: u64,
    /// When the peak was first reached.
    pub peak_ns: u64,
    /// Counts from 0. `None` outside the steps.
    pub peak_step: Option<u64>,
    pub peak_range: Option<Arc<str>>,
    /// The part of the peak that is mapped from files.
    pub peak_file_bytes: Option<u64>,
    pub peak_reserved_bytes: Option<u64>,
    pub limit: Option<Limit>,
    pub limit_bytes: Option<u64>,
    pub growth_bytes_per_step: Option<f64>,
    pub keeps_growing: bool,
    pub killed_for_memory: bool,
    pub holders: Vec<Holder>,
}

impl DeviceMemory {
    pub fn is_on_gpu(&self) -> bool {
        self.name != HOST
    }
}

#[derive(Serialize)]
pub struct MemoryReport {
    pub devices: Vec<DeviceMemory>,
    pub warnings: Vec<Warning>,
}

fn step_at(rank: &Rank, time_ns: u64) -> Option<u64> {
    let steps = rank.steps.as_ref()?;
    let all = steps.of_host();
    let (step, earlier) = all[..all.partition_point(|step| step.span.0 <= time_ns)].split_last()?;
    let before: u64 = earlier.iter().map(|step| step.count).sum();
    if time_ns > step.span.1 {
        let unfinished_ns =
            rank.ranges.unfinished_step_ns.filter(|ns| (step.span.1..=time_ns).contains(ns));
        return unfinished_ns.map(|_| before + step.count);
    }
    // Steps that are added up are alike.
    let share = (time_ns - step.span.0) as f64 / (step.span.1 - step.span.0 + 1) as f64;
    (!steps.evaluation.contains(time_ns)).then(|| before + (share * step.count as f64) as u64)
}

/// A device's peak, with what a walk must look up for it.
struct Peak<'a> {
    of: &'a Surveyed<'a>,
    reading: Reading,
    alive: Option<Vec<BlockRow>>,
    instant: Option<Instant>,
}

impl<'a> Peak<'a> {
    fn new(job: &Job, of: &'a Surveyed<'a>) -> Option<Self> {
        let device = &of.device;
        let reading @ (time_ns, _) = device.peak(of.life)?;
        let alive = alive_at(job.trace, device, time_ns);
        let last = alive
            .iter()
            .flatten()
            .filter(|block| block.time == time_ns)
            .min_by_key(|block| block.tid);
        let of_main = || {
            let thread = main_thread(&job.ranks[of.rank], device.process)?;
            Some((device.process, job.trace.track_groups[thread].tid, time_ns))
        };
        let instant = last.map(|block| instant_of(device, block)).or_else(of_main);
        Some(Self { of, reading, alive, instant })
    }

    fn instants(&self) -> impl Iterator<Item = Instant> {
        let blocks = self.alive.iter().flatten();
        blocks.map(|block| instant_of(&self.of.device, block)).chain(self.instant)
    }

    /// Whether it has a row, however small it is.
    fn matters(&self, job: &Job, filter: &Filter) -> bool {
        let Surveyed { rank, device, .. } = self.of;
        let main = job.ranks[*rank].thread.map(|thread| job.trace.track_groups[thread].process);
        device.gpu.is_some()
            || main.is_none_or(|main| main == device.process)
            || self.of.leak().is_some()
            || is_killed(job, filter, device.process)
    }
}

/// Keeps those that matter, and of each rank's workers and helpers the largest, unless it is small.
fn thin_out(job: &Job, filter: &Filter, peaks: &mut Vec<Peak>) {
    let on_host = peaks.iter().filter(|peak| peak.of.device.gpu.is_none());
    let largest = on_host.map(|peak| (peak.of.rank, peak.reading.1)).into_grouping_map().max();
    let mut with_helper = HashSet::default();
    peaks.retain(|peak| {
        let Surveyed { rank, life, .. } = peak.of;
        peak.matters(job, filter)
            || peak.reading.1 as f64 >= LEAST_SHARE * largest[rank] as f64
                && life.1 - life.0 >= SHORTEST_LIFE_NS
                && with_helper.insert(*rank)
    });
}

impl MemoryReport {
    /// By rank, with the GPUs before the host, and of several processes the largest first.
    pub fn of(job: &Job, filter: &Filter) -> Self {
        let all = survey(job, filter);
        let mut peaks = all.iter().filter_map(|one| Peak::new(job, one)).collect_vec();
        peaks.sort_by_key(|Peak { of, reading, .. }| {
            (of.rank, of.device.gpu.is_none(), of.device.gpu, Reverse(reading.1))
        });
        thin_out(job, filter, &mut peaks);
        let ranges =
            ranges_at(&Namer::new(job, filter), peaks.iter().flat_map(Peak::instants).collect());
        let row = |Peak { of, reading: (peak_ns, peak_bytes), alive, instant }: Peak| {
            let device = &of.device;
            let process = &job.trace.processes[device.process];
            let outlook = of.outlook(job, &all);
            DeviceMemory {
                name: device.name(),
                rank: process.rank,
                pid: process.pid,
                program: process.program.clone(),
                measure: match device.measure() {
                    MemoryMeasure::Resident => "resident",
                    MemoryMeasure::FromDriver => "from_driver",
                    _ => "allocated",
                },
                peak_bytes,
                peak_ns,
                peak_step: step_at(&job.ranks[of.rank], peak_ns),
                peak_range: instant.and_then(|instant| ranges.get(&instant).cloned()),
                peak_file_bytes: device.file_bytes_at(peak_ns),
                peak_reserved_bytes: device.most_reserved(of.life),
                limit: outlook.map(|outlook| outlook.limit),
                limit_bytes: outlook.map(|outlook| outlook.limit_bytes),
                growth_bytes_per_step: of
                    .growth
                    .and_then(|growth| growth.bytes_per_step)
                    .map(f64::round),
                keeps_growing: of.leak().is_some(),
                killed_for_memory: device.gpu.is_none() && is_killed(job, filter, device.process),
                holders: alive
                    .map_or(Vec::new(), |alive| holders(device, &alive, peak_bytes, &ranges)),
            }
        };
        Self { devices: peaks.into_iter().map(row).collect(), warnings: job.warnings.clone() }
    }
}

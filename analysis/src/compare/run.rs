//! One run, reduced to a few statistics for each name. A baseline file is a list of these.

use super::id::Id;
use super::outside_steps::OutsideSteps;
use super::places::{Place, places};
use super::shares::SampledShares;
use super::whole::{RunStep, RunTime, Spread};
use crate::filter::{Filter, NameGroups, Strictness};
use crate::gpu::{Attribution, TimeSplit, survey};
use crate::job::{Job, Outline, roles};
use crate::stats::{Aggregator, Durations, RangeStats, StatsKey};
use nvtx_trace::model::{EventClass, EventKind, Trace};
use nvtx_trace::{Progress, Warning, merge_warnings};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A histogram keeps this many bits of a duration below its highest, which rounds by under 1%.
const HISTOGRAM_BITS: u32 = 7;

/// The statistics of one range name in one run.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunStats {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub style: EventKind,
    pub count: u64,
    pub total_ns: f64,
    /// The three quartiles.
    pub quartiles_ns: [f64; 3],
    pub p99_ns: f64,
    pub self_median_ns: f64,
    /// The total self time. A baseline may lack it.
    pub self_ns: Option<f64>,
    /// The median of each metric, and the mean GPU time, kernel count and energy of an instance.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    /// Instances that ran while a GPU was throttled.
    #[serde(default)]
    pub throttled: u64,
    /// Whether it is no part of the usual step, in a run that has steps.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_outside_steps: bool,
    /// The shares of its time that the sampler saw in each state, and in its main functions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shares: Option<SampledShares>,
    /// How often each duration occurred, rounded to about 1%. A baseline does not keep this.
    #[serde(skip)]
    pub histogram: Vec<(u64, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub ranges: Vec<RunStats>,
    /// `None` if nothing repeats. A baseline may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<RunStep>,
    /// `None` for an excerpt with gaps. A baseline may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<RunTime>,
    /// The call tree, even of names that `--range` and `--domain` leave out. A baseline may lack it.
    pub places: Option<Vec<Place>>,
    /// `None` if the run has no GPU work, or is from a baseline that lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuRun>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GpuRun {
    /// Summed over the devices. `None` for an excerpt with gaps.
    pub split: Option<TimeSplit<f64>>,
    /// The GPU's operations, and the API's calls.
    pub work: Vec<RunStats>,
    /// The products that did the work, as far as they are known.
    #[serde(default)]
    pub products: BTreeSet<String>,
}

pub fn warnings_of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<Warning> {
    merge_warnings(runs.into_iter().flat_map(|run| run.warnings.clone()))
}

/// Each name's statistics in each run. A run may lack a name.
pub fn group_by_name(runs: &[Run]) -> BTreeMap<Id<'_>, Vec<Option<&RunStats>>> {
    let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        for stats in &run.ranges {
            names.entry(stats.id()).or_insert_with(|| vec![None; runs.len()])[index] = Some(stats);
        }
    }
    names
}

fn histogram(durations: &Durations) -> Vec<(u64, u64)> {
    let mut counts = BTreeMap::new();
    for (duration, count) in durations.weighted() {
        let spare_bits = duration.checked_ilog2().unwrap_or(0).saturating_sub(HISTOGRAM_BITS);
        *counts.entry(duration >> spare_bits << spare_bits).or_default() += count;
    }
    Vec::from_iter(counts)
}

impl RunStats {
    /// `None` if no instance finished.
    fn of(trace: &Trace, key: StatsKey, mut stats: RangeStats) -> Option<Self> {
        let summary = stats.durations.summary()?;
        let self_summary = stats.self_durations.and_then(|mut durations| durations.summary());
        let [lower, upper] =
            [1, 3].map(|quarters| stats.durations.ranked(summary.count * quarters / 4) as f64);
        let gpu = stats.gpu.unwrap_or_default();
        let mean = |sum: Option<u64>| Some(sum? as f64 / summary.count as f64);
        let energy = gpu.energy_j.zip(gpu.energy_count).map(|(sum, count)| sum / count as f64);
        let of_gpu = [
            ("gpu:time", mean(gpu.gpu_ns)),
            ("gpu:kernels", mean(gpu.kernels)),
            ("gpu:energy", energy),
        ];
        let measured = stats.metrics.unwrap_or_default().summary().summaries;
        let metrics = measured
            .into_iter()
            .map(|metric| (metric.name, metric.median))
            .chain(of_gpu.map(|(name, value)| (name.into(), value)))
            .filter_map(|(name, value)| Some((name, value?)));
        Some(Self {
            name: key.name,
            domain: trace.domain_name(key.domain).clone(),
            style: key.kind,
            count: summary.count,
            total_ns: summary.total_ns as f64,
            quartiles_ns: [lower, summary.median_ns, upper],
            p99_ns: summary.p99_ns as f64,
            self_median_ns: self_summary.unwrap_or(summary).median_ns,
            self_ns: Some(stats.self_ns as f64),
            metrics: metrics.collect(),
            throttled: gpu.throttled.unwrap_or(0),
            is_outside_steps: false,
            shares: stats.sampled.map(|sampled| SampledShares::of(trace.samples(), &sampled)),
            histogram: histogram(&stats.durations),
        })
    }

    pub fn id(&self) -> Id<'_> {
        (&self.name, &self.domain, self.style)
    }

    pub fn median_ns(&self) -> f64 {
        self.quartiles_ns[1]
    }
}

impl GpuRun {
    fn of(trace: &Trace, filter: &Filter, work: Vec<RunStats>) -> Self {
        let (devices, _) = survey(trace, filter);
        let sum = |part: usize| {
            let times = devices.iter().filter_map(|device| device.split.parts()[part]);
            times.fold(0.0, |sum, ns| sum + ns as f64)
        };
        let split = (!trace.has_gaps()).then(|| TimeSplit::from_parts(std::array::from_fn(sum)));
        let used = devices.into_iter().filter(|device| device.busy_ns.is_some_and(|ns| ns > 0));
        Self { split, work, products: used.filter_map(|device| device.name).collect() }
    }
}

impl Run {
    pub fn of(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        let places = Some(places(trace, &Outline::of(trace, filter, progress)));
        let attribution = Attribution::new(trace, filter.attribute);
        let aggregator = Aggregator {
            attribution: attribution.as_ref(),
            keeps_self_durations: true,
            ..Aggregator::default()
        };
        let (mut aggregate, walk_result) = aggregator.run(trace, filter, progress);
        aggregate.names.sort_keys();
        let is_compared = |kind: EventKind| {
            kind == EventKind::ApiCall
                || matches!(kind.class(), EventClass::Range | EventClass::GpuOperation)
        };
        let compared = aggregate.names.into_iter().filter(|(key, _)| is_compared(key.kind));
        let (mut ranges, work): (Vec<_>, Vec<_>) = compared
            .filter_map(|(key, stats)| RunStats::of(trace, key, stats))
            .partition(|stats| stats.style.is_range());
        let gpu = (!work.is_empty()).then(|| GpuRun::of(trace, filter, work));
        let of_job = filter.with_step(None);
        let job = Job::new(trace, &of_job, progress);
        let outside = OutsideSteps::of(&job);
        for stats in &mut ranges {
            stats.is_outside_steps = outside.has(stats.id());
        }
        let step = RunStep::of(&job);
        let time = RunTime::of(&job, &of_job);
        Self { ranges, step, time, places, gpu, warnings: walk_result.warnings }
    }

    pub(super) fn spread(&self) -> Option<Spread> {
        self.step.as_ref()?.spread
    }

    /// The names that differ only by a counter. The same number need not mean the same work in
    /// another run.
    pub fn name_groups(&self, processes: usize, strictness: Strictness) -> NameGroups {
        let counts = self.ranges.iter().map(|stats| (&*stats.name, stats.count));
        let mut groups = NameGroups::among(counts, processes, strictness);
        // `case 1` to `case 8` are steps by their times too, but each may need a verdict of its own.
        let step = self.step.iter().filter(|step| step.is_one_range()).filter(|step| {
            let is_numbered = !self.ranges.iter().any(|stats| stats.name == step.name);
            is_numbered
                && step.name.contains('#')
                && (!step.is_guessed() || roles::suggests_step(&step.name))
        });
        groups.extend(step.map(|step| step.name.to_string()));
        groups
    }
}

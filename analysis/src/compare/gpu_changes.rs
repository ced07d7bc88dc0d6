//! How the GPUs' time, their operations and the API's calls differ. None of it is gated.

use super::kernel_identity::Renames;
use super::per_run::{BASE, NEW, PerRun};
use super::run::{GpuRun, Run, RunStats};
use crate::gpu::TimeSplit;
use crate::stats::median;
use nvtx_trace::model::EventKind;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Fewer names that change their count together may be one change in the code.
const FEWEST_ALIKE: usize = 5;
/// Ratios of counts are alike if they are this near, as a fraction.
const ALIKE: f64 = 0.1;

/// Each figure is the median over one side's runs.
#[derive(Serialize)]
pub struct WorkChange<'a> {
    pub name: &'a str,
    pub style: EventKind,
    pub base_count: f64,
    pub new_count: f64,
    pub base_total_ns: f64,
    pub new_total_ns: f64,
    pub base_median_ns: Option<f64>,
    pub new_median_ns: Option<f64>,
    /// The change of its total, beyond what [`GpuChanges::work_ratio`] explains.
    pub added_ns: f64,
    /// The change of its total that its count does not explain.
    pub added_by_duration_ns: f64,
}

#[derive(Serialize)]
pub struct GpuChanges<'a> {
    /// The products in the base and in the new runs, as far as they are known.
    pub gpus: [BTreeSet<&'a str>; 2],
    /// How much more of everything the new runs do, as they do with more steps.
    pub work_ratio: f64,
    /// Of the base and of the new runs, summed over the devices. `None` if a run is an excerpt with gaps.
    pub devices: Option<[TimeSplit<f64>; 2]>,
    /// The largest change first, as for `api_calls`.
    pub gpu_operations: Vec<WorkChange<'a>>,
    pub api_calls: Vec<WorkChange<'a>>,
}

impl<'a> WorkChange<'a> {
    /// `runs` counts each side's runs, with those that lack the name and so count as zero.
    fn of(name: &'a str, style: EventKind, sides: &[Vec<&RunStats>; 2], runs: [usize; 2]) -> Self {
        let middle = |figure: fn(&RunStats) -> f64| {
            let mut values = PerRun::of(sides, |stats| Some(figure(stats)));
            values.0[BASE].resize(runs[BASE], 0.0);
            values.0[NEW].resize(runs[NEW], 0.0);
            values.medians()
        };
        let [base_count, new_count] = middle(|stats| stats.count as f64);
        let [base_total_ns, new_total_ns] = middle(|stats| stats.total_ns);
        let [base_median_ns, new_median_ns] =
            sides.each_ref().map(|side| median(side.iter().map(|stats| stats.median_ns())));
        let is_on_both = base_count > 0.0 && new_count > 0.0;
        let expected_ns = base_total_ns * new_count / base_count;
        Self {
            name,
            style,
            base_count,
            new_count,
            base_total_ns,
            new_total_ns,
            base_median_ns,
            new_median_ns,
            added_ns: new_total_ns - base_total_ns,
            added_by_duration_ns: if is_on_both { new_total_ns - expected_ns } else { 0.0 },
        }
    }
}

/// The ratio that two thirds of the names' counts have between the sides, or 1 if they disagree.
fn work_ratio(changes: &[WorkChange]) -> f64 {
    let on_both = changes.iter().filter(|change| change.base_count > 0.0 && change.new_count > 0.0);
    let ratios: Vec<_> = on_both.map(|change| change.new_count / change.base_count).collect();
    let is_shared = |middle: &f64| {
        let alike = ratios.iter().filter(|ratio| (*ratio / middle - 1.0).abs() < ALIKE).count();
        alike >= FEWEST_ALIKE && 3 * alike >= 2 * ratios.len()
    };
    median(ratios.iter().copied()).filter(is_shared).unwrap_or(1.0)
}

/// The median of each part over the runs. `None` if a run has no split.
fn median_split(runs: &[&GpuRun]) -> Option<TimeSplit<f64>> {
    let splits: Vec<_> = runs.iter().map(|run| run.split).collect::<Option<_>>()?;
    let middle =
        |part: usize| median(splits.iter().map(|split| split.parts()[part])).unwrap_or(0.0);
    Some(TimeSplit::from_parts(std::array::from_fn(middle)))
}

impl<'a> GpuChanges<'a> {
    /// `None` unless all runs have GPU work.
    pub(super) fn of(sides: [&'a [Run]; 2], renames: &Renames<'a>) -> Option<Self> {
        let [base, new] =
            sides.map(|runs| runs.iter().map(|run| run.gpu.as_ref()).collect::<Option<_>>());
        let sides: [Vec<&GpuRun>; 2] = [base?, new?];
        let mut names = BTreeMap::<_, [Vec<&RunStats>; 2]>::new();
        for (side, runs) in sides.iter().enumerate() {
            for stats in runs.iter().flat_map(|run| &run.work) {
                let name = if side == BASE { renames.in_new(&stats.name) } else { &stats.name };
                names.entry((name, stats.style)).or_default()[side].push(stats);
            }
        }
        let runs = sides.each_ref().map(Vec::len);
        let change = |((name, style), sides)| WorkChange::of(name, style, &sides, runs);
        let mut changes: Vec<_> = names.into_iter().map(change).collect();
        let work_ratio = work_ratio(&changes);
        for change in &mut changes {
            change.added_ns = change.new_total_ns - work_ratio * change.base_total_ns;
        }
        changes.sort_by(|a, b| b.added_ns.abs().total_cmp(&a.added_ns.abs()));
        let (api_calls, gpu_operations) =
            changes.into_iter().partition(|change| change.style == EventKind::ApiCall);
        let devices = median_split(&sides[BASE]).zip(median_split(&sides[NEW])).map(Into::into);
        let gpus = sides
            .map(|runs| runs.iter().flat_map(|run| &run.products).map(String::as_str).collect());
        Some(Self { gpus, work_ratio, devices, gpu_operations, api_calls })
    }
}

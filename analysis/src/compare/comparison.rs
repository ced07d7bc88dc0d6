//! Compares two groups of runs: as a whole, and name by name.

use super::cause::{Cause, Finder};
use super::change::Change;
use super::gpu_changes::GpuChanges;
use super::kernel_identity::Renames;
use super::run::Id;
use super::scaling::Scaler;
use super::shift::{Comparator, Verdict};
use super::whole::RunTime;
use super::whole_change::{RunChange, StepChange, Stepping};
use super::{Run, RunStats, group_by_name, warnings_of};
use crate::filter::Given;
use crate::stats::median;
use nvtx_trace::model::EventKind;
use nvtx_trace::{Code, Warning};
use serde::Serialize;

/// Keeps a percentage finite.
const MOST_PERCENT: f64 = 1e9;

#[derive(Serialize)]
pub struct Comparison<'a> {
    /// `None` unless both sides have a step.
    pub step: Option<StepChange<'a>>,
    /// `None` if a baseline lacks the run's time, or a trace has gaps.
    pub run: Option<RunChange>,
    /// The cause first, and then the slower, by what each adds itself.
    pub ranges: Vec<Change<'a>>,
    pub new_ranges: Vec<OneSided<'a>>,
    pub vanished_ranges: Vec<OneSided<'a>>,
    pub cause: Option<Cause<'a>>,
    #[serde(flatten)]
    pub gpu: Option<GpuChanges<'a>>,
    pub runs: [usize; 2],
    pub threshold: f64,
    pub warnings: Vec<Warning>,
    /// Whether most of the new runs' critical path is the host's work.
    #[serde(skip)]
    pub(super) is_paced_by_host: bool,
    /// Whether both sides have something to tell that they are of one program.
    #[serde(skip)]
    pub(super) has_common_ground: bool,
}

/// A range that only one side has.
#[derive(Serialize)]
pub struct OneSided<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub style: EventKind,
    /// The median over the side's runs.
    pub total_ns: f64,
    pub is_in_every_run: bool,
}

/// `10%`, as a fraction.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| (0.0..MOST_PERCENT).contains(number))
        .map(|number| number / 100.0)
        .ok_or_else(|| format!("{text:.40} is not a percentage such as 10%"))
}

impl<'a> OneSided<'a> {
    fn new(((name, domain, style), runs): (Id<'a>, Vec<Option<&RunStats>>)) -> Self {
        let totals = runs.iter().map(|stats| stats.map_or(0.0, |stats| stats.total_ns));
        let is_in_every_run = runs.iter().all(Option::is_some);
        Self { name, domain, style, total_ns: median(totals).unwrap_or(0.0), is_in_every_run }
    }
}

impl<'a> Comparison<'a> {
    /// The step, if both sides have the same.
    pub fn same_step(&self) -> Option<&StepChange<'a>> {
        self.step.as_ref().filter(|step| step.other_step.is_none())
    }

    fn put_cause_first(&mut self) {
        let Some(cause) = &self.cause else { return };
        let is_cause =
            |change: &Change| (change.name, change.domain) == (&cause.name, cause.domain);
        if let Some(place) = self.ranges.iter().position(is_cause) {
            self.ranges[..=place].rotate_right(1);
        }
    }
}

pub fn compare<'a>(
    base: &'a [Run],
    new: &'a [Run],
    threshold: f64,
    given: &Given,
) -> Comparison<'a> {
    let mut only_in_base = group_by_name(base);
    let mut new_ranges = Vec::new();
    let mut on_both = Vec::new();
    for (id, in_new) in group_by_name(new) {
        match only_in_base.remove(&id) {
            Some(in_base) => on_both.push((id, [in_base, in_new])),
            None => new_ranges.push(OneSided::new((id, in_new))),
        }
    }
    let comparator = Comparator::new(&on_both, threshold);
    let scaler = Scaler::new([base, new]);
    let change = |(id, sides)| Change::of(id, sides, scaler.scale(id), &comparator);
    let mut ranges: Vec<_> = on_both.into_iter().map(change).collect();
    let weight = |change: &Change| match change.time.verdict {
        Verdict::Faster => -change.self_change_ns,
        _ => change.self_change_ns,
    };
    ranges
        .sort_by(|a, b| a.time.verdict.cmp(&b.time.verdict).then(weight(b).total_cmp(&weight(a))));

    let mut warnings = warnings_of(base.iter().chain(new));
    let throttled = ranges.iter().filter(|change| change.throttled != [0, 0]).count() as u64;
    warnings.extend(Warning::counted(Code::Throttled, throttled));
    warnings.extend(Warning::counted(Code::SingleRun, (base.len() == 1 && new.len() == 1).into()));
    let sides = [base, new];
    let renames = Renames::of(sides);
    let of_whole = Comparator::for_whole(threshold);
    let stepping = Stepping::of(sides, &ranges, &renames);
    let gpu = GpuChanges::of(sides, &renames);
    let are_sampled =
        base.iter().chain(new).all(|run| run.time.as_ref().is_some_and(|time| time.is_sampled));
    let mut all = Comparison {
        step: stepping.as_ref().map(|stepping| stepping.change(&of_whole)),
        run: RunChange::of(sides, stepping.as_ref(), &of_whole),
        cause: None,
        is_paced_by_host: new.iter().flat_map(|run| &run.time).all(RunTime::is_paced_by_host),
        has_common_ground: !ranges.is_empty() || gpu.is_some() || are_sampled,
        ranges,
        new_ranges,
        vanished_ranges: only_in_base.into_iter().map(OneSided::new).collect(),
        gpu,
        runs: [base.len(), new.len()],
        threshold,
        warnings,
    };
    all.cause = Finder { all: &all, sides, scaler: &scaler, renames: &renames, given }.cause();
    all.put_cause_first();
    all
}

//! Compares two groups of runs, name by name, and finds the likeliest cause of a slowdown.

use super::change::Change;
use super::gpu_changes::GpuChanges;
use super::run::Id;
use super::scaling::Scaler;
use super::shift::{Comparator, Verdict};
use super::{Run, RunStats, group_by_name, warnings_of};
use crate::stats::median;
use nvtx_trace::model::EventKind;
use nvtx_trace::{Code, Warning};
use serde::Serialize;

/// Keeps a percentage finite.
const MOST_PERCENT: f64 = 1e9;

#[derive(Serialize)]
pub struct Comparison<'a> {
    /// `None` unless both sides have the same step.
    pub step: Option<StepChange<'a>>,
    /// The slower first, by what each adds itself.
    pub ranges: Vec<Change<'a>>,
    pub new_ranges: Vec<OneSided<'a>>,
    pub vanished_ranges: Vec<OneSided<'a>>,
    pub cause: Option<Cause<'a>>,
    #[serde(flatten)]
    pub gpu: Option<GpuChanges<'a>>,
    pub runs: [usize; 2],
    pub threshold: f64,
    pub warnings: Vec<Warning>,
}

/// The time from one step's start to the next, as the median over each side's runs.
#[derive(Serialize)]
pub struct StepChange<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub base_ns: f64,
    pub new_ns: f64,
}

impl<'a> StepChange<'a> {
    fn of(base: &'a [Run], new: &'a [Run]) -> Option<Self> {
        let step = new.iter().find_map(|run| run.step.as_ref())?;
        let period_ns = |runs: &[Run]| {
            let steps = runs.iter().filter_map(|run| run.step.as_ref());
            median(steps.filter(|other| other.name == step.name).map(|other| other.period_ns))
        };
        Some(Self {
            name: &step.name,
            domain: &step.domain,
            base_ns: period_ns(base)?,
            new_ns: period_ns(new)?,
        })
    }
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

#[derive(Serialize)]
pub struct Cause<'a> {
    pub name: &'a str,
    pub domain: &'a str,
    pub reason: &'static str,
    pub added_ns: f64,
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

/// The first slower range. If its children add most of its time, the cause may be any range inside
/// it, changed or new: the one that adds the most by itself.
fn cause<'a>(
    ranges: &[Change<'a>],
    new_ranges: &[OneSided<'a>],
    scaler: &Scaler<'a>,
) -> Option<Cause<'a>> {
    let first = ranges.first().filter(|first| first.time.verdict == Verdict::Slower)?;
    let is_itself = first.self_change_ns >= first.added_ns / 2.0;
    let inside = if is_itself { Default::default() } else { scaler.below(first.id()) };
    let changed =
        ranges.iter().filter(|change| change.id() == first.id() || inside.contains(&change.id()));
    let changed = changed.map(|change @ &Change { name, domain, added_ns, .. }| {
        (change.self_change_ns, Cause { name, domain, reason: change.reason(), added_ns })
    });
    let new = new_ranges.iter().filter(|new| inside.contains(&(new.name, new.domain, new.style)));
    let new = new.map(|&OneSided { name, domain, total_ns, .. }| {
        (total_ns, Cause { name, domain, reason: "a new range", added_ns: total_ns })
    });
    changed.chain(new).max_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, cause)| cause)
}

pub fn compare<'a>(base: &'a [Run], new: &'a [Run], threshold: f64) -> Comparison<'a> {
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
    Comparison {
        step: StepChange::of(base, new),
        cause: cause(&ranges, &new_ranges, &scaler),
        ranges,
        new_ranges,
        vanished_ranges: only_in_base.into_iter().map(OneSided::new).collect(),
        gpu: GpuChanges::of([base, new]),
        runs: [base.len(), new.len()],
        threshold,
        warnings,
    }
}

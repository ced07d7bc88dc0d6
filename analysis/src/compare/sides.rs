//! Compares two groups of runs: as a whole, and name by name.

use super::cause::Finder;
use super::change::Change;
use super::comparison::{Comparison, OneSided};
use super::gpu_changes::GpuChanges;
use super::kernel_identity::Renames;
use super::scaling::Scaler;
use super::shift::{Comparator, Verdict};
use super::whole::RunTime;
use super::whole_change::{RunChange, Stepping};
use super::{Run, group_by_name, warnings_of};
use crate::filter::Given;
use nvtx_trace::{Code, Warning};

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
        has_ranks: new.iter().flat_map(|run| &run.time).any(|time| time.ranks > 1),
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

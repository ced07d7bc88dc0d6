//! What changed on the GPUs, and in the calls to their API.

use crate::report::table::{Column, Table};
use crate::text;
use nvtx_analysis::compare::{GpuChanges, WorkChange};
use nvtx_analysis::gpu::TimeSplit;

const ROWS_SHOWN: usize = 10;
const NAME_COLUMNS: usize = 70;

fn named<'a>(changes: &'a [WorkChange]) -> impl Iterator<Item = (&'a WorkChange<'a>, String)> {
    let names = Vec::from_iter(changes.iter().map(|change| change.name));
    changes.iter().zip(text::kernel_names(&names, NAME_COLUMNS))
}

fn counts(change: &WorkChange) -> String {
    let [base, new] =
        [change.base_count, change.new_count].map(|count| text::count(count.round() as u64));
    if base == new { base } else { format!("{base} to {new}") }
}

fn work_table(changes: &[WorkChange], heading: &'static str) -> Table {
    type Work<'a> = Column<'a, (&'a WorkChange<'a>, String)>;
    let mut table = Table::new(
        named(changes).take(ROWS_SHOWN),
        &[
            Work::time("base total", |(change, _)| Some(change.base_total_ns)),
            Work::time("new total", |(change, _)| Some(change.new_total_ns)),
            Work::number("in a run", |(change, _)| Some(text::signed_duration(change.added_ns))),
            Work::number("count", |(change, _)| Some(counts(change))),
            Work::time("base median", |(change, _)| change.base_median_ns),
            Work::time("new median", |(change, _)| change.new_median_ns),
            Work::text(heading, |(_, name)| name.clone()),
        ],
    );
    table.keep_first_of(ROWS_SHOWN, changes.len());
    table
}

/// Each part of the devices' time that either side has, with its base and its new length.
fn parts(all: &GpuChanges) -> impl Iterator<Item = (&'static str, (f64, f64))> {
    let [base, new] = all.devices.unwrap_or_default().map(TimeSplit::parts);
    let named = TimeSplit::<f64>::NAMES.into_iter().zip(base.into_iter().zip(new));
    named.filter(|(_, times)| *times != (0.0, 0.0))
}

/// The devices' time, the operations and the calls. A table that would be empty is left out.
pub fn tables(all: &GpuChanges) -> impl Iterator<Item = Table> {
    type Part<'a> = Column<'a, (&'a str, (f64, f64))>;
    let work_ratio = all.work_ratio;
    let split = Table::new(
        parts(all),
        &[
            Part::time("base", |(_, (base, _))| Some(*base)),
            Part::time("new", |(_, (_, new))| Some(*new)),
            Part::number("in a run", move |(_, (base, new))| {
                Some(text::signed_duration(new - work_ratio * base))
            }),
            Part::text("time of the GPUs", |(name, _)| name.to_string()),
        ],
    );
    [
        split,
        work_table(&all.gpu_operations, "GPU operation"),
        work_table(&all.api_calls, "API call"),
    ]
    .into_iter()
    .filter(|table| !table.is_empty())
}

/// What changed most: of the devices' time, among the operations, and among the calls. The first
/// would hold start-up, so it is left to the step where there is one.
pub fn remarks(all: &GpuChanges, has_step: bool) -> impl Iterator<Item = String> {
    let remark = |(changes, noun): (&Vec<WorkChange>, &str)| {
        let (change, name) =
            named(changes).next().filter(|(change, _)| change.added_ns.abs() >= 1.0)?;
        let means =
            (change.base_total_ns / change.base_count, change.new_total_ns / change.new_count);
        let is_on_both = change.base_count > 0.0 && change.new_count > 0.0;
        let cause =
            match is_on_both.then_some(means).map(|(base, new)| [base, new].map(text::duration)) {
                None if change.added_ns > 0.0 => "it is new".into(),
                None => "it is gone".into(),
                Some([base, new]) if change.added_by_duration_ns / change.added_ns > 0.5 => {
                    format!("mostly by its duration, whose mean went from {base} to {new}")
                }
                Some(_) => format!("mostly by its count, from {}", counts(change)),
            };
        let (name, added) = (text::printable(&name), text::signed_duration(change.added_ns));
        Some(format!("The {noun} that changed most is {name}: {added} in a run; {cause}."))
    };
    let ratio = (all.work_ratio != 1.0).then(|| {
        format!("The new runs do {:.2} times the GPU work of the base; the changes in a run are beyond that.", all.work_ratio)
    });
    let changes = parts(all).map(|(name, (base, new))| (name, new - all.work_ratio * base));
    let largest =
        changes.filter(|(_, ns)| ns.abs() >= 1.0).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    let split = largest.filter(|_| !has_step).map(|(name, ns)| {
        format!("Of the GPUs' time, {name} changed most: {} in a run.", text::signed_duration(ns))
    });
    let lists = [(&all.gpu_operations, "GPU operation"), (&all.api_calls, "API call")];
    ratio.into_iter().chain(split).chain(lists.into_iter().filter_map(remark))
}

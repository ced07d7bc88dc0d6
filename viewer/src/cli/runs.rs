//! Reads the sides of a comparison from traces and baseline files, under the same names.

use super::progress::ProgressBar;
use anyhow::Context;
use nvtx_analysis::compare::{Baseline, Run, each_run};
use nvtx_analysis::filter::{Filter, Strictness};
use nvtx_trace::input::{Format, decompressed};
use nvtx_trace::model::Trace;
use nvtx_trace::{Code, Warning};
use std::fs::File;
use std::path::PathBuf;

const GROUPED: &str = "names that differ only by a counter are compared as one";

/// The runs of each side. It sets `filter` to group names as a baseline did. Without one, and with
/// a `strictness`, the first trace decides. `also` sees each trace, with the index of its side.
pub fn runs<const SIDES: usize>(
    sides: [&[PathBuf]; SIDES],
    filter: &mut Filter,
    mut strictness: Option<Strictness>,
    mut also: impl FnMut(usize, &Trace, &Filter),
) -> anyhow::Result<[Vec<Run>; SIDES]> {
    let (mut baselines, mut traces) = (Vec::new(), [const { Vec::new() }; SIDES]);
    for (side, path) in (0..SIDES).flat_map(|side| sides[side].iter().map(move |path| (side, path)))
    {
        if let Some(Format::Json) = Format::of_path(path) {
            let baseline = Baseline::read(decompressed(File::open(path)?)?.0)
                .with_context(|| format!("cannot read {} as a baseline", path.display()))?;
            (filter.group, strictness) = (filter.group || baseline.is_grouped(), None);
            filter.name_groups = filter.name_groups.take().or(baseline.name_groups.clone());
            baselines.push((side, baseline));
        } else {
            traces[side].push(path.clone());
        }
    }
    let (mut all, progress) = ([const { Vec::new() }; SIDES], ProgressBar::new());
    for (side, baseline) in baselines {
        all[side].extend(baseline.into_runs(filter));
    }
    for (side, paths) in traces.iter().enumerate() {
        let runs = each_run(paths, &progress, |trace| {
            let times_of_day = filter.times_of_day;
            *filter = Filter { times_of_day, ..filter.placed_in(&trace)? };
            let run = match strictness.take() {
                Some(strictness) => first_run(&trace, filter, strictness, &progress),
                None => Run::of(&trace, filter, &progress),
            };
            also(side, &trace, filter);
            Ok::<_, String>(run)
        })?;
        all[side]
            .extend(runs.into_iter().collect::<Result<Vec<_>, _>>().map_err(anyhow::Error::msg)?);
    }
    Ok(all)
}

/// Also sets `filter` to group the names of this run that differ only by a counter.
fn first_run(
    trace: &Trace,
    filter: &mut Filter,
    strictness: Strictness,
    progress: &ProgressBar,
) -> Run {
    let was_grouped = filter.group;
    *filter = filter.with_fewer_names(trace);
    let mut run = Run::of(trace, filter, progress);
    let name_groups = run.name_groups(trace.processes.len(), strictness);
    let is_grouped = filter.group != was_grouped || !name_groups.is_empty();
    if !name_groups.is_empty() {
        filter.name_groups = Some(name_groups);
        run = Run::of(trace, filter, progress);
    }
    run.warnings.extend(is_grouped.then(|| Warning::new(Code::NamesGrouped, GROUPED, 1)));
    run
}

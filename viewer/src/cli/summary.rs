//! What a TRACE without a command gets: a summary and, on a terminal, the timeline.

use super::input_args::InputArgs;
use super::output::write_to;
use super::progress::ProgressBar;
use nvtx_analysis::explain::Explanation;
use nvtx_analysis::filter::Filter;
use nvtx_analysis::job::Job;
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_trace::model::Trace;
use nvtx_viewer::report;
use nvtx_viewer::server::{Server, first_view};
use std::io::IsTerminal;

pub fn run(input: &InputArgs) -> anyhow::Result<()> {
    let (trace, filter) = print(input)?;
    input.mention_siblings();
    if !std::io::stdout().is_terminal() {
        return Ok(());
    }
    println!();
    let server = Server::bind(None, &input.traces)?;
    let (trace_view, sequel) = first_view(trace, filter, &ProgressBar::new());
    server.run(trace_view, sequel, true)
}

pub fn print(input: &InputArgs) -> anyhow::Result<(Trace, Filter)> {
    let progress = ProgressBar::new();
    let (trace, filter) = input.open(&progress)?;
    let mut summed = filter.with_fewer_names(&trace);
    let mut stats = Stats::of(&trace, &summed, Breakdown::Names, &progress);
    let name_groups = stats.name_groups(trace.processes.len());
    let is_grouped = summed.group != filter.group || !name_groups.is_empty();
    if !name_groups.is_empty() {
        summed.name_groups = Some(name_groups);
        stats = Stats::of(&trace, &summed, Breakdown::Names, &progress);
    }
    // Steps and findings take two more passes, so they are left out where there can be none.
    let nests =
        stats.rows.iter().any(|row| row.summary.is_some_and(|all| all.total_ns > row.self_ns));
    let is_whole = filter.ranges.is_empty()
        && filter.domains.is_empty()
        && filter.min_duration_ns == 0
        && filter.conditions.is_empty();
    let has_more = nests
        || !trace.tables.is_empty()
        || stats.rows.iter().filter_map(|row| row.summary).any(|all| all.max_ns > 1_000_000);
    let job = (has_more && is_whole).then(|| Job::new(&trace, &filter, &progress));
    let explanation = job.as_ref().map(|job| Explanation::of_job(job, &filter)).unwrap_or_default();
    write_to(None, |out| {
        report::write_summary(out, &trace, &stats, job.as_ref(), &explanation, is_grouped)
    })?;
    drop(job);
    Ok((trace, filter))
}

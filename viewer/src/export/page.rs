//! The page of a trace, or of a part of one.
//!
//! The page says much that is about more than its events: findings, ranks, stacks, tables. So that
//! of a part is made from an excerpt, in which nothing else is left for it to find.

use super::excerpt::write_excerpt;
use super::html::{Whole, write_html};
use crate::page::TraceView;
use anyhow::Context;
use nvtx_analysis::filter::Filter;
use nvtx_trace::model::{Reading, Trace, warning_without_names};
use nvtx_trace::{Code, Progress, Warning, input};
use std::io::{self, BufWriter, Write};

/// The warnings that a file may show of a trace from which it leaves events out.
pub(super) fn shown_in_cut(warnings: &[Warning]) -> Vec<Warning> {
    warnings.iter().filter(|one| !one.is(Code::NoMatch)).map(warning_without_names).collect()
}

/// The excerpt, opened, and the warnings of the whole trace.
fn cut(
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> anyhow::Result<(Trace, Vec<Warning>)> {
    let write = || {
        let mut file = BufWriter::new(tempfile::tempfile()?);
        let warnings = write_excerpt(&mut file, trace, filter, progress)?;
        io::Result::Ok((file.into_inner()?, warnings))
    };
    let (file, warnings) = write().context("cannot write the chosen events into TMPDIR")?;
    let source = input::from_file("the chosen events".as_ref(), file)?;
    let mut reading = Reading { cache_folder: None, ..Reading::default() };
    let mut excerpt = Trace::read(vec![source], &mut reading, progress)?;
    // The page says itself that it is a part.
    excerpt.filters.retain(|(setting, _)| setting != Trace::EXCERPT_SETTING);
    let has_host = |host: &String| excerpt.processes.iter().any(|process| process.host == *host);
    let offsets = trace.clock_offsets.clone().into_iter().filter(|(host, _)| has_host(host));
    excerpt.clock_offsets = offsets.collect();
    Ok((excerpt, warnings))
}

/// It hides users' names itself, since a filter must see the trace as it was recorded. Returns the
/// trace's warnings.
pub fn write_page(
    out: &mut dyn Write,
    mut trace: Trace,
    filter: Filter,
    progress: &dyn Progress,
) -> anyhow::Result<Vec<Warning>> {
    if !filter.leaves_events_out() {
        trace.hide_users();
        let view = TraceView::new(trace, filter, progress);
        let coarsened = write_html(out, &view, None, progress)?;
        return Ok(view.timeline.walk_result.warnings.into_iter().chain(coarsened).collect());
    }
    let (mut excerpt, warnings) = cut(&trace, &filter, progress)?;
    trace.hide_users();
    excerpt.hide_users_as_in(&trace);
    let mut view = TraceView::new(excerpt, filter.repeated(), progress);
    let shown = &mut view.timeline.walk_result.warnings;
    let grouped = Vec::from_iter(shown.iter().filter(|one| one.is(Code::NamesGrouped)).cloned());
    shown
        .retain(|one| one.is(Code::NamesGrouped) || one.is(Code::CutWithGaps) && !trace.has_gaps());
    shown.splice(..0, shown_in_cut(&warnings));
    let coarsened =
        write_html(out, &view, Some(Whole { trace: &trace, filter: &filter }), progress)?;
    Ok(warnings.into_iter().chain(grouped).chain(coarsened).collect())
}

//! The chosen events as a trace of their own.

use nvtx_analysis::filter::{Filter, Selection};
use nvtx_analysis::gpu::Attribution;
use nvtx_trace::model::{Breadth, Chosen, Excerpt, Range, Site, Trace, Visitor};
use nvtx_trace::{Progress, Warning};
use std::io::{self, Write};

/// Marks the operations that the ranges it sees have as their work.
struct Work<'a> {
    attribution: &'a Attribution<'a>,
    is_marked: Vec<bool>,
}

impl Visitor for Work<'_> {
    type Memo = ();

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, (): &mut (), range: &Range) {
        for share in self.attribution.shares(site, range) {
            self.attribution.operations(&share).for_each(|(index, _)| self.is_marked[index] = true);
        }
    }
}

/// For each of the trace's operations, whether it belongs to a chosen range.
fn attributed(trace: &Trace, filter: &Filter, selection: &Selection) -> Vec<bool> {
    let Some(attribution) = &Attribution::new(trace, filter.attribute) else { return Vec::new() };
    let count = trace.gpus().operations.len();
    let work = || selection.apply(Work { attribution, is_marked: vec![false; count] });
    let (visitors, _) = trace.walk(work, &());
    (0..count).map(|index| visitors.iter().any(|visitor| visitor.inner.is_marked[index])).collect()
}

/// Returns the trace's warnings.
pub fn write_excerpt(
    out: &mut dyn Write,
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> io::Result<Vec<Warning>> {
    let breadth = if filter.chooses_ranges() {
        Breadth::Ranges
    } else if filter.leaves_events_out() {
        Breadth::Window
    } else {
        Breadth::Everything
    };
    let title = filter.leaves_events_out().then(|| filter.outline());
    let is_narrow = breadth == Breadth::Ranges;
    let needs_times = is_narrow && !(trace.tables.is_empty() && trace.flows.is_empty());
    let selection = Selection::new(trace, filter, progress);
    let chooser = || {
        let chosen = Chosen::default();
        let chosen = if needs_times { chosen.with_time_of_ranges() } else { chosen };
        selection.apply(if filter.names_states() { chosen.with_states() } else { chosen })
    };
    let (visitors, walked) = trace.walk(chooser, progress);
    let chosen = visitors.into_iter().map(|visitor| visitor.inner);
    let work = if is_narrow { attributed(trace, filter, &selection) } else { Vec::new() };
    Excerpt::new(trace, chosen, filter.window(), breadth, title).with_work(work).write(out)?;
    Ok(walked.warnings.into_iter().chain(selection.warnings()).collect())
}

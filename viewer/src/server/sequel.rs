//! The view that a server starts with, and what comes after it.

use super::follow::Follower;
use crate::page::TraceView;
use crate::report::write_warnings;
use nvtx_analysis::filter::Filter;
use nvtx_trace::Progress;
use nvtx_trace::model::Trace;
use std::sync::Arc;

/// Up to here, the whole timeline is there in about a second.
const MOST_BYTES_AWAITED: u64 = 128 << 20;

pub enum Sequel {
    None,
    Following(Box<Follower>),
    /// The first view is coarse, and this makes the whole one.
    Whole(Box<dyn FnOnce() -> TraceView + Send>),
}

/// The whole view, or a coarse one if that would come much sooner.
pub fn first_view(trace: Trace, filter: Filter, progress: &dyn Progress) -> (TraceView, Sequel) {
    // `--skip` needs a whole pass before anything can be shown.
    if filter.skip > 0 || trace.bytes_in(&filter.window()) <= MOST_BYTES_AWAITED {
        return (TraceView::new(trace, filter, progress), Sequel::None);
    }
    let trace = Arc::new(trace);
    let first = TraceView::coarse(trace.clone(), filter.clone(), 0..0);
    let whole = || {
        let whole = TraceView::new(trace, filter, &());
        let mut found = whole.timeline.walk_result.warnings.clone();
        // Those of the opening came with the first picture.
        found.retain(|warning| !whole.trace.warnings.contains(warning));
        _ = write_warnings(&mut std::io::stderr(), &found);
        whole
    };
    (first, Sequel::Whole(Box::new(whole)))
}

//! Replaces a large trace's first picture: by one that is exact where the page looks, and in the end
//! by the whole timeline.

use super::Sequel;
use super::current::{Current, Snapshot};
use crate::page::TraceView;
use crate::report::write_warnings;
use nvtx_analysis::filter::Filter;
use nvtx_trace::Progress;
use nvtx_trace::model::Trace;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

/// Up to here, the whole timeline is there in about a second.
const MOST_BYTES_AWAITED: u64 = 128 << 20;
/// A view with more ranges than these bytes hold stays coarse until all is read.
const MOST_BYTES_REFINED: u64 = 32 << 20;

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

/// Takes the spans of time that the page asks for.
pub struct Refiner(Sender<Range<u64>>);

impl Current {
    /// Does nothing once the whole timeline is there.
    fn improve(&self, trace_view: TraceView) {
        let (mut snapshot, mut newest) =
            (Snapshot::new(0, trace_view, None, false), self.0.write());
        if newest.trace_view.timeline.exact.is_some() {
            snapshot.version = newest.version + 1;
            snapshot.info["version"] = snapshot.version.into();
            *newest = Arc::new(snapshot);
        }
    }

    fn refine(&self, requests: &Receiver<Range<u64>>) {
        while let Ok(first) = requests.recv() {
            let (wanted, snapshot) = (requests.try_iter().last().unwrap_or(first), self.get());
            let TraceView { trace, filter, timeline, .. } = &snapshot.trace_view;
            let Some(exact) = &timeline.exact else { return };
            // Some more on each side spares a new picture for each small move.
            let spare = wanted.end - wanted.start;
            let wider = wanted.start.saturating_sub(spare)..wanted.end.saturating_add(spare);
            let is_known = exact.start <= wanted.start && wanted.end <= exact.end;
            let is_small = |span: &Range<u64>| trace.bytes_in(span) <= MOST_BYTES_REFINED;
            if !is_known && let Some(span) = [wider, wanted].into_iter().find(is_small) {
                self.improve(TraceView::coarse(trace.clone(), filter.clone(), span));
            }
        }
    }
}

impl Refiner {
    pub fn spawn(current: &Arc<Current>) -> Self {
        let ((sender, requests), shared) = (mpsc::channel(), current.clone());
        std::thread::spawn(move || shared.refine(&requests));
        Self(sender)
    }

    pub fn show(&self, span: Range<u64>) {
        // It fails once there is nothing left to refine.
        _ = self.0.send(span);
    }
}

/// Reads the whole timeline in the background.
pub fn complete(current: Arc<Current>, whole: impl FnOnce() -> TraceView + Send + 'static) {
    std::thread::spawn(move || current.improve(whole()));
}

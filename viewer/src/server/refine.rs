//! Replaces a large trace's first picture: by one that is exact where the page looks, and in the end
//! by the whole timeline.

use super::current::{Current, Snapshot};
use crate::page::TraceView;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

/// A view with more ranges than these bytes hold stays coarse until all is read.
const MOST_BYTES_REFINED: u64 = 32 << 20;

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

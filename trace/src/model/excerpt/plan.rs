//! What an excerpt holds.

use super::super::Trace;
use super::chosen::{Chosen, Overlapping};
use nvtx_protocol::fingerprint;

/// What an excerpt keeps beside the chosen events.
#[derive(Clone, Copy, PartialEq)]
pub enum Breadth {
    /// Nothing is secret. It has every process and thread, and their settings and warnings in full.
    Everything,
    /// All samples in its window, and the GPU work that was launched there.
    Window,
    /// Of those, only what happened inside the chosen ranges.
    Ranges,
}

pub struct Excerpt<'a> {
    pub(super) trace: &'a Trace,
    pub(super) chosen: Chosen,
    pub(super) window: std::ops::Range<u64>,
    pub(super) breadth: Breadth,
    /// By index in [`super::super::Gpus::operations`], whether a chosen range has it as its work.
    pub(super) attributed: Vec<bool>,
    pub(super) title: Option<String>,
    pub(super) salt: u64,
}

impl<'a> Excerpt<'a> {
    /// `title` says what it holds, unless that is all of the trace.
    pub fn new(
        trace: &'a Trace,
        chosen: impl IntoIterator<Item = Chosen>,
        window: std::ops::Range<u64>,
        breadth: Breadth,
        title: Option<String>,
    ) -> Self {
        let chosen = Chosen::joined(chosen);
        let first_process = trace.processes.first().map(|first| first.id);
        let salt = fingerprint((&title, &window, trace.span, &chosen.ids, first_process));
        Self { trace, chosen, window, breadth, attributed: Vec::new(), title, salt }
    }

    /// Everything that was under way at some time in the window.
    pub fn around(trace: &'a Trace, window: std::ops::Range<u64>, title: String) -> Self {
        let overlapping = || Overlapping { window: window.clone(), chosen: Chosen::default() };
        let (visitors, _) = trace.walk(overlapping, &());
        let chosen = visitors.into_iter().map(|visitor| visitor.chosen);
        Self::new(trace, chosen, window, Breadth::Everything, Some(title))
    }

    /// Also keeps the GPU work that other threads launched for the chosen ranges. `attributed` has a
    /// value for each of the trace's operations.
    pub fn with_work(self, attributed: Vec<bool>) -> Self {
        Self { attributed, ..self }
    }

    pub(super) fn new_id(&self, id: u64) -> u64 {
        fingerprint((id, self.salt))
    }

    /// Whether what a thread did at that time belongs to the excerpt.
    pub(super) fn covers(&self, thread: usize, time_ns: u64) -> bool {
        let is_in_range = || self.chosen.ranges.iter().any(|ranges| ranges.holds(thread, time_ns));
        self.window.contains(&time_ns) && (self.breadth != Breadth::Ranges || is_in_range())
    }

    /// A sample whose reading outlasts the kept time may show what came after it.
    pub(super) fn keeps_sample(&self, thread: usize, time_ns: u64) -> bool {
        let is_read_by = |end_ns| self.trace.samples().has_one_within(thread, time_ns..end_ns);
        let chosen = self.chosen.ranges.iter().chain(&self.chosen.states);
        let mut spans =
            chosen.filter_map(|times| times.within(thread, time_ns, self.window.end).next());
        self.window.contains(&time_ns)
            && match self.breadth {
                Breadth::Ranges => spans.any(|span| span.start == time_ns && is_read_by(span.end)),
                _ => is_read_by(self.window.end),
            }
    }

    /// Whether any of a thread's samples may be kept.
    pub(super) fn may_keep_samples(&self, thread: usize) -> bool {
        let std::ops::Range { start, end } = self.window;
        let mut times = self.chosen.ranges.iter().chain(&self.chosen.states);
        match self.breadth {
            Breadth::Ranges => times.any(|times| times.within(thread, start, end).next().is_some()),
            _ => self.trace.samples().between(thread, start, end).next().is_some(),
        }
    }
}

//! The samples that a filter chooses, added up by state and stack.

use super::sampled::{Sampled, States};
use crate::filter::Filter;
use foldhash::HashMap;
use nvtx_trace::model::{Range, Site, Trace, Visitor};
use nvtx_trace::protocol::sampling::State;
use nvtx_trace::{Progress, Warning};

#[derive(Default)]
pub struct Profile {
    /// Nanoseconds, by stack and state.
    pub times: HashMap<(u32, State), u64>,
    pub samples: u64,
    pub warnings: Vec<Warning>,
}

/// A thread, a start and an end.
type ThreadSpan = (usize, u64, u64);

/// Lists the chosen ranges that hold a sample.
struct SampledRanges<'a> {
    trace: &'a Trace,
    spans: Vec<ThreadSpan>,
}

impl Visitor for SampledRanges<'_> {
    type Memo = ();

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, (): &mut (), range: &Range) {
        let stretches = || Sampled::stretches(self.trace.samples(), site.thread, range);
        if site.kind.is_range() && stretches().next().is_some() {
            self.spans.push((site.thread, range.start_ns, range.end_ns));
        }
    }
}

impl Profile {
    /// With a filter that chooses ranges it has the samples inside those, and else all in its window.
    pub fn of(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        Self::of_threads(trace, filter, &Vec::from_iter(0..trace.track_groups.len()), progress)
    }

    /// The same of some threads, which are in order.
    pub fn of_threads(
        trace: &Trace,
        filter: &Filter,
        threads: &[usize],
        progress: &dyn Progress,
    ) -> Self {
        let of_ranges = Filter { from_ns: None, to_ns: None, ..filter.clone() }.choices();
        if of_ranges.is_empty() {
            let window = filter.window();
            let spans = threads.iter().map(|at| (*at, window.start, window.end));
            let warnings = trace.warnings.clone();
            return Self { warnings, ..Self::of_spans(trace, spans.collect()) };
        }
        let (visitors, result) =
            filter.walk(trace, || SampledRanges { trace, spans: Vec::new() }, progress);
        let spans = visitors.into_iter().flat_map(|visitor| visitor.spans);
        let spans = spans.filter(|(thread, ..)| threads.binary_search(thread).is_ok()).collect();
        Self { warnings: result.warnings, ..Self::of_spans(trace, spans) }
    }

    /// Where spans overlap, a sample counts once.
    pub fn of_spans(trace: &Trace, mut spans: Vec<ThreadSpan>) -> Self {
        let mut profile = Self::default();
        spans.sort_unstable();
        for of_thread in spans.chunk_by(|(a, ..), (b, ..)| a == b) {
            let mut counted_until_ns = 0;
            for &(thread, from_ns, to_ns) in of_thread {
                let from_ns = from_ns.max(counted_until_ns);
                counted_until_ns = to_ns.max(from_ns);
                for stretch in trace.samples().between(thread, from_ns, to_ns) {
                    let sum = profile.times.entry((stretch.stack, stretch.state)).or_default();
                    *sum = sum.saturating_add(stretch.ns);
                    profile.samples += stretch.ticks.len() as u64;
                }
            }
        }
        profile
    }

    pub fn states(&self) -> States {
        let mut states = States::default();
        for (&(_, state), &ns) in &self.times {
            states.add(state, ns);
        }
        states
    }

    /// The time in stacks that pass a test.
    pub fn time_ns(&self, is_counted: impl Fn(u32) -> bool) -> u64 {
        let counted = self.times.iter().filter(|((stack, _), _)| is_counted(*stack));
        counted.fold(0, |sum, (_, ns)| sum.saturating_add(*ns))
    }
}

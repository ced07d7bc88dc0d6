//! The times at which each thread is inside one of some ranges.

use super::events::Range;
use super::site::Site;
use super::visitor::Visitor;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    thread: usize,
    from_ns: u64,
    to_ns: u64,
}

/// As a visitor, it covers each range that it sees. Ask it only once it has been [`Self::joined`].
#[derive(Default)]
pub struct Covered(Vec<Span>);

impl Covered {
    pub fn add(&mut self, thread: usize, from_ns: u64, to_ns: u64) {
        // A range mostly comes right after its children, which then need no room.
        let is_inside = |last: &mut Span| {
            last.thread == thread && from_ns <= last.from_ns && last.to_ns <= to_ns
        };
        while self.0.pop_if(is_inside).is_some() {}
        self.0.push(Span { thread, from_ns, to_ns });
    }

    pub fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut spans = Vec::from_iter(parts.into_iter().flat_map(|part| part.0));
        spans.sort_unstable();
        spans.dedup_by(|later, earlier| {
            let overlaps = later.thread == earlier.thread && later.from_ns <= earlier.to_ns;
            if overlaps {
                earlier.to_ns = earlier.to_ns.max(later.to_ns);
            }
            overlaps
        });
        Self(spans)
    }

    /// The covered parts of a thread's time from `from_ns` until before `to_ns`.
    pub fn within(
        &self,
        thread: usize,
        from_ns: u64,
        to_ns: u64,
    ) -> impl Iterator<Item = std::ops::Range<u64>> {
        let first = self.0.partition_point(|span| (span.thread, span.to_ns) <= (thread, from_ns));
        let overlaps = move |span: &&Span| span.thread == thread && span.from_ns < to_ns;
        let spans = self.0[first..].iter().take_while(overlaps);
        spans.map(move |span| span.from_ns.max(from_ns)..span.to_ns.min(to_ns))
    }

    pub fn holds(&self, thread: usize, time_ns: u64) -> bool {
        self.within(thread, time_ns, time_ns.saturating_add(1)).next().is_some()
    }
}

impl Visitor for Covered {
    type Memo = ();

    fn reads_arguments(&self) -> bool {
        false
    }

    /// A range that ends on another thread says nothing of what its first thread does meanwhile.
    fn range(&mut self, site: &Site, (): &mut (), range: &Range) {
        if site.kind.is_range() && range.end_thread.is_none_or(|last| last == site.thread) {
            self.add(site.thread, range.start_ns, range.end_ns);
        }
    }
}

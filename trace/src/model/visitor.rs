//! How a walk hands out events.

use super::events::{Mark, Node, Range, Resource};
use super::site::Site;
use crate::gpu::Operation;

/// How much a visitor sees of what the sampler saw. It comes as spans of [`super::EventKind::ThreadState`].
#[derive(Clone, Copy, PartialEq)]
pub enum SampleDetail {
    None,
    /// A span for each time in one state.
    States,
    /// A span for each time with one state and one stack, which is in its payload.
    Stacks,
}

/// Sees each event of its share of a trace once, in no promised order.
pub trait Visitor: Send {
    /// Kept beside each site, for what the visitor need work out only once.
    type Memo: Default + Send;

    /// Whether it looks at the arguments of imported events, which are slow to decode.
    fn reads_arguments(&self) -> bool {
        true
    }

    fn reads_samples(&self) -> SampleDetail {
        SampleDetail::None
    }

    /// It has no use for events that start at other times, so a walk may leave those out.
    fn window(&self) -> std::ops::Range<u64> {
        0..u64::MAX
    }

    /// A range begins inside `parent`. It may be called more than once for one range.
    #[inline(always)]
    fn enter(&mut self, _site: &Site, _memo: &mut Self::Memo, _parent: Option<Node>) -> Node {
        0
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range);

    fn mark(&mut self, _site: &Site, _memo: &mut Self::Memo, _mark: &Mark) {}

    /// A counter's samples come together, in order of time. One without a payload has no value.
    fn sample(&mut self, _site: &Site, _memo: &mut Self::Memo, _sample: &Mark) {}

    /// GPU work, a wait for it, or an API call.
    fn operation(&mut self, _site: &Site, _memo: &mut Self::Memo, _operation: &Operation) {}

    fn resource(&mut self, _resource: &Resource) {}

    /// All events until [`Self::end_sequence`] start within these times, and have new memos.
    fn begin_sequence(&mut self, _starts: std::ops::RangeInclusive<u64>) {}

    /// Ends a sequence of events. Within one, each thread's marks and push/pop ranges came in the
    /// order in which they ended, with none missing between them. The next may lie anywhere in
    /// time.
    fn end_sequence(&mut self) {}
}

/// Looks at nothing.
impl Visitor for () {
    type Memo = ();

    fn range(&mut self, _: &Site, (): &mut (), _: &Range) {}
}

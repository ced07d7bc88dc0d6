//! What a walk hands to its visitors. Times are nanoseconds from the trace's start.

use super::{Details, DomainId, Operation};
use nvtx_protocol::site::Payload;
use serde::Serialize;
use std::sync::Arc;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    PushPop,
    StartEnd,
    Mark,
    LockWait,
    /// A wait that ended without the lock.
    LockFailure,
    LockHold,
    /// The life of a named region of memory.
    Region,
    /// A time in which a GPU held its clocks down.
    Throttle,
    /// A range's GPU work, from its first start to its last end. Only a timeline has it.
    Projected,
    Kernel,
    Memcpy,
    Memset,
    /// The call that launched GPU work. Only a timeline has it.
    Launch,
    Counter,
    /// The time that the library took to measure a range. Only a timeline has it.
    Measuring,
}

impl Style {
    /// Whether statistics count it as one of the program's ranges.
    pub fn is_range(self) -> bool {
        matches!(self, Self::PushPop | Self::StartEnd)
    }

    /// What a track of this style is called beside its domain.
    pub fn caption(self) -> &'static str {
        match self {
            Self::PushPop => "",
            Self::StartEnd => "start/end",
            Self::Mark => "marks",
            Self::LockWait => "waiting",
            Self::LockFailure => "gave up",
            Self::LockHold => "holding",
            Self::Region => "regions",
            Self::Throttle => "throttled",
            Self::Kernel => "GPU work",
            Self::Launch => "launches",
            other => other.name(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PushPop => "push_pop",
            Self::StartEnd => "start_end",
            Self::Mark => "mark",
            Self::LockWait => "lock_wait",
            Self::LockFailure => "lock_failure",
            Self::LockHold => "lock_hold",
            Self::Region => "region",
            Self::Throttle => "throttle",
            Self::Projected => "projected",
            Self::Kernel => "kernel",
            Self::Memcpy => "memcpy",
            Self::Memset => "memset",
            Self::Launch => "launch",
            Self::Counter => "counter",
            Self::Measuring => "measuring",
        }
    }
}

/// What many events share. `thread` indexes [`super::Trace::threads`].
#[derive(Clone, Debug)]
pub struct Site {
    pub thread: usize,
    pub style: Style,
    pub name: Arc<str>,
    pub domain: DomainId,
    pub category: Option<u32>,
    pub category_name: Option<Arc<str>>,
    pub color: Option<u32>,
    /// An event that has any has a site of its own.
    pub details: Option<Arc<Details>>,
}

impl Site {
    /// In the default domain, with nothing but a name.
    pub fn plain(thread: usize, style: Style, name: Arc<str>) -> Self {
        Self {
            thread,
            style,
            name,
            domain: 0,
            category: None,
            category_name: None,
            color: None,
            details: None,
        }
    }
}

/// A visitor's own number for a place in the call tree.
pub type Node = u32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    pub start_ns: u64,
    /// For an unfinished range, the last time at which it was known to be open.
    pub end_ns: u64,
    /// `None` if the range is unfinished.
    pub end_thread: Option<usize>,
    /// The time inside ranges directly below it, in its thread and domain.
    pub child_ns: u64,
    pub depth: u32,
    pub payload: Option<Payload>,
    /// What [`Visitor::enter`] answered.
    pub node: Node,
}

impl Range {
    pub fn is_finished(&self) -> bool {
        self.end_thread.is_some()
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    pub fn self_ns(&self) -> u64 {
        self.duration_ns().saturating_sub(self.child_ns)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub time_ns: u64,
    pub payload: Option<Payload>,
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub thread: usize,
    pub name: String,
    pub domain: DomainId,
    pub identifier_type: i32,
    pub identifier: u64,
    pub created_ns: u64,
    pub destroyed_ns: Option<u64>,
}

/// Sees each event of its share of a trace once, in no promised order.
pub trait Visitor: Send {
    /// Kept beside each site, for what the visitor need work out only once.
    type Memo: Default + Send;

    /// A range begins inside `parent`. It may be called more than once for one range.
    #[inline(always)]
    fn enter(&mut self, _site: &Site, _memo: &mut Self::Memo, _parent: Option<Node>) -> Node {
        0
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range);

    fn mark(&mut self, _site: &Site, _memo: &mut Self::Memo, _mark: &Mark) {}

    /// A counter's samples come together, in order of time. One without a payload has no value.
    fn sample(&mut self, _site: &Site, _memo: &mut Self::Memo, _sample: &Mark) {}

    fn operation(&mut self, _site: &Site, _memo: &mut Self::Memo, _operation: &Operation) {}

    fn resource(&mut self, _resource: &Resource) {}

    /// Since the last call, each thread's marks and push/pop ranges came in the order in which
    /// they ended, with none missing between them. What follows may lie anywhere.
    fn stretch_ends(&mut self) {}
}

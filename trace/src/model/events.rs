//! What a walk hands to its visitors. Times are nanoseconds from the trace's start.

use super::process::DomainId;
use nvtx_protocol::site::Payload;

/// A visitor's own number for a place in the call tree.
pub type Node = u32;

/// Tells an event from all others of an opened trace, whatever the filter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity {
    /// Counts from 1.
    pub id: u64,
    /// The id of the push/pop range around it, in its thread and domain. Zero for none.
    pub parent: u64,
}

impl Identity {
    pub fn parent(self) -> Option<u64> {
        Some(self.parent).filter(|id| *id != 0)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    pub identity: Identity,
    pub start_ns: u64,
    /// For an unfinished range, the last time at which it was known to be open.
    pub end_ns: u64,
    /// `None` if the range is unfinished.
    pub end_thread: Option<usize>,
    /// The time inside ranges directly below it, in its thread and domain.
    pub child_ns: u64,
    pub depth: u32,
    pub payload: Option<Payload>,
    /// What [`super::Visitor::enter`] returned for this range.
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
    pub identity: Identity,
    pub time_ns: u64,
    pub payload: Option<Payload>,
}

impl Mark {
    /// One that has no identity.
    pub fn new(time_ns: u64, payload: Option<Payload>) -> Self {
        Self { identity: Identity::default(), time_ns, payload }
    }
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

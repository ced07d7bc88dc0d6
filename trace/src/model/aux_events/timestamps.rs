//! Places the timestamps that a program gave with submitted events and samples.

use super::clocks::{Clocks, Origin};
use crate::clock::LATEST_NS;
use crate::index::Definitions;
use crate::model::layout::Layout;
use nvtx_protocol::payload::Stamp;

/// A timestamp further than this from its process's life is in a clock that we have wrong.
const FURTHEST_NS: i64 = 3_600_000_000_000;

/// Turns the program's timestamps into nanoseconds since the process's first call.
pub struct TimestampConverter {
    pub clocks: Clocks,
    /// The monotonic time of the first call, and how long after it the process was last seen.
    pub origin: i64,
    pub age: i64,
}

impl TimestampConverter {
    pub fn since_origin(
        &self,
        definitions: &Definitions,
        origin: Origin,
        stamp: Stamp,
    ) -> Option<i64> {
        let clock = if stamp.clock == 0 {
            definitions.clock_of(origin.domain, origin.scope)
        } else {
            stamp.clock
        };
        let since = self.clocks.monotonic(origin, clock, stamp.time)?.checked_sub(self.origin)?;
        (-FURTHEST_NS..self.age.saturating_add(FURTHEST_NS)).contains(&since).then_some(since)
    }
}

impl Layout<'_> {
    /// Converts a program's timestamp to trace time. One that cannot be converted is counted in
    /// `stats`.
    pub fn time(
        &mut self,
        converter: &TimestampConverter,
        origin: Origin,
        stamp: Stamp,
    ) -> Option<u64> {
        let since = converter.since_origin(&self.process.definitions, origin, stamp);
        self.stats.unplaced += u64::from(since.is_none());
        Some(self.origin_ns.saturating_add_signed(since?).min(LATEST_NS))
    }
}

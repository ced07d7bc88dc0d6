//! What recording itself cost, as the library measured it.

use crate::clock::Clock;
use nvtx_protocol::record::Stall;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Overhead {
    /// Two readings of the clock, which is the least that a range costs.
    pub least_range_ns: Option<u64>,
    /// The times that a thread waited for a chunk.
    pub stalls: u64,
    pub stalled_ns: u64,
    pub longest_stall_ns: u64,
    pub longest_stall_end_ns: u64,
}

impl Overhead {
    pub(super) fn of(clock: &Clock, reading_ticks: u32, stalls: &[Stall]) -> Self {
        let least_range_ns =
            (reading_ticks > 0).then(|| clock.length_ns(2 * u64::from(reading_ticks)));
        let one = |Stall { end, length }: &Stall| Self {
            least_range_ns,
            stalls: 1,
            stalled_ns: clock.length_ns(*length),
            longest_stall_ns: clock.length_ns(*length),
            longest_stall_end_ns: clock.ns(*end),
        };
        stalls.iter().map(one).fold(Self { least_range_ns, ..Self::default() }, Self::merged)
    }

    pub(super) fn merged(self, other: Self) -> Self {
        Self {
            least_range_ns: self.least_range_ns.into_iter().chain(other.least_range_ns).min(),
            stalls: self.stalls + other.stalls,
            stalled_ns: self.stalled_ns.saturating_add(other.stalled_ns),
            ..if other.longest_stall_ns > self.longest_stall_ns { other } else { self }
        }
    }
}

//! Turns a process's ticks into nanoseconds, by straight lines between its clock pairs.

use nvtx_protocol::record::ClockPair;

const SLOPE_BITS: u32 = 48;
/// Pairs closer than this, and than a quarter of the process's age, would only add noise.
const ENOUGH_NS_APART: u64 = 50_000_000;
/// Keeps sums and differences of times far from overflow, whatever a trace claims.
pub const LATEST_NS: u64 = 1 << 62;

/// One straight piece of the conversion. Its slope is fixed-point, with [`SLOPE_BITS`] fraction
/// bits.
#[derive(Clone, Copy, Default)]
pub struct Segment {
    first_tick: u64,
    /// How many ticks it is valid for. This is cut short where times would pass [`LATEST_NS`].
    ticks: u64,
    first_ns: u64,
    slope: u64,
}

impl Segment {
    #[inline(always)]
    fn ns_in(&self, ticks_in: u64) -> u128 {
        (u128::from(ticks_in) * u128::from(self.slope)) >> SLOPE_BITS
    }

    fn at(&self, ticks_in: u64) -> u64 {
        (u128::from(self.first_ns) + self.ns_in(ticks_in)).min(LATEST_NS.into()) as u64
    }
}

/// Follows a thread's time from event to event, for as long as one segment serves.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    segment: Segment,
    /// Since the segment's first.
    ticks_in: u64,
}

impl Stopwatch {
    pub fn ticks(&self) -> u64 {
        self.segment.first_tick.wrapping_add(self.ticks_in)
    }

    /// `None` if that is beyond its segment.
    #[inline(always)]
    pub fn after(self, elapsed: u64) -> Option<Self> {
        let ticks_in =
            self.ticks_in.checked_add(elapsed).filter(|sum| *sum < self.segment.ticks)?;
        Some(Self { ticks_in, ..self })
    }

    /// Only for one that [`Self::after`] gave.
    #[inline(always)]
    pub fn ns(&self) -> u64 {
        // Shifting first leaves the result in the product's high word.
        let product =
            u128::from(self.ticks_in << (64 - SLOPE_BITS)) * u128::from(self.segment.slope);
        self.segment.first_ns + (product >> 64) as u64
    }
}

pub struct Clock {
    segments: Vec<Segment>,
}

fn slope(from: ClockPair, to: ClockPair) -> Option<u64> {
    let slope =
        (u128::from(to.ns - from.ns) << SLOPE_BITS).checked_div((to.ticks - from.ticks).into())?;
    Some(slope.min(u64::MAX.into()) as u64)
}

impl Clock {
    /// `origin` is the process's first pair, and `origin_ns` its time in the trace.
    pub fn new(origin: ClockPair, origin_ns: u64, mut pairs: Vec<ClockPair>) -> Self {
        pairs.sort_unstable();
        let (mut kept, mut newest) = (vec![origin], origin);
        for pair in pairs {
            if pair.ticks > newest.ticks && pair.ns > newest.ns {
                newest = pair;
                let previous = kept[kept.len() - 1];
                if pair.ns - previous.ns >= ENOUGH_NS_APART.min((pair.ns - origin.ns) / 4) {
                    kept.push(pair);
                }
            }
        }
        let overall = slope(origin, newest).unwrap_or(1 << SLOPE_BITS);
        let segment = |(index, from): (usize, &ClockPair)| {
            let to = kept.get(index + 1);
            let first_ns = origin_ns.saturating_add(from.ns - origin.ns);
            let slope = to.and_then(|to| slope(*from, *to)).unwrap_or(overall);
            let room = u128::from(LATEST_NS.saturating_sub(first_ns)) << SLOPE_BITS;
            let covered = to.map_or(u64::MAX, |to| to.ticks) - from.ticks;
            let ticks = (room / u128::from(slope.max(1))).min(covered.into()) as u64;
            Segment { first_tick: from.ticks, ticks, first_ns, slope }
        };
        Self { segments: kept.iter().enumerate().map(segment).collect() }
    }

    /// Until this time, no later pair changes the conversion.
    pub fn settled_ns(&self) -> u64 {
        self.segments[self.segments.len() - 1].first_ns
    }

    pub fn ns(&self, ticks: u64) -> u64 {
        let segment = self.segment(ticks);
        segment.at(ticks.saturating_sub(segment.first_tick))
    }

    /// The length of a span, at the process's overall rate.
    pub fn length_ns(&self, ticks: u64) -> u64 {
        Segment { first_ns: 0, ..self.segment(u64::MAX) }.at(ticks)
    }

    pub fn stopwatch(&self, ticks: u64) -> Stopwatch {
        let segment = self.segment(ticks);
        // It is of no use before the first segment, nor where its shift would overflow.
        let usable =
            if ticks < segment.first_tick { 0 } else { segment.ticks.min(1 << SLOPE_BITS) };
        let ticks_in = ticks.wrapping_sub(segment.first_tick);
        Stopwatch { segment: Segment { ticks: usable, ..segment }, ticks_in }
    }

    /// Moves a stopwatch on by any number of ticks, and returns the time.
    #[inline(always)]
    pub fn advance(&self, watch: &mut Stopwatch, elapsed: u64) -> u64 {
        if let Some(later) = watch.after(elapsed) {
            *watch = later;
            return later.ns();
        }
        *watch = self.stopwatch(watch.ticks().saturating_add(elapsed));
        self.ns(watch.ticks())
    }

    /// `recent` remembers the last segment used, which nearly always serves again.
    #[inline(always)]
    pub fn ns_near(&self, ticks: u64, recent: &mut Segment) -> u64 {
        let ticks_in = ticks.wrapping_sub(recent.first_tick);
        if ticks_in < recent.ticks {
            return recent.first_ns + recent.ns_in(ticks_in) as u64;
        }
        *recent = self.segment(ticks);
        recent.at(ticks.saturating_sub(recent.first_tick))
    }

    /// The start and the end of what lasts `length` ticks. `recent` is as for [`Self::ns_near`].
    #[inline(always)]
    pub fn span_near(&self, start: u64, length: u64, recent: &mut Segment) -> (u64, u64) {
        let start_ns = self.ns_near(start, recent);
        (start_ns, self.ns_near(start.saturating_add(length), recent).max(start_ns))
    }

    #[cold]
    fn segment(&self, ticks: u64) -> Segment {
        self.segments
            [self.segments.partition_point(|segment| segment.first_tick <= ticks).max(1) - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_rate_is_followed_and_the_end_extrapolated() {
        let second = 1_000_000_000;
        let pairs = vec![
            ClockPair { ticks: 100 + 2 * second, ns: 7 + second },
            ClockPair { ticks: 100 + 6 * second, ns: 7 + 2 * second },
        ];
        let clock = Clock::new(ClockPair { ticks: 100, ns: 7 }, 50, pairs);
        assert_eq!(clock.ns(0), 50);
        assert_eq!(clock.ns(100 + second), 50 + second / 2);
        assert_eq!(clock.ns(100 + 4 * second), 50 + 3 * second / 2);
        assert!(clock.ns(100 + 9 * second).abs_diff(50 + 3 * second) <= 1);
    }

    #[test]
    fn a_week_in_a_nanosecond_still_counts() {
        let week = 7 * 86_400 * 1_000_000_000;
        let clock = Clock::new(
            ClockPair { ticks: 0, ns: 0 },
            0,
            vec![ClockPair { ticks: 2 * week, ns: week }],
        );
        assert_eq!(clock.ns(2 * week - 2), week - 1);
    }

    #[test]
    fn a_remembered_segment_gives_the_same_times_up_to_the_latest() {
        let clock = Clock::new(
            ClockPair { ticks: 10, ns: 0 },
            LATEST_NS - 400,
            vec![ClockPair { ticks: 60, ns: 150 }],
        );
        let mut recent = Segment::default();
        for ticks in (0..200).chain([u64::MAX, 30]) {
            assert_eq!(clock.ns_near(ticks, &mut recent), clock.ns(ticks));
        }
        let mut watch = clock.stopwatch(0);
        for elapsed in [1; 200].into_iter().chain([1 << 50, u64::MAX]) {
            let ticks = watch.ticks().saturating_add(elapsed);
            assert_eq!(
                (clock.advance(&mut watch, elapsed), watch.ticks()),
                (clock.ns(ticks), ticks)
            );
        }
        assert_eq!((clock.ns(143), clock.ns(144)), (LATEST_NS - 1, LATEST_NS));
    }

    #[test]
    fn pairs_that_go_backwards_are_ignored() {
        let clock = Clock::new(
            ClockPair { ticks: 0, ns: 500 },
            0,
            vec![ClockPair { ticks: 10, ns: 400 }, ClockPair { ticks: 100, ns: 600 }],
        );
        assert_eq!(clock.ns(50), 50);
    }
}

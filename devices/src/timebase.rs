//! Converts CUPTI's times to the monotonic clock.
//!
//! We never give CUPTI a clock. From 12.6 to 13.0 it then loses kernels' times, and each further
//! change of clock makes some kernels come back on the wrong one. So we follow whichever it has.

use std::collections::VecDeque;

/// A smaller difference between two comparisons of the clocks is the noise of reading them.
const NOISE_NS: u64 = 2000;
/// How many eras or comparisons are kept.
const MOST_KEPT: usize = 256;
/// Comparisons that are closer than this add nothing to what is known of a clock's rate.
const SPACING_NS: u64 = 50_000_000;
/// CUPTI derives the GPU's times from another clock, so they may be a little off. A time that lies
/// further than this outside the tracing is on another clock, or is garbage.
const TOLERANCE_NS: u64 = 1_000_000_000;

/// The two clocks at one instant.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub theirs: u64,
    pub ours: u64,
}

/// A time in which the two clocks kept their distance.
#[derive(Clone, Copy)]
struct Era {
    /// CUPTI's clock, less ours.
    offset_ns: u64,
    /// On our clock, the widest span in which the offset may have held.
    from_ns: u64,
    until_ns: u64,
}

#[derive(Clone)]
enum History {
    /// CUPTI's own clock is the time of day. It runs beside ours, but may be stepped at any time.
    Stepped(VecDeque<Era>),
    /// A clock that another client gave to CUPTI may have any rate, as the CPU's counter does.
    Scaled(VecDeque<Comparison>),
}

#[derive(Clone)]
pub struct Timebase {
    history: History,
    /// On our clock, the first and the latest comparison.
    span_ns: Option<(u64, u64)>,
}

impl Timebase {
    pub fn of_own_clock() -> Self {
        Self { history: History::Stepped(VecDeque::new()), span_ns: None }
    }

    pub fn of_foreign_clock() -> Self {
        Self { history: History::Scaled(VecDeque::new()), span_ns: None }
    }

    /// Call it before CUPTI times anything, and again before converting what it has timed.
    pub fn compare(&mut self, now: Comparison) {
        let (first_ns, latest_ns) = self.span_ns.unwrap_or((now.ours, now.ours));
        self.span_ns = Some((first_ns, now.ours));
        match &mut self.history {
            History::Stepped(eras) => add_to_eras(eras, now, latest_ns),
            History::Scaled(comparisons) => add_to_comparisons(comparisons, now),
        }
    }

    /// A start and an end on our clock. `None` if CUPTI gave none, or none that can be true.
    pub fn convert(&self, start: u64, end: u64) -> Option<(u64, u64)> {
        let length = end.checked_sub(start).filter(|_| start != 0)?;
        let (start_ns, end_ns) = match &self.history {
            History::Stepped(eras) => {
                let start_ns = by_nearest_era(eras, start)?;
                (start_ns, start_ns.checked_add(length)?)
            }
            History::Scaled(known) => (interpolated(known, start)?, interpolated(known, end)?),
        };
        let (first_ns, latest_ns) = self.span_ns?;
        let is_possible = first_ns.saturating_sub(TOLERANCE_NS) <= start_ns
            && start_ns <= end_ns
            && end_ns <= latest_ns + TOLERANCE_NS;
        is_possible.then_some((start_ns, end_ns))
    }
}

fn add_to_eras(eras: &mut VecDeque<Era>, now: Comparison, previous_ns: u64) {
    let offset_ns = now.theirs.wrapping_sub(now.ours);
    if let Some(last) = eras.back_mut() {
        last.until_ns = now.ours;
        if (last.offset_ns.wrapping_sub(offset_ns) as i64).unsigned_abs() < NOISE_NS {
            return;
        }
    }
    eras.drain(..eras.len().saturating_sub(MOST_KEPT));
    eras.push_back(Era { offset_ns, from_ns: previous_ns, until_ns: now.ours });
}

/// It takes the newest era in which the time fits, or else the one that it misses by least.
fn by_nearest_era(eras: &VecDeque<Era>, theirs: u64) -> Option<u64> {
    let mut nearest = None;
    for era in eras.iter().rev() {
        let ours = theirs.wrapping_sub(era.offset_ns);
        let miss = era.from_ns.saturating_sub(ours).max(ours.saturating_sub(era.until_ns));
        if miss == 0 {
            return Some(ours);
        }
        if nearest.is_none_or(|(least, _)| miss < least) {
            nearest = Some((miss, ours));
        }
    }
    nearest.map(|(_, ours)| ours)
}

fn add_to_comparisons(known: &mut VecDeque<Comparison>, now: Comparison) {
    let count = known.len();
    if count >= 2 && known[count - 1].ours - known[count - 2].ours < SPACING_NS {
        known.pop_back();
    }
    // The first stays, for the start of a kernel that outlasts all the others.
    if known.len() >= MOST_KEPT {
        known.remove(1);
    }
    known.push_back(now);
}

/// On the line through the two comparisons around that time, or else through the first and the last.
fn interpolated(known: &VecDeque<Comparison>, theirs: u64) -> Option<u64> {
    let mut neighbours = known.iter().rev().skip(1).zip(known.iter().rev());
    let around = neighbours.find(|(from, to)| (from.theirs..to.theirs).contains(&theirs));
    let (from, to) = around.or(known.front().zip(known.back()))?;
    let their_length = to.theirs.checked_sub(from.theirs).filter(|length| *length > 0)?;
    let ns_per_tick = (to.ours - from.ours) as f64 / their_length as f64;
    let ticks = theirs.wrapping_sub(from.theirs) as i64;
    from.ours.checked_add_signed((ticks as f64 * ns_per_tick).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::{Comparison, Timebase};

    const DAY: u64 = 1 << 60;
    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn times_from_before_and_after_a_step_both_convert() {
        for stepped in [DAY + 3600 * SECOND, DAY - 3600 * SECOND] {
            let mut timebase = Timebase::of_own_clock();
            for (offset, ours) in [(DAY, 100_000), (DAY + 7, 200_000), (stepped, 300_000)] {
                timebase.compare(Comparison { theirs: offset + ours, ours });
            }
            for (offset, ours) in [(DAY, 150_000), (DAY, 240_000), (stepped, 260_000)] {
                let start = offset + ours;
                assert_eq!(timebase.convert(start, start + 9), Some((ours, ours + 9)));
            }
        }
    }

    #[test]
    fn a_clock_of_any_rate_converts_and_times_outside_the_tracing_do_not() {
        for (mut timebase, rate) in
            [(Timebase::of_own_clock(), 1), (Timebase::of_foreign_clock(), 3)]
        {
            let theirs = |ours: u64| DAY + rate * ours;
            for ours in (100 * SECOND..=200 * SECOND).step_by(10_000_000) {
                timebase.compare(Comparison { theirs: theirs(ours), ours });
            }
            let convert = |start, end| timebase.convert(theirs(start), theirs(end));
            for (start, end) in [(101 * SECOND, 199 * SECOND), (200 * SECOND - 5, 200 * SECOND + 5)]
            {
                assert_eq!(convert(start, end), Some((start, end)));
            }
            assert_eq!(convert(90 * SECOND, 150 * SECOND), None);
            assert_eq!(convert(150 * SECOND, 210 * SECOND), None);
            for garbage in [0, 1, 150 * SECOND, 2 * DAY, u64::MAX] {
                assert_eq!(timebase.convert(garbage, garbage), None);
            }
        }
    }
}

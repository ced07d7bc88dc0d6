//! Tells the rises of a curve that are a leak's from those that are given back.

use super::device::Reading;
use super::growth::{Growth, kept};
use crate::job::Span;
use itertools::Itertools;

/// A climb that is more than so many times what is kept of it is mostly something else's.
const LARGEST_OVERSHOOT: u64 = 2;
/// A climb is as large as the leak of one step if it differs by less than this share.
const ALIKE: f64 = 0.4;
/// Memory must rise so many times as often in a range or a line as outside it.
pub const CONTRAST: f64 = 3.0;

/// Bytes that were taken after the start of a span, and by its end.
#[derive(Clone, Copy)]
pub struct Rise {
    pub span: Span,
    pub bytes: u64,
    /// The part that is never given back.
    kept_bytes: u64,
}

/// `before` gives the time after which a reading's change came about.
pub fn rises_of(readings: &[Reading], before: impl Fn(u64) -> u64) -> Vec<Rise> {
    let kept = kept(readings.iter().map(|(_, bytes)| *bytes).collect());
    let rise = |index: usize| {
        let (ns, bytes) = readings[index];
        let (earlier_ns, earlier_bytes) = readings[index - 1];
        let bytes = bytes.checked_sub(earlier_bytes).filter(|bytes| *bytes > 0)?;
        let span = (before(ns).max(earlier_ns), ns);
        Some(Rise { span, bytes, kept_bytes: kept[index] - kept[index - 1] })
    };
    (1..readings.len()).filter_map(rise).collect()
}

pub fn sum(rises: &[Rise]) -> u64 {
    rises.iter().map(|rise| rise.bytes).fold(0, u64::saturating_add)
}

pub fn kept_sum(rises: &[Rise]) -> u64 {
    rises.iter().map(|rise| rise.kept_bytes).sum()
}

fn kept_part(rise: &Rise) -> Rise {
    Rise { bytes: rise.kept_bytes, ..*rise }
}

/// The rises that are the leak's, and whether larger ones mask it. A climb is rises that follow each other.
pub fn of_leak(rises: &[Rise], growth: &Growth) -> (Vec<Rise>, bool) {
    let climbs = || rises.chunk_by(|early, late| early.span.1 == late.span.0);
    let rounds =
        growth.bytes_per_step.map_or(climbs().count() as f64, |each| kept_sum(rises) as f64 / each);
    // A tick seldom sees a step's true low, so a climb no larger than what comes and goes may only seem to stay.
    let churn = (sum(rises) - kept_sum(rises)) as f64 / rounds.max(1.0);
    let stays = |climb: &&[Rise]| {
        sum(climb) <= LARGEST_OVERSHOOT * kept_sum(climb) && kept_sum(climb) as f64 > churn
    };
    let is_alike = |climb: &&[Rise]| {
        growth.bytes_per_step.is_some_and(|each| (sum(climb) as f64 / each - 1.0).abs() < ALIKE)
    };
    let staying = climbs().filter(stays).flatten().map(kept_part).collect_vec();
    let alike = climbs().filter(is_alike).flatten().copied().collect_vec();
    let is_all =
        |chosen: &Vec<Rise>| (kept_sum(rises) / 2..=2 * kept_sum(rises)).contains(&sum(chosen));
    let clear = [staying, alike].into_iter().find(is_all);
    let is_masked = clear.is_none();
    let mut chosen = clear.unwrap_or_else(|| rises.iter().map(kept_part).collect());
    chosen.retain(|rise| rise.bytes > 0);
    (chosen, is_masked)
}

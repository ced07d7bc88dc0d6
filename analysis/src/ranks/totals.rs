//! Compares ranks by their totals, where they have no steps in common.

use crate::stats::median;

/// A straggler is this much of a typical rank's time behind.
const LEAST_SHARE: f64 = 0.05;
/// A straggler is also this many robust standard deviations behind, if there are enough ranks to
/// estimate one.
const LEAST_DEVIATIONS: f64 = 4.0;
const ENOUGH_RANKS: usize = 8;
/// The median absolute deviation, times this, estimates the standard deviation.
const MAD_TO_DEVIATION: f64 = 1.48;
/// The ends of a barrier lie this many times closer together than its starts.
const BARRIER_NARROWING: f64 = 4.0;

fn spread(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
}

/// Whether ranks enter a range at different times and leave it together. Each gives the means of
/// its starts and of its ends.
pub fn ends_together(means: &[(f64, f64)]) -> bool {
    let starts = spread(means.iter().map(|(start, _)| *start));
    let ends = spread(means.iter().map(|(_, end)| *end));
    means.len() > 1 && ends < starts / BARRIER_NARROWING
}

pub struct RankTimes {
    pub work_ns: f64,
    pub wait_ns: f64,
}

/// For each rank: how far it is behind the median, and whether that makes it a straggler.
pub fn delays(times: &[RankTimes]) -> Vec<(f64, bool)> {
    let work = median(times.iter().map(|time| time.work_ns)).unwrap_or(0.0);
    let wait = median(times.iter().map(|time| time.wait_ns)).unwrap_or(0.0);
    // Use the larger of extra work and missing wait: the delay may lie in no range, and a job may
    // have no range for its waiting.
    let delay = |time: &RankTimes| {
        let extra_work = time.work_ns - work;
        let missing_wait = wait - time.wait_ns;
        if missing_wait > extra_work.abs() { missing_wait } else { extra_work }
    };
    let delays: Vec<f64> = times.iter().map(delay).collect();
    let mad = median(delays.iter().map(|delay| delay.abs())).unwrap_or(0.0);
    let deviation = if times.len() >= ENOUGH_RANKS { mad * MAD_TO_DEVIATION } else { 0.0 };
    let least = (LEAST_SHARE * (work + wait)).max(LEAST_DEVIATIONS * deviation);
    delays.into_iter().map(|delay| (delay, delay > least)).collect()
}

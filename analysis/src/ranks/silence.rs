//! How long a rank may make no call before it counts as silent.

/// A rank is silent once it has made no call for this many steps, and at least this long.
const SILENT_STEPS: f64 = 3.0;
const LEAST_SILENCE_NS: u64 = 1_000_000_000;
/// Where the length of a step is not known.
const SILENCE_WITHOUT_STEPS_NS: f64 = 5e9;
/// Ranks fall silent one after another. Once one has, the others need only this part of the time.
pub const QUIET_PARTS: u64 = 2;
/// A rank that made a call within this time is never silent.
pub const LEAST_QUIET_NS: u64 = LEAST_SILENCE_NS / QUIET_PARTS;

/// How long a rank may be silent, in a job whose steps take that long.
pub fn silence_ns(cycle_ns: Option<f64>, delay_ns: f64) -> f64 {
    let by_steps = cycle_ns.map_or(SILENCE_WITHOUT_STEPS_NS, |ns| SILENT_STEPS * ns);
    by_steps.max(LEAST_SILENCE_NS as f64).max(delay_ns)
}

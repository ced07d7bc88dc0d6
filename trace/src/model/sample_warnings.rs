//! Warnings of what the samplers did not see.

use crate::index::SampleIndex;
use crate::warning::{Code, Warning};

const PERF_REFUSED: &str = "perf events were refused; --cap-add=PERFMON or sysctl \
    kernel.perf_event_paranoid=2 allows them";
const PERF_RAN_OUT: &str = "their threads got no perf event; raise ulimit -l and ulimit -n";

/// The sampler's counts run from its start, so a part of a trace has more than its own.
const NOT_OF_THE_CUT: &str = "since the recording began, not only in this cut";

/// Such as `12.5% of all`.
fn share(lost: u64, taken: u64) -> String {
    let percent = 100.0 * lost as f64 / (lost as f64 + taken as f64);
    if percent < 0.1 { "under 0.1% of all".into() } else { format!("{percent:.1}% of all") }
}

pub fn sample_warnings(samples: &SampleIndex, is_cut_out: bool) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for one in samples.samplers.values() {
        let cost = &one.cost;
        let cause = if one.sampler.method == "proc" { PERF_REFUSED } else { PERF_RAN_OUT };
        let cause = if is_cut_out { format!("{NOT_OF_THE_CUT}; {cause}") } else { cause.into() };
        let mut extent =
            if is_cut_out { NOT_OF_THE_CUT.into() } else { share(cost.lost_ticks, one.tick_count) };
        if one.uncovered_ns > 0 {
            extent += &format!("; {:.3} s are in no sample", one.uncovered_ns as f64 / 1e9);
        }
        warnings.extend([
            Warning::new(Code::MissedSamples, extent, cost.lost_ticks),
            Warning::new(Code::NativeFramesMissing, cause, cost.unprobed_samples),
            Warning::new(Code::ProcessesNotSampled, "", cost.refused_processes),
            Warning::new(Code::SamplerCutShort, "", cost.early_ends),
        ]);
    }
    warnings.retain(|warning| warning.count > 0);
    warnings
}

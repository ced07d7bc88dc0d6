//! Warnings of what the samplers did not see.

use crate::index::SampleIndex;
use crate::warning::{Code, Warning};

const PERF_REFUSED: &str = "perf events were refused; --cap-add=PERFMON or sysctl \
    kernel.perf_event_paranoid=2 allows them";
const PERF_RAN_OUT: &str = "their threads got no perf event; raise ulimit -l and ulimit -n";

/// Such as `12.5% of all; 0.250 s are in no sample`.
fn extent(lost: u64, taken: u64, uncovered_ns: u64) -> String {
    let percent = 100.0 * lost as f64 / (lost as f64 + taken as f64);
    let share = if percent < 0.1 { "under 0.1%".into() } else { format!("{percent:.1}%") };
    match uncovered_ns {
        0 => format!("{share} of all"),
        ns => format!("{share} of all; {:.3} s are in no sample", ns as f64 / 1e9),
    }
}

pub fn sample_warnings(samples: &SampleIndex) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for one in samples.samplers.values() {
        let cost = &one.cost;
        let cause = if one.sampler.method == "proc" { PERF_REFUSED } else { PERF_RAN_OUT };
        let extent = extent(cost.lost_ticks, one.tick_count, one.uncovered_ns);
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

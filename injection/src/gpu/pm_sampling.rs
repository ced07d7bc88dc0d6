//! Writes the samples of the devices' hardware counters into the trace.

use super::ticks::Ticks;
use super::warning::warn_unavailable;
use crate::config;
use crate::process::Process;
use crate::thread_state::with_recorder;
use nvtx_devices::{Gpu, Metric, MetricsError, PmRequest};
use nvtx_protocol::gpu::{PmSample, PmSamples};
use nvtx_protocol::measured;
use nvtx_protocol::record::Record;

const USUAL_INTERVAL_NS: u64 = 1_000_000;
const MISSING: &str = "the GPUs' counters are not sampled";

/// `None` if none is asked for, or can be met.
pub fn request() -> Option<PmRequest> {
    let settings = config::settings();
    let names = settings.pm_sampling.clone()?;
    if settings.measures_gpu() {
        warn_unavailable(MISSING, &MetricsError::PmBesideMetrics);
        return None;
    }
    Some(PmRequest { names, interval_ns: settings.pm_interval_ns.unwrap_or(USUAL_INTERVAL_NS) })
}

/// Writes what has been sampled. If `goes_on`, the devices that the process uses are sampled further.
/// False if that has failed for good.
pub fn poll(process: &Process, gpu: &Gpu, request: &PmRequest, goes_on: bool) -> bool {
    let in_use = nvtx_devices::driver().ok().filter(|_| goes_on).into_iter().flat_map(|driver| {
        (0..driver.device_count().unwrap_or(0)).filter(|device| driver.is_in_use(*device))
    });
    let devices: Vec<_> = in_use.map(|device| device as u32).collect();
    let outcome = gpu.sample(request, &devices, &mut |device, metrics, samples| {
        let (ticks, named) =
            (Ticks::of(process), |Metric { name, unit }| measured::Metric { name, unit });
        let names_bytes: usize = metrics.iter().map(|metric| metric.name.len() + 32).sum();
        let fitting =
            process.limits.payload_bytes.saturating_sub(names_bytes) / (24 + 5 * metrics.len());
        for some in samples.chunks(fitting.clamp(1, 256)) {
            let samples = some.iter().map(|sample| {
                let (start, length) = ticks.span(sample.times);
                PmSample {
                    start,
                    length,
                    values: sample.values.iter().map(|value| *value as f32).collect(),
                }
            });
            let metrics = metrics.iter().cloned().map(named).collect();
            let record =
                Record::PmSamples(PmSamples { device, metrics, samples: samples.collect() });
            with_recorder((), |recorder| recorder.write_aux_event(0, &[], |_| record));
        }
    });
    outcome.inspect_err(|error| warn_unavailable(MISSING, error)).is_ok()
}

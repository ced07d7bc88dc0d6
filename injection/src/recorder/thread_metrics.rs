//! One thread's state for measuring ranges.

use crate::measuring::{ProcessMetrics, RangeMatcher};
use crate::os;
use nvtx_devices::cpu::{self, Counters};
use nvtx_devices::{GpuMeasurement, KernelValues, Metric, MetricValues, MetricsError};
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::measured::{self, Measured, Method};
use nvtx_protocol::record::Record;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct ThreadMetrics {
    pub shared: &'static ProcessMetrics,
    pub matcher: RangeMatcher,
    counters: Option<Counters>,
    /// The GPU metrics that the last `metrics` record named, and that record, encoded.
    described: Option<(Arc<[Metric]>, Vec<u8>)>,
    /// Not yet reported.
    pub errors: Vec<MetricsError>,
}

impl ThreadMetrics {
    pub fn new(shared: &'static ProcessMetrics) -> Self {
        let matcher = RangeMatcher::new(shared.settings);
        Self { shared, matcher, counters: None, described: None, errors: Vec::new() }
    }

    /// Opens the CPU's counters on first use.
    pub fn counters(&mut self) -> (&mut Counters, &mut Vec<MetricsError>) {
        let errors = &mut self.errors;
        let open = || Counters::open(&self.shared.set.cpu, &mut |error| errors.push(error.clone()));
        (self.counters.get_or_insert_with(open), errors)
    }

    /// Ends a GPU measurement and adds its values to `measured`. Returns the metrics that they
    /// belong to.
    pub fn finish_on_gpu(
        &mut self,
        begun: Result<GpuMeasurement, MetricsError>,
        measured: &mut Measured,
    ) -> Option<Arc<[Metric]>> {
        let ended = begun.and_then(|measurement| {
            os::with_signals_blocked(|| measurement.end()).unwrap_or(Err(MetricsError::Dropped))
        });
        match ended {
            Ok(MetricValues { metrics, values, method, waited, kernels }) => {
                add_kernels(kernels, measured);
                measured.values.extend(values);
                (measured.method, measured.waited_ns) = (
                    Some(Variant::Known(method_for_trace(method))),
                    Some(waited.as_nanos() as u64),
                );
                return Some(metrics);
            }
            Err(MetricsError::Waiting) => measured.method = Some(Variant::Known(Method::Waiting)),
            Err(error) => self.errors.push(error),
        }
        let metrics = self.shared.set.gpu.as_ref()?.metrics();
        measured.values.extend(metrics.iter().map(|_| None));
        Some(metrics)
    }

    /// The encoded `metrics` record, which names a range's values, and whether it differs from the
    /// last.
    pub fn description(&mut self, of_gpu: Arc<[Metric]>) -> (&[u8], bool) {
        let is_new = self.described.take_if(|(described, _)| *described != of_gpu).is_some();
        let describe = || {
            let all = self
                .shared
                .set
                .cpu
                .iter()
                .map(|name| cpu::metric(name))
                .chain(of_gpu.iter().cloned());
            let record = Record::Metrics(
                all.map(|Metric { name, unit }| measured::Metric { name, unit }).collect(),
            );
            (of_gpu.clone(), record.encoded())
        };
        (&self.described.get_or_insert_with(describe).1, is_new)
    }
}

fn add_kernels(kernels: Vec<KernelValues>, measured: &mut Measured) {
    let mut numbers = BTreeMap::new();
    for KernelValues { name, duration_ns, values } in kernels {
        let name = *numbers.entry(name).or_insert_with_key(|name| {
            measured.kernel_names.push(name.as_deref().unwrap_or("(a graph's kernel)").into());
            measured.kernel_names.len() as u32 - 1
        });
        measured.kernels.push(measured::KernelValues { name, duration_ns, values });
    }
}

fn method_for_trace(method: nvtx_devices::Method) -> Method {
    match method {
        nvtx_devices::Method::OnePass => Method::OnePass,
        nvtx_devices::Method::KernelReplay { kernels } => Method::KernelReplay { kernels },
        nvtx_devices::Method::Spread { series, pass, passes } => {
            Method::Spread { series, pass: pass as u32, passes: passes as u32 }
        }
    }
}

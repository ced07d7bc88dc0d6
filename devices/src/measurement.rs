//! A measurement that a program starts and stops itself, through the C or Python API.

use crate::cpu::{self, Counters, StartCounts};
use crate::{Gpu, GpuMeasurement, Method, Metric, MetricSet, MetricsError, Replay};
use std::path::Path;

/// Under way from [`Self::start`] to [`Self::stop`].
pub struct Measurement {
    names: Vec<String>,
    cpu_names: Vec<String>,
    counters: Counters,
    start: StartCounts,
    measurement: Option<GpuMeasurement>,
    errors: Vec<MetricsError>,
}

fn add_once(errors: &mut Vec<MetricsError>, error: &MetricsError) {
    if !errors.contains(error) {
        errors.push(error.clone());
    }
}

impl Measurement {
    pub fn start(
        names: Vec<String>,
        device: Option<i32>,
        replay: Replay,
        cupti: Option<&Path>,
    ) -> Self {
        let mut errors = Vec::new();
        let report = &mut |error: &MetricsError| add_once(&mut errors, error);
        let (presets, single): (Vec<_>, Vec<_>) = names
            .iter()
            .cloned()
            .partition(|name| crate::preset_names().any(|preset| preset == name));
        presets.into_iter().for_each(|name| report(&MetricsError::Preset(name)));
        let set = MetricSet::new(&single, replay, cupti);
        let mut counters = Counters::open(&set.cpu, report);
        let measurement = set.gpu.and_then(|request| {
            let begun = Gpu::of_device(cupti, device)
                .and_then(|(gpu, context)| gpu.begin(context, &request, 0, report));
            begun.inspect_err(&mut *report).ok()
        });
        Self { start: counters.start(), names, cpu_names: set.cpu, counters, measurement, errors }
    }

    /// A value for each name, and the errors that explain any that are missing.
    pub fn stop(mut self) -> (Vec<Option<f64>>, Vec<MetricsError>) {
        let report = &mut |error: &MetricsError| add_once(&mut self.errors, error);
        let of_cpu = self.counters.since(&self.start, report);
        let mut found: Vec<(Metric, Option<f64>)> =
            self.cpu_names.iter().map(|name| cpu::metric(name)).zip(of_cpu).collect();
        if let Some(Ok(reading)) =
            self.measurement.map(|measurement| measurement.end().inspect_err(&mut *report))
        {
            match reading.method {
                Method::Spread { pass, passes, .. } if pass < passes => {
                    report(&MetricsError::MorePasses { pass, passes })
                }
                _ => found.extend(reading.metrics.iter().cloned().zip(reading.values)),
            }
        }
        let value = |name: &String| found.iter().find(|(metric, _)| metric.name == *name)?.1;
        (self.names.iter().map(value).collect(), self.errors)
    }
}

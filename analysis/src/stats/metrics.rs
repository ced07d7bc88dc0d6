//! Statistics of the metrics of many instances of a range.

use super::metric_values::MetricKind::{Count, Derived, Time};
use super::metric_values::{MetricKind, MetricValue, kernel_values, metric_values};
use nvtx_trace::model::{Measurement, Method, Range};
use nvtx_trace::protocol::measured::{CPU_PREFIX, PRESETS};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct MetricAccumulator {
    /// In the order first seen.
    tallies: Vec<MetricTally>,
    methods: BTreeMap<&'static str, u64>,
    measuring_ns: u64,
    /// By the kernel's name: the sum of its durations, and its own values.
    kernels: BTreeMap<Arc<str>, (f64, MetricAccumulator)>,
}

/// One metric's values, from each instance that had one.
#[derive(Default)]
struct MetricTally {
    name: String,
    unit: String,
    kind: MetricKind,
    values: Vec<f64>,
    /// The sum of the counting times of `values`, or of their divisors.
    weight: f64,
    /// For a derived metric, the sum of each value times its divisor.
    dividends: f64,
    missing: u64,
}

#[derive(Clone, Serialize)]
pub struct MetricSummary {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub is_derived: bool,
    pub unit: String,
    pub count: u64,
    /// Instances that should have had a value.
    pub missing: u64,
    pub total: Option<f64>,
    /// For a derived metric, the quotient of the totals.
    pub mean: Option<f64>,
    pub median: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub per_second: Option<f64>,
}

#[derive(Clone)]
pub struct Metrics {
    pub summaries: Vec<MetricSummary>,
    /// How many instances had each method.
    pub methods: BTreeMap<&'static str, u64>,
    pub measuring_ns: u64,
    /// The kernels that were measured one by one, the longest total first.
    pub kernels: Vec<KernelMetrics>,
}

#[derive(Clone)]
pub struct KernelMetrics {
    pub name: Arc<str>,
    pub count: u64,
    pub total_ns: f64,
    pub metrics: Metrics,
}

impl Metrics {
    pub fn mean(&self, name: &str) -> Option<f64> {
        self.summaries.iter().find(|metric| metric.name == name)?.mean
    }
}

impl MetricTally {
    fn summary(mut self) -> MetricSummary {
        self.values.sort_unstable_by(f64::total_cmp);
        let values = &self.values;
        let count = values.len();
        let sum = (count > 0).then(|| values.iter().sum::<f64>());
        MetricSummary {
            is_derived: matches!(self.kind, Derived(_)),
            count: count as u64,
            missing: self.missing,
            total: sum.filter(|_| matches!(self.kind, Count(_) | Time)),
            mean: match self.kind {
                Derived(_) => sum.map(|_| self.dividends / self.weight),
                _ => sum.map(|sum| sum / count as f64),
            },
            median: sum.map(|_| values[(count - 1) / 2].midpoint(values[count / 2])),
            min: values.first().copied(),
            max: values.last().copied(),
            per_second: match self.kind {
                Count(_) if self.weight >= 1.0 => sum.map(|sum| sum * 1e9 / self.weight),
                _ => None,
            },
            name: self.name,
            unit: self.unit,
        }
    }
}

impl MetricAccumulator {
    fn tally_of(&mut self, name: &str, unit: &str, kind: MetricKind) -> &mut MetricTally {
        let known = self.tallies.iter().position(|tally| tally.name == name);
        let place = known.unwrap_or(self.tallies.len());
        if known.is_none() {
            self.tallies.push(MetricTally { name: name.into(), kind, ..MetricTally::default() });
        }
        let tally = &mut self.tallies[place];
        // Instances from before the GPU's chip was identified have no unit. Take the first given.
        if tally.unit.is_empty() && !unit.is_empty() && tally.values.is_empty() {
            tally.unit = unit.into();
            tally.kind = kind;
        }
        tally
    }

    pub fn add(&mut self, measurement: &Measurement, range: &Range, busy_ns: Option<u64>) {
        self.measuring_ns = self.measuring_ns.saturating_add(measurement.overhead_ns(range));
        self.add_values(measurement.method, metric_values(measurement, range, busy_ns));
        for kernel in &measurement.kernels {
            let (total_ns, of_kernel) = self.kernels.entry(kernel.name.clone()).or_default();
            *total_ns += kernel.duration_ns.unwrap_or(0.0);
            of_kernel.add_values(measurement.method, kernel_values(kernel));
        }
    }

    fn add_values(&mut self, method: Method, values: Vec<MetricValue>) {
        *self.methods.entry(method.name()).or_default() += 1;
        // An incomplete series has a warning of its own.
        let is_excused = method.defers() || matches!(method, Method::Incomplete { .. });
        for metric in values {
            let tally = self.tally_of(metric.name, metric.unit, metric.kind);
            let Some(value) = metric.value else {
                tally.missing += u64::from(!is_excused || metric.name.starts_with(CPU_PREFIX));
                continue;
            };
            tally.values.push(value);
            if let Count(weight) | Derived(weight) = metric.kind {
                tally.weight += weight;
            }
            if let Derived(divisor) = metric.kind {
                tally.dividends += value * divisor;
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (method, count) in other.methods {
            *self.methods.entry(method).or_default() += count;
        }
        self.measuring_ns = self.measuring_ns.saturating_add(other.measuring_ns);
        for (name, (their_ns, theirs)) in other.kernels {
            let (total_ns, ours) = self.kernels.entry(name).or_default();
            *total_ns += their_ns;
            ours.merge(theirs);
        }
        for theirs in other.tallies {
            let ours = self.tally_of(&theirs.name, &theirs.unit, theirs.kind);
            ours.weight += theirs.weight;
            ours.values.extend(theirs.values);
            ours.dividends += theirs.dividends;
            ours.missing += theirs.missing;
        }
    }

    pub fn summary(self) -> Metrics {
        let mut summaries: Vec<_> = self.tallies.into_iter().map(MetricTally::summary).collect();
        // A preset keeps its own name on instances from before its members were known.
        if summaries.iter().any(|metric| metric.name.contains("__") && !metric.unit.is_empty()) {
            summaries.retain(|metric| !PRESETS.contains(&metric.name.as_str()));
        }
        summaries.sort_by_key(|summary| summary.is_derived);
        let kernel = |(name, (total_ns, of_kernel)): (_, (_, Self))| KernelMetrics {
            name,
            count: of_kernel.methods.values().sum(),
            total_ns,
            metrics: of_kernel.summary(),
        };
        let mut kernels: Vec<_> = self.kernels.into_iter().map(kernel).collect();
        kernels.sort_by(|a, b| b.total_ns.total_cmp(&a.total_ns));
        Metrics { summaries, methods: self.methods, measuring_ns: self.measuring_ns, kernels }
    }
}

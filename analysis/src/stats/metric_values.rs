//! The metric values of one measured range, and those derived from them.

use super::arithmetic::Arithmetic;
use nvtx_trace::model::{MeasuredKernel, Measurement, Range};
use nvtx_trace::protocol::measured::{CPU_PREFIX, GPU_TIME};

pub const FLOP_RATE: &str = "floating-point rate";
pub const INTENSITY: &str = "arithmetic intensity";

pub struct MetricValue<'a> {
    pub name: &'a str,
    pub unit: &'a str,
    pub value: Option<f64>,
    pub kind: MetricKind,
}

/// How a metric combines over instances.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum MetricKind {
    /// A count that adds up over instances. It was counted over this many nanoseconds.
    Count(f64),
    /// A time. It adds up, and a rate of it would mean nothing.
    Time,
    /// A rate, a share or an extreme, which does not add up.
    #[default]
    Level,
    /// A quotient of measured values, with its divisor.
    Derived(f64),
}

impl MetricValue<'_> {
    pub fn per_second(&self) -> Option<f64> {
        let MetricKind::Count(ns @ 1.0..) = self.kind else { return None };
        Some(self.value? * 1e9 / ns)
    }
}

/// A range's measured values in their order, and then what can be derived. `busy_ns` is the time of
/// the work that it launched, if that was traced.
pub fn metric_values<'a>(
    measurement: &'a Measurement,
    range: &Range,
    busy_ns: Option<u64>,
) -> Vec<MetricValue<'a>> {
    let host_ns = range.duration_ns() as f64;
    // A range often ends long before the work that it launched.
    let span_ns = measurement.value(GPU_TIME).unwrap_or(host_ns + measurement.waited_ns as f64);
    // The counters run on while the GPU waits for the host, and that would dilute a rate.
    let gpu_ns = busy_ns.filter(|ns| *ns > 0).map_or(span_ns, |ns| span_ns.min(ns as f64));
    values_over(measurement, host_ns, gpu_ns)
}

pub fn kernel_values(kernel: &MeasuredKernel) -> Vec<MetricValue<'_>> {
    values_over(&kernel.measurement, 0.0, kernel.duration_ns.unwrap_or(0.0))
}

fn values_over(measurement: &Measurement, host_ns: f64, gpu_ns: f64) -> Vec<MetricValue<'_>> {
    let value = |name: &str| measurement.value(name);
    let measured = measurement.values().map(|(metric, value)| {
        let name = metric.name.as_str();
        let is_cpus = name.starts_with(CPU_PREFIX);
        let kind = match is_cpus || name.ends_with(".sum") {
            true if metric.unit.ends_with("second") => MetricKind::Time,
            true => MetricKind::Count(if is_cpus { host_ns } else { gpu_ns }),
            false => MetricKind::Level,
        };
        MetricValue { name, unit: &metric.unit, value, kind }
    });
    let operations = measurement.values().filter_map(|(metric, count)| {
        let (_, operations) = Arithmetic::counted_by(&metric.name)?;
        Some(count? * operations)
    });
    let flop = operations.reduce(|a, b| a + b);
    let quotient = |name, unit, dividend: Option<f64>, divisor: Option<f64>| {
        let divisor = divisor.filter(|divisor| *divisor > 0.0)?;
        let value = Some(dividend? / divisor);
        Some(MetricValue { name, unit, value, kind: MetricKind::Derived(divisor) })
    };
    // The thread's clock is read inside the range, but ticks apart from the trace's.
    let busy = value("cpu:time").map(|ns| 100.0 * ns.min(host_ns));
    let derived = [
        quotient("CPU busy", "percent", busy, Some(host_ns)),
        quotient("instructions per cycle", "", value("cpu:instructions"), value("cpu:cycles")),
        quotient(FLOP_RATE, "flop/second", flop.map(|flop| flop * 1e9), Some(gpu_ns)),
        quotient(INTENSITY, "flop/byte", flop, value("dram__bytes.sum")),
    ];
    measured.chain(derived.into_iter().flatten()).collect()
}

//! Places measured ranges and kernels under the limits of the GPU's memory and arithmetic.
//!
//! ```text
//! flop/s |      ,-------  a roof: the peak of one kind of arithmetic
//!        |    /    o
//!        |  /  <- the memory's peak bandwidth
//!        +--------------  flop/byte
//! ```

use super::arithmetic::{Arithmetic, FP32};
use super::metric_values::{FLOP_RATE, INTENSITY};
use super::metrics::Metrics;
use super::row::Row;
use crate::keyed::Keyed;
use serde::Serialize;
use std::sync::Arc;

const PEAK_BYTES: &str = "dram__bytes.sum.peak_sustained_elapsed.per_second";
/// Work that reaches less than this of every limit is held back by something else. Additions alone
/// can reach only half of the arithmetic's limit, so it lies below that.
const LEAST_BINDING_SHARE: f64 = 1.0 / 3.0;

#[derive(Serialize)]
pub struct Roofline {
    /// The device's own limits, at the clocks that it had. `None` if they were not measured.
    pub peak_bytes_per_second: Option<f64>,
    /// The peak in single precision.
    pub peak_flop_per_second: Option<f64>,
    pub roofs: Vec<Roof>,
    pub points: Vec<RooflinePoint>,
}

/// The limit of one kind of arithmetic.
#[derive(Serialize)]
pub struct Roof {
    pub name: String,
    pub flop_per_second: f64,
}

#[derive(Serialize)]
pub struct RooflinePoint {
    pub range: Arc<str>,
    pub domain: Arc<str>,
    /// `None` for the whole range.
    pub kernel: Option<Arc<str>>,
    pub flop_per_byte: f64,
    pub flop_per_second: f64,
    /// The name of the roof that its arithmetic comes nearest to.
    pub roof: Option<String>,
    /// `memory` or `compute` for the limit that it comes nearest to, or `neither` if it is far below
    /// all. `None` if one that was not measured may bind it.
    pub bound: Option<&'static str>,
    /// How near it comes to that limit.
    pub share_of_limit: Option<f64>,
}

impl Roofline {
    /// `None` if no row has the metrics for it.
    pub fn of(rows: &[Row]) -> Option<Self> {
        let measured = || rows.iter().filter_map(|row| Some((row, row.metrics.as_deref()?)));
        let mut points = Vec::new();
        for (row, metrics) in measured() {
            points.extend(point(row, None, metrics));
            for kernel in &metrics.kernels {
                points.extend(point(row, Some(&kernel.name), &kernel.metrics));
            }
        }
        let mut highest = Keyed::<String, f64>::default();
        for (arithmetic, flop_per_second) in measured().flat_map(|(_, metrics)| peaks(metrics)) {
            let roof = highest.entry(arithmetic.name()).or_default();
            *roof = roof.max(flop_per_second);
        }
        let bandwidths = measured().filter_map(|(_, metrics)| metrics.mean(PEAK_BYTES));
        let roof = |(name, flop_per_second)| Roof { name, flop_per_second };
        (!points.is_empty()).then(|| Self {
            peak_bytes_per_second: bandwidths.reduce(f64::max),
            peak_flop_per_second: highest.get(FP32).copied(),
            roofs: highest.into_iter().map(roof).collect(),
            points,
        })
    }
}

/// The most operations a second of each kind.
fn peaks(metrics: &Metrics) -> impl Iterator<Item = (Arithmetic<'_>, f64)> {
    metrics.summaries.iter().filter_map(|metric| {
        let (arithmetic, operations) = Arithmetic::limited_by(&metric.name)?;
        Some((arithmetic, operations * metric.mean.filter(|peak| *peak > 0.0)?))
    })
}

/// The operations a second that each metric has counted.
fn rates(metrics: &Metrics) -> impl Iterator<Item = (Arithmetic<'_>, f64)> {
    metrics.summaries.iter().filter_map(|metric| {
        let (arithmetic, operations) = Arithmetic::counted_by(&metric.name)?;
        Some((arithmetic, operations * metric.per_second?))
    })
}

/// Whether tensor cores were counted, and all arithmetic that was done has its peak.
fn knows_every_roof(metrics: &Metrics) -> bool {
    let has_peak = |arithmetic| peaks(metrics).any(|(limited, _)| limited == arithmetic);
    rates(metrics).any(|(arithmetic, _)| matches!(arithmetic, Arithmetic::Tensor(_)))
        && rates(metrics).all(|(arithmetic, rate)| rate == 0.0 || has_peak(arithmetic))
}

/// The arithmetic that reaches the largest share of its peak, and that share.
fn nearest_roof(metrics: &Metrics) -> Option<(Arithmetic<'_>, f64)> {
    let shares = peaks(metrics).map(|(arithmetic, peak)| {
        let done = rates(metrics).filter(|(counted, _)| *counted == arithmetic);
        (arithmetic, done.map(|(_, rate)| rate).sum::<f64>() / peak)
    });
    shares.filter(|(_, share)| *share > 0.0).max_by(|(_, a), (_, b)| a.total_cmp(b))
}

/// A point's `bound` and `share_of_limit`.
fn verdict(
    metrics: &Metrics,
    memory_share: f64,
    compute_share: f64,
) -> Option<(&'static str, f64)> {
    let share = memory_share.max(compute_share);
    if share < LEAST_BINDING_SHARE {
        return knows_every_roof(metrics).then_some(("neither", share));
    }
    Some((if memory_share >= compute_share { "memory" } else { "compute" }, share))
}

fn point(row: &Row, kernel: Option<&Arc<str>>, metrics: &Metrics) -> Option<RooflinePoint> {
    let positive = |name| metrics.mean(name).filter(|value| *value > 0.0);
    let flop_per_byte = positive(INTENSITY)?;
    let flop_per_second = positive(FLOP_RATE)?;
    let roof = nearest_roof(metrics);
    let limit = positive(PEAK_BYTES).and_then(|peak_bytes| {
        let memory_share = flop_per_second / flop_per_byte / peak_bytes;
        verdict(metrics, memory_share, roof.map_or(0.0, |(_, share)| share))
    });
    Some(RooflinePoint {
        range: row.name.clone(),
        domain: row.domain.clone(),
        kernel: kernel.cloned(),
        flop_per_byte,
        flop_per_second,
        roof: roof.map(|(arithmetic, _)| arithmetic.name()),
        bound: limit.map(|(bound, _)| bound),
        share_of_limit: limit.map(|(_, share)| share),
    })
}

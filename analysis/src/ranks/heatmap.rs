//! Puts the slices of ranks whose traces start and end apart onto one axis of time.
//!
//! Each file's summary cuts its own span into slices. A slice of the job takes from each of those
//! in proportion to their overlap, as if the time inside a range were spread evenly over a slice.

use super::part::{Part, stats_of};
use super::step_log::Name;
use crate::stats::SLICES;
use serde::Serialize;
use std::collections::BTreeMap;

/// For each rank and slice of time, the percentage spent in the waiting ranges, or else in the
/// pace range. It is null outside the rank's trace.
#[derive(Default, Serialize)]
pub struct Heatmap {
    /// What the percentages measure: `waiting`, or the pace range's name.
    pub of: String,
    pub start_unix_ns: u64,
    pub slice_ns: f64,
    pub rows: Vec<Vec<Option<u8>>>,
}

/// The percentage of one slice of the job that a rank spent inside the ranges of `names`.
fn cell(parts: &[Part], names: &[&Name], origin: i128, slice: usize, slice_ns: f64) -> Option<u8> {
    let from = slice as f64 * slice_ns;
    let to = (slice + 1) as f64 * slice_ns;
    let overlap = |start: f64, length: f64| ((start + length).min(to) - start.max(from)).max(0.0);
    let start_of = |part: &Part| (part.start - origin) as f64;
    let traced = parts.iter().map(|part| overlap(start_of(part), part.span_ns as f64));
    let traced_ns = traced.fold(0.0, f64::max);
    let inside = names.iter().flat_map(|name| stats_of(parts, name)).map(|(part, stats)| {
        let start = start_of(part);
        let length = part.span_ns as f64 / SLICES as f64;
        // Only these of the file's slices can overlap: those that fit, and one at each end.
        let near = stats.slices.iter().enumerate().skip(((from - start) / length) as usize);
        near.take((slice_ns / length) as usize + 2)
            .map(|(index, ns)| *ns as f64 / length * overlap(start + index as f64 * length, length))
            .sum::<f64>()
    });
    (traced_ns > 0.0).then(|| (100.0 * inside.sum::<f64>() / traced_ns).round().min(100.0) as u8)
}

impl Heatmap {
    /// `origin` is the job's start, in Unix nanoseconds.
    pub(super) fn of(
        ranks: &BTreeMap<u32, Vec<Part>>,
        of: String,
        names: &[&Name],
        origin: i128,
    ) -> Self {
        let end_of = |part: &Part| part.start - origin + i128::from(part.span_ns);
        let span_ns = ranks.values().flatten().map(end_of).max().unwrap_or(1);
        let slice_ns = span_ns as f64 / SLICES as f64;
        let row = |parts: &Vec<Part>| {
            (0..SLICES).map(|slice| cell(parts, names, origin, slice, slice_ns)).collect()
        };
        Self { of, start_unix_ns: origin as u64, slice_ns, rows: ranks.values().map(row).collect() }
    }
}

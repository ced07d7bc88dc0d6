//! A counter's samples, and what they look like at a given zoom.

use super::{LabelId, Window};
use nvtx_analysis::min_max_tree::MinMaxTree;
use nvtx_trace::model::{Gauge, Shape};
use nvtx_trace::spill::{Cursor, Table};
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Reading {
    pub time: u64,
    /// NaN for a sample without one.
    pub value: f64,
}

pub struct Plot {
    pub label: LabelId,
    pub gauge: Gauge,
    samples: Table<Reading>,
    extremes: MinMaxTree<f64>,
    /// The last value holds until its process ends.
    until: u64,
}

/// A span of time, with the least and the greatest value in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub start: u64,
    pub end: u64,
    pub low: f64,
    pub high: f64,
}

fn bounds(value: f64) -> (f64, f64) {
    if value.is_finite() { (value, value) } else { (f64::INFINITY, f64::NEG_INFINITY) }
}

impl Plot {
    /// There is at least one sample.
    pub(super) fn new(label: LabelId, gauge: Gauge, samples: Table<Reading>, until: u64) -> Self {
        let mut cursor = samples.cursor();
        let extremes = MinMaxTree::new(samples.len(), |index| bounds(cursor.at(index).value));
        Self { until, label, gauge, extremes, samples }
    }

    pub fn span(&self) -> (u64, u64) {
        [self.samples.first(), self.samples.last()].map(|end| end.map_or(0, |end| end.time)).into()
    }

    pub fn count(&self) -> usize {
        self.samples.len()
    }

    fn between(
        &self,
        cursor: &mut Cursor<Reading>,
        indices: std::ops::Range<usize>,
    ) -> Option<(f64, f64)> {
        self.extremes
            .of(indices, |index| bounds(cursor.at(index).value))
            .filter(|(low, high)| low <= high)
    }

    /// The values at the bottom and at the top of the track: zero, the limits and every sample fit.
    pub fn scale(&self) -> (f64, f64) {
        let (low, high) =
            self.between(&mut self.samples.cursor(), 0..self.samples.len()).unwrap_or_default();
        let (low, high) =
            (low.min(self.gauge.min.unwrap_or(0.0)), high.max(self.gauge.max.unwrap_or(high)));
        (low, if high > low { high } else { low + 1.0 })
    }

    /// What the counter shows in `window`: at most two levels for each pixel.
    pub fn levels(&self, window: Window) -> Vec<Level> {
        let (mut samples, mut values, mut levels) =
            (self.samples.cursor(), self.samples.cursor(), Vec::new());
        let mut at =
            samples.partition_point(0, |sample| sample.time < window.from).saturating_sub(1);
        let mut add = |start, end, indices| {
            let bounds = self.between(&mut values, indices);
            levels.extend(bounds.map(|(low, high)| Level { start, end, low, high }))
        };
        while at < self.count() && (at == 0 || samples.at(at - 1).time <= window.to) {
            let (before, first) = (samples.at(at.saturating_sub(1)).time, samples.at(at).time);
            let pixel_end = (first / window.ns_per_pixel + 1).saturating_mul(window.ns_per_pixel);
            let next = samples.partition_point(at, |sample| sample.time < pixel_end).max(at + 1);
            let last = samples.at(next - 1).time;
            if self.gauge.shape == Shape::SinceLast {
                add(before, first, at..at + 1);
            }
            if next - at > 1 || matches!(self.gauge.shape, Shape::Linear | Shape::Point) {
                add(first, last, at..next);
            }
            if self.gauge.shape == Shape::UntilNext {
                add(
                    last,
                    samples.get(next).map_or(self.until.max(last), |sample| sample.time),
                    next - 1..next,
                );
            }
            at = next;
        }
        levels
    }
}

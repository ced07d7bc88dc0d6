//! One figure from each run of a comparison, and arithmetic that goes run by run.

use crate::stats::median;

/// The places of the two sides in every pair of this module.
pub const BASE: usize = 0;
pub const NEW: usize = 1;

/// The base runs' values, and the new runs'.
#[derive(Clone, Default)]
pub struct PerRun(pub [Vec<f64>; 2]);

impl PerRun {
    /// Leaves out the runs for which `figure` gives nothing.
    pub fn of<T>(sides: &[impl AsRef<[T]>; 2], figure: impl Fn(&T) -> Option<f64>) -> Self {
        Self(sides.each_ref().map(|runs| runs.as_ref().iter().filter_map(&figure).collect()))
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self::of(&self.0, |value| Some(change(*value)))
    }

    /// `self` and `other` must come from the same runs.
    pub fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let pairs = |side: usize| self.0[side].iter().zip(&other.0[side]);
        Self([BASE, NEW].map(|side| pairs(side).map(|(a, b)| combine(*a, *b)).collect()))
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.with(other, |a, b| a + b)
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.with(other, |a, b| a - b)
    }

    pub fn times(&self, other: &Self) -> Self {
        self.with(other, |a, b| a * b)
    }

    /// The quotient, which is 1 in a run where `other` is zero.
    pub fn over(&self, other: &Self) -> Self {
        self.with(other, |a, b| if b == 0.0 { 1.0 } else { a / b })
    }

    /// Values below `floor` count as `floor`, since zero has no logarithm.
    pub fn logarithms(&self, floor: f64) -> Self {
        self.map(|value| value.max(floor).ln())
    }

    pub fn medians(&self) -> [f64; 2] {
        self.0.each_ref().map(|side| median(side.iter().copied()).unwrap_or(0.0))
    }

    /// The new median less the base's.
    pub fn growth(&self) -> f64 {
        let [base, new] = self.medians();
        new - base
    }

    /// The new median over the base's.
    pub fn ratio(&self) -> f64 {
        let [base, new] = self.medians();
        new / base
    }

    /// As multiples of the base's median, if that is above zero. A run with nothing gets 1.
    pub fn relative(&self) -> Option<Self> {
        let base = self.medians()[BASE];
        (base > 0.0).then(|| self.map(|value| if value == 0.0 { 1.0 } else { value / base }))
    }

    /// Each side's smallest value. Noise only adds time, so those have the least of it.
    pub fn least(&self) -> [f64; 2] {
        self.0.each_ref().map(|side| side.iter().copied().fold(f64::MAX, f64::min))
    }

    /// Leaves out each side's largest values: one for every `period` of its runs.
    pub fn without_largest(&self, period: usize) -> Self {
        Self(self.0.clone().map(|mut side| {
            side.sort_by(f64::total_cmp);
            side.truncate(side.len() - side.len() / period);
            side
        }))
    }

    /// Whether all of one side's values are above all of the other's.
    pub fn sides_are_apart(&self) -> bool {
        let [base, new] = &self.0;
        let are_above = |a: &[f64], b: &[f64]| a.iter().all(|a| b.iter().all(|b| a > b));
        are_above(base, new) || are_above(new, base)
    }
}

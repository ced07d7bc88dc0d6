//! How far the two sides' values lie apart, and how sure that is.

use super::per_run::PerRun;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// With fewer, some covariate would fit the noise by chance. It takes six runs in all.
const FEWEST_ADJUSTED_DEGREES: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// The new side's mean minus the base's.
    pub shift: f64,
    pub standard_error: f64,
    pub degrees_of_freedom: f64,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn gap(PerRun([base, new]): &PerRun) -> f64 {
    mean(new) - mean(base)
}

/// How far each value is from the mean of its side.
fn residuals(values: &PerRun) -> impl Iterator<Item = f64> {
    values.0.iter().flat_map(|side| {
        let mean = mean(side);
        side.iter().map(move |value| value - mean)
    })
}

fn products(a: &PerRun, b: &PerRun) -> f64 {
    residuals(a).zip(residuals(b)).map(|(a, b)| a * b).sum()
}

impl Estimate {
    /// Student's two-sample estimate. `None` with one value a side.
    pub fn plain(values: &PerRun) -> Option<Self> {
        let [base_runs, new_runs] = values.0.each_ref().map(|side| side.len() as f64);
        // Each side's mean uses up one.
        let degrees_of_freedom = base_runs + new_runs - 2.0;
        let variance = products(values, values) / degrees_of_freedom;
        let standard_error = (variance * (1.0 / base_runs + 1.0 / new_runs)).sqrt();
        let shift = gap(values);
        (degrees_of_freedom >= 1.0).then_some(Self { shift, standard_error, degrees_of_freedom })
    }

    /// The shift that remains at equal values of `covariate`, by analysis of covariance.
    pub fn adjusted(values: &PerRun, covariate: &PerRun) -> Option<Self> {
        let [base_runs, new_runs] = values.0.each_ref().map(|side| side.len() as f64);
        // The slope uses up a third.
        let degrees_of_freedom = base_runs + new_runs - 3.0;
        let spread = products(covariate, covariate);
        let slope = products(values, covariate) / spread;
        let unexplained = (products(values, values) - slope * slope * spread).max(0.0);
        let leverage = 1.0 / base_runs + 1.0 / new_runs + gap(covariate).powi(2) / spread;
        let standard_error = (unexplained / degrees_of_freedom * leverage).sqrt();
        let shift = gap(values) - slope * gap(covariate);
        let is_sound = degrees_of_freedom >= FEWEST_ADJUSTED_DEGREES && spread > 0.0;
        is_sound.then_some(Self { shift, standard_error, degrees_of_freedom })
    }

    pub fn with_error_at_least(self, floor: f64) -> Self {
        Self { standard_error: self.standard_error.max(floor), ..self }
    }

    /// The confidence interval. The truth lies past each end with probability `risk`.
    pub fn interval(&self, risk: f64) -> [f64; 2] {
        let student = StudentsT::new(0.0, 1.0, self.degrees_of_freedom);
        let reach =
            student.map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - risk)) * self.standard_error;
        [self.shift - reach, self.shift + reach]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        let values = PerRun([vec![1.0, 2.0, 3.0], vec![4.0, 6.0, 8.0]]);
        let [low, high] = Estimate::plain(&values).unwrap().interval(0.025);
        // The pooled variance is 2.5, and t at 4 degrees of freedom is 2.776.
        assert!((low - 0.4156).abs() < 1e-3 && (high - 7.5844).abs() < 1e-3);
    }

    #[test]
    fn a_covariate_takes_its_share_of_the_noise_away() {
        let speed = [vec![0.0, 5.0, 1.0, 9.0], vec![7.0, 2.0, 8.0, 6.0]];
        let values =
            [0, 1].map(|side| speed[side].iter().map(|speed| 2.0 * speed + side as f64).collect());
        let adjusted = Estimate::adjusted(&PerRun(values), &PerRun(speed)).unwrap();
        assert!((adjusted.shift - 1.0).abs() < 1e-9 && adjusted.standard_error < 1e-6);
    }
}

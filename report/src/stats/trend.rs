//! A trend test on batches: Student's t for the slope of a line through a few stretches of a run.

use super::Variance;

/// Few and long stretches are nearly independent, even where neighbouring seconds are not.
const STRETCHES: usize = 8;
/// The chance of a false trend if the stretches are independent. Slow drift raises it.
const LEVEL: f64 = 0.005;

/// One value for each stretch of a series.
pub(crate) struct Trend(pub [f64; STRETCHES]);

impl Trend {
    /// Cuts values, which are in order of time, into equal stretches, and sums each one up.
    /// `None` with too few values.
    pub fn of(values: &[f64], summary: impl Fn(&[f64]) -> Option<f64>) -> Option<Self> {
        let start = |stretch: usize| stretch * values.len() / STRETCHES;
        let each = (0..STRETCHES).map(|at| summary(&values[start(at)..start(at + 1)]));
        Some(Self(each.collect::<Option<Vec<_>>>()?.try_into().ok()?))
    }

    /// Whether the stretches rise by more than their scatter around the line can explain.
    pub fn rises(&self) -> bool {
        let count = STRETCHES as f64;
        let mean = self.0.iter().sum::<f64>() / count;
        let points =
            (0..).zip(self.0).map(|(at, y)| (f64::from(at) - (count - 1.0) / 2.0, y - mean));
        let spread: f64 = points.clone().map(|(x, _)| x * x).sum();
        let slope = points.clone().map(|(x, y)| x * y).sum::<f64>() / spread;
        let scatter: f64 = points.map(|(x, y)| (y - slope * x).powi(2)).sum();
        Variance::estimated(scatter / (count - 2.0) / spread, count - 2.0).chance_of(slope) <= LEVEL
    }
}

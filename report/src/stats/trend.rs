//! A trend test on batches: Student's t for the slope of a line through a few stretches of a run.

use super::Variance;

/// Few and long stretches are nearly independent, even where neighbouring seconds are not.
const STRETCHES: usize = 8;
/// The median of this many values is not moved far by one of them.
const ROBUST_LENGTH: usize = 3;
/// The chance of a false trend if the stretches are independent. Slow drift raises it.
const LEVEL: f64 = 0.005;

/// One value for each stretch of a series. There are at least two.
pub(crate) struct Trend(pub Vec<f64>);

impl Trend {
    /// Cuts values, which are in order of time, into equal stretches, and sums each one up.
    /// `None` with too few values.
    pub fn of(values: &[f64], summary: impl Fn(&[f64]) -> Option<f64>) -> Option<Self> {
        let start = |stretch: usize| stretch * values.len() / STRETCHES;
        let each = (0..STRETCHES).map(|at| summary(&values[start(at)..start(at + 1)]));
        each.collect::<Option<_>>().map(Self)
    }

    /// The same, but a short series is cut into its first third, its last third and whatever lies
    /// between them. Test it with `rises_given`.
    pub fn of_any_length(values: &[f64], summary: impl Fn(&[f64]) -> Option<f64>) -> Option<Self> {
        if values.len() >= STRETCHES * ROBUST_LENGTH {
            return Self::of(values, summary);
        }
        let third = (values.len() / 3).max(1);
        let (first, rest) = values.split_at_checked(third)?;
        let (middle, last) = rest.split_at(rest.len().checked_sub(third)?);
        let stretches = [first, middle, last].into_iter().filter(|stretch| !stretch.is_empty());
        stretches.map(summary).collect::<Option<_>>().map(Self)
    }

    /// How much higher the last stretch is than the first.
    pub fn growth(&self) -> f64 {
        self.0[self.0.len() - 1] - self.0[0]
    }

    /// Whether the stretches rise by more than their scatter around the line can explain.
    pub fn rises(&self) -> bool {
        self.rises_beyond(None)
    }

    /// The same, except that a short series has too few stretches to measure their scatter. Each
    /// is then taken to have this standard error.
    pub fn rises_given(&self, error: f64) -> bool {
        self.rises_beyond((self.0.len() < STRETCHES).then(|| Variance::known(error * error)))
    }

    fn rises_beyond(&self, noise: Option<Variance>) -> bool {
        let count = self.0.len() as f64;
        let mean = self.0.iter().sum::<f64>() / count;
        let points =
            (0..).zip(&self.0).map(|(at, y)| (f64::from(at) - (count - 1.0) / 2.0, y - mean));
        let spread: f64 = points.clone().map(|(x, _)| x * x).sum();
        let slope = points.clone().map(|(x, y)| x * y).sum::<f64>() / spread;
        let noise = noise.unwrap_or_else(|| {
            let scatter: f64 = points.map(|(x, y)| (y - slope * x).powi(2)).sum();
            Variance::estimated(scatter / (count - 2.0), count - 2.0)
        });
        noise.times(1.0 / spread).chance_of(slope) <= LEVEL
    }
}

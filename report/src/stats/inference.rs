//! Student's t for a sum of estimated variances, and Holm's correction for many tests.

use std::iter::Sum;
use std::ops::Add;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// With more degrees of freedom than this, Student's t is as good as normal.
const MAX_FREEDOM: f64 = 200.0;

/// The variance of an estimate. Variances add up, and their degrees of freedom follow by the
/// Welch-Satterthwaite equation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Variance {
    pub value: f64,
    /// The sum, over its parts, of each one's square divided by its degrees of freedom.
    doubt: f64,
}

impl Variance {
    pub fn known(value: f64) -> Self {
        Self { value, doubt: 0.0 }
    }

    pub fn estimated(value: f64, freedom: f64) -> Self {
        Self { value, doubt: value * value / freedom }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, doubt: self.doubt * factor * factor }
    }

    fn student(self) -> Option<StudentsT> {
        let freedom = (self.value * self.value / self.doubt).min(MAX_FREEDOM);
        StudentsT::new(0.0, self.value.sqrt(), freedom).ok()
    }

    /// The chance that the estimate is too high by this much or more.
    pub fn chance_of(self, error: f64) -> f64 {
        match self.student() {
            Some(student) if error.is_finite() => student.sf(error),
            _ => f64::from(u8::from(error <= 0.0)),
        }
    }

    /// The error that is exceeded with this chance.
    pub fn margin(self, chance: f64) -> f64 {
        self.student().map_or(0.0, |student| student.inverse_cdf(1.0 - chance))
    }
}

impl Add for Variance {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, doubt: self.doubt + other.doubt }
    }
}

impl Sum for Variance {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::add)
    }
}

/// Holm's adjusted p-values. Acting on those below a level makes any false finding at all no more
/// likely than that level, however the tests depend on each other.
pub(crate) fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let (mut adjusted, mut highest) = (vec![1.0; p_values.len()], 0.0f64);
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max(p_values[index] * (p_values.len() - rank) as f64);
        adjusted[index] = highest.min(1.0);
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holm_steps_down_and_never_reorders() {
        assert_eq!(holm(&[0.25, 0.0625, 0.1875, 0.75]), [0.5625, 0.25, 0.5625, 0.75]);
    }

    #[test]
    fn two_equal_variances_have_twice_the_degrees_of_freedom() {
        let sum = Variance::estimated(2.0, 5.0) + Variance::estimated(2.0, 5.0);
        // The tables give 2.228 for ten degrees of freedom.
        assert!((sum.margin(0.025) - 2.0 * 2.228).abs() < 0.002);
        assert!((sum.chance_of(2.0 * 2.228) - 0.025).abs() < 0.0001);
    }
}

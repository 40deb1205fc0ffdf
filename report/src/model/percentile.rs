//! Nearest-rank percentiles, in integers.

use std::fmt;

use crate::Result;
use crate::error::refuse;

const WHOLE: u64 = 100_000_000;

/// A percentile strictly between 0 and 100, to six decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Percentile(u64);

impl Percentile {
    /// The median.
    pub const P50: Self = Self(50_000_000);
    /// The 95th percentile.
    pub const P95: Self = Self(95_000_000);
    /// The 99th percentile.
    pub const P99: Self = Self(99_000_000);

    /// The percentile `percent`, such as 99.9.
    pub fn new(percent: f64) -> Result<Self> {
        let parts = (percent * 1e6).round();
        if !(1.0..WHOLE as f64).contains(&parts) {
            refuse!(
                "a percentile lies between 0 and 100, and p{percent} does not; `min` and `max` are the ends"
            );
        }
        Ok(Self(parts as u64))
    }

    /// The share of samples at or below it, between 0 and 1.
    pub(crate) fn fraction(self) -> f64 {
        self.0 as f64 / WHOLE as f64
    }

    /// Its rank among so many samples, counted from 1.
    pub fn rank(self, samples: u64) -> u64 {
        (u128::from(samples) * u128::from(self.0)).div_ceil(WHOLE.into()).max(1) as u64
    }

    /// The fewest samples that leave one beyond it.
    pub fn fewest_samples(self) -> u64 {
        WHOLE.div_ceil(self.0.min(WHOLE - self.0))
    }
}

impl fmt::Display for Percentile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{}", self.0 as f64 / 1e6)
    }
}

//! What a figure or a ratio should be.

use crate::figure::number;
use crate::median::Median;

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
    /// A ratio of costs that the turns do not show to be above 1. Between equal builds the median
    /// is above 1 half of the time, so it cannot be what is judged.
    NoWorse,
}

impl Goal {
    pub fn admits(self, median: Median) -> bool {
        match self {
            Self::AtLeast(limit) => median.value >= limit,
            Self::AtMost(limit) => median.value <= limit,
            Self::Under(limit) => median.value < limit,
            Self::NoWorse => median.low <= 1.0,
        }
    }

    pub fn show(self, unit: &str) -> String {
        match self {
            Self::AtLeast(limit) => format!("≥ {}{unit}", number(limit)),
            Self::AtMost(limit) => format!("≤ {}{unit}", number(limit)),
            Self::Under(limit) => format!("< {}{unit}", number(limit)),
            Self::NoWorse => "no worse".into(),
        }
    }
}

//! Arrival rates.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{parse_duration, show_number, split_number};
use crate::error::refuse;
use crate::{Error, Result};

/// Arrivals per unit of time: none, or from one an hour to a million a second.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rate(f64);

impl Rate {
    /// No arrivals.
    pub const ZERO: Self = Self(0.0);

    /// So many arrivals a second.
    pub fn new(per_second: f64) -> Result<Self> {
        if per_second != 0.0 && !(0.999_999 / 3600.0..=1e6).contains(&per_second) {
            refuse!("a rate of {per_second}/s is outside the range of 1/h to 1000000/s");
        }
        Ok(Self(per_second))
    }

    /// Arrivals a second.
    pub fn per_second(self) -> f64 {
        self.0
    }
}

impl FromStr for Rate {
    type Err = Error;

    /// Reads `500/s`, `.5/s`, `30/min`, `1/2s` or `10k/s`.
    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            let (count, period) = text.split_once('/')?;
            let count = match split_number(count)? {
                (count, "") => count,
                (count, "k" | "K") => count * 1e3,
                _ => return None,
            };
            let one = if split_number(period).is_some() { "" } else { "1" };
            let period = parse_duration(&format!("{one}{}", period.trim())).ok()?;
            (!period.is_zero()).then(|| count * 1e9 / period.as_nanos() as f64)
        };
        match (read(), split_number(text)) {
            (Some(per_second), _) => Self::new(per_second),
            (None, Some((0.0, ""))) => Ok(Self::ZERO),
            (None, Some((count, ""))) => {
                refuse!("the rate `{text}` needs a unit of time, as in `{count}/s`")
            }
            _ => refuse!("`{text}` is not a rate; write it as `500/s`, `30/min` or `1/2s`"),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, unit) = match self.0 {
            rate if rate >= 1.0 || rate == 0.0 => (rate, "s"),
            rate if rate >= 1.0 / 60.0 => (rate * 60.0, "min"),
            rate => (rate * 3600.0, "h"),
        };
        write!(f, "{}/{unit}", show_number(count))
    }
}

/// A [`Rate`], text such as `"500/s"`, or a number of arrivals a second.
pub trait IntoRate {
    /// The rate, or why this is not one.
    fn into_rate(self) -> Result<Rate>;
}

impl IntoRate for Rate {
    fn into_rate(self) -> Result<Rate> {
        Ok(self)
    }
}

impl IntoRate for &str {
    fn into_rate(self) -> Result<Rate> {
        self.parse()
    }
}

impl IntoRate for f64 {
    fn into_rate(self) -> Result<Rate> {
        Rate::new(self)
    }
}

//! How much worse a figure may get.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::error::refuse;
use crate::units::{Quantity, Unit};
use crate::{Error, Result};

/// The generator's own wake-ups differ by more than this.
const RESOLUTION_MS: f64 = 0.01;

/// How much worse a figure may get: `10%`, the default, or `10%,1ms`, which also lets any time
/// grow by 1 ms.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tolerance {
    percent: f64,
    least_ms: f64,
}

impl Tolerance {
    /// The change that a figure of this value is allowed, in its unit.
    pub(super) fn allows(self, was: Quantity) -> f64 {
        let least = if was.unit == Unit::Ms { self.least_ms } else { 0.0 };
        (was.value.abs() * self.percent / 100.0).max(least)
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { percent: 10.0, least_ms: RESOLUTION_MS }
    }
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (share, time) = text.split_once(',').unwrap_or((text, "0ms"));
        match (share.parse(), time.parse()) {
            (
                Ok(Quantity { value: percent, unit: Unit::Percent }),
                Ok(Quantity { value: ms, unit: Unit::Ms }),
            ) => Ok(Self { percent, least_ms: ms.max(RESOLUTION_MS) }),
            _ => refuse!(
                "the tolerance `{text}` must be a percentage, such as `10%`, or that and a time, \
                 such as `10%,1ms`"
            ),
        }
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Quantity::new(self.percent, Unit::Percent))?;
        if self.least_ms > RESOLUTION_MS {
            write!(f, " or {}", Quantity::ms(self.least_ms))?;
        }
        Ok(())
    }
}

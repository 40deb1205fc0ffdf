//! The confidence interval of a judged percentile.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Check;
use crate::record::{LoadRecord, Tally};
use crate::rule::{Metric, Rule};
use crate::stats::percentile_range;
use crate::units::Quantity;

/// Where a percentile lies with 95% confidence, allowing for samples that are correlated in time.
/// It does not cover what differs from one run to the next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The lower end.
    pub low_ms: f64,
    /// The upper end; `None` where too few samples lie beyond the percentile to give one.
    pub high_ms: Option<f64>,
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.high_ms {
            Some(high) => write!(f, "{} to {}", Quantity::ms(self.low_ms), Quantity::ms(high)),
            None => write!(f, "{} or more", Quantity::ms(self.low_ms)),
        }
    }
}

impl Check {
    /// Adds the interval, if this checks a percentile over the whole window of these loads.
    pub(super) fn with_interval(self, rule: &Rule, loads: &[LoadRecord]) -> Self {
        let timelines = loads.iter().filter_map(|load| load.timelines.get(&rule.series));
        let blocks: Vec<_> = timelines.flat_map(|timeline| &timeline.blocks).collect();
        let mut total = Tally::default();
        for series in loads.iter().filter_map(|load| load.series.get(&rule.series)) {
            total.merge_outcomes(&series.tally);
        }
        Self { interval: self.interval_of(rule, &total, &blocks), ..self }
    }

    /// The interval, if this checks a percentile of `total`, which these slices make up.
    pub(crate) fn interval_of(
        &self,
        rule: &Rule,
        total: &Tally,
        slices: &[&Tally],
    ) -> Option<Interval> {
        let Metric::Percentile(percentile) = rule.metric else { return None };
        let (low, high) = percentile_range(total, slices, percentile, 0.025)?;
        // The judged value includes another clock's uncertainty, so its interval moves with it.
        let measured = rule.metric.latency(&total.latency, &total.given_up)?;
        let shift = self.observed?.quantity.value - measured.quantity.value;
        Some(Interval { low_ms: low + shift, high_ms: high.map(|high| high + shift) })
    }
}

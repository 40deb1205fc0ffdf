//! Decides what became of one figure.

use super::estimate::Estimate;
use super::{Change, Outcome, Tolerance};
use crate::noise::standard_errors;
use crate::units::Quantity;

/// How a figure is to be judged.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub tolerance: Tolerance,
    /// The chance of a false regression that this figure is allowed.
    pub tail: f64,
    /// Whether more is worse; `None` for a figure that is only shown.
    pub more_is_worse: Option<bool>,
    /// Whether the test cannot be called unchanged while this figure is too noisy.
    pub essential: bool,
    /// Change that the measuring itself could cause, in the figure's unit.
    pub instrument: f64,
    /// The noise to assume between runs when each side has only one; `None` if nothing is known.
    pub assumed: Option<f64>,
}

/// How far apart the two sides could be by chance, going by how their runs differ from each other.
fn between_runs(before: &[f64], after: &[f64], tail: f64) -> Option<f64> {
    let squares = |runs: &[f64]| {
        let mean = runs.iter().sum::<f64>() / runs.len() as f64;
        runs.iter().map(|run| (run - mean).powi(2)).sum::<f64>()
    };
    let freedom = (before.len() + after.len()).checked_sub(2)?;
    let errors = standard_errors(freedom, tail)?;
    let variance = (squares(before) + squares(after)) / freedom as f64;
    Some(errors * (variance / before.len() as f64 + variance / after.len() as f64).sqrt())
}

impl Change {
    pub(super) fn judge(
        series: Option<&str>,
        metric: &str,
        [before, after]: [&Estimate; 2],
        terms: Terms,
    ) -> Self {
        let (was, unit) = (before.value.quantity.value, before.value.quantity.unit);
        let change = after.value.quantity.value - was;
        let between = between_runs(&before.runs, &after.runs, terms.tail).or(terms.assumed);
        let noise = |within: f64| within.max(between.unwrap_or(f64::INFINITY)) + terms.instrument;
        // The true change could be so much lower, or higher, than the one that was measured.
        let lower = noise(after.slack.0.hypot(before.slack.1));
        let higher = noise(after.slack.1.hypot(before.slack.0));
        let (worse, overstated, understated) = match terms.more_is_worse {
            Some(false) => (-change, higher, lower),
            _ => (change, lower, higher),
        };
        let allowed = was.abs() * terms.tolerance.percent() / 100.0;
        let outcome = if worse > allowed.max(overstated) {
            Outcome::Regressed
        } else if -worse > allowed.max(understated) {
            Outcome::Improved
        } else if worse <= allowed && (between.is_none() || understated <= allowed - worse.min(0.0))
        {
            Outcome::NoChange
        } else {
            Outcome::TooNoisy
        };
        let outcome = terms.more_is_worse.map(|_| outcome);
        let noise = if worse > allowed { overstated } else { understated };
        Self {
            series: series.map(str::to_owned),
            metric: metric.to_owned(),
            before: before.value,
            after: after.value,
            change: Quantity::new(change, unit),
            change_percent: (was != 0.0).then(|| change * 100.0 / was.abs()),
            noise: outcome.and(noise.is_finite().then_some(noise)),
            counts: outcome.is_some_and(|outcome| {
                outcome != Outcome::TooNoisy || terms.essential || worse > allowed
            }),
            outcome,
        }
    }

    /// The change with its sign: `+18 ms`.
    pub(crate) fn in_units(&self) -> String {
        format!("{}{}", if self.change.value > 0.0 { "+" } else { "" }, self.change)
    }

    /// The change as a share of what the figure was: `+18.0%`.
    pub(crate) fn in_percent(&self) -> Option<String> {
        self.change_percent.map(|percent| format!("{percent:+.1}%").replace("-0.0%", "+0.0%"))
    }

    pub(crate) fn noise_in_units(&self) -> Option<Quantity> {
        self.noise.map(|noise| Quantity::new(noise, self.change.unit))
    }

    /// The figure's name: `p99 of all`.
    pub(crate) fn name(&self) -> String {
        let of = self.series.as_ref().map_or_else(String::new, |series| format!(" of {series}"));
        format!("{}{of}", self.metric)
    }

    pub(super) fn in_words(&self) -> String {
        let (name, Self { before, after, .. }) = (self.name(), self);
        let change = self.in_percent().unwrap_or_else(|| self.in_units());
        let noise = match (self.outcome, self.noise_in_units()) {
            (Some(Outcome::TooNoisy), Some(noise)) => format!(", and the noise is {noise}"),
            (Some(Outcome::TooNoisy), None) => ", and the noise is unknown".to_owned(),
            _ => String::new(),
        };
        format!("{name} went from {before} to {after} ({change}){noise}")
    }
}

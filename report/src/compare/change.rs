//! Decides what became of one figure.

use super::estimate::{Estimate, PLAIN, Slack};
use super::{Change, Outcome, Tolerance};
use crate::stats::standard_errors;
use crate::units::Quantity;

/// Noise in a figure is nothing to its rule while the figure would have to grow by this factor,
/// from the top of its range, to reach the limit.
const FAR_INSIDE: f64 = 10.0;

/// When a figure that is too noisy to tell makes its test so.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weight {
    /// Always.
    Essential,
    /// When it is worse by more than both the tolerance and what the measuring could cause.
    Typical,
    /// When it is also worse by more than its own noise, since a few samples set it. Under a rule
    /// it is typical, since the user has said that it matters.
    Tail,
}

/// How a figure is to be judged.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub tolerance: Tolerance,
    /// The chance of a false regression that noise within the runs is allowed.
    pub tail: f64,
    /// The same for noise between runs, which moves all of a test's figures together.
    pub tail_between: f64,
    /// Whether more is worse; `None` for a figure that is only shown.
    pub more_is_worse: Option<bool>,
    pub weight: Weight,
    /// The limit of a rule on the figure, which makes it essential unless it is far inside.
    pub ceiling: Option<f64>,
    /// How far the measuring itself could put the true change from the one that was measured.
    pub instrument: Slack,
    /// With one run a side, how much the runs must differ for the code to be the cause.
    pub least_change: f64,
    /// With one run a side, the share of the figure to add to the noise within the runs.
    pub drift: f64,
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
        let falls = terms.more_is_worse == Some(false);
        let worse = if falls { -change } else { change };
        // By how much `worse` could be overstated, and understated.
        let margins = |old: Slack, new: Slack, between: f64, drift: f64| {
            let lower = (new.below.hypot(old.above) + drift).max(between) + terms.instrument.below;
            let higher = (new.above.hypot(old.below) + drift).max(between) + terms.instrument.above;
            if falls { (higher, lower) } else { (lower, higher) }
        };
        let between = |tail| between_runs(&before.runs, &after.runs, tail);
        let (to_regress, to_improve) = match between(terms.tail_between) {
            Some(between) => margins(before.strict, after.strict, between, 0.0),
            None => margins(before.strict, after.strict, terms.least_change, terms.drift * was),
        };
        let (overstated, understated) =
            margins(before.plain, after.plain, between(PLAIN).unwrap_or(0.0), 0.0);
        let allowed = terms.tolerance.allows(before.value.quantity);
        // Amid wide noise a lucky run can look faster by more than its margin. A tail is left
        // alone, since its noise is always wide.
        let sharp = terms.weight == Weight::Tail || understated <= 2.0 * allowed;
        let (outcome, noise) = if worse > allowed.max(to_regress) {
            (Outcome::Regressed, to_regress)
        } else if -worse > allowed.max(to_improve) {
            (Outcome::Improved, to_improve)
        } else if sharp && worse + understated <= allowed {
            (Outcome::NoChange, understated)
        } else {
            (Outcome::TooNoisy, if worse > allowed { to_regress } else { understated })
        };
        let worst = was + change + understated;
        let matters = terms.ceiling.is_some_and(|limit| worst * FAR_INSIDE > limit)
            || match terms.weight {
                Weight::Essential => true,
                Weight::Tail if terms.ceiling.is_none() => worse > allowed.max(overstated),
                Weight::Typical | Weight::Tail => worse > allowed.max(terms.instrument.below),
            };
        let outcome = terms.more_is_worse.map(|_| outcome);
        Self {
            series: series.map(str::to_owned),
            metric: metric.to_owned(),
            before: before.value,
            after: after.value,
            change: Quantity::new(change, unit),
            change_percent: (was != 0.0).then(|| change * 100.0 / was.abs()),
            noise: outcome.and(noise.is_finite().then_some(noise)),
            counts: outcome.is_some_and(|outcome| outcome != Outcome::TooNoisy || matters),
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

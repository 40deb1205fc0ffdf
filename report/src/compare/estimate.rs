//! One side's value of a figure, and how far the truth could be from it.

use std::time::Duration;

use super::snapshot::{Sliced, Window};
use crate::record::Tally;
use crate::rule::{Evidence, Metric, Observed, Rule};
use crate::stats::{Bootstrap, StandardError};
use crate::units::{Quantity, Unit};

/// The share of a window in each resampled block.
const BLOCK: f64 = 0.25;

/// How far the truth could be from a value for reasons other than chance, such as arrivals that
/// were given up. Infinite where there is no bound.
#[derive(Clone, Copy, Default)]
pub(super) struct Bias {
    pub below: f64,
    pub above: f64,
}

/// A figure over all the runs of one side.
pub(super) struct Estimate {
    pub value: Observed,
    pub bias: Bias,
    /// The figure in each run.
    pub runs: Vec<f64>,
    /// Its error within each run; `None` for a value that a run reads only once.
    pub errors: Option<Vec<StandardError>>,
}

/// What is read from a series.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading<'a> {
    Latency(Metric),
    Rps,
    /// The share of arrivals that did not succeed.
    NotOk,
    /// A count or share that a rule names.
    Outcomes(&'a Rule),
}

impl Reading<'_> {
    pub fn name(self) -> String {
        match self {
            Self::Latency(metric) | Self::Outcomes(&Rule { metric, .. }) => metric.to_string(),
            Self::Rps => Metric::Rps.to_string(),
            Self::NotOk => "not ok".to_owned(),
        }
    }

    fn of(self, tally: &Tally, steady_s: f64) -> Option<Observed> {
        let scheduled = tally.scheduled();
        match self {
            Self::Latency(metric) => metric.latency(&tally.latency, &tally.given_up),
            Self::Rps => (steady_s > 0.0).then(|| {
                Observed::exactly(Quantity::new(tally.ended as f64 / steady_s, Unit::PerSecond))
            }),
            Self::NotOk => (scheduled > 0)
                .then(|| Observed::exactly(Quantity::share(scheduled - tally.ok, scheduled))),
            Self::Outcomes(rule) => {
                rule.observe(Evidence { tally, steady: Duration::ZERO, margin: Duration::ZERO })
            }
        }
    }

    fn is_a_count(self) -> bool {
        matches!(self, Self::Outcomes(rule) if rule.limit.bound.unit == Unit::Count)
    }
}

/// One series in one run.
struct Run<'a> {
    window: &'a Window,
    series: &'a Sliced,
    bootstrap: Option<Bootstrap<'a>>,
}

impl Run<'_> {
    fn error(&self, reading: Reading<'_>) -> Option<StandardError> {
        let (bootstrap, window) = (self.bootstrap.as_ref()?, self.window);
        let seconds = |index| f64::from(window.seconds_in(index));
        let value = |slice: &Tally| reading.of(slice, 0.0).map_or(0.0, |at| at.quantity.value);
        let weighted = |slice: &Tally, weight: u64| (value(slice) * weight as f64, weight as f64);
        match reading {
            Reading::Latency(Metric::Percentile(percentile)) => bootstrap.percentile(percentile),
            Reading::Latency(Metric::Mean) => bootstrap.ratio(|_, s| weighted(s, s.samples())),
            Reading::Latency(Metric::Min) => bootstrap.minimum(),
            Reading::Latency(_) => None,
            Reading::Rps if window.plan.shape.is_closed() => {
                bootstrap.ratio(|index, slice| (slice.ended as f64, seconds(index)))
            }
            // An open load's rate is planned, so only the share that succeeds is noise.
            Reading::Rps => {
                let offered = self.series.total.scheduled() as f64 / window.steady_s;
                bootstrap.ratio(|_, slice| (slice.ok as f64 * offered, slice.scheduled() as f64))
            }
            _ if reading.is_a_count() => {
                bootstrap.ratio(|at, s| (value(s) * f64::from(window.seconds), seconds(at)))
            }
            _ => bootstrap.ratio(|_, slice| weighted(slice, slice.scheduled())),
        }
    }
}

/// One series in each run of one side.
pub(super) struct Sample<'a> {
    runs: Vec<Run<'a>>,
    pub total: Tally,
}

impl<'a> Sample<'a> {
    /// The series of this name, if any of the windows has arrivals in it.
    pub fn of(name: &str, windows: &'a [Window]) -> Option<Self> {
        let runs = windows.iter().filter_map(|window| {
            let series = window.series.get(name)?;
            Some(Run { window, series, bootstrap: Bootstrap::new(&series.slices, BLOCK) })
        });
        let (runs, mut total): (Vec<_>, _) = (runs.collect(), Tally::default());
        runs.iter().for_each(|run| total.merge_outcomes(&run.series.total));
        (total.scheduled() > 0).then_some(Self { runs, total })
    }

    pub fn estimate(&self, reading: Reading<'_>) -> Option<Estimate> {
        let steady_s = self.runs.iter().map(|run| run.window.steady_s).sum();
        let mut value = reading.of(&self.total, steady_s)?;
        if reading.is_a_count() {
            value.quantity.value /= self.runs.len() as f64;
        }
        let each = self.runs.iter().filter_map(|run| {
            let value = reading.of(&run.series.total, run.window.steady_s)?;
            Some((value.quantity.value, run.error(reading)))
        });
        let (runs, errors): (Vec<_>, Vec<_>) = each.unzip();
        let errors: Option<Vec<_>> = errors.into_iter().collect();
        // A window that is too short to resample says nothing about its own noise.
        let unknown = if errors.is_none() { f64::INFINITY } else { 0.0 };
        let above = if value.at_least { f64::INFINITY } else { unknown };
        Some(Estimate { value, bias: Bias { below: unknown, above }, runs, errors })
    }
}

//! One side's value of a figure, and how far the truth could be from it.

use super::snapshot::{Sliced, Window};
use crate::record::{Histogram, Tally};
use crate::rule::{Metric, Observed};
use crate::stats::{fastest_bound, percentile_range, ratio_margin};
use crate::units::{Quantity, Unit, millis};

/// The chance of being wrong that "no change" is allowed. Every figure must earn it by itself, so
/// unlike a regression's it is not shared out among them.
pub(super) const PLAIN: f64 = 0.05;

/// How far the truth could be from a value. Infinite where that is unknown.
#[derive(Clone, Copy, Default)]
pub(super) struct Slack {
    pub below: f64,
    pub above: f64,
}

/// A figure over all the runs of one side.
pub(super) struct Estimate {
    pub value: Observed,
    /// Going by what varied within the runs, at the chance that a regression is allowed.
    pub strict: Slack,
    /// The same, at the chance [`PLAIN`].
    pub plain: Slack,
    /// The figure in each run.
    pub runs: Vec<f64>,
}

/// One series in each run of one side.
pub(super) struct Sample<'a> {
    runs: Vec<(&'a Window, &'a Sliced)>,
    pub total: Tally,
}

fn bad(tally: &Tally) -> u64 {
    tally.scheduled() - tally.ok
}

fn read(metric: Metric, tally: &Tally, steady_s: f64) -> Option<Observed> {
    match metric {
        _ if metric.is_latency() => metric.latency(&tally.latency, &tally.given_up),
        Metric::Rps => (steady_s > 0.0).then(|| {
            Observed::exactly(Quantity::new(tally.ended as f64 / steady_s, Unit::PerSecond))
        }),
        _ => (tally.scheduled() > 0)
            .then(|| Observed::exactly(Quantity::share(bad(tally), tally.scheduled()))),
    }
}

impl<'a> Sample<'a> {
    /// The series of this name, if any of the windows has arrivals in it.
    pub fn of(name: &str, windows: &'a [Window]) -> Option<Self> {
        let runs = windows.iter().filter_map(|window| Some((window, window.series.get(name)?)));
        let (runs, mut total): (Vec<_>, _) = (runs.collect(), Tally::default());
        runs.iter().for_each(|(_, series)| total.merge_outcomes(&series.total));
        (total.scheduled() > 0).then_some(Self { runs, total })
    }

    /// A latency metric, `rps`, or the share of arrivals that did not succeed.
    pub fn estimate(&self, metric: Metric, tail: f64) -> Option<Estimate> {
        let steady_s = self.runs.iter().map(|(window, _)| window.steady_s).sum();
        let value = read(metric, &self.total, steady_s)?;
        let runs =
            self.runs.iter().filter_map(|(w, series)| read(metric, &series.total, w.steady_s));
        let slack = |tail| {
            let found = self.slack(metric, value.quantity.value, tail);
            let (below, above) = found.unwrap_or((f64::INFINITY, f64::INFINITY));
            Slack { below, above: if value.at_least { f64::INFINITY } else { above } }
        };
        let runs = runs.map(|observed| observed.quantity.value).collect();
        Some(Estimate { value, strict: slack(tail), plain: slack(PLAIN), runs })
    }

    fn slack(&self, metric: Metric, value: f64, tail: f64) -> Option<(f64, f64)> {
        let slices: Vec<_> = self.runs.iter().flat_map(|(_, series)| &series.slices).collect();
        let margin = match metric {
            Metric::Percentile(percentile) => {
                let (low, high) = percentile_range(&self.total, &slices, percentile, tail)?;
                let longest = read(Metric::Max, &self.total, 0.0)?.quantity.value;
                return Some(((value - low).max(0.0), high.unwrap_or(longest) - value));
            }
            Metric::Min => return Some((0.0, (fastest_bound(&slices, tail)? - value).max(0.0))),
            Metric::Mean => {
                let ms = |slice: &Tally| (slice.latency.sum() + slice.given_up.sum()) as f64 / 1e6;
                let times = [&self.total.latency, &self.total.given_up].map(Histogram::buckets);
                let square = |&(top, n): &(u64, u64)| (millis(top) - value).powi(2) * n as f64;
                let own =
                    times.iter().flatten().map(square).sum::<f64>() / self.total.samples() as f64;
                ratio_margin(slices.iter().map(|s| (ms(s), s.samples() as f64)), own, tail)?
            }
            Metric::Rps => self.throughput_margin(tail)? * value,
            Metric::ErrorRate => {
                let shares = slices.iter().map(|s| (bad(s) as f64, s.scheduled() as f64));
                let share = value / 100.0;
                ratio_margin(shares, share * (1.0 - share), tail)? * 100.0
            }
            _ => return None,
        };
        Some((margin, margin))
    }

    /// The margin of the throughput, as a share of it.
    fn throughput_margin(&self, tail: f64) -> Option<f64> {
        let slices = self.runs.iter().flat_map(|(window, series)| {
            series.slices.iter().enumerate().map(|(index, slice)| {
                match window.plan.shape.is_closed() {
                    true => (slice.ended as f64, f64::from(window.seconds_in(index))),
                    // A rate that was planned to move is not noise.
                    false => (slice.ok as f64, slice.scheduled() as f64),
                }
            })
        });
        let (part, whole) = slices.clone().fold((0.0, 0.0), |sum, s| (sum.0 + s.0, sum.1 + s.1));
        Some(ratio_margin(slices, 0.0, tail)? * whole / f64::max(part, 1.0))
    }
}

//! The circular block bootstrap (Politis and Romano), over the slices of one window.

use std::cell::OnceCell;

use super::Variance;
use crate::model::{Percentile, Tally};
use crate::units::millis;

const RESAMPLES: usize = 200;

/// The variance of a figure on each side of its value. A percentile's error is often lopsided: one
/// stall can raise it a hundredfold, and nothing lowers it as much.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StandardError {
    pub below: Variance,
    pub above: Variance,
}

/// Windows that could as well have happened, each made of blocks of consecutive slices.
pub(crate) struct Bootstrap<'a> {
    slices: Vec<&'a Tally>,
    block: usize,
    /// For each resampled window, how often it holds each slice.
    resamples: Vec<Vec<f64>>,
    ranks: OnceCell<Ranks>,
}

impl<'a> Bootstrap<'a> {
    /// `slices` are in order of time, and a block is about this `share` of them. Longer
    /// blocks allow for slower drift, at the cost of a wider margin. `None` if fewer than two of them hold an arrival.
    pub fn new(slices: impl IntoIterator<Item = &'a Tally>, share: f64) -> Option<Self> {
        let slices: Vec<_> = slices.into_iter().collect();
        slices.iter().filter(|slice| slice.scheduled() > 0).nth(1)?;
        let count = slices.len();
        let block = ((count as f64 * share).ceil() as usize).min(count / 2);
        // The seed is fixed, so that the same runs always give the same report.
        let mut random = fastrand::Rng::with_seed(1);
        let resample = |_| {
            let (mut weights, mut start) = (vec![0.0; count], 0);
            for place in 0..count {
                if place % block == 0 {
                    start = random.u32(..count as u32) as usize;
                }
                weights[(start + place % block) % count] += 1.0;
            }
            weights
        };
        let resamples = (0..RESAMPLES).map(resample).collect();
        Some(Self { slices, block, resamples, ranks: OnceCell::new() })
    }

    /// The error of `Σ part / Σ whole`, where `read` gives both for a slice and its index.
    pub fn ratio(&self, read: impl Fn(usize, &Tally) -> (f64, f64)) -> Option<StandardError> {
        let slices = self.slices.iter().enumerate();
        let (parts, wholes): (Vec<_>, Vec<_>) = slices.map(|(at, slice)| read(at, slice)).unzip();
        self.error(|weights| {
            let whole = dot(weights, &wholes);
            (whole > 0.0).then(|| dot(weights, &parts) / whole)
        })
    }

    /// The error of a percentile of the latency, in milliseconds.
    pub fn percentile(&self, percentile: Percentile) -> Option<StandardError> {
        let ranks = self.ranks.get_or_init(|| Ranks::of(&self.slices));
        self.error(|weights| ranks.percentile(weights, percentile))
    }

    /// The error of the shortest latency, in milliseconds. No resample can be faster than the run
    /// itself, so the error below is taken to be that above.
    pub fn minimum(&self) -> Option<StandardError> {
        let error = self.error(|weights| {
            let drawn = self.slices.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
            drawn.filter_map(|(slice, _)| slice.latency.min()).min().map(millis)
        })?;
        Some(StandardError { below: error.above, ..error })
    }

    fn error(&self, figure: impl Fn(&[f64]) -> Option<f64>) -> Option<StandardError> {
        let value = figure(&vec![1.0; self.slices.len()])?;
        let moves: Vec<_> =
            self.resamples.iter().filter_map(|weights| Some(figure(weights)? - value)).collect();
        // As in a sample variance, the blocks are measured against their own mean. Blocks that
        // overlap have half as many degrees of freedom again as blocks that do not.
        let blocks = self.slices.len() as f64 / self.block as f64;
        let side = |sign: f64| {
            let squares: f64 = moves.iter().map(|by| (by * sign).max(0.0).powi(2)).sum();
            let variance = 2.0 * squares / moves.len().max(1) as f64 * blocks / (blocks - 1.0);
            Variance::estimated(variance, 1.5 * (blocks - 1.0))
        };
        Some(StandardError { below: side(-1.0), above: side(1.0) })
    }
}

fn dot(weights: &[f64], values: &[f64]) -> f64 {
    weights.iter().zip(values).map(|(weight, value)| weight * value).sum()
}

/// Every time in rising order, with the number of samples that each slice has up to that time.
struct Ranks(Vec<(u64, Vec<f64>)>);

impl Ranks {
    fn of(slices: &[&Tally]) -> Self {
        let slowest = slices.iter().filter_map(|slice| slice.latency.max()).max().unwrap_or(0);
        let mut samples = Vec::new();
        for (index, slice) in slices.iter().enumerate() {
            let given_up = slice.given_up.buckets().into_iter().map(|(at, n)| (at.max(slowest), n));
            let times = slice.latency.buckets().into_iter().chain(given_up);
            samples.extend(times.map(|(time, count)| (time, index, count)));
        }
        samples.sort_unstable();
        let mut seen = vec![0.0; slices.len()];
        let rows = samples.chunk_by(|a, b| a.0 == b.0).map(|same| {
            same.iter().for_each(|(_, index, count)| seen[*index] += *count as f64);
            (same[0].0, seen.clone())
        });
        Self(rows.collect())
    }

    fn percentile(&self, weights: &[f64], percentile: Percentile) -> Option<f64> {
        let rank = percentile.rank(dot(weights, &self.0.last()?.1) as u64) as f64;
        let at = self.0.partition_point(|(_, seen)| dot(weights, seen) < rank);
        Some(millis(self.0.get(at)?.0))
    }
}

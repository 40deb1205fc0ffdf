//! How far a figure could be from the truth, given that neighbouring samples move together.
//!
//! A pause in the server slows every request in flight, and every recipient of one message. So
//! the unit of evidence is not the sample but a stretch of the window: the method of batch means.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::model::{Percentile, Tally};
use crate::units::millis;

/// Longer batches are nearer to independent, and fewer give a looser estimate of their spread.
const MOST_BATCHES: usize = 10;
/// The step, in log odds, between the shares that a percentile's range is sought among.
const ODDS_STEP: f64 = 0.15;

/// How many standard errors leave the chance `tail` beyond them, when the error itself was
/// estimated with so many degrees of freedom.
pub(crate) fn standard_errors(freedom: usize, tail: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, freedom as f64).ok()?.inverse_cdf(1.0 - tail))
}

/// Slices in order of time, gathered into batches, and the chance that a margin may leave beyond it.
struct Batching {
    count: usize,
    /// Standard errors for a spread that is known, and for one estimated from these batches.
    known: f64,
    estimated: f64,
}

impl Batching {
    /// `None` with fewer than two slices.
    fn new(slices: usize, tail: f64) -> Option<Self> {
        let count = slices.min(MOST_BATCHES);
        let estimated = standard_errors(count.checked_sub(1)?, tail)?;
        Some(Self { count, known: Normal::standard().inverse_cdf(1.0 - tail), estimated })
    }

    fn batches<'a, T>(&self, slices: &'a [T]) -> impl Iterator<Item = &'a [T]> {
        let start = |batch: usize| (batch * slices.len()).div_ceil(self.count);
        (0..self.count).map(move |batch| &slices[start(batch)..start(batch + 1)])
    }

    /// `own` is the variance of one unit of the whole. So much of the batches' spread is known to
    /// come from sampling; only the rest is estimated from a few batches, and widened for that.
    fn margin(&self, slices: &[(f64, f64)], own: f64) -> f64 {
        let sum = |parts: &[(f64, f64)]| {
            parts.iter().fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1))
        };
        let (part, whole) = sum(slices);
        let residuals = self.batches(slices).map(sum).map(|(p, w)| p - part / whole * w);
        let residuals: Vec<_> = residuals.collect();
        let squares: f64 = residuals.iter().map(|residual| residual.powi(2)).sum();
        let (sampling, count) = (own * whole, self.count as f64);
        let excess = (squares * count / (count - 1.0) - sampling).max(0.0);
        let estimated = self.estimated * (excess * kinship(&residuals, squares)).sqrt();
        (self.known * sampling.sqrt()).hypot(estimated) / whole
    }
}

/// The margin of `Σ part / Σ whole`, from each slice's `(part, whole)` in order of time, where one
/// unit of the whole has the variance `own`. `None` with fewer than two slices.
pub(crate) fn ratio_margin(
    slices: impl Iterator<Item = (f64, f64)>,
    own: f64,
    tail: f64,
) -> Option<f64> {
    let slices: Vec<_> = slices.filter(|(_, whole)| *whole > 0.0).collect();
    Some(Batching::new(slices.len(), tail)?.margin(&slices, own))
}

/// The factor by which the likeness of neighbouring batches makes their variance understate the
/// truth. It matters in a short window, where a batch is only a second or two.
fn kinship(residuals: &[f64], squares: f64) -> f64 {
    let products: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
    let seen = products / squares.max(f64::MIN_POSITIVE);
    // A correlation that is estimated from few values reads low, by about this much.
    let correlation = (seen + (1.0 + 3.0 * seen) / residuals.len() as f64).clamp(0.0, 0.75);
    (1.0 + correlation) / (1.0 - correlation)
}

/// The time, in milliseconds, that a repeat's fastest sample should stay under: the fastest of the
/// `k`-th fastest slice. `None` with too few slices.
///
/// A repeat is slower than that only if `k` slices of this run beat all of its own, whose chance
/// needs no assumption about the distribution. `k` is at least half of them, since neighbours agree.
pub(crate) fn fastest_bound(slices: &[&Tally], tail: f64) -> Option<f64> {
    let mut fastest: Vec<_> = slices.iter().filter_map(|slice| slice.latency.min()).collect();
    fastest.sort_unstable();
    let (count, mut chance) = (fastest.len(), 1.0);
    let enough = (0..count).find(|beaten| {
        chance *= (count - beaten) as f64 / (2 * count - beaten) as f64;
        chance <= tail
    })?;
    Some(millis(fastest[enough.max(count / 2)]))
}

/// The times, in milliseconds, between which a percentile of `total` lies. The upper one is
/// `None` where it falls beyond the slowest success.
pub(crate) fn percentile_range(
    total: &Tally,
    slices: &[&Tally],
    percentile: Percentile,
    tail: f64,
) -> Option<(f64, Option<f64>)> {
    let slices: Vec<_> = slices.iter().copied().filter(|slice| slice.samples() > 0).collect();
    let batching = Batching::new(slices.len(), tail)?;
    let (low, high) = range_by_shares(total, &slices, percentile, &batching)?;
    Some(match range_by_batches(total, &slices, percentile, &batching) {
        Some((least, most)) => (low.max(least), Some(high.map_or(most, |high| high.min(most)))),
        None => (low, high),
    })
}

/// The range from how the batches' own percentiles differ. Where times lie close together, a slight
/// drift moves most samples across the median, which by shares looks as if it could be anywhere.
/// `None` for a tail, where a batch has too few samples to have a percentile of its own, and where
/// the batches differ too widely for an even margin.
fn range_by_batches(
    total: &Tally,
    slices: &[&Tally],
    percentile: Percentile,
    batching: &Batching,
) -> Option<(f64, f64)> {
    if percentile > Percentile::P50 {
        return None;
    }
    let read = |tally: &Tally| {
        let enough = tally.samples() >= 10 * percentile.fewest_samples();
        tally.latency.at_rank(percentile.rank(tally.samples())).filter(|_| enough).map(millis)
    };
    let each = batching.batches(slices).map(|batch| {
        let mut sum = Tally::default();
        batch.iter().for_each(|slice| sum.merge_outcomes(slice));
        Some((read(&sum)?, 1.0))
    });
    let (value, margin) = (read(total)?, batching.margin(&each.collect::<Option<Vec<_>>>()?, 0.0));
    (margin <= value / 4.0).then_some((value - margin, value + margin))
}

/// A time is in the range if the share of samples that are faster is within its margin of the
/// percentile. The margin is read at the percentile (Woodruff's interval), and also at each other
/// time (Francisco and Fuller's), since a tail that one stall made looks certain from inside it.
fn range_by_shares(
    total: &Tally,
    slices: &[&Tally],
    percentile: Percentile,
    batching: &Batching,
) -> Option<(f64, Option<f64>)> {
    let (samples, good, wanted) = (total.samples(), total.latency.count(), percentile.fraction());
    let rank = |share: f64| (share * samples as f64).ceil().max(1.0) as u64;
    let whole = Ranked::of(total);
    let ranked: Vec<_> = slices.iter().map(|slice| Ranked::of(slice)).collect();
    let margin_at = |time: u64, share: f64| {
        let slices = ranked.iter().zip(slices);
        let shares = slices.map(|(r, slice)| (r.faster(time) as f64, slice.samples() as f64));
        batching.margin(&shares.collect::<Vec<_>>(), share * (1.0 - share))
    };
    let value = whole.at(percentile.rank(samples));
    // Samples that tie with the percentile could be on either side of it.
    let margin = margin_at(value, wanted).max(margin_at(value.saturating_add(1), wanted));
    let (mut low, mut high) = (wanted - margin, wanted + margin);
    // The shares that are tried lie closer together towards each end.
    let steps = ((samples.max(1) as f64).ln() / ODDS_STEP) as i32;
    for step in -steps..=steps {
        let time = whole.at(rank(1.0 / (1.0 + (-ODDS_STEP * f64::from(step)).exp())));
        let share = whole.faster(time) as f64 / samples as f64;
        if (share - wanted).abs() <= margin_at(time, share) {
            (low, high) = (low.min(share), high.max(share));
        }
    }
    let low = match rank(low) {
        rank if rank <= good => total.latency.floor_at_rank(rank)?,
        rank => total.given_up.floor_at_rank(rank - good).max(total.latency.max())?,
    };
    Some((millis(low), total.latency.at_rank(rank(high) + 1).map(millis)))
}

/// The successes' times in rising order, each with the number of samples up to and including it.
struct Ranked(Vec<(u64, u64)>);

impl Ranked {
    fn of(tally: &Tally) -> Self {
        let mut buckets = tally.latency.buckets();
        (1..buckets.len()).for_each(|at| buckets[at].1 += buckets[at - 1].1);
        Self(buckets)
    }

    /// Arrivals that were given up rank above every time.
    fn at(&self, rank: u64) -> u64 {
        self.0.get(self.0.partition_point(|(_, seen)| *seen < rank)).map_or(u64::MAX, |at| at.0)
    }

    fn faster(&self, time: u64) -> u64 {
        self.0[..self.0.partition_point(|(top, _)| *top < time)].last().map_or(0, |at| at.1)
    }
}

//! How far a figure could be from the truth, given that neighbouring samples move together.
//!
//! A pause in the server slows every request in flight, and every recipient of one message. So
//! the unit of evidence is not the sample but a stretch of the window: the method of batch means.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::record::{Percentile, Tally};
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

/// The margin of `Σ part / Σ whole`, from each slice's `(part, whole)` in order of time.
/// `None` with fewer than two slices.
///
/// `own` is the variance of one unit of the whole. So much of the batches' spread is known to
/// come from sampling; only the rest is estimated from a few batches, and widened for that.
pub(crate) fn ratio_margin(
    slices: impl Iterator<Item = (f64, f64)>,
    own: f64,
    tail: f64,
) -> Option<f64> {
    let slices: Vec<_> = slices.filter(|(_, whole)| *whole > 0.0).collect();
    let mut batches = vec![(0.0, 0.0); slices.len().min(MOST_BATCHES)];
    let count = batches.len();
    for (index, (part, whole)) in slices.iter().enumerate() {
        let batch = &mut batches[index * count / slices.len()];
        *batch = (batch.0 + part, batch.1 + whole);
    }
    let errors = standard_errors(count.checked_sub(1)?, tail)?;
    let whole: f64 = batches.iter().map(|batch| batch.1).sum();
    let ratio = batches.iter().map(|batch| batch.0).sum::<f64>() / whole;
    let residuals: Vec<_> = batches.iter().map(|(part, whole)| part - ratio * whole).collect();
    let squares: f64 = residuals.iter().map(|residual| residual.powi(2)).sum();
    let sampling = own * whole;
    let excess = (squares * count as f64 / (count - 1) as f64 - sampling).max(0.0);
    let known = Normal::standard().inverse_cdf(1.0 - tail) * sampling.sqrt();
    Some(known.hypot(errors * (excess * kinship(&residuals, squares)).sqrt()) / whole)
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

/// The times, in milliseconds, between which a percentile of `total` lies. The upper one is
/// `None` where it falls beyond the slowest success.
///
/// A time is in the range if the share of samples that are faster is within its margin of the
/// percentile. The margin is read at the percentile (Woodruff's interval), and also at each other
/// time (Francisco and Fuller's), since a tail that one stall made looks certain from inside it.
pub(crate) fn percentile_range(
    total: &Tally,
    slices: &[&Tally],
    percentile: Percentile,
    tail: f64,
) -> Option<(f64, Option<f64>)> {
    let (samples, good, wanted) = (total.samples(), total.latency.count(), percentile.fraction());
    let rank = |share: f64| (share * samples as f64).ceil().max(1.0) as u64;
    let whole = Ranked::of(total);
    let ranked: Vec<_> = slices.iter().map(|slice| Ranked::of(slice)).collect();
    let margin_at = |time: u64, share: f64| {
        let slices = ranked.iter().zip(slices);
        let shares = slices.map(|(r, slice)| (r.faster(time) as f64, slice.samples() as f64));
        ratio_margin(shares, share * (1.0 - share), tail)
    };
    let value = whole.at(percentile.rank(samples));
    // Samples that tie with the percentile could be on either side of it.
    let margin = margin_at(value, wanted)?.max(margin_at(value.saturating_add(1), wanted)?);
    let (mut low, mut high) = (wanted - margin, wanted + margin);
    // The shares that are tried lie closer together towards each end.
    let steps = ((samples.max(1) as f64).ln() / ODDS_STEP) as i32;
    for step in -steps..=steps {
        let time = whole.at(rank(1.0 / (1.0 + (-ODDS_STEP * f64::from(step)).exp())));
        let share = whole.faster(time) as f64 / samples as f64;
        if (share - wanted).abs() <= margin_at(time, share)? {
            (low, high) = (low.min(share), high.max(share));
        }
    }
    let low = match rank(low) {
        rank if rank <= good => total.latency.floor_at_rank(rank)?,
        rank => total.given_up.floor_at_rank(rank - good)?,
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

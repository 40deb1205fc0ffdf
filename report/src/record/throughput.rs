//! Keeps a steady latency from cutting throughput.
//!
//! Throughput counts the successes that ended in the window, and those that the window schedules
//! cannot end until the base latency has passed. So the rate is taken from then on. It is a rate that
//! the server really reached within the window, so a backlog cleared in the drain still does not count.

use std::time::Duration;

use super::{Histogram, Percentile, Tally, Timeline};
use crate::profile::Shape;
use crate::units::millis;

/// The latency of a series before any queue had built: the line through its first and last
/// medians, followed back to the start, and kept between its minimum and its overall median.
pub(super) fn base_latency(tally: &Tally, timeline: Option<&Timeline>) -> Duration {
    let (fastest, median) = (tally.latency.min(), tally.latency.percentile(Percentile::P50));
    let at_start = timeline.and_then(|timeline| {
        let mut medians = timeline.points.iter().filter_map(|p| Some((p.second, p.p50_ms?)));
        let ((start, first), (end, last)) = (medians.next()?, medians.next_back()?);
        let middle = f64::from(start) + f64::from(timeline.point_seconds) / 2.0;
        Some(first - (last - first) / f64::from(end - start) * middle)
    });
    let [fastest, median] = [fastest, median].map(|time| millis(time.unwrap_or(0)));
    let ms = at_start.unwrap_or(0.0).min(median).max(fastest);
    Duration::try_from_secs_f64(ms / 1e3).unwrap_or_default()
}

/// The successes that ended in each of a hold's first seconds, counted from its start's second.
#[derive(Clone, Debug, Default)]
pub(super) struct EarlyEnds(Vec<u64>);

impl EarlyEnds {
    /// A base latency longer than this is not allowed for.
    pub const SECONDS: u32 = 120;

    pub fn add(&mut self, second: u32, ended: u64) {
        self.0.resize(self.0.len().max(second as usize + 1), 0);
        self.0[second as usize] += ended;
    }

    /// The time from the hold's `start` to the first whole second after `base`, and the successes
    /// that ended in it.
    pub fn within(&self, start: Duration, base: Duration) -> Option<(Duration, u64)> {
        let offset = Duration::from_nanos(start.subsec_nanos().into());
        let seconds = (offset + base).as_secs_f64().ceil() as u32;
        let ended = self.0.iter().take(seconds as usize).sum();
        (seconds <= Self::SECONDS).then(|| (Duration::from_secs(seconds.into()) - offset, ended))
    }
}

/// Raises `ended` to what the rate after the `early` span would give over all of `steady`: by no
/// more than the base latency can have cost it, and to no more than `ceiling` times the successes.
pub(crate) fn allow_for(
    base: Duration,
    (early, ended_early): (Duration, u64),
    tally: &mut Tally,
    steady: Duration,
    ceiling: f64,
) {
    if early < steady {
        let over = |ended: u64, lost| ended as f64 * steady.div_duration_f64(steady - lost);
        let later = over(tally.ended.saturating_sub(ended_early), early);
        let allowed = later.min(over(tally.ended, base.min(early))).min(tally.ok as f64 * ceiling);
        tally.ended = tally.ended.max(allowed.round() as u64);
    }
}

/// The share of a closed loop's steps that its users had the time for within `steady`. Their last
/// steps run over its end, and long ones end in waves that would pass for a higher rate.
pub(crate) fn ceiling<'a>(
    shape: &Shape,
    steps: impl Iterator<Item = &'a Tally>,
    steady: Duration,
) -> f64 {
    let taken = |tally: &Tally| {
        let waited = [&tally.latency, &tally.errors, &tally.given_up].map(Histogram::sum);
        waited.iter().sum::<u128>() as f64 / 1e9
            + shape.think.as_secs_f64() * tally.scheduled() as f64
    };
    let available = f64::from(shape.users()) * steady.as_secs_f64();
    if shape.is_closed() { (available / steps.map(taken).sum::<f64>()).min(1.0) } else { 1.0 }
}

//! Keeps a steady latency from cutting the throughput of a load that starts from rest.
//!
//! Throughput counts the successes that ended in the window, and nothing can end until the base
//! latency has passed. So the window is taken to begin that much later. A backlog that was cleared
//! in the drain still does not count.

use std::time::Duration;

use super::{Percentile, Tally, Timeline};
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

/// Scales `ended` from the part of `steady` in which a success could end to the whole of it.
pub(super) fn allow_for(base: Duration, tally: &mut Tally, steady: Duration) {
    if let Some(open) = steady.checked_sub(base).filter(|open| !open.is_zero()) {
        let scaled = (tally.ended as f64 * steady.div_duration_f64(open)).round() as u64;
        tally.ended = scaled.min(tally.ok).max(tally.ended);
    }
}

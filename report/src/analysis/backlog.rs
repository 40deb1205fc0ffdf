//! Whether a queue was growing behind a stage or probe.
//!
//! Behind a queue, latency climbs by a hundredth of a second each second for each percent of
//! overload, however slow the server is to begin with. Throughput cannot show this in a short
//! stage, since it also falls short by all that is in flight at the end.

use super::median;
use crate::record::Point;
use crate::stats::Trend;

const MIN_GROWTH_MS: f64 = 50.0;
const MIN_MS_A_SECOND: f64 = 10.0;
/// A climb that is nearly all in one step is a change of level, and not a queue.
const MAX_STEP_SHARE: f64 = 0.85;
/// The standard error of the median of ten independent samples, as a share of the distance from
/// their p50 to their p95. The samples of one second are taken to be worth no more than that.
const MEDIAN_ERROR: f64 = 0.25;

/// How far the median latency climbed, in milliseconds, if it climbed as it does behind a queue.
pub(super) fn growth(points: &[Point]) -> Option<f64> {
    let points: Vec<_> = points.iter().filter(|point| point.p50_ms.is_some()).collect();
    let medians = |read: fn(&Point) -> Option<f64>| {
        let values: Option<Vec<_>> = points.iter().map(|point| read(point)).collect();
        Trend::of_any_length(&values?, |stretch| median(stretch.iter().copied()))
    };
    let latency = medians(|point| point.p50_ms)?;
    // A queue widens the spread as it grows, so the noise is that of the first stretch.
    let spread = medians(|point| point.p95_ms)?.0[0] - latency.0[0];
    let growth = latency.growth();
    let ms_a_second = growth / medians(|point| Some(point.second.into()))?.growth();
    let seconds = f64::from(points.last()?.second - points.first()?.second);
    let large = ms_a_second > MIN_MS_A_SECOND && ms_a_second * seconds > MIN_GROWTH_MS;
    let steps: Vec<_> = latency.0.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let gradual = steps.len() == 1 || steps.iter().all(|step| *step <= MAX_STEP_SHARE * growth);
    (large && gradual && latency.rises_given(spread * MEDIAN_ERROR)).then_some(growth)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Seconds with these medians, each with a p95 that is `spread` higher.
    fn seconds(count: u32, spread: f64, p50: impl Fn(f64) -> f64) -> Vec<Point> {
        let point = |second| {
            let p50 = p50(f64::from(second));
            Point { second, p50_ms: Some(p50), p95_ms: Some(p50 + spread), ..Point::default() }
        };
        (0..count).map(point).collect()
    }

    #[test]
    fn a_queue_is_found_in_a_stage_of_any_length() {
        for count in 2..100 {
            // The least climb that is over both 50 ms in all and 10 ms a second.
            let slope = (51.0 / f64::from(count - 1)).max(10.1);
            let points = seconds(count, 0.45 * slope, |second| 20.0 + slope * second);
            assert!(growth(&points).is_some(), "{count} seconds");
        }
    }

    #[test]
    fn one_slow_second_neither_hides_a_queue_nor_makes_one() {
        for count in [9, 24, 60] {
            for slow in (0..count).map(f64::from) {
                let hiccup = |second| if second == slow { 5000.0 } else { 20.0 };
                let queue = seconds(count, 20.0, |second| 40.0 * second + hiccup(second));
                assert!(growth(&queue).is_some(), "second {slow} of {count}");
                assert_eq!(growth(&seconds(count, 20.0, hiccup)), None);
            }
        }
    }

    #[test]
    fn a_step_or_a_climb_within_the_noise_is_no_queue() {
        for count in [3, 9, 48] {
            let step = |second| if second < f64::from(count / 2) { 20.0 } else { 2000.0 };
            assert_eq!(growth(&seconds(count, 5.0, step)), None);
        }
        assert_eq!(growth(&seconds(3, 900.0, |second| 500.0 + 60.0 * second)), None);
        let levels = [100.0, 700.0, 150.0, 600.0, 500.0, 100.0, 650.0, 700.0];
        assert_eq!(growth(&seconds(24, 5.0, |second| levels[second as usize / 3])), None);
    }
}

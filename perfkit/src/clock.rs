//! The offset of another clock, with its error bar.

use std::time::{Duration, Instant, SystemTime};

use crate::Result;
use crate::report::record::ClockReading;

const READINGS: usize = 20;

/// Another clock, such as a database's, tied to this process's monotonic one.
///
/// Measure it before the load, turn its times into ours with [`local`](Self::local), measure it
/// again after the load, and give both to [`Test::clock`](crate::Test::clock).
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The middle of the shortest round trip, and what the other clock read in it.
    ours: Instant,
    theirs: SystemTime,
    /// Our wall clock at `ours`, only to report the offset.
    wall: SystemTime,
    round_trip: Duration,
    resolution: Duration,
}

fn signed_ms(later: SystemTime, earlier: SystemTime) -> f64 {
    1e3 * later
        .duration_since(earlier)
        .map_or_else(|e| -e.duration().as_secs_f64(), |d| d.as_secs_f64())
}

impl Clock {
    /// Reads the other clock 20 times, and keeps the reading with the shortest round trip.
    /// `resolution` is the length of its tick.
    pub async fn measure(
        resolution: Duration,
        mut read: impl AsyncFnMut() -> Result<SystemTime>,
    ) -> Result<Self> {
        let mut reading = async || {
            let (wall, sent) = (SystemTime::now(), Instant::now());
            let theirs = read().await?;
            let round_trip = sent.elapsed();
            let half = round_trip / 2;
            Result::<_>::Ok(Self {
                ours: sent + half,
                theirs,
                wall: wall + half,
                round_trip,
                resolution,
            })
        };
        let mut best = reading().await?;
        for _ in 1..READINGS {
            best = std::cmp::min_by_key(best, reading().await?, |clock| clock.round_trip);
        }
        Ok(best)
    }

    /// The moment on our clock at which the other one read `theirs`. A time that no [`Instant`]
    /// can hold gives the moment of the measurement.
    pub fn local(&self, theirs: SystemTime) -> Instant {
        let moment = match theirs.duration_since(self.theirs) {
            Ok(after) => self.ours.checked_add(after),
            Err(before) => self.ours.checked_sub(before.duration()),
        };
        moment.unwrap_or(self.ours)
    }

    pub(crate) fn against(&self, after: &Self) -> ClockReading {
        let ms = |duration: Duration| duration.as_secs_f64() * 1e3;
        let drift_ms = signed_ms(after.theirs, self.theirs) - ms(after.ours - self.ours);
        let half_trip = self.round_trip.max(after.round_trip) / 2;
        ClockReading {
            offset_ms: signed_ms(self.theirs, self.wall),
            drift_ms,
            uncertainty_ms: ms(half_trip) + drift_ms.abs() + ms(self.resolution),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn the_error_bar_is_half_the_round_trip_plus_drift_plus_resolution() {
        let (ours, wall) = (Instant::now(), SystemTime::now());
        let before =
            Clock { ours, theirs: wall - 500 * MS, wall, round_trip: 4 * MS, resolution: MS };
        let after = Clock { ours: ours + 1000 * MS, theirs: before.theirs + 997 * MS, ..before };
        let reading = before.against(&after);
        assert_eq!(
            (reading.offset_ms, reading.drift_ms, reading.uncertainty_ms),
            (-500.0, -3.0, 6.0)
        );
        assert_eq!(before.local(wall), ours + 500 * MS);
    }

    #[tokio::test]
    async fn the_true_offset_lies_within_the_error_bar() {
        let measure = || Clock::measure(MS, async || Ok(SystemTime::now() + 7000 * MS));
        let reading = measure().await.unwrap().against(&measure().await.unwrap());
        assert!((reading.offset_ms - 7000.0).abs() <= reading.uncertainty_ms);
    }
}

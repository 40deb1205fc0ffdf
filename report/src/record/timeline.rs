//! One series over time, in bounded memory.

use super::{Percentile, Tally};
use crate::rule::Metric;

const MAX_POINTS: usize = 1500;
const MAX_BLOCKS: usize = 32;

/// One second of a series or, in a long run, several. Percentiles cannot be added, so a point of
/// several seconds has those of its worst.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    /// Its first second, from the start of the load.
    pub second: u32,
    /// Arrivals scheduled.
    pub scheduled: u64,
    /// Of those, the failed.
    pub failed: u64,
    /// Of those, the throttled.
    pub throttled: u64,
    /// Of those, the missed.
    pub missed: u64,
    /// Successes that ended in it.
    pub ended: u64,
    /// The median latency.
    pub p50_ms: Option<f64>,
    /// The 95th percentile.
    pub p95_ms: Option<f64>,
    /// The 99th percentile.
    pub p99_ms: Option<f64>,
    /// The longest latency.
    pub max_ms: Option<f64>,
}

impl Point {
    /// The figures of one second.
    pub fn of(second: u32, tally: &Tally) -> Self {
        let read =
            |metric: Metric| Some(metric.latency(&tally.latency, &tally.given_up)?.quantity.value);
        Self {
            second,
            scheduled: tally.scheduled(),
            failed: tally.failed(),
            throttled: tally.throttled,
            missed: tally.missed,
            ended: tally.ended,
            p50_ms: read(Metric::Percentile(Percentile::P50)),
            p95_ms: read(Metric::Percentile(Percentile::P95)),
            p99_ms: read(Metric::Percentile(Percentile::P99)),
            max_ms: read(Metric::Max),
        }
    }

    fn absorb(&mut self, other: &Self) {
        let worst = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        self.scheduled += other.scheduled;
        self.failed += other.failed;
        self.throttled += other.throttled;
        self.missed += other.missed;
        self.ended += other.ended;
        self.p50_ms = worst(self.p50_ms, other.p50_ms);
        self.p95_ms = worst(self.p95_ms, other.p95_ms);
        self.p99_ms = worst(self.p99_ms, other.p99_ms);
        self.max_ms = worst(self.max_ms, other.max_ms);
    }

    /// The arrivals that did not succeed.
    pub fn bad(&self) -> u64 {
        self.failed + self.throttled + self.missed
    }
}

/// A series over time.
#[derive(Clone, Debug)]
pub struct Timeline {
    /// At most 1,500 points, warm-up included. A span with no arrivals has none.
    pub points: Vec<Point>,
    /// The seconds that a point spans.
    pub point_seconds: u32,
    /// The window in at most 32 slices of equal length (the last may be shorter), for judging
    /// noise and trends. Only counts, `latency` and `given_up` are filled.
    pub blocks: Vec<Tally>,
    /// The seconds that a block spans.
    pub block_seconds: u32,
    /// The measured second with the largest share of arrivals that did not succeed.
    pub worst_second: Option<Point>,
    first_measured: Option<u32>,
}

impl Default for Timeline {
    fn default() -> Self {
        let (points, blocks) = (Vec::new(), Vec::new());
        Self {
            points,
            point_seconds: 1,
            blocks,
            block_seconds: 1,
            worst_second: None,
            first_measured: None,
        }
    }
}

impl Timeline {
    fn plot(&mut self, point: Point) {
        let width = self.point_seconds;
        match self.points.last_mut().filter(|last| last.second / width == point.second / width) {
            Some(last) => last.absorb(&point),
            None => self.points.push(point),
        }
    }

    /// Adds a second. Seconds come in rising order.
    pub(super) fn push(&mut self, second: u32, tally: &Tally, measured: bool) {
        let point = Point::of(second, tally);
        self.plot(point);
        while self.points.len() > MAX_POINTS {
            self.point_seconds *= 2;
            std::mem::take(&mut self.points).into_iter().for_each(|point| self.plot(point));
        }
        if !measured || point.scheduled == 0 {
            return;
        }
        let share = |point: &Point| point.bad() as f64 / point.scheduled as f64;
        if share(&point) > self.worst_second.as_ref().map_or(0.0, share) {
            self.worst_second = Some(point);
        }
        let offset = second - *self.first_measured.get_or_insert(second);
        while (offset / self.block_seconds) as usize >= MAX_BLOCKS {
            let mut blocks = std::mem::take(&mut self.blocks).into_iter();
            while let Some(mut pair) = blocks.next() {
                pair.merge_outcomes(&blocks.next().unwrap_or_default());
                self.blocks.push(pair);
            }
            self.block_seconds *= 2;
        }
        let index = (offset / self.block_seconds) as usize;
        self.blocks.resize_with(self.blocks.len().max(index + 1), Tally::default);
        self.blocks[index].merge_outcomes(tally);
    }
}

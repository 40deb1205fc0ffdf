//! When each arrival of an open profile is due.
//!
//! Arrival n is due where the profile's cumulative count reaches n. Each time is computed from
//! its segment's start, never from the arrival before, so errors do not add up.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Level, Segment, Shape};
use crate::error::refuse;
use crate::units::nanos;
use crate::{Error, Result};

/// Every `of`-th arrival, starting with number `index`: the part of one thread or shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// Which part, counted from 0.
    pub index: u64,
    /// How many parts there are.
    pub of: u64,
}

impl Share {
    /// The share, between 0 and 1.
    pub(crate) fn fraction(self) -> f64 {
        1.0 / self.of as f64
    }

    /// All arrivals.
    pub const WHOLE: Self = Self { index: 0, of: 1 };

    /// Part `index` of `of` equal parts of this share.
    pub fn split(self, index: u64, of: u64) -> Self {
        Self { index: self.index + index * self.of, of: self.of * of }
    }

    /// How many of the numbers below `end` are in this share.
    pub fn below(self, end: u64) -> u64 {
        end.saturating_sub(self.index).div_ceil(self.of.max(1))
    }
}

impl FromStr for Share {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |part: &str| part.trim().parse::<u64>().ok();
        match text.split_once('/').and_then(|(index, of)| number(index).zip(number(of))) {
            Some((index, of)) if index < of && of <= 10_000 => Ok(Self { index, of }),
            _ => refuse!("`{text}` is not a shard; write `i/N` with i from 0 to N-1, as in `0/4`"),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.of)
    }
}

/// One scheduled arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    /// Its number in the whole schedule, counted from 0.
    pub number: u64,
    /// Nanoseconds from the start of the load.
    pub at: u64,
    /// The index of the segment that scheduled it.
    pub segment: u16,
}

/// A segment with its place in the cumulative count.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub count: u64,
    first: u64,
    /// How far the count must still rise, at the segment's start, to reach its first arrival.
    lead: f64,
    start: u64,
    length: u64,
    level: Level,
}

pub(super) fn stretches(segments: &[Segment]) -> Vec<Stretch> {
    let (mut first, mut lead) = (0, 0.0);
    let stretch = |segment: &Segment| {
        let (from, to) = segment.level.ends();
        let area = (from + to) / 2.0 * segment.length.as_secs_f64();
        // 0.1/s for 30 s is three arrivals, although the product is a shade above 3.
        let rest = area - lead;
        let rest =
            if (rest - rest.round()).abs() < 1e-9 + area * 1e-15 { rest.round() } else { rest };
        let count = rest.ceil().max(0.0) as u64;
        let (start, length) = (nanos(segment.start), nanos(segment.length));
        let stretch = Stretch { count, first, lead, start, length, level: segment.level };
        (first, lead) = (first + count, count as f64 - rest);
        stretch
    };
    segments.iter().map(stretch).collect()
}

/// The arrivals of one share of an open profile, in order.
#[derive(Clone, Debug)]
pub struct Schedule {
    stretches: Vec<Stretch>,
    segment: usize,
    next: u64,
    stride: u64,
    seed: u64,
    draw: Draw,
}

/// How far a Poisson segment has been drawn. Every share draws every arrival, and so agrees.
#[derive(Clone, Debug)]
struct Draw {
    random: fastrand::Rng,
    drawn: u64,
    position: f64,
}

impl Draw {
    fn new(seed: u64, segment: usize) -> Self {
        let random = fastrand::Rng::with_seed(seed ^ ((segment as u64) << 48));
        Self { random, drawn: 0, position: 0.0 }
    }

    /// Where the `index`-th of `count` uniform points falls in `[0, 1)`. A Poisson process with a
    /// known count is such a set of points, and the least of k has a closed form.
    fn position(&mut self, index: u64, count: u64) -> f64 {
        while self.drawn <= index {
            let left = (count - self.drawn) as f64;
            let least = -((1.0 - self.random.f64()).ln() / left).exp_m1();
            self.position += (1.0 - self.position) * least;
            self.drawn += 1;
        }
        self.position
    }
}

impl Schedule {
    /// The arrivals of `share`. The seed matters only to Poisson segments.
    pub fn new(shape: &Shape, seed: u64, share: Share) -> Self {
        let stretches = stretches(&shape.segments);
        let draw = Draw::new(seed, 0);
        Self { stretches, segment: 0, next: share.index, stride: share.of.max(1), seed, draw }
    }
}

impl Iterator for Schedule {
    type Item = Due;

    #[inline]
    fn next(&mut self) -> Option<Due> {
        let stretch = loop {
            let stretch = self.stretches.get(self.segment)?;
            if self.next < stretch.first + stretch.count {
                break stretch;
            }
            self.segment += 1;
            self.draw = Draw::new(self.seed, self.segment);
        };
        let index = self.next - stretch.first;
        let count = stretch.lead + index as f64;
        let (from, to) = stretch.level.ends();
        let offset = match stretch.level {
            Level::Poisson { .. } => {
                self.draw.position(index, stretch.count) * stretch.length as f64
            }
            _ if count == 0.0 => 0.0,
            _ if from == to => count * 1e9 / from,
            _ => {
                // The root of from·t + slope·t²/2 = count, in the form that keeps its precision.
                let slope = (to - from) * 1e9 / stretch.length as f64;
                2e9 * count / (from + (from * from + 2.0 * slope * count).max(0.0).sqrt())
            }
        };
        let at = stretch.start + ((offset + 0.5) as u64).min(stretch.length.saturating_sub(1));
        let due = Due { number: self.next, at, segment: self.segment as u16 };
        self.next += self.stride;
        Some(due)
    }
}

//! An HDR histogram of nanoseconds, with exact minimum, maximum and sum.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};

use super::Percentile;

type Hdr = hdrhistogram::Histogram<u64>;

/// An HDR histogram takes 100 to 200 KiB, so a second with few samples keeps a list instead.
const MAX_LISTED: usize = 2048;
/// About 2.3 years. Longer times go in this bucket; the maximum stays exact.
const LONGEST: u64 = 1 << 56;

/// The bucket layout: three significant digits, growing as values need.
static EMPTY: LazyLock<Hdr> = LazyLock::new(|| Hdr::new(3).expect("three digits are supported"));

/// Times in nanoseconds. A percentile is at most 0.1% high, never low, and never above the maximum.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Histogram {
    listed: Vec<(u64, u64)>,
    dense: Option<Box<Hdr>>,
    count: u64,
    sum: u128,
    min: u64,
    max: u64,
}

impl Histogram {
    /// Adds one sample.
    #[inline]
    pub fn record(&mut self, nanos: u64) {
        self.record_n(nanos, 1);
    }

    /// Adds `count` samples of the same time.
    #[inline]
    pub fn record_n(&mut self, nanos: u64, count: u64) {
        if count > 0 {
            self.place(nanos, count);
            self.widen(count, u128::from(nanos) * u128::from(count), nanos, nanos);
        }
    }

    #[inline]
    fn widen(&mut self, count: u64, sum: u128, min: u64, max: u64) {
        self.min = if self.count == 0 { min } else { self.min.min(min) };
        self.max = self.max.max(max);
        self.count = self.count.saturating_add(count);
        self.sum = self.sum.saturating_add(sum);
    }

    #[inline]
    fn place(&mut self, nanos: u64, count: u64) {
        let nanos = nanos.min(LONGEST);
        if let Some(dense) = &mut self.dense {
            dense.record_n(nanos, count).expect("the histogram grows to hold LONGEST");
            return;
        }
        match self.listed.last_mut() {
            Some(last) if last.0 == nanos => last.1 = last.1.saturating_add(count),
            _ => self.listed.push((nanos, count)),
        }
        if self.listed.len() > MAX_LISTED {
            self.dense = Some(Box::new(EMPTY.clone()));
            std::mem::take(&mut self.listed).into_iter().for_each(|(at, n)| self.place(at, n));
        }
    }

    /// Adds all the samples of another.
    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        match (&mut self.dense, &other.dense) {
            (Some(ours), Some(theirs)) => ours.add(&**theirs).expect("the histogram grows"),
            (None, Some(theirs)) => {
                self.dense = Some(theirs.clone());
                std::mem::take(&mut self.listed).into_iter().for_each(|(at, n)| self.place(at, n));
            }
            (None, None) if self.listed.len() + other.listed.len() <= MAX_LISTED => {
                self.listed.extend(&other.listed);
            }
            (_, None) => other.listed.iter().for_each(|&(at, n)| self.place(at, n)),
        }
        self.widen(other.count, other.sum, other.min, other.max);
    }

    /// The number of samples.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The exact sum.
    pub fn sum(&self) -> u128 {
        self.sum
    }

    /// The exact minimum.
    pub fn min(&self) -> Option<u64> {
        (self.count > 0).then_some(self.min)
    }

    /// The exact maximum.
    pub fn max(&self) -> Option<u64> {
        (self.count > 0).then_some(self.max)
    }

    /// The highest time of each bucket that has samples, and their number, in rising order.
    pub(crate) fn buckets(&self) -> Vec<(u64, u64)> {
        if let Some(dense) = &self.dense {
            let recorded = dense.iter_recorded();
            return recorded.map(|at| (at.value_iterated_to(), at.count_at_value())).collect();
        }
        let layout = &*EMPTY;
        let tops = self.listed.iter().map(|&(at, count)| (layout.highest_equivalent(at), count));
        let mut buckets: Vec<_> = tops.collect();
        buckets.sort_unstable_by_key(|bucket| bucket.0);
        buckets.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 = kept.1.saturating_add(if same { next.1 } else { 0 });
            same
        });
        buckets
    }

    /// The same samples in the form that HdrHistogram's tools read.
    pub(crate) fn to_hdr(&self) -> Hdr {
        let mut hdr = self.dense.as_deref().unwrap_or(&EMPTY).clone();
        for &(at, count) in self.listed.iter().rev() {
            hdr.record_n(at, count).expect("the histogram grows to hold LONGEST");
        }
        hdr
    }

    fn bucket_at(&self, rank: u64) -> Option<u64> {
        let mut seen = 0u64;
        let reached = |&(_, count): &(u64, u64)| {
            seen = seen.saturating_add(count);
            seen >= rank
        };
        // A second that was read from a journal is in order already.
        if self.dense.is_none() && self.listed.is_sorted_by_key(|(at, _)| at) {
            let sample = self.listed.iter().copied().find(reached);
            return sample.map(|(at, _)| EMPTY.highest_equivalent(at));
        }
        self.buckets().into_iter().find(reached).map(|(top, _)| top)
    }

    /// The sample of this rank, counted from 1; never too low.
    pub fn at_rank(&self, rank: u64) -> Option<u64> {
        self.bucket_at(rank).map(|top| top.min(self.max))
    }

    /// The sample of this rank, counted from 1; never too high.
    pub(crate) fn floor_at_rank(&self, rank: u64) -> Option<u64> {
        self.bucket_at(rank).map(|top| EMPTY.lowest_equivalent(top).max(self.min))
    }

    /// The nearest-rank percentile.
    pub fn percentile(&self, percentile: Percentile) -> Option<u64> {
        self.at_rank(percentile.rank(self.count))
    }
}

/// Minimum, maximum, sum, and the buckets in base 64. Each bucket is two LEB128 numbers: its
/// distance from the one before, in widths of that one, and its count. Reading it takes time in
/// proportion to the buckets in use, where HDR's own encoding takes a whole array each time.
#[derive(Serialize, Deserialize)]
struct Stored(u64, u64, String, String);

impl From<Histogram> for Stored {
    fn from(histogram: Histogram) -> Self {
        let (layout, mut bytes, mut before) = (&*EMPTY, Vec::new(), 0);
        for (top, count) in histogram.buckets() {
            let low = layout.lowest_equivalent(top);
            for mut number in [(low - before) / layout.equivalent_range(before), count] {
                while number >= 0x80 {
                    bytes.push(number as u8 | 0x80);
                    number >>= 7;
                }
                bytes.push(number as u8);
            }
            before = low;
        }
        // The sum is text, since JSON readers lose the low digits of numbers above 2^53.
        Self(histogram.min, histogram.max, histogram.sum.to_string(), BASE64.encode(bytes))
    }
}

impl TryFrom<Stored> for Histogram {
    type Error = &'static str;

    fn try_from(Stored(min, max, sum, buckets): Stored) -> Result<Self, Self::Error> {
        const DAMAGED: &str = "a histogram is damaged";
        let bytes = BASE64.decode(buckets).map_err(|_| DAMAGED)?;
        let mut numbers = bytes
            .split_inclusive(|byte| *byte < 0x80)
            .map(|bytes| bytes.iter().rev().fold(0, |n, byte| n << 7 | u64::from(byte & 0x7f)));
        let sum = sum.parse().map_err(|_| DAMAGED)?;
        let listed = Vec::with_capacity(bytes.len() / 2);
        let mut histogram = Self { listed, min, max, sum, ..Self::default() };
        let (layout, mut low) = (&*EMPTY, 0u64);
        while let Some(distance) = numbers.next() {
            let count = numbers.next().filter(|count| *count < 1 << 56).ok_or(DAMAGED)?;
            low = low.saturating_add(distance.saturating_mul(layout.equivalent_range(low)));
            low = low.min(LONGEST);
            histogram.listed.push((low, count));
            histogram.count = histogram.count.saturating_add(count);
        }
        Ok(histogram)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundred_million_samples_take_no_more_memory_than_a_million() {
        let bytes = |samples: u64| {
            let mut histogram = Histogram::default();
            (0..samples)
                .for_each(|n| histogram.record(n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 34));
            assert_eq!(histogram.count(), samples);
            histogram.listed.capacity() * 16
                + histogram.dense.map_or(0, |dense| dense.distinct_values() * 8)
        };
        assert!(bytes(100_000_000) <= bytes(1_000_000) * 11 / 10);
    }
}

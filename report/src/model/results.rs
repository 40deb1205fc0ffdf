//! How many results the answers held.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Keeping the lowest keys picks the same queries in every second, thread and stage.
const MAX_QUERIES: usize = 64;

/// The result counts of a set of answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// How many answers.
    pub answers: u64,
    /// The fewest results in one.
    pub min: u64,
    /// The most.
    pub max: u64,
    /// The sum of the counts.
    pub sum: f64,
    /// The sum of their squares.
    pub squares: f64,
}

impl Counts {
    fn merge(&mut self, other: &Self) {
        self.min = if self.answers == 0 { other.min } else { self.min.min(other.min) };
        self.max = self.max.max(other.max);
        self.answers += other.answers;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    pub(crate) fn mean(&self) -> f64 {
        self.sum / self.answers.max(1) as f64
    }

    pub(crate) fn variance(&self) -> f64 {
        (self.squares / self.answers.max(1) as f64 - self.mean().powi(2)).max(0.0)
    }
}

/// The result counts that steps reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// Over all answers.
    pub all: Counts,
    /// The answers' size, in bytes.
    pub bytes: u64,
    /// For at most 64 queries, by a hash of each.
    pub queries: BTreeMap<u32, Counts>,
}

impl Results {
    /// Adds an answer of `bytes` with `count` results, to the query that has this hash.
    pub fn record(&mut self, query: u32, count: u64, bytes: u64) {
        let sum = count as f64;
        let one = Counts { answers: 1, min: count, max: count, sum, squares: sum * sum };
        self.all.merge(&one);
        self.bytes += bytes;
        self.add(query, &one);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.all.merge(&other.all);
        self.bytes += other.bytes;
        other.queries.iter().for_each(|(query, counts)| self.add(*query, counts));
    }

    fn add(&mut self, query: u32, counts: &Counts) {
        self.queries.entry(query).or_default().merge(counts);
        if self.queries.len() > MAX_QUERIES {
            self.queries.pop_last();
        }
    }
}

/// The result counts that one series' steps reported.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultFigures {
    /// The answers that were counted.
    pub answers: u64,
    /// The fewest results in one.
    pub min: u64,
    /// The mean.
    pub mean: f64,
    /// The most.
    pub max: u64,
    /// The standard deviation among identical queries, as a percentage of their mean. `None` if
    /// no query was asked twice.
    pub variation_percent: Option<f64>,
    /// The mean size of an answer, in bytes.
    pub mean_bytes: f64,
}

impl ResultFigures {
    pub(crate) fn of(results: &Results) -> Self {
        let Counts { answers, min, max, .. } = results.all;
        let repeated = results.queries.values().filter(|counts| counts.answers > 1);
        let (spread, weight) = repeated.fold((0.0, 0.0), |(spread, weight), counts| {
            let relative = counts.variance() / counts.mean().powi(2).max(f64::MIN_POSITIVE);
            (spread + relative * counts.answers as f64, weight + counts.answers as f64)
        });
        Self {
            answers,
            min,
            mean: results.all.mean(),
            max,
            variation_percent: (weight > 0.0).then(|| (spread / weight).sqrt() * 100.0),
            mean_bytes: results.bytes as f64 / answers.max(1) as f64,
        }
    }
}

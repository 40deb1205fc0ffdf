//! Compares the second half of a steady load with the first.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Flag, median, strain};
use crate::judge::Spread;
use crate::record::{ALL, DELIVERY, LoadRecord, Record, Resources, Tally};
use crate::units::{Quantity, show_duration, show_number};

const SHORTEST: Duration = Duration::from_secs(10);
const MOST_P95_GROWTH: f64 = 1.1;
/// Timers and schedulers move a p95 by this much on their own.
const LEAST_P95_GROWTH_MS: f64 = 0.2;
const MOST_DRIFT_POINTS: f64 = 5.0;

/// The two halves of a steady load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Soak {
    /// The load's number.
    pub load: usize,
    /// The first half.
    pub first: Half,
    /// The second half.
    pub second: Half,
}

/// One half of a steady load.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Half {
    /// The 95th percentile of the latency.
    pub p95_ms: Option<f64>,
    /// Failures, as a percentage of the arrivals.
    pub error_percent: f64,
    /// Answers of 429, as a percentage of the arrivals.
    pub throttle_percent: f64,
}

impl Half {
    fn of(blocks: &[Tally]) -> Self {
        let mut total = Tally::default();
        blocks.iter().for_each(|block| total.merge_outcomes(block));
        Self {
            p95_ms: p95(&total),
            error_percent: Quantity::share(total.failed(), total.scheduled()).value,
            throttle_percent: Quantity::share(total.throttled, total.scheduled()).value,
        }
    }
}

fn p95(tally: &Tally) -> Option<f64> {
    Spread::ranked(&tally.latency, &tally.given_up).p95_ms
}

/// Under a load that changes, the halves are meant to differ.
fn is_steady(load: &LoadRecord) -> bool {
    let shape = &load.plan.shape;
    let level = shape.segments.last().map(|segment| segment.level);
    let mut measured = shape.segments.iter().filter(|segment| segment.measured());
    let one_level = measured.all(|segment| segment.level.holds() && Some(segment.level) == level);
    one_level && !shape.is_staged() && load.steady_time() >= SHORTEST
}

pub(super) fn of(record: &Record) -> Option<(Soak, Vec<Flag>)> {
    let steady = record.loads.iter().enumerate().filter(|(_, load)| is_steady(load));
    let (number, load) = steady.max_by_key(|(_, load)| load.steady_time())?;
    let blocks = &load.timelines.get(ALL)?.blocks;
    let (early, late) = blocks.split_at(blocks.len() / 2);
    let (first, second) = (Half::of(early), Half::of(late));
    let mut flags = Vec::from_iter(growth("p95", blocks));
    flags.extend(
        record.loads.iter().filter(|load| is_steady(load)).filter_map(|load| {
            growth("the p95 of delivery", &load.timelines.get(DELIVERY)?.blocks)
        }),
    );
    for (code, what, before, after) in [
        ("error-drift", "errors", first.error_percent, second.error_percent),
        ("throttle-drift", "429s", first.throttle_percent, second.throttle_percent),
    ] {
        if (after - before).abs() > MOST_DRIFT_POINTS {
            let (before, after) = (show_number(before), show_number(after));
            let message =
                format!("{what} went from {before}% in the first half to {after}% in the second");
            flags.push(Flag::new(code, message));
        }
    }
    flags.extend(strain::servers(record).filter_map(|(name, usage)| leak(name, usage, load)));
    Some((Soak { load: number, first, second }, flags))
}

fn growth(what: &str, blocks: &[Tally]) -> Option<Flag> {
    let (early, late) = blocks.split_at(blocks.len() / 2);
    let (before, after) = (Half::of(early).p95_ms?, Half::of(late).p95_ms?);
    let grew = after > (before * MOST_P95_GROWTH).max(before + LEAST_P95_GROWTH_MS);
    (grew && beyond_noise(early, late)).then(|| {
        let (before, after) = (Quantity::ms(before), Quantity::ms(after));
        Flag::new(
            "latency-growth",
            format!("{what} grew from {before} in the first half to {after} in the second"),
        )
    })
}

/// A rank-sum test on the slices' own p95s, at about one chance in a hundred. Ranks keep one
/// hiccup from making a trend, or from hiding one.
fn beyond_noise(early: &[Tally], late: &[Tally]) -> bool {
    let [early, late] = [early, late].map(|half| half.iter().filter_map(p95).collect::<Vec<_>>());
    let pairs = late.iter().flat_map(|late| early.iter().map(move |early| late.total_cmp(early)));
    let lead: f64 = pairs.map(|order| f64::from(order as i8) / 2.0).sum();
    let (m, n) = (early.len() as f64, late.len() as f64);
    lead > 2.33 * (m * n * (m + n + 1.0) / 12.0).sqrt()
}

/// Memory that is higher in each quarter than in the one before, and is not levelling off as a
/// cache that fills does.
fn leak(name: &str, resources: &Resources, load: &LoadRecord) -> Option<Flag> {
    let window = load.window();
    let quarter = (window.end - window.start) / 4;
    let typical = |index: u32| {
        let span = window.start + quarter * index..window.start + quarter * (index + 1);
        let readings = resources.readings.iter().filter(|usage| span.contains(&usage.at));
        median(readings.map(|usage| usage.memory as f64))
    };
    let levels = [typical(0)?, typical(1)?, typical(2)?, typical(3)?];
    let growth = levels[3] - levels[0];
    let steadily = levels.windows(2).all(|pair| pair[1] - pair[0] > growth / 6.0);
    (steadily && growth > (levels[0] * 0.02).max(f64::from(1 << 20))).then(|| {
        let [from, to] = [levels[0], levels[3]].map(|bytes| Quantity::bytes(bytes as u64));
        let hourly = Quantity::bytes((growth * 3600.0 / (quarter * 3).as_secs_f64()) as u64);
        let message = format!(
            "the {name}'s memory grew steadily from {from} to {to} in {}, which is {hourly} an hour",
            show_duration(quarter * 3)
        );
        Flag::new("memory-growth", message)
    })
}

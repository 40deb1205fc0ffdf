//! A test over time, for other tools: each second as CSV, and an HdrHistogram interval log.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use chrono::SecondsFormat;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use crate::record::{Histogram, Point, Second};
use crate::runs::StoredTest;
use crate::text::spreadsheet_text;

/// Compressing a histogram takes far longer than reading it, so a long load has wider intervals.
const MAX_INTERVALS: u64 = 1500;

const COLUMNS: [&str; 15] = [
    "utc",
    "load",
    "second",
    "measured",
    "series",
    "scheduled",
    "ok",
    "failed",
    "throttled",
    "missed",
    "ended",
    "p50_ms",
    "p95_ms",
    "p99_ms",
    "max_ms",
];

/// Calls `visit` with each second, until it fails.
fn each_second(
    test: &StoredTest,
    mut visit: impl FnMut(Second) -> io::Result<()>,
) -> io::Result<()> {
    let mut outcome = Ok(());
    let read = test.journal.seconds(|second| {
        if outcome.is_ok() && second.load < test.record.loads.len() {
            outcome = visit(second);
        }
    });
    read.map_err(io::Error::other).and(outcome)
}

/// Writes a row for each series in each second, and the window's latencies as an interval log in
/// nanoseconds, tagged by series. Both come from one pass over the journal.
pub fn write(test: &StoredTest, csv: impl Write, mut log: impl Write) -> io::Result<()> {
    let (started, loads) = (test.record.start.started, &test.record.loads);
    let mut csv = csv::Writer::from_writer(csv);
    csv.write_record(COLUMNS)?;
    let mut serializer = V2DeflateSerializer::new();
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .add_comment("Latency from the due time, in nanoseconds, after the warm-up.")
        .with_start_time(started.into())
        .with_base_time(started.into())
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut log, &mut serializer)?;
    let mut write_interval = |load: usize, interval: Interval| {
        let start = loads[load].start + Duration::from_secs(interval.first.into());
        let length = Duration::from_secs((interval.last - interval.first + 1).into());
        interval.series.iter().filter(|(_, times)| !times.is_empty()).try_for_each(
            |(name, times)| {
                let tag = name.replace(|c: char| c == ',' || !c.is_ascii_graphic(), "_");
                let written = log.write_histogram(&times.to_hdr(), start, length, Tag::new(&tag));
                written.map_err(|error| io::Error::other(error.to_string()))
            },
        )
    };
    let mut open: BTreeMap<usize, Interval> = BTreeMap::new();
    each_second(test, |Second { load, second, series, measured }| {
        let at = started + loads[load].start + Duration::from_secs(second.into());
        let utc = at.to_rfc3339_opts(SecondsFormat::Millis, true);
        for (name, tally) in &series {
            let point = Point::of(second, tally);
            let place = (&utc, load, second, measured, spreadsheet_text(name));
            let counts = [point.scheduled, tally.ok, point.failed, point.throttled, point.missed];
            let times = [point.p50_ms, point.p95_ms, point.p99_ms, point.max_ms];
            csv.serialize((place, counts, point.ended, times))?;
        }
        if !measured {
            return Ok(());
        }
        let width = loads[load].stopped().as_secs().div_ceil(MAX_INTERVALS).max(1);
        if open.get(&load).is_some_and(|interval| u64::from(second - interval.first) >= width) {
            open.remove(&load).map_or(Ok(()), |full| write_interval(load, full))?;
        }
        let interval =
            open.entry(load).or_insert(Interval { first: second, ..Interval::default() });
        interval.last = second;
        for (name, tally) in series {
            let times = interval.series.entry(name).or_default();
            times.merge(&tally.latency);
            times.merge(&tally.given_up);
        }
        Ok(())
    })?;
    open.into_iter().try_for_each(|(load, interval)| write_interval(load, interval))?;
    csv.flush()
}

/// Some seconds of one load, from `first` to `last`.
#[derive(Default)]
struct Interval {
    first: u32,
    last: u32,
    series: BTreeMap<String, Histogram>,
}

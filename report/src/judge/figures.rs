//! The figures that are reported for each series and process of a test.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Figures, WorstSecond};
use crate::record::{Point, Record};
use crate::units::Quantity;

pub(super) fn of_series(record: &Record) -> BTreeMap<String, Figures> {
    let figures = |name: &str| {
        let (series, steady) = record.series(name)?;
        let seconds = record.loads.iter().filter_map(|load| load.timelines.get(name)?.worst_second);
        let worst = |point: Point| WorstSecond {
            second: point.second,
            bad_percent: Quantity::share(point.bad(), point.scheduled).value,
        };
        let worst_second =
            seconds.map(worst).max_by(|a, b| a.bad_percent.total_cmp(&b.bad_percent));
        Some((name.to_owned(), Figures { worst_second, ..Figures::of(&series, steady) }))
    };
    let mut all: BTreeMap<_, _> = record.names().into_iter().filter_map(figures).collect();
    all.entry(crate::record::ALL.to_owned()).or_default();
    all
}

/// A process tree's use of the host in the window, or in the whole of a test with no load.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    /// Mean CPU, as a percentage of one core.
    pub cpu_percent: Option<f64>,
    /// The most resident memory, in bytes.
    pub peak_memory: u64,
}

pub(super) fn of_resources(record: &Record) -> BTreeMap<String, Footprint> {
    let window = record.window().unwrap_or(Duration::ZERO..Duration::MAX);
    let footprints = record.resources.iter().filter_map(|(name, resources)| {
        let readings = resources.covering(&window);
        let cpu_percent = readings.last()?.cpu_percent_since(readings.first()?);
        let peak_memory = readings.iter().map(|usage| usage.memory).max()?;
        Some((name.clone(), Footprint { cpu_percent, peak_memory }))
    });
    footprints.collect()
}

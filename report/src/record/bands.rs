//! Result counts by the load that they came under, where that load moves without stages.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Cell, Results};
use crate::profile::Shape;
use crate::units::show_number;

const BANDS: usize = 5;

/// A profile's range of load in five equal bands, each with every request's result counts.
#[derive(Clone, Debug)]
pub(crate) struct Bands {
    lightest: f64,
    /// Zero for a load that holds one level, or has stages.
    width: f64,
    counts: [BTreeMap<String, Results>; BANDS],
}

impl Bands {
    pub fn new(shape: &Shape) -> Self {
        let ends = shape.segments.iter().map(|segment| segment.level.ends());
        let levels = ends.filter(|ends| *ends != (0.0, 0.0)).flat_map(<[f64; 2]>::from);
        let lightest = levels.clone().fold(f64::INFINITY, f64::min);
        let range = if shape.is_staged() { 0.0 } else { levels.fold(0.0, f64::max) - lightest };
        Self { lightest, width: range / BANDS as f64, counts: Default::default() }
    }

    pub fn see(&mut self, shape: &Shape, cell: &Cell) {
        let Some(results) = cell.tally.results.as_deref().filter(|_| self.width > 0.0) else {
            return;
        };
        let middle = Duration::from_secs(cell.second.into()) + Duration::from_millis(500);
        let level = shape.segments[usize::from(cell.segment)].level_at(middle);
        let band = (((level - self.lightest) / self.width) as usize).min(BANDS - 1);
        self.counts[band].entry(cell.series.clone()).or_default().merge(results);
    }

    /// Each band's load in words, a request's name and its counts, from the lightest load up.
    pub fn rising(&self, shape: &Shape) -> impl Iterator<Item = (String, &String, &Results)> {
        let unit = if shape.is_closed() { " users" } else { "/s" };
        let edge = |band: usize| show_number(self.lightest + self.width * band as f64);
        self.counts.iter().enumerate().flat_map(move |(band, counts)| {
            let load = format!("{} to {}{unit}", edge(band), edge(band + 1));
            counts.iter().map(move |(name, results)| (load.clone(), name, results))
        })
    }
}

//! What a comparison is asked to hold the new runs to.

use std::fmt;
use std::str::FromStr;

use super::Tolerance;
use super::change::Figure;
use crate::error::refuse;
use crate::record::ALL;
use crate::rule::Metric;
use crate::text::{did_you_mean, excerpt};
use crate::{Error, Result};

/// How much worse a figure may get, and which figures gate.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    /// How much worse a figure may get.
    pub tolerance: Tolerance,
    /// The figures that gate in place of the default ones. Those that rules name always do.
    pub gates: Vec<FigureName>,
}

impl From<Tolerance> for Criteria {
    fn from(tolerance: Tolerance) -> Self {
        Self { tolerance, gates: Vec::new() }
    }
}

impl Criteria {
    /// Makes the named figures gate, and refuses a name that no judged figure has.
    pub(super) fn choose(&self, figures: &mut [&mut Figure]) -> Result<()> {
        let judged = || figures.iter().filter(|figure| figure.terms.more_is_worse.is_some());
        if let Some(name) = self.gates.iter().find(|name| !judged().any(|f| name.matches(f))) {
            let known: Vec<_> = judged().map(|figure| FigureName::of(figure).to_string()).collect();
            let hint = did_you_mean(&name.to_string(), &known);
            refuse!(
                "`{name}` cannot gate: it is not a figure that both sides can be judged by{hint}"
            );
        }
        for figure in figures.iter_mut().filter(|_| !self.gates.is_empty()) {
            let named = self.gates.iter().any(|name| name.matches(figure));
            figure.change.gates = named || figure.terms.limit.is_some();
        }
        Ok(())
    }
}

/// Names a figure as a rule would: `p95`, `mean for GET /cart`, `not ok`, `knee`, or a measure.
#[derive(Clone, Debug, PartialEq)]
pub struct FigureName {
    metric: String,
    series: String,
}

impl FigureName {
    fn of(figure: &Figure) -> Self {
        let series = figure.series.clone().unwrap_or_else(|| ALL.to_owned());
        Self { metric: figure.change.metric.clone(), series }
    }

    fn matches(&self, figure: &Figure) -> bool {
        // A measure keeps its own spelling, even if that reads as a metric.
        let name = Self::of(figure);
        let metric = self.metric().filter(|_| figure.series.is_some());
        name.series == self.series
            && name.metric == metric.map_or_else(|| self.metric.clone(), |m| m.to_string())
    }

    fn metric(&self) -> Option<Metric> {
        self.metric.parse().ok()
    }

    /// Its metric, if it names a time of this series.
    pub(super) fn latency_of(&self, series: &str) -> Option<Metric> {
        self.metric().filter(|metric| metric.is_latency() && self.series == series)
    }

    pub(super) fn series(&self) -> &str {
        &self.series
    }
}

impl FromStr for FigureName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (metric, series) = text.split_once(" for ").unwrap_or((text, ALL));
        let (metric, series) = (metric.trim().to_owned(), series.trim().to_owned());
        if metric.is_empty() || series.is_empty() || metric.contains(['<', '>']) {
            let text = excerpt(text, 200);
            refuse!("`{text}` does not name a figure; write it as `p95` or `mean for GET /cart`");
        }
        Ok(Self { metric, series })
    }
}

impl fmt::Display for FigureName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.series.as_str() {
            ALL => f.write_str(&self.metric),
            series => write!(f, "{} for {series}", self.metric),
        }
    }
}

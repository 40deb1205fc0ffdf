//! The digest of one load.

use std::collections::BTreeMap;
use std::time::Duration;

use super::journal::{Second, Sorter};
use super::{ALL, DELIVERY, Health, Kind, LoadEnd, Plan, Tally, Tick, Timeline};
use crate::profile::Phase;

/// One series' totals.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// What it is made of.
    pub kind: Kind,
    /// Its samples. `ended` counts only the time that the load held steady.
    pub tally: Tally,
}

/// All that is known of one load.
#[derive(Clone, Debug)]
pub struct LoadRecord {
    /// What it was asked to do.
    pub plan: Plan,
    /// When its profile started, from the start of the test.
    pub start: Duration,
    /// The window's totals by name, `all` among them.
    pub series: BTreeMap<String, Series>,
    /// The same for each stage of a staged profile.
    pub stages: BTreeMap<u16, BTreeMap<String, Series>>,
    /// `all`, `delivery` and each series that a rule names, over time.
    pub timelines: BTreeMap<String, Timeline>,
    /// How the generator did in the window.
    pub health: Health,
    /// How it ended; `None` if the run was killed first.
    pub end: Option<LoadEnd>,
    last_tick: Duration,
    steady: Vec<bool>,
    sorter: Sorter,
}

impl LoadRecord {
    pub(super) fn new(number: usize, start: Duration, plan: Plan) -> Self {
        Self {
            steady: plan.shape.steady(),
            sorter: Sorter::new(number, &plan),
            plan,
            start,
            series: BTreeMap::new(),
            stages: BTreeMap::new(),
            timelines: BTreeMap::new(),
            health: Health::default(),
            end: None,
            last_tick: Duration::ZERO,
        }
    }

    pub(super) fn take(&mut self, tick: &Tick) {
        self.last_tick = tick.at;
        self.health.merge(&tick.health);
        for cell in &tick.cells {
            let Some(part) = self.plan.counted(&self.steady, cell) else { continue };
            let stage = match self.plan.shape.segments[usize::from(cell.segment)].phase {
                Phase::Stage(stage) => Some(self.stages.entry(stage).or_default()),
                _ => None,
            };
            for totals in stage.into_iter().chain([&mut self.series]) {
                for name in cell.names() {
                    let series = totals.entry(name.to_owned()).or_default();
                    series.kind = cell.kind;
                    series.tally.merge_part(&cell.tally, part);
                }
            }
        }
        let rules = &self.plan.rules;
        let wanted = |name: &str| {
            [ALL, DELIVERY].contains(&name) || rules.iter().any(|rule| rule.series == name)
        };
        self.sorter.take(tick, wanted, &mut |second| plot(&mut self.timelines, &second));
    }

    pub(super) fn close(&mut self) {
        self.sorter.close_before(u32::MAX, &mut |second| plot(&mut self.timelines, &second));
    }

    /// When it stopped offering load, from its start.
    pub fn stopped(&self) -> Duration {
        self.end.as_ref().map_or(self.last_tick, |end| end.stopped).min(self.plan.shape.length())
    }

    /// How long it held steady.
    pub fn steady_time(&self) -> Duration {
        self.plan.steady_time(self.stopped())
    }

    /// Its window, from the start of the test.
    pub fn window(&self) -> std::ops::Range<Duration> {
        self.start + self.plan.shape.warmup().min(self.stopped())..self.start + self.stopped()
    }

    /// Whether it ran to the end of its profile.
    pub fn is_complete(&self) -> bool {
        self.end.as_ref().is_some_and(|end| !end.cut_short)
    }
}

fn plot(timelines: &mut BTreeMap<String, Timeline>, second: &Second) {
    for (name, tally) in &second.series {
        timelines.entry(name.clone()).or_default().push(second.second, tally, second.measured);
    }
}

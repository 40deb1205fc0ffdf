//! Compares one test.

use super::change::{Terms, Weight};
use super::estimate::{Sample, Slack};
use super::snapshot::Window;
use super::{Change, Outcome, RuleChange, Snapshot, TestComparison, differences, knees, values};
use crate::Result;
use crate::judge::{TestResult, Verdict};
use crate::record::{ALL, Blame, DELIVERY, Kind, ON_ANOTHER_CLOCK, Percentile};
use crate::rule::{Metric, Rule};

const MEDIAN: Metric = Metric::Percentile(Percentile::P50);
/// A busy host only adds time, and next to none to the fastest request. So the minimum shows work
/// that was added to every request even where the rest is lost in noise.
const METRICS: [Metric; 8] = [
    Metric::Min,
    MEDIAN,
    Metric::Percentile(Percentile::P95),
    Metric::Percentile(Percentile::P99),
    Metric::Mean,
    Metric::Max,
    Metric::Rps,
    Metric::ErrorRate,
];
/// What differs from one run to the next, which nothing within a single run can show: thread
/// wake-ups, in milliseconds, and a host that is a little busier throughout, as a share.
const UNSEEN: (f64, f64) = (0.3, 0.05);
/// The same for the minimum, which either touches less.
const UNSEEN_IN_MINIMUM: (f64, f64) = (0.2, 0.0);
/// Reasons for an invalid run that leave its samples fit to compare.
const HARMLESS: [&str; 3] = ["interrupted", "incomplete", "too-few-samples"];

/// One test in each run of both sides.
pub(super) struct Pairing<'a> {
    name: &'a str,
    results: [Vec<&'a TestResult>; 2],
    /// For each load that all the runs have: its window in each, cut to the span that all cover.
    loads: Vec<[Vec<Window>; 2]>,
    notes: Vec<String>,
}

impl<'a> Pairing<'a> {
    pub fn of(name: &'a str, before: &'a [Snapshot], after: &'a [Snapshot]) -> Result<Self> {
        let takes =
            [before, after].map(|side| Vec::from_iter(side.iter().flat_map(|r| r.takes(name))));
        let results = takes.each_ref().map(|side| side.iter().map(|take| take.0).collect());
        let mut pairing = Self { name, results, loads: Vec::new(), notes: Vec::new() };
        let loads = takes.iter().flatten().map(|take| take.1.len());
        let (shared, most) = (loads.clone().min().unwrap_or(0), loads.max().unwrap_or(0));
        let left_out = |number| format!("load {number} is not in every run, so it is not compared");
        pairing.notes.extend((shared + 1..=most).map(left_out));
        for number in 0..shared {
            let mut windows: [Vec<Window>; 2] = takes
                .each_ref()
                .map(|side| side.iter().map(|take| take.1[number].clone()).collect());
            if windows.iter().flatten().any(|window| !window.complete) {
                let shortest = windows.iter().flatten().map(|w| w.seconds).min().unwrap_or(0);
                let span = windows.iter().flatten().fold(shortest, |span, w| w.reach(span));
                pairing.notes.push(format!(
                    "a run stopped early, so only the first {span} s of the window are compared"
                ));
                for window in windows.iter_mut().flatten() {
                    *window = window.cut(span)?;
                }
            }
            pairing.loads.push(windows);
        }
        Ok(pairing)
    }

    /// About how many figures could show a false regression.
    pub fn figures(&self) -> usize {
        // A series' figures mostly rise and fall together: its middle, its tail and its counts.
        let series: usize = self.loads.iter().map(|windows| self.series(windows).len()).sum();
        3 * series + self.results[1][0].measures.len()
    }

    fn rules(&self) -> impl Iterator<Item = Rule> {
        self.results
            .iter()
            .flatten()
            .flat_map(|test| &test.rules)
            .filter_map(|c| c.rule.parse().ok())
    }

    /// The names of a load's series. Where there is one request, `all` stands for it.
    fn series<'w>(&self, windows: &'w [Vec<Window>; 2]) -> Vec<(&'w str, Kind)> {
        let all = windows.iter().flatten().flat_map(|window| &window.series);
        let mut series: Vec<_> = all.map(|(name, series)| (name.as_str(), series.kind)).collect();
        series.sort_by_key(|&(name, kind)| (kind as u8, name != ALL, name));
        series.dedup();
        if series.iter().filter(|(_, kind)| *kind == Kind::Step).count() == 2 {
            let named = |name: &str| self.rules().any(|rule| rule.series == name);
            series.retain(|&(name, kind)| kind != Kind::Step || name == ALL || named(name));
        }
        series
    }

    pub fn judge(&self, terms: Terms) -> TestComparison {
        let [before, after] = &self.results;
        let mut test = TestComparison {
            name: self.name.to_owned(),
            outcome: Outcome::NoChange,
            counts: true,
            reasons: Vec::new(),
            differences: [differences::of_tests([before, after]), self.notes.clone()].concat(),
            changes: Vec::new(),
            rules: self.rule_changes(),
            distributions: Vec::new(),
        };
        for (number, windows) in self.loads.iter().enumerate() {
            for (name, _) in self.series(windows) {
                let label = match self.loads.len() {
                    1 => name.to_owned(),
                    _ => format!("{name} (load {})", number + 1),
                };
                match windows.each_ref().map(|side| Sample::of(name, side)) {
                    [Some(old), Some(new)] => {
                        let same_load = windows[0][0].plan.shape == windows[1][0].plan.shape;
                        let changes =
                            self.series_changes(name, &label, [&old, &new], same_load, terms);
                        test.changes.extend(changes);
                        test.distributions.push((label, [old.total, new.total]));
                    }
                    [Some(_), None] => test.differences.push(format!("only before: {label}")),
                    [None, Some(_)] => test.differences.push(format!("only after: {label}")),
                    [None, None] => {}
                }
            }
        }
        test.changes.extend(values::rules(&self.results, &test.changes, terms));
        test.changes.extend(knees::changes(&self.results, terms));
        test.changes.extend(values::measures(&self.results, terms));
        test.changes.extend(values::findings(&self.results, terms));
        test.differences.extend(knees::one_sided(&self.results));
        test.differences.extend(values::one_sided(&self.results));
        self.conclude(&mut test);
        test
    }

    fn series_changes(
        &self,
        name: &str,
        label: &str,
        [old, new]: [&Sample<'_>; 2],
        same_load: bool,
        terms: Terms,
    ) -> Vec<Change> {
        let ruled = self.rules().filter(|rule| rule.series == name && rule.metric.is_latency());
        let ruled: Vec<_> = ruled.collect();
        let mut metrics = METRICS.to_vec();
        for Rule { metric, .. } in &ruled {
            if !metrics.contains(metric) {
                metrics.insert(metrics.len() - 4, *metric);
            }
        }
        let samples = old.total.samples().min(new.total.samples());
        let change = |metric: Metric, needs_median: bool| {
            let more_is_worse = match metric {
                Metric::Percentile(p) if samples < p.fewest_samples() => None,
                // Any one stall sets it.
                Metric::Max => None,
                Metric::Rps => same_load.then_some(false),
                _ => Some(true),
            };
            let mut terms = Terms { more_is_worse, ..terms };
            if metric.is_latency() {
                terms.weight = match metric {
                    MEDIAN if needs_median => Weight::Essential,
                    Metric::Percentile(p) if p != Percentile::P50 => Weight::Tail,
                    Metric::Min => Weight::Tail,
                    _ => Weight::Typical,
                };
                let limits = ruled.iter().filter(|r| r.metric == metric && r.limit.op.is_upper());
                terms.ceiling = limits.map(|rule| rule.limit.bound.value).reduce(f64::min);
                terms.instrument = self.instrument(name, metric);
                (terms.least_change, terms.drift) =
                    if metric == Metric::Min { UNSEEN_IN_MINIMUM } else { UNSEEN };
            }
            let what =
                if metric == Metric::ErrorRate { "not ok".into() } else { metric.to_string() };
            let sides = [&old.estimate(metric, terms.tail)?, &new.estimate(metric, terms.tail)?];
            Some(Change::judge(Some(label), &what, sides, terms))
        };
        // Either of the median and the mean can show that the typical request is no slower.
        let vouched =
            change(Metric::Mean, false).is_some_and(|c| c.outcome == Some(Outcome::NoChange));
        // Another clock's error bar is no noise that a better run could remove.
        let own_clock = self.results.iter().flatten().all(|test| test.clock.is_none());
        let needs_median = !vouched && (name == ALL || (name == DELIVERY && own_clock));
        metrics.into_iter().filter_map(|metric| change(metric, needs_median)).collect()
    }

    /// More lag in the generator could fake a slowdown, and less could hide one. The error bar of
    /// another clock could do either.
    fn instrument(&self, name: &str, metric: Metric) -> Slack {
        let worst = |read: &dyn Fn(&TestResult) -> Option<f64>| {
            let sides = self.results.each_ref();
            sides.map(|side| side.iter().filter_map(|test| read(test)).fold(0.0, f64::max))
        };
        let lag = worst(&|test| match metric {
            Metric::Min => test.generator.lag.min_ms,
            Metric::Percentile(p) if p <= Percentile::P50 => test.generator.lag.p50_ms,
            Metric::Percentile(p) if p <= Percentile::P95 => test.generator.lag.p95_ms,
            Metric::Percentile(p) if p <= Percentile::P99 => test.generator.lag.p99_ms,
            Metric::Percentile(_) => test.generator.lag.max_ms,
            _ => test.generator.lag.mean_ms,
        });
        let foreign = ON_ANOTHER_CLOCK.contains(&name);
        let clock = worst(&|test| Some(test.clock.filter(|_| foreign)?.uncertainty_ms));
        let (added, clock) = (lag[1] - lag[0], clock[0].hypot(clock[1]));
        Slack { below: added.max(0.0) + clock, above: (-added).max(0.0) + clock }
    }

    fn rule_changes(&self) -> Vec<RuleChange> {
        let mut rules: Vec<RuleChange> = Vec::new();
        for (side, tests) in self.results.iter().enumerate() {
            for check in tests.iter().flat_map(|test| &test.rules) {
                let at =
                    rules.iter().position(|known| known.rule == check.rule).unwrap_or_else(|| {
                        rules.push(RuleChange {
                            rule: check.rule.clone(),
                            before: None,
                            after: None,
                        });
                        rules.len() - 1
                    });
                let verdict = if side == 0 { &mut rules[at].before } else { &mut rules[at].after };
                *verdict = (*verdict).max(Some(check.verdict));
            }
        }
        rules
    }

    /// Sets the test's outcome, and gives the reasons for it.
    fn conclude(&self, test: &mut TestComparison) {
        let counted = test.changes.iter().filter(|change| change.counts);
        let mut found: Vec<_> = counted.filter_map(|c| Some((c.outcome?, c.in_words()))).collect();
        let uncompared = found.is_empty();
        let unseen = values::unseen(&self.results, &test.changes);
        let unseen: Vec<_> = knees::unseen(&self.results).chain(unseen).collect();
        if !uncompared {
            test.differences.extend_from_slice(&unseen);
        } else if unseen.is_empty() {
            found.push((Outcome::TooNoisy, "the runs have no figure in common".to_owned()));
        } else {
            found.extend(unseen.iter().map(|why| (Outcome::TooNoisy, why.clone())));
        }
        let [before, after] = self
            .results
            .each_ref()
            .map(|side| side.iter().flat_map(|test| &test.reasons).collect::<Vec<_>>());
        // A figure that crosses its limit is judged above, as any other change is.
        let new = |code: &String| code != "threshold" && before.iter().all(|old| old.code != *code);
        for reason in after.iter().filter(|r| r.blame == Blame::Server && new(&r.code)) {
            found.push((Outcome::Regressed, format!("{}: {}", reason.code, reason.message)));
        }
        let invalid = self.results.iter().flatten().filter(|test| test.verdict == Verdict::Invalid);
        let mut spoilt = invalid.flat_map(|test| &test.reasons);
        if let Some(reason) = spoilt.find(|reason| !HARMLESS.contains(&reason.code.as_str())) {
            found = vec![(Outcome::TooNoisy, format!("a run is invalid: {}", reason.message))];
        }
        test.outcome = found.iter().map(|(outcome, _)| *outcome).max().unwrap_or(Outcome::TooNoisy);
        found.retain(|(outcome, _)| *outcome == test.outcome && *outcome != Outcome::NoChange);
        test.reasons = found.into_iter().map(|(_, reason)| reason).collect();
        test.counts = unseen.is_empty() || test.reasons != unseen;
    }
}

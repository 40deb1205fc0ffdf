//! Compares what a run has only one of: its knee, and each value that it measured.

use std::collections::BTreeSet;

use super::Change;
use super::change::{Terms, Weight};
use super::estimate::{Estimate, Slack};
use crate::analysis::Bound;
use crate::judge::{TestResult, Verdict};
use crate::rule::Observed;
use crate::units::{Quantity, Unit};

type Sides<'a> = [Vec<&'a TestResult>; 2];

/// The median of each side's values, if both have some. One lower bound makes it a lower bound.
fn medians(
    sides: &Sides<'_>,
    read: impl Fn(&TestResult) -> Option<Observed>,
) -> Option<[Estimate; 2]> {
    let [before, after] = sides.each_ref().map(|side| {
        let values: Vec<_> = side.iter().filter_map(|test| read(test)).collect();
        let mut runs: Vec<_> = values.iter().map(|value| value.quantity.value).collect();
        runs.sort_by(f64::total_cmp);
        let median = runs.get(runs.len() / 2)?.midpoint(runs[(runs.len() - 1) / 2]);
        let at_least = values.iter().any(|value| value.at_least);
        let slack = Slack { below: 0.0, above: if at_least { f64::INFINITY } else { 0.0 } };
        let value = Observed { quantity: Quantity::new(median, values[0].quantity.unit), at_least };
        Some(Estimate { value, strict: slack, plain: slack, runs })
    });
    let (before, after) = (before?, after?);
    (before.value.quantity.unit == after.value.quantity.unit).then_some([before, after])
}

pub(super) fn measures(sides: &Sides<'_>, terms: Terms) -> Vec<Change> {
    let measures = sides[1].iter().flat_map(|test| &test.measures);
    let names: BTreeSet<_> = measures.map(|measure| &measure.name).collect();
    // Unlike the figures of a series, these do not move together.
    let tail_between = terms.tail_between / names.len() as f64;
    let change = |name: &String| {
        let [old, new] = medians(sides, |test| {
            let measure = test.measures.iter().rfind(|measure| measure.name == *name)?;
            Some(Observed { quantity: measure.quantity, at_least: measure.at_least })
        })?;
        let mut checks = sides[1].iter().flat_map(|test| &test.rules);
        let target = checks.find(|check| check.target.as_ref() == Some(name));
        let more_is_worse = match (target, new.value.quantity.unit) {
            (Some(check), _) => Some(check.limit.op.is_upper()),
            (None, Unit::Ms | Unit::Bytes) => Some(true),
            (None, Unit::PerSecond) => Some(false),
            (None, Unit::Count | Unit::Percent) => None,
        };
        let ceiling = target.filter(|check| check.limit.op.is_upper());
        let all_reach = new.runs.iter().all(|run| *run >= old.value.quantity.value);
        let same_bound = new.value.at_least && old.value == new.value;
        let out_of_reach = more_is_worse == Some(false) && same_bound && all_reach;
        let terms = Terms {
            tail_between,
            more_is_worse: more_is_worse.filter(|_| !out_of_reach),
            weight: if ceiling.is_some() { Weight::Typical } else { Weight::Essential },
            ceiling: ceiling.map(|check| check.limit.bound.value),
            // One reading a side shows no noise, so it can prove no change to be real.
            least_change: f64::INFINITY,
            ..terms
        };
        Some(Change::judge(None, name, [&old, &new], terms))
    };
    names.into_iter().filter_map(change).collect()
}

/// A line for each value that only one side measured.
pub(super) fn one_sided(sides: &Sides<'_>) -> Vec<String> {
    let [before, after]: [BTreeSet<_>; 2] = sides.each_ref().map(|side| {
        side.iter().flat_map(|test| &test.measures).map(|measure| &measure.name).collect()
    });
    let gone = before.difference(&after).map(|name| format!("only before: {name}"));
    gone.chain(after.difference(&before).map(|name| format!("only after: {name}"))).collect()
}

/// A line for each value that both sides reached and neither looked beyond.
pub(super) fn unseen(sides: &Sides<'_>, changes: &[Change]) -> Vec<String> {
    let is_measure = |name: &str| sides[1].iter().flat_map(|t| &t.measures).any(|m| m.name == name);
    let unjudged = changes.iter().filter(|c| c.outcome.is_none() && c.series.is_none());
    let bounds =
        unjudged.filter(|c| c.after.at_least && c.before == c.after && is_measure(&c.metric));
    let line = |Change { metric, after, .. }: &Change| {
        format!("{metric} is {after} on both sides, so a loss above that cannot be seen")
    };
    held_throughout(sides).into_iter().chain(bounds.map(line)).collect()
}

/// Why the knees say nothing, if every run held the same highest load.
fn held_throughout(sides: &Sides<'_>) -> Option<String> {
    let top = |test: &&TestResult| {
        let knee = test.analysis.knee.as_ref().filter(|knee| knee.bound == Bound::Plan)?;
        Some(test.analysis.stages.iter().rfind(|stage| Some(stage.number) == knee.stage)?.level)
    };
    let level = top(sides[0].first()?)?;
    sides.iter().flatten().all(|test| top(test) == Some(level)).then(|| {
        format!("every run held its highest load, {level}, so a loss above that cannot be seen")
    })
}

pub(super) fn knee(sides: &Sides<'_>, terms: Terms) -> Option<Change> {
    let mut knees = medians(sides, |test| {
        let knee = test.analysis.knee.as_ref()?;
        let closed = test.plan.iter().any(|plan| plan.shape.is_staged() && plan.shape.is_closed());
        Some(Observed::exactly(match closed {
            true => Quantity::count(knee.users.unwrap_or(0).into()),
            false => Quantity::new(knee.rate.unwrap_or(0.0), Unit::PerSecond),
        }))
    })?;
    for (knee, side) in knees.iter_mut().zip(sides) {
        let value = knee.value.quantity.value;
        let bounded = side.iter().filter(|t| t.analysis.knee.as_ref().is_some_and(|k| !k.at_least));
        let stages = bounded.flat_map(|test| &test.analysis.stages);
        let failed =
            stages.filter(|stage| stage.verdict == Verdict::Fail && stage.offered() > value);
        let failed = failed.map(|stage| stage.offered()).fold(f64::INFINITY, f64::min);
        knee.value.at_least = failed.is_infinite();
        // The true limit lies anywhere below the first load that failed.
        (knee.strict.above, knee.plain.above) = (failed - value, failed - value);
    }
    let more_is_worse = held_throughout(sides).is_none().then_some(false);
    Some(Change::judge(None, "knee", knees.each_ref(), Terms { more_is_worse, ..terms }))
}

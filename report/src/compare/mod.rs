//! Compares stored runs: did anything get worse by more than both the tolerance and the noise?

mod change;
mod differences;
mod estimate;
mod knees;
mod result;
mod snapshot;
mod test;
mod tolerance;
mod values;

pub(crate) use differences::same_plan;
pub(crate) use knees::KNEE;
pub use result::{Change, Comparison, Outcome, RuleChange, Side, TestComparison};
pub use snapshot::Snapshot;
pub use tolerance::Tolerance;

use std::collections::BTreeSet;

use crate::Result;
use crate::error::refuse;
use crate::text::did_you_mean;
use change::{Terms, Weight};
use estimate::Slack;
use test::Pairing;

/// The chance of a false regression that all of a comparison's figures share between them.
const FALSE_ALARMS: f64 = 0.025;

/// Compares one or more runs of the old code with one or more of the new.
pub fn compare(
    before: &[Snapshot],
    after: &[Snapshot],
    tolerance: Tolerance,
) -> Result<Comparison> {
    for side in [before, after] {
        let mut ids = BTreeSet::new();
        if let Some(run) = side.iter().find(|run| !ids.insert(&run.result.header.id)) {
            refuse!(
                "run {} is named twice on one side, which would hide noise",
                run.result.header.id
            );
        }
    }
    let (old, new) = (snapshot::test_names(before), snapshot::test_names(after));
    let shared = new.iter().filter(|name| old.contains(name));
    let pairings = shared.map(|name| Pairing::of(name, before, after));
    let pairings = pairings.collect::<Result<Vec<_>>>()?;
    if pairings.is_empty() {
        let hint = new.first().map_or_else(String::new, |name| did_you_mean(name, &old));
        let (old, new) = (old.join("`, `"), new.join("`, `"));
        refuse!("the runs have no test in common: `{old}` before, and `{new}` after{hint}");
    }
    let figures: usize = pairings.iter().map(Pairing::figures).sum();
    let terms = Terms {
        tolerance,
        tail: FALSE_ALARMS / figures.max(1) as f64,
        tail_between: FALSE_ALARMS / pairings.len() as f64,
        more_is_worse: Some(true),
        weight: Weight::Essential,
        ceiling: None,
        instrument: Slack::default(),
        least_change: 0.0,
        drift: 0.0,
    };
    let tests: Vec<_> = pairings.iter().map(|pairing| pairing.judge(terms)).collect();
    let counted = tests.iter().filter(|test| test.counts);
    let only = |ours: &[&str], theirs: &[&str]| {
        ours.iter().filter(|name| !theirs.contains(name)).map(|name| (*name).to_owned()).collect()
    };
    Ok(Comparison {
        outcome: counted.map(|test| test.outcome).max().unwrap_or(Outcome::TooNoisy),
        tolerance,
        before: before.iter().map(Side::of).collect(),
        after: after.iter().map(Side::of).collect(),
        differences: differences::of_runs(before, after),
        only_before: only(&old, &new),
        only_after: only(&new, &old),
        tests,
    })
}

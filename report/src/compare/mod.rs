//! Compares stored runs: did anything get worse by more than both the tolerance and the noise?

mod change;
mod criteria;
mod differences;
mod estimate;
mod knees;
mod result;
mod snapshot;
mod test;
mod tolerance;
mod values;
mod verdicts;

pub use criteria::{Criteria, FigureName};
pub(crate) use differences::same_plan;
pub(crate) use knees::KNEE;
pub use result::{Change, Comparison, Outcome, RuleChange, Side, TestComparison};
pub use snapshot::Snapshot;
pub use tolerance::Tolerance;

use std::collections::BTreeSet;

use crate::Result;
use crate::error::refuse;
use crate::text::did_you_mean;
use change::Figure;
use test::Pairing;

/// Compares one or more runs of the old code with one or more of the new.
pub fn compare(
    before: &[Snapshot],
    after: &[Snapshot],
    criteria: impl Into<Criteria>,
) -> Result<Comparison> {
    let criteria = criteria.into();
    let (tolerance, gates) = (criteria.tolerance, &criteria.gates);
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
    let mut drafts: Vec<_> = pairings.iter().map(|pairing| pairing.draft(gates)).collect();
    let mut figures: Vec<_> = drafts.iter_mut().flat_map(|draft| &mut draft.figures).collect();
    criteria.choose(&mut figures)?;
    Figure::decide_all(figures, tolerance);
    let tests = pairings.iter().zip(drafts).map(|(test, draft)| test.conclude(draft, tolerance));
    let tests: Vec<_> = tests.collect();
    let counted = tests.iter().filter(|test| test.counts);
    let outcome = counted.map(|test| test.outcome).max().unwrap_or(Outcome::TooNoisy);
    // A run may have stopped in a test that the old runs lack, which no pairing sees.
    let cut_short = after.iter().filter(|run| !run.complete);
    let cut_short: Vec<_> = cut_short.map(|run| run.result.header.id.clone()).collect();
    let only = |ours: &[&str], theirs: &[&str]| {
        ours.iter().filter(|name| !theirs.contains(name)).map(|name| (*name).to_owned()).collect()
    };
    Ok(Comparison {
        outcome: if cut_short.is_empty() { outcome } else { outcome.max(Outcome::TooNoisy) },
        cut_short,
        tolerance,
        before: before.iter().map(Side::of).collect(),
        after: after.iter().map(Side::of).collect(),
        differences: differences::of_runs(before, after),
        only_before: only(&old, &new),
        only_after: only(&new, &old),
        tests,
    })
}

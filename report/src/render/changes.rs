//! The sentences and tables that every report of a comparison shares.

use super::sheet::{Cell, Sheet};
use crate::compare::{Change, Comparison, Outcome, Side, TestComparison};

pub(super) fn headline(comparison: &Comparison) -> String {
    let tolerance = comparison.tolerance_percent;
    match comparison.outcome {
        Outcome::Regressed => "Regressed".to_owned(),
        Outcome::TooNoisy => "Too noisy to tell".to_owned(),
        Outcome::Improved => "Improved".to_owned(),
        Outcome::NoChange => format!("No change beyond {tolerance}%"),
    }
}

/// What to do about the outcome, if anything.
pub(super) fn advice(comparison: &Comparison) -> Option<&'static str> {
    (comparison.outcome == Outcome::TooNoisy)
        .then_some("Use a longer window, a quieter host, or three or more runs on each side.")
}

/// The runs of each side, in words.
pub(super) fn sides(comparison: &Comparison) -> [(&'static str, String); 2] {
    let one = |run: &Side| match &run.commit {
        Some(commit) => format!("{} (commit {commit}, {})", run.id, run.verdict),
        None => format!("{} ({})", run.id, run.verdict),
    };
    [("before", &comparison.before), ("after", &comparison.after)]
        .map(|(side, runs)| (side, runs.iter().map(one).collect::<Vec<_>>().join(", ")))
}

/// How the two sides differ, other than within a test.
pub(super) fn differences(comparison: &Comparison) -> Vec<String> {
    let alone = [("before", &comparison.only_before), ("after", &comparison.only_after)];
    let alone = alone.into_iter().filter(|(_, tests)| !tests.is_empty());
    let alone = alone.map(|(side, tests)| format!("tests only {side}: {}", tests.join(", ")));
    comparison.differences.iter().cloned().chain(alone).collect()
}

pub(super) fn figures(test: &TestComparison) -> Sheet {
    let mut above = None;
    let cells = |change: &Change| {
        let repeats = above.replace(change.series.clone()).as_ref() == Some(&change.series);
        vec![
            Cell::name(change.series.as_deref().filter(|_| !repeats).unwrap_or("")),
            Cell::words(&change.metric),
            Cell::figure(Some(change.before)),
            Cell::figure(Some(change.after)),
            Cell::Figure(change.in_units()),
            Cell::figure(change.in_percent()),
            Cell::figure(change.noise_in_units()),
            match change.outcome {
                None => Cell::Mark(None, String::new()),
                Some(outcome) if outcome == Outcome::NoChange || !change.counts => {
                    Cell::Mark(None, outcome.to_string())
                }
                Some(outcome) => Cell::Mark(Some(outcome.tone()), outcome.to_string()),
            },
        ]
    };
    let heading = ["series", "figure", "before", "after", "change", "%", "noise", "outcome"];
    Sheet::new(&heading, test.changes.iter().map(cells))
}

pub(super) fn rules(test: &TestComparison) -> Sheet {
    let rows = test.rules.iter().map(|rule| {
        vec![Cell::name(&rule.rule), Cell::verdict(rule.before), Cell::verdict(rule.after)]
    });
    Sheet::new(&["rule", "before", "after"], rows)
}

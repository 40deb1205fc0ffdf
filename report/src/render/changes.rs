//! The sentences and tables that every report of a comparison shares.

use std::collections::BTreeSet;

use super::sheet::{Cell, Sheet};
use crate::compare::{Change, Comparison, Outcome, Side, TestComparison};
use crate::judge::Verdict;

pub(super) fn headline(comparison: &Comparison) -> String {
    let tolerance = comparison.tolerance;
    let mut changes = comparison.tests.iter().flat_map(|test| &test.changes);
    let unsettled = |change: &Change| match change.outcome {
        Some(Outcome::TooNoisy) => change.gates,
        outcome => outcome == Some(Outcome::Regressed),
    };
    match comparison.outcome {
        Outcome::Regressed => "Regressed".to_owned(),
        Outcome::TooNoisy => "Too noisy to tell".to_owned(),
        Outcome::Improved => "Improved".to_owned(),
        Outcome::NoChange if changes.any(unsettled) => "No regression found".to_owned(),
        Outcome::NoChange => format!("No change beyond {tolerance}"),
    }
}

/// What to do about an outcome that is too noisy, or what a green one does not cover.
pub(super) fn remarks(comparison: &Comparison) -> Vec<String> {
    let tests = comparison.tests.iter();
    match comparison.outcome {
        Outcome::Regressed => Vec::new(),
        Outcome::TooNoisy => {
            let noisy = tests.flat_map(|test| &test.changes);
            let noisy = noisy.filter(|c| c.counts && c.outcome == Some(Outcome::TooNoisy));
            let advice = noisy.map(|change| match change.series.is_none() && change.metric.starts_with(crate::compare::KNEE) {
                true => "A knee is known only to the next load that failed: use closer stages, or a search.",
                false => "Use a longer window, a quieter host or more runs, or widen the tolerance.",
            });
            BTreeSet::from_iter(advice).into_iter().map(str::to_owned).collect()
        }
        Outcome::NoChange | Outcome::Improved => tests.flat_map(left_out).collect(),
    }
}

fn left_out(test: &TestComparison) -> Vec<String> {
    const MAX_NAMED: usize = 3;
    if !test.counts {
        return vec![format!("{} is not compared: {}.", test.name, test.reasons.join("; "))];
    }
    let list = |outcome, gates| {
        let chosen = test.changes.iter().filter(|c| c.outcome == Some(outcome) && c.gates == gates);
        let names: Vec<_> = chosen.map(Change::name).collect();
        let more = names.len().saturating_sub(MAX_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        (!names.is_empty()).then(|| names[..names.len().min(MAX_NAMED)].join(", ") + &more)
    };
    let name = &test.name;
    let lines = [
        list(Outcome::TooNoisy, true).map(|all| format!("Left out of {name} as too noisy: {all}.")),
        list(Outcome::Regressed, false)
            .map(|all| format!("A little worse in {name}, and not among the gates: {all}.")),
    ];
    lines.into_iter().flatten().collect()
}

/// A test's outcome, and the verdict whose colour it takes.
pub(super) fn of_test(test: &TestComparison) -> (Verdict, String) {
    let word = if test.counts { test.outcome.to_string() } else { "not compared".to_owned() };
    (test.outcome.tone(), word)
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

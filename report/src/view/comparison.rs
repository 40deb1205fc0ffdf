//! The view of a comparison.

use std::collections::BTreeSet;

use super::charts::distribution;
use super::{Cell, Content, Fact, Headline, Part, Reason, Section, Status, Table, View};
use crate::compare::{Change, Comparison, Outcome, Side, TestComparison};
use crate::judge::Verdict;

impl View {
    /// All that there is to say of a comparison, with its charts.
    pub fn of_comparison(comparison: &Comparison) -> Self {
        let rule = format!("{}; a regression exceeds this and the noise", comparison.tolerance);
        let facts = sides(comparison).into_iter().chain([Fact::detail("tolerance", rule)]);
        let tests = comparison.tests.iter().enumerate();
        Self {
            title: answer(comparison),
            headline: Some(headline(comparison)),
            facts: facts.chain(differences(comparison).iter().map(differs)).collect(),
            sections: tests.map(|(number, test)| section(comparison, number, test)).collect(),
            ..Self::default()
        }
    }

    /// A comparison with a baseline in one table, which has the figure that decided each test.
    pub(crate) fn against(baseline: &str, comparison: &Comparison) -> Self {
        let within = comparison
            .tests
            .iter()
            .flat_map(|test| test.differences.iter().map(|line| format!("{}: {line}", test.name)));
        let heading = ["test", "figure", "before", "after", "change", "outcome"];
        let table = Table::new(&heading, comparison.tests.iter().map(deciding_figure));
        let section = Section {
            title: format!("Against baseline {baseline}"),
            lead: differences(comparison).into_iter().chain(within).map(differs).collect(),
            parts: vec![Part::untitled(Content::Table(table.without_blank_columns()))],
            ..Section::default()
        };
        Self { headline: Some(headline(comparison)), sections: vec![section], ..Self::default() }
    }
}

/// The verdict whose colour an outcome takes.
fn tone(outcome: Outcome) -> Verdict {
    match outcome {
        Outcome::NoChange | Outcome::Improved => Verdict::Pass,
        Outcome::TooNoisy => Verdict::Invalid,
        Outcome::Regressed => Verdict::Fail,
    }
}

fn differs(how: impl ToString) -> Fact {
    Fact::new("differs", how)
}

fn headline(comparison: &Comparison) -> Headline {
    let tests = comparison.tests.iter().enumerate();
    let deciding = tests.filter(|(_, test)| test.outcome == comparison.outcome);
    let reasons = deciding.flat_map(|(number, test)| {
        let reason =
            move |why| Reason { source: Some((number, test.name.clone())), ..Reason::new(why) };
        test.reasons.iter().map(reason)
    });
    let stopped = comparison.cut_short.iter().map(|id| {
        Reason::new(format!("run {id} was cut short, so the rest of it was never measured"))
    });
    Headline {
        status: Status::new(tone(comparison.outcome), answer(comparison)),
        reasons: reasons.chain(stopped).collect(),
        remarks: remarks(comparison).iter().map(Reason::new).collect(),
    }
}

fn section(comparison: &Comparison, number: usize, test: &TestComparison) -> Section {
    let parts = [
        Part::untitled(Content::Table(figures(test))),
        Part::table("Rules", rules(test)),
        distribution::compared(test),
    ];
    // The headline has the reasons of the tests that decided it.
    let reasons = test.reasons.iter().filter(|_| test.outcome != comparison.outcome);
    Section {
        number: Some(number),
        title: test.name.clone(),
        status: Some(status(test)),
        lead: test.differences.iter().map(differs).collect(),
        parts: parts.into_iter().filter(|part| !part.is_empty()).collect(),
        reasons: reasons.map(Reason::new).collect(),
        ..Section::default()
    }
}

fn deciding_figure(test: &TestComparison) -> Vec<Cell> {
    let counted = test.changes.iter().filter(|change| change.counts);
    let size = |change: &Change| change.change_percent.map_or(change.change.value, f64::abs);
    let change = counted.max_by(|a, b| a.outcome.cmp(&b.outcome).then(size(a).total_cmp(&size(b))));
    vec![
        Cell::name(&test.name),
        Cell::Words(change.map(Change::name).unwrap_or_default()),
        Cell::figure(change.map(|change| change.before)),
        Cell::figure(change.map(|change| change.after)),
        Cell::figure(change.and_then(Change::in_percent)),
        Cell::Status(status(test)),
    ]
}

fn answer(comparison: &Comparison) -> String {
    let tolerance = comparison.tolerance;
    let mut changes = comparison.tests.iter().flat_map(|test| &test.changes);
    let unsettled = |change: &Change| match change.outcome {
        Some(Outcome::TooNoisy) => change.gates || change.beyond_tolerance,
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
fn remarks(comparison: &Comparison) -> Vec<String> {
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
    let (worse, others): (Vec<_>, Vec<_>) = test
        .changes
        .iter()
        .partition(|change| change.outcome == Some(Outcome::TooNoisy) && change.beyond_tolerance);
    let list = |outcome, gates| {
        let chosen = others.iter().copied();
        let chosen = chosen.filter(|c| c.outcome == Some(outcome) && c.gates == gates);
        let names: Vec<_> = chosen.map(Change::name).collect();
        let more = names.len().saturating_sub(MAX_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        (!names.is_empty()).then(|| names[..names.len().min(MAX_NAMED)].join(", ") + &more)
    };
    let name = &test.name;
    let with_size = |change: &Change| {
        format!("{} ({})", change.name(), change.in_percent().unwrap_or_else(|| change.in_units()))
    };
    let worse = worse.into_iter().map(with_size).collect::<Vec<_>>().join(", ");
    let lines = [
        (!worse.is_empty())
            .then(|| format!("Measured worse in {name}, but too noisy to tell: {worse}.")),
        list(Outcome::TooNoisy, true).map(|all| format!("Left out of {name} as too noisy: {all}.")),
        list(Outcome::Regressed, false)
            .map(|all| format!("A little worse in {name}, and not among the gates: {all}.")),
    ];
    lines.into_iter().flatten().collect()
}

/// A test's outcome, and the verdict whose colour it takes.
fn status(test: &TestComparison) -> Status {
    let word = if test.counts { test.outcome.to_string() } else { "not compared".to_owned() };
    Status::new(tone(test.outcome), word)
}

/// The runs of each side, in words.
fn sides(comparison: &Comparison) -> [Fact; 2] {
    let one = |run: &Side| match &run.commit {
        Some(commit) => format!("{} (commit {commit}, {})", run.id, run.verdict),
        None => format!("{} ({})", run.id, run.verdict),
    };
    [("before", &comparison.before), ("after", &comparison.after)]
        .map(|(side, runs)| Fact::list(side, runs.iter().map(one)))
}

/// How the two sides differ, other than within a test.
fn differences(comparison: &Comparison) -> Vec<String> {
    let alone = [("before", &comparison.only_before), ("after", &comparison.only_after)];
    let alone = alone.into_iter().filter(|(_, tests)| !tests.is_empty());
    let alone = alone.map(|(side, tests)| format!("tests only {side}: {}", tests.join(", ")));
    comparison.differences.iter().cloned().chain(alone).collect()
}

fn figures(test: &TestComparison) -> Table {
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
                None => Cell::Quiet(String::new()),
                Some(outcome) if outcome == Outcome::NoChange || !change.counts => {
                    Cell::Quiet(outcome.to_string())
                }
                Some(outcome) => Cell::Status(Status::new(tone(outcome), outcome)),
            },
        ]
    };
    let heading = ["series", "figure", "before", "after", "change", "%", "noise", "outcome"];
    Table::new(&heading, test.changes.iter().map(cells)).without_blank_columns()
}

fn rules(test: &TestComparison) -> Table {
    let rows = test.rules.iter().map(|rule| {
        vec![Cell::name(&rule.rule), Cell::verdict(rule.before), Cell::verdict(rule.after)]
    });
    Table::new(&["rule", "before", "after"], rows).without_blank_columns()
}

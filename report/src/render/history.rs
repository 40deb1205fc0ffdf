//! Listings and comparisons for the console, with colours as in [`console`](super::console).

use super::changes;
use super::console::{finish, labelled, paint};
use super::sheet::{Cell, Sheet};
use crate::compare::{Change, Comparison, TestComparison};
use crate::judge::Verdict;
use crate::record::{ALL, DELIVERY};
use crate::runs::{Headline, Listed, Listing};
use crate::text::{excerpt, printable};
use crate::units::{Quantity, show_number};

/// A line for each run. A run of several tests has no figures, which would be a blend.
pub fn listing(listing: &Listing) -> String {
    let heading =
        ["run", "verdict", "commit", "seed", "test", "per s", "p50", "p99", "not ok", "notes"];
    let mut lines = Sheet::new(&heading, listing.runs.iter().map(row)).lines();
    lines.extend((listing.more > 0).then(|| format!("  and {} more", listing.more)));
    finish(&lines)
}

fn row(run: &Listed) -> Vec<Cell> {
    let (name, series) = match &run.tests[..] {
        [test] => (excerpt(&test.name, 60), Some(&test.series)),
        tests => {
            let passed = tests.iter().filter(|test| test.verdict == Verdict::Pass).count();
            (format!("{passed} of {} tests passed", tests.len()), None)
        }
    };
    let delivery = series.and_then(|series| series.get(DELIVERY));
    let figures =
        delivery.or(series.and_then(|series| series.get(ALL))).filter(|f| f.scheduled > 0);
    let time = |name: &str, read: fn(&Headline) -> Option<f64>| {
        Cell::figure(figures.and_then(|figures| {
            let bound =
                if figures.at_least.iter().any(|known| known == name) { "≥ " } else { "" };
            Some(format!("{bound}{}", Quantity::ms(read(figures)?)))
        }))
    };
    let notes = [
        delivery.map(|_| "deliveries".to_owned()),
        run.interrupted.then(|| "interrupted".to_owned()),
        run.quick.then(|| "quick".to_owned()),
        run.fault.as_ref().map(|fault| format!("fault {fault}")),
    ];
    vec![
        Cell::name(&run.id),
        Cell::verdict(Some(run.verdict)),
        Cell::name(run.commit.as_deref().unwrap_or("-")),
        Cell::figure(Some(run.seed)),
        Cell::Name(name),
        Cell::figure(figures.and_then(|figures| figures.rps).map(show_number)),
        time("p50", |figures| figures.p50_ms),
        time("p99", |figures| figures.p99_ms),
        Cell::figure(
            figures.map(|f| Quantity::share(f.scheduled.saturating_sub(f.ok), f.scheduled)),
        ),
        Cell::words(notes.into_iter().flatten().collect::<Vec<_>>().join(", ")),
    ]
}

/// Each test's figures and rules on both sides, then the outcome with its reasons.
pub fn comparison(comparison: &Comparison) -> String {
    let mut lines = changes::sides(comparison).map(|(side, runs)| labelled(side, &runs)).to_vec();
    lines.extend(changes::differences(comparison).iter().map(|line| labelled("differs", line)));
    for test in &comparison.tests {
        lines.extend([String::new(), printable(&test.name)]);
        lines.extend(test.differences.iter().map(|line| labelled("differs", line)));
        lines.extend(changes::figures(test).lines());
        lines.extend((!test.rules.is_empty()).then(String::new));
        lines.extend(changes::rules(test).lines());
    }
    lines.push(String::new());
    lines.push(outcome(comparison));
    lines.join("\n")
}

/// A line for each test, to follow the required-targets table: the figure that decided it.
pub fn against(baseline: &str, comparison: &Comparison) -> String {
    let row = |test: &TestComparison| {
        let counted = test.changes.iter().filter(|change| change.counts);
        let size = |change: &Change| change.change_percent.map_or(change.change.value, f64::abs);
        let change =
            counted.max_by(|a, b| a.outcome.cmp(&b.outcome).then(size(a).total_cmp(&size(b))));
        let (tone, word) = changes::of_test(test);
        vec![
            Cell::name(&test.name),
            Cell::Words(change.map(Change::name).unwrap_or_default()),
            Cell::figure(change.map(|change| change.before)),
            Cell::figure(change.map(|change| change.after)),
            Cell::figure(change.and_then(Change::in_percent)),
            Cell::Mark(Some(tone), word),
        ]
    };
    let mut lines = vec![printable(&format!("Against baseline {baseline}"))];
    let within = comparison
        .tests
        .iter()
        .flat_map(|test| test.differences.iter().map(|line| format!("{}: {line}", test.name)));
    let differences = changes::differences(comparison).into_iter().chain(within);
    lines.extend(differences.map(|line| labelled("differs", &line)));
    let heading = ["test", "figure", "before", "after", "change", "outcome"];
    lines.extend(Sheet::new(&heading, comparison.tests.iter().map(row)).lines());
    lines.push(outcome(comparison));
    lines.join("\n")
}

fn outcome(comparison: &Comparison) -> String {
    let mut lines = vec![paint(Some(comparison.outcome.tone()), &changes::headline(comparison))];
    for test in comparison.tests.iter().filter(|test| test.outcome == comparison.outcome) {
        let reasons = test.reasons.iter().map(|why| format!("  {}: {why}", test.name));
        lines.extend(reasons.map(|line| printable(&line)));
    }
    lines.extend(changes::remarks(comparison).iter().map(|line| printable(&format!("  {line}"))));
    finish(&lines)
}

//! Markdown, short enough for a pull-request comment or a CI job summary.

use super::sheet::{Cell, Sheet};
use super::{capacity, changes, overview, shards};
use crate::compare::Comparison;
use crate::judge::{TestResult, Verdict};
use crate::record::ALL;
use crate::runs::RunResult;
use crate::text::{excerpt, printable};

/// GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 40;

fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✅",
        Verdict::Fail => "❌",
        Verdict::Invalid => "⚠️",
    }
}

/// Text that Markdown shows as it is: with no markup, link or mention.
fn prose(text: &str) -> String {
    let mut escaped = String::new();
    let text = printable(&excerpt(text, 1000));
    for (c, next) in text.chars().zip(text.chars().skip(1).chain([' '])) {
        match c {
            // A backslash does not stop a mention or an issue link; a word joiner does.
            '@' | '#' => escaped.extend(['\\', c, '\u{2060}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                escaped.extend(['\\', c]);
            }
            ':' | '.' if next == '/' || next.is_alphabetic() => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn code(text: &str) -> String {
    let text = printable(&excerpt(text, 300));
    // Neither can be escaped within code in a table.
    if text.contains(['`', '|']) { prose(&text) } else { format!("`{text}`") }
}

fn table(sheet: &Sheet) -> Option<String> {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell: &Cell| match cell {
        Cell::Name(name) if !name.is_empty() => code(name),
        Cell::Mark(Some(verdict), word) => format!("{} {word}", sign(*verdict)),
        _ => prose(cell.text()),
    };
    let mut lines = vec![
        line(sheet.heading.iter().map(ToString::to_string).collect()),
        line(sheet.figures().map(|right| if right { "--:" } else { ":--" }.to_owned()).collect()),
    ];
    lines.extend(sheet.rows.iter().take(MOST_ROWS).map(|row| line(row.iter().map(cell).collect())));
    if sheet.rows.len() > MOST_ROWS {
        lines.push(format!("\n{} more rows are in the HTML report.", sheet.rows.len() - MOST_ROWS));
    }
    (!sheet.rows.is_empty()).then(|| lines.join("\n"))
}

fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.into_iter().take(MOST_ROWS).map(|item| format!("- {item}")).collect();
    (!items.is_empty()).then(|| items.join("\n"))
}

fn document(blocks: impl IntoIterator<Item = Option<String>>) -> String {
    let mut text = String::new();
    for block in blocks.into_iter().flatten() {
        if text.len() + block.len() > MOST_BYTES {
            return text + "\nThe rest is in the HTML report.\n";
        }
        text += &format!("{}{block}\n", if text.is_empty() { "" } else { "\n" });
    }
    text
}

/// A run: its verdict and required targets, then each test, the worst first.
pub fn run(run: &RunResult) -> String {
    let (verdict, headline) = overview::headline(run);
    let header = &run.header;
    let commit = header.commit.as_ref().map(|commit| format!("commit {}", code(commit)));
    let about = [format!("Run {}", code(&header.id))].into_iter().chain(commit);
    let rest = overview::caveats(header).into_iter().chain([header.host.to_string()]);
    let about: Vec<_> = about.chain(rest.map(|text| prose(&text))).collect();
    let mut tests: Vec<_> = run.tests.iter().collect();
    tests.sort_by_key(|test| std::cmp::Reverse(test.verdict));
    let top = [
        Some(format!("## {} {headline}", sign(verdict))),
        overview::least_headroom(run).map(|words| prose(&words)),
        table(&overview::required(&run.required)),
        Some(about.join(" · ")),
    ];
    document(top.into_iter().chain(tests.into_iter().flat_map(test)))
}

fn test(test: &TestResult) -> Vec<Option<String>> {
    let reasons = test.reasons.iter().map(|r| format!("{}: {}", code(&r.code), prose(&r.message)));
    let loads = test.plan.iter().filter_map(capacity::load).map(|load| format!("Load: {load}"));
    let errors = test.series.get(ALL).map(overview::errors).filter(|all| !all.is_empty());
    let errors = errors.map(|all| format!("Errors: {}", all.join(", ")));
    let measures = test.measures.iter().map(|m| format!("Measured: {} {}", m.name, m.quantity));
    let held = test.gates.iter().filter(|gate| gate.verdict == Verdict::Pass).count();
    let gates =
        (!test.gates.is_empty()).then(|| format!("Gates: {held} of {} held", test.gates.len()));
    let notes = test.notes.iter().map(|note| format!("Note: {note}"));
    vec![
        Some(format!("### {} {}", sign(test.verdict), code(&test.name))),
        list(reasons),
        table(&overview::rules(&test.rules)),
        list(
            capacity::findings(test)
                .iter()
                .map(|(label, text)| format!("**{label}:** {}", prose(text))),
        ),
        table(&capacity::stages(test)),
        table(&capacity::results(test)),
        table(&overview::series(&test.series)).filter(|_| !capacity::is_staged(test)),
        table(&shards::sheet(test)),
        list(
            loads.chain(errors).chain(measures).chain(gates).chain(notes).map(|line| prose(&line)),
        ),
    ]
}

/// A comparison: its outcome, then each test, the worst first.
pub fn comparison(comparison: &Comparison) -> String {
    let sides = changes::sides(comparison).map(|(side, runs)| format!("{side}: {}", prose(&runs)));
    let differences = changes::differences(comparison).into_iter();
    let top = [
        Some(format!("## {} {}", sign(comparison.outcome.tone()), changes::headline(comparison))),
        list(changes::remarks(comparison).iter().map(|remark| prose(remark))),
        list(sides.into_iter().chain(differences.map(|line| format!("Differs: {}", prose(&line))))),
    ];
    let mut tests: Vec<_> = comparison.tests.iter().collect();
    tests.sort_by_key(|test| std::cmp::Reverse(test.outcome));
    let tests = tests.into_iter().flat_map(|test| {
        let reasons = test.reasons.iter().map(|reason| format!("Why: {}", prose(reason)));
        let differences = test.differences.iter().map(|line| format!("Differs: {}", prose(line)));
        let (tone, word) = changes::of_test(test);
        [
            Some(format!("### {} {}: {word}", sign(tone), code(&test.name))),
            list(reasons.chain(differences)),
            table(&changes::figures(test)),
            table(&changes::rules(test)),
        ]
    });
    document(top.into_iter().chain(tests))
}

//! Markdown, short enough for a pull-request comment or a CI job summary.

use crate::compare::Comparison;
use crate::judge::Verdict;
use crate::runs::RunResult;
use crate::text::{excerpt, printable};
use crate::view::{Cell, Check, Content, Fact, Part, Reason, Section, Status, Table, Tag, View};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
const MAX_ROWS: usize = 40;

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

fn table(table: &Table) -> Option<String> {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell: &Cell| match cell {
        Cell::Name(name) if !name.is_empty() => code(name),
        Cell::Status(status) => signed(status),
        _ => prose(cell.text()),
    };
    let mut lines = vec![
        line(table.heading.iter().map(ToString::to_string).collect()),
        line(table.figures().map(|right| if right { "--:" } else { ":--" }.to_owned()).collect()),
    ];
    lines.extend(table.rows.iter().take(MAX_ROWS).map(|row| line(row.iter().map(cell).collect())));
    if table.rows.len() > MAX_ROWS {
        lines.push(format!("\n{} more rows are in the HTML report.", table.rows.len() - MAX_ROWS));
    }
    (!table.rows.is_empty()).then(|| lines.join("\n"))
}

fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    let mut items: Vec<_> = items.into_iter().map(|item| format!("- {item}")).collect();
    if items.len() > MAX_ROWS {
        let more = items.drain(MAX_ROWS..).count();
        items.push(format!("- {more} more are in the HTML report."));
    }
    (!items.is_empty()).then(|| items.join("\n"))
}

fn document(blocks: impl IntoIterator<Item = Option<String>>) -> String {
    let mut text = String::new();
    for block in blocks.into_iter().flatten() {
        if text.len() + block.len() > MAX_BYTES {
            return text + "\nThe rest is in the HTML report.\n";
        }
        text += &format!("{}{block}\n", if text.is_empty() { "" } else { "\n" });
    }
    text
}

/// A run in brief: its verdict and required targets, then each test, the worst first.
pub fn run(run: &RunResult) -> String {
    view(&View::of_result(run, &[]).brief().worst_first())
}

/// A comparison in brief: its outcome, then each test, the worst first.
pub fn comparison(comparison: &Comparison) -> String {
    view(&View::of_comparison(comparison).brief().worst_first())
}

/// All the text of a view, as far as it fits in a comment.
pub fn view(view: &View) -> String {
    let mut blocks = Vec::new();
    if let Some(headline) = &view.headline {
        blocks.push(Some(format!("## {}", signed(&headline.status))));
        blocks.push(list(headline.reasons.iter().map(reason)));
        blocks.extend(headline.remarks.iter().map(reason).map(Some));
    }
    let tags = view.tags.iter().map(|tag| match tag {
        Tag::Id(label, id) => format!("{label} {}", code(id)),
        Tag::Words(words) | Tag::Caveat(words) => prose(words),
    });
    blocks.push((!view.tags.is_empty()).then(|| tags.collect::<Vec<_>>().join(" · ")));
    blocks.push(facts(&view.facts));
    if let Some(targets) = &view.targets {
        blocks.push(Some(format!("### {}", targets.title)));
        blocks.push(table(&targets.table));
        blocks.push(Some(format!("{} ({})", signed(&targets.status), prose(&targets.setting))));
    }
    document(blocks.into_iter().chain(view.sections.iter().flat_map(section)))
}

fn signed(status: &Status) -> String {
    format!("{} {}", sign(status.tone), prose(&status.words))
}

fn facts<'a>(facts: impl IntoIterator<Item = &'a Fact>) -> Option<String> {
    list(
        facts.into_iter().map(|fact| format!("**{}:** {}", prose(&fact.label), prose(&fact.value))),
    )
}

fn reason(reason: &Reason) -> String {
    let parts = [
        reason.label.as_ref().map(signed),
        reason.source.as_ref().map(|(_, title)| code(title)),
        reason.code.as_deref().map(code),
        Some(prose(&reason.message)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
}

fn section(section: &Section) -> Vec<Option<String>> {
    let title = match &section.status {
        Some(Status { tone, words }) => {
            format!("### {} {}: {}", sign(*tone), code(&section.title), prose(words))
        }
        None => format!("### {}", prose(&section.title)),
    };
    let top = [
        Some(title),
        list(section.reasons().map(reason)),
        table(&Check::table(&section.checks)),
        facts(section.lead.iter().chain(&section.tiles).chain(&section.findings)),
    ];
    let parts = section.parts.iter().flat_map(part);
    top.into_iter().chain(parts).chain([facts(&section.notes)]).collect()
}

fn part(part: &Part) -> [Option<String>; 2] {
    let content = match &part.content {
        Content::Table(rows) => table(rows),
        Content::Facts(all) => facts(all),
        Content::Command(command) => Some(code(command)),
        Content::Charts(_) => None,
    };
    [part.title.map(|title| format!("#### {title}")), content]
}

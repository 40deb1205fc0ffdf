//! The console report. It carries ANSI colours: print it through `anstream`, which drops them
//! under `NO_COLOR` or when the output is not a terminal.

use super::terminal::Lines;
use crate::judge::TestResult;
use crate::milestone::SignOff;
use crate::record::Plan;
use crate::runs::RunResult;
use crate::view::{self, Check, Content, Milestone, Reason, Section, Status, Tag, Targets, View};

/// What a load will do, for `--dry-run`.
pub fn plan(plan: &Plan) -> String {
    let mut lines = Lines::default();
    lines.facts(&view::plan(plan));
    lines.finish()
}

/// One test: its figures, rules and gates, then its verdict with the reasons.
pub fn test(test: &TestResult) -> String {
    view(&View::of_test(test).brief())
}

/// The required-targets table, and whether all is green.
pub fn required(run: &RunResult) -> String {
    view(&View { targets: Some(Targets::of(run)), ..View::default() }.brief())
}

/// Every test of a run, then its required targets and its verdict.
pub fn run(run: &RunResult) -> String {
    view(&View::of_result(run, &[]).brief())
}

/// A milestone's targets, and which of its conditions hold.
pub fn milestone(sign_off: &SignOff) -> String {
    let (milestone, mut lines) = (Milestone::of(sign_off), Lines::default());
    lines.table(&milestone.table);
    lines.gap();
    for (status, words) in &milestone.conditions {
        lines.toned(2, status.tone, &format!("{:<3}", status.words), &format!("  {words}"));
    }
    status(&mut lines, &milestone.status);
    lines.finish()
}

/// All the text of a view. Verdicts come last, where a terminal leaves the reader.
pub fn view(view: &View) -> String {
    let mut lines = Lines::default();
    let tags = view.tags.iter().map(|tag| match tag {
        Tag::Id(label, id) => format!("{label} {id}"),
        Tag::Words(words) | Tag::Caveat(words) => words.clone(),
    });
    if !view.tags.is_empty() {
        lines.plain(&tags.collect::<Vec<_>>().join("; "));
    }
    lines.facts(&view.facts);
    view.sections.iter().for_each(|one| section(&mut lines, one));
    if let Some(targets) = &view.targets {
        lines.gap();
        lines.plain(&format!("{} ({})", targets.title, targets.setting));
        lines.table(&targets.table);
        status(&mut lines, &targets.status);
    }
    if let Some(headline) = &view.headline {
        lines.gap();
        status(&mut lines, &headline.status);
        headline.reasons.iter().chain(&headline.remarks).for_each(|why| reason(&mut lines, why));
    }
    lines.finish()
}

fn status(lines: &mut Lines, status: &Status) {
    lines.toned(0, status.tone, &status.words, "");
}

fn section(lines: &mut Lines, section: &Section) {
    lines.gap();
    lines.plain(&section.title);
    lines.facts(&section.lead);
    lines.facts(&section.tiles);
    let mut after_facts = !section.lead.is_empty() || !section.tiles.is_empty();
    for part in &section.parts {
        if after_facts && (part.title.is_some() || matches!(part.content, Content::Table(_))) {
            lines.gap();
        }
        part.title.iter().for_each(|title| lines.indented(title));
        match &part.content {
            Content::Table(table) => {
                lines.table(table);
                lines.gap();
            }
            Content::Facts(facts) => lines.facts(facts),
            Content::Command(command) => lines.indented(command),
            Content::Charts(_) => {}
        }
        after_facts = true;
    }
    lines.facts(&section.findings);
    lines.facts(&section.notes);
    lines.gap();
    section.checks.iter().for_each(|one| check(lines, one));
    if let Some(status) = &section.status {
        lines.toned(0, status.tone, &status.words.to_uppercase(), &format!(" {}", section.title));
    }
    section.reasons().for_each(|why| reason(lines, why));
}

fn check(lines: &mut Lines, check: &Check) {
    let parts = [
        check.name.as_ref().map(|name| format!(" {name}")),
        check.value.as_ref().map(|value| format!(": {value}")),
        check.interval.as_ref().map(|fact| format!(" ({} {})", fact.label, fact.value)),
        check.meter.as_ref().map(|meter| format!(", {}", meter.words)),
    ];
    let rest: String = parts.into_iter().flatten().collect();
    lines.toned(2, check.status.tone, &format!("{:<10}", check.status.words), &rest);
    check.more().for_each(|line| lines.labelled("", &line));
}

fn reason(lines: &mut Lines, reason: &Reason) {
    let label = reason.label.iter().map(|label| &label.words);
    let source = reason.source.iter().map(|(_, title)| title);
    let text: Vec<_> = label.chain(source).chain([&reason.message]).cloned().collect();
    match &reason.code {
        Some(code) => lines.labelled(&format!("{code}:"), &text.join(": ")),
        None => lines.indented(&text.join(": ")),
    }
}

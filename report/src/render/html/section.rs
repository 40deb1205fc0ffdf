//! The sections of a page, and the gauges in which it shows checks and targets.

use std::cmp::Reverse;

use maud::{Markup, Render, html};

use super::parts::{anchor, badge, facts, sentence};
use crate::judge::Verdict;
use crate::view::{Cell, Check, Content, Meter, Reason, Section, Status, Table, Targets};

impl Render for Section {
    fn render(&self) -> Markup {
        let reasons = self.reasons().map(|reason| Gauge::of_reason(reason, self));
        let mut gauges: Vec<_> = self.checks.iter().map(Gauge::of_check).chain(reasons).collect();
        gauges.sort_by_key(|gauge| Reverse(gauge.status.tone));
        html! {
            section.test[self.number.is_some()] id=[self.number.map(anchor)] {
                h2 {
                    @if let Some(status) = &self.status { (badge(status.tone, &status.words)) " " }
                    (self.title)
                }
                @for fact in &self.lead { p.lead.quiet { (fact.label) ": " (fact.value) } }
                @if !self.tiles.is_empty() {
                    dl.tiles { @for tile in &self.tiles { div { dt { (tile.label) } dd { (tile.value) } } } }
                }
                @if !gauges.is_empty() { ul.gauges { @for gauge in &gauges { (gauge) } } }
                (facts(&self.findings))
                @for note in &self.notes { p.note { (note.label) ": " (note.value) } }
                @for part in &self.parts {
                    @if let Some(title) = part.title { h3 { (title) } }
                    @match &part.content {
                        Content::Table(table) => { (table) },
                        Content::Facts(all) => { (facts(all)) },
                        Content::Command(command) => pre { code { (command) } },
                        Content::Charts(charts) => { (charts) },
                    }
                }
            }
        }
    }
}

pub(super) fn targets(targets: &Targets) -> Markup {
    let table = &targets.table;
    html! {
        section {
            h2 { (targets.title) }
            p.quiet { (targets.status.words) " (" (targets.setting) ")" }
            ul.gauges { @for row in &table.rows { (Gauge::of_row(table, row)) } }
        }
    }
}

/// One limit: what was found, and a bar for how much of the limit that uses.
struct Gauge<'a> {
    status: Status,
    title: Markup,
    details: Vec<String>,
    folded: Option<&'a (&'static str, Vec<String>)>,
    meter: Option<Meter>,
}

impl<'a> Gauge<'a> {
    fn new(status: Status, title: Markup) -> Self {
        Self { status, title, details: Vec::new(), folded: None, meter: None }
    }

    fn of_check(check: &'a Check) -> Self {
        let rule = check.name.iter().chain(&check.value).cloned().collect::<Vec<_>>().join(": ");
        let interval = check.interval.iter().map(|fact| format!("{} {}", fact.label, fact.value));
        let lines = check.message.iter().cloned().chain([rule]).chain(interval);
        let mut lines = lines.chain(check.details.clone()).filter(|line| !line.is_empty());
        let title = sentence(&lines.next().unwrap_or_default());
        Self {
            details: lines.collect(),
            folded: check.folded.as_ref(),
            meter: check.meter.clone(),
            ..Self::new(check.status.clone(), title)
        }
    }

    fn of_reason(reason: &Reason, section: &Section) -> Self {
        let status = reason.tone.map(Status::of).or_else(|| section.status.clone());
        Self::new(status.unwrap_or(Status::of(Verdict::Invalid)), reason.render())
    }

    /// The row's first two cells are its title, and the others follow their column's heading.
    fn of_row(table: &Table, row: &[Cell]) -> Self {
        let (title, rest) = row.split_at(row.len().min(2));
        let title = html! {
            @for cell in title.iter().filter(|cell| !cell.is_blank()) {
                @if let Cell::Name(name) = cell { code { (name) } } @else { " " b { (cell.text()) } }
            }
        };
        let mut gauge = Self::new(Status::of(Verdict::Invalid), title);
        for (heading, cell) in table.heading.iter().skip(2).zip(rest) {
            let words = format!("{heading} {}", cell.text());
            match cell {
                Cell::Status(status) => gauge.status = status.clone(),
                Cell::Meter(meter) => gauge.meter = Some(Meter { words, ..*meter }),
                _ => gauge.details.extend((!cell.is_blank()).then_some(words)),
            }
        }
        gauge
    }
}

impl Render for Gauge<'_> {
    fn render(&self) -> Markup {
        html! {
            li class=(self.status.tone.to_string()) {
                (badge(self.status.tone, &self.status.words))
                div {
                    div { (self.title) }
                    small {
                        @for (at, line) in self.details.iter().enumerate() {
                            @if at > 0 { " · " }
                            (sentence(line))
                        }
                    }
                    @if let Some((title, lines)) = self.folded {
                        details { summary { (title) } @for line in lines { div { (sentence(line)) } } }
                    }
                }
                @if let Some(meter) = &self.meter {
                    div.meter {
                        div.track { div style={ "width:" (meter.used_percent) "%" } {} }
                        small { (meter.words) }
                    }
                }
            }
        }
    }
}

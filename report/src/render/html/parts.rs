//! The pieces that pages are built from.

use maud::{Markup, Render, html};

use crate::judge::Verdict;
use crate::view::charts::{Arrangement, Chart, Charts};
use crate::view::{Cell, Fact, Reason, Table};

/// A verdict's word, with a sign so that colour is not all that tells them apart.
pub(super) fn badge(verdict: Verdict, word: impl ToString) -> Markup {
    html! { span class={ "badge " (verdict.to_string()) } { (word.to_string()) } }
}

/// A message, with what it has between backticks as code.
pub(super) fn sentence(text: &str) -> Markup {
    let paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in text.split(|c| paired && c == '`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// The id of a test's section.
pub(super) fn anchor(number: usize) -> String {
    format!("test-{number}")
}

pub(super) fn facts(facts: &[Fact]) -> Markup {
    html! {
        @if !facts.is_empty() {
            dl.facts { @for fact in facts { dt { (fact.label) } dd { (sentence(&fact.value)) } } }
        }
    }
}

impl Render for Reason {
    fn render(&self) -> Markup {
        html! {
            @if let Some(label) = &self.label { (badge(label.tone, &label.words)) " " }
            @if let Some((number, title)) = &self.source {
                a href={ "#" (anchor(*number)) } { (title) } ": "
            }
            (sentence(&self.message))
            @if let Some(code) = &self.code { " " code.quiet { (code) } }
        }
    }
}

impl Render for Charts {
    fn render(&self) -> Markup {
        let charts = html! { @for chart in &self.charts { (chart) } };
        html! {
            @match &self.arrangement {
                Arrangement::Apart => { (charts) },
                Arrangement::SideBySide => div.pair { (charts) },
                Arrangement::Together { title, caption } => {
                    h3 { (title) }
                    p { small {
                        (caption) " "
                        span.hint { "Drag to zoom, double-click to go back, and click a name to hide or show it." }
                    } }
                    div.together { (charts) }
                },
            }
        }
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let data = serde_json::to_string(self).unwrap_or_default();
        html! { figure data-chart=(data) { figcaption { (self.title) } } }
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        html! {
            div.scroll tabindex="0" { table {
                thead { tr {
                    @for (name, figure) in self.heading.iter().zip(self.figures()) {
                        th.figure[figure] scope="col" { (name) }
                    }
                } }
                tbody { @for row in &self.rows { tr { @for cell in row { (cell) } } } }
            } }
        }
    }
}

impl Render for Cell {
    fn render(&self) -> Markup {
        html! {
            @match self {
                Self::Name(name) => td { code { (name) } },
                Self::Words(words) => td.words[words.len() > 30] { (words) },
                Self::Figure(_) | Self::Meter(_) => td.figure { (self.text()) },
                Self::Status(status) => td { (badge(status.tone, &status.words)) },
                Self::Quiet(word) => td.quiet { (word) },
            }
        }
    }
}

//! The pieces that pages are built from.

use maud::{Markup, Render, html};

use crate::judge::Verdict;
use crate::render::sheet::{Cell, Sheet};
use crate::units::show_number;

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

/// The page's answer, with what supports it.
pub(super) fn banner(verdict: Verdict, headline: &str, support: &Markup) -> Markup {
    html! { section class={ "banner " (verdict.to_string()) } { h1 { (headline) } (support) } }
}

/// One limit: what was found, and a bar for how much of the limit that uses.
pub(super) struct Gauge {
    pub verdict: Verdict,
    pub word: String,
    pub title: Markup,
    pub detail: Vec<String>,
    /// A list that the reader can open.
    pub folded: Vec<String>,
    pub headroom_percent: Option<f64>,
    /// Whether the limit is a ceiling.
    pub upper: bool,
}

impl Render for Gauge {
    fn render(&self) -> Markup {
        html! {
            li class=(self.verdict.to_string()) {
                (badge(self.verdict, &self.word))
                div {
                    div { (self.title) }
                    small { (self.detail.join(" · ")) }
                    @if !self.folded.is_empty() {
                        details { summary { "What they check" } @for line in &self.folded { div { (sentence(line)) } } }
                    }
                }
                @if let Some(room) = self.headroom_percent {
                    @let used = if self.upper { 100.0 - room } else { 1e4 / (100.0 + room) };
                    div.meter {
                        div.track { div style={ "width:" (used.clamp(1.0, 100.0).round()) "%" } {} }
                        small {
                            (show_number(room.floor().abs()))
                            @if room >= 0.0 { "% headroom" } @else { "% past the limit" }
                        }
                    }
                }
            }
        }
    }
}

/// Figures in large type, each over its label.
pub(super) fn tiles(tiles: impl IntoIterator<Item = (String, String)>) -> Markup {
    html! { dl.tiles { @for (label, value) in tiles { div { dt { (label) } dd { (value) } } } } }
}

/// Labels and their values. Those with no value are left out.
pub(super) fn facts<L: Render>(facts: impl IntoIterator<Item = (L, String)>) -> Markup {
    html! {
        dl.facts {
            @for (label, value) in facts { @if !value.is_empty() { dt { (label) } dd { (sentence(&value)) } } }
        }
    }
}

/// A heading over a table, or nothing if it has no rows.
pub(super) fn titled(title: &str, sheet: &Sheet) -> Markup {
    html! { @if !sheet.rows.is_empty() { h3 { (title) } (sheet) } }
}

impl Render for Sheet {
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
                Self::Figure(figure) => td.figure { (figure) },
                Self::Mark(Some(verdict), word) => td { (badge(*verdict, word)) },
                Self::Mark(None, word) => td.quiet { (word) },
            }
        }
    }
}

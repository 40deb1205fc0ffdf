//! Pages that are one file each and work offline. All their text is in the markup; the script in
//! `web/` only draws the charts.

mod parts;
mod section;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::compare::Comparison;
use crate::runs::Run;
use crate::text::printable;
use crate::view::{Headline, Tag, View};
use parts::{anchor, badge, facts};

/// The reasons after these are folded away, so that the first screen has room for more than them.
const OPEN_REASONS: usize = 6;

/// The page may fetch nothing, so no text in it can make it call out.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// The page of a run.
pub fn run(run: &Run) -> String {
    view(&View::of_run(run))
}

/// The page of a comparison.
pub fn comparison(comparison: &Comparison) -> String {
    view(&View::of_comparison(comparison))
}

/// All the text and the charts of a view.
pub fn view(view: &View) -> String {
    let tests =
        view.sections.iter().filter_map(|s| Some((s.number?, s.status.as_ref()?, &s.title)));
    let body = html! {
        header {
            b { "perfkit" }
            @for tag in &view.tags {
                @match tag {
                    Tag::Id(label, id) => span { (label) " " code { (id) } },
                    Tag::Words(words) => span { (words) },
                    Tag::Caveat(words) => span.caveat { (words) },
                }
            }
        }
        @if let Some(headline) = &view.headline { (banner(headline)) }
        (facts(&view.facts))
        @if let Some(targets) = &view.targets { (section::targets(targets)) }
        @if tests.clone().count() > 1 {
            nav aria-label="Tests" {
                @for (number, status, title) in tests {
                    a href={ "#" (anchor(number)) } { (badge(status.tone, title)) }
                }
            }
        }
        @for section in &view.sections { (section) }
    };
    page(&view.title, &body)
}

fn banner(headline: &Headline) -> Markup {
    let (open, folded) = headline.reasons.split_at(headline.reasons.len().min(OPEN_REASONS));
    html! {
        section class={ "banner " (headline.status.tone.to_string()) } {
            h1 { (headline.status.words) }
            @if !open.is_empty() { ul { @for reason in open { li { (reason) } } } }
            @if !folded.is_empty() {
                details {
                    summary { (folded.len()) " more" }
                    ul { @for reason in folded { li { (reason) } } }
                }
            }
            @for remark in &headline.remarks { p { (remark) } }
        }
    }
}

fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (printable(title)) " · perfkit" }
                style {
                    (PreEscaped(include_str!("../../../web/uplot/uPlot.min.css")))
                    (PreEscaped(include_str!("../../../web/page.css")))
                }
            }
            body {
                // Markup is escaped as it is built; this spells out control characters as well.
                main { (PreEscaped(printable(&body.0))) }
                script {
                    "/*! uPlot\n" (PreEscaped(include_str!("../../../web/uplot/LICENSE"))) "*/\n"
                    (PreEscaped(include_str!("../../../web/uplot/uPlot.iife.min.js")))
                }
                script type="module" { (PreEscaped(include_str!("../../../web/page.js"))) }
            }
        }
    };
    page.into_string()
}

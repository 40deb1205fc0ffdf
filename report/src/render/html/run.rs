//! The page of a run. Its first screen says whether it passed, why not, and how much room is left.

use maud::{Markup, html};

use super::parts::{Gauge, badge, banner, sentence};
use super::{page, setting, test};
use crate::judge::Verdict;
use crate::render::overview;
use crate::runs::{Run, RunResult};
use crate::targets::Row;
use crate::units::show_count;

const MOST_REASONS: usize = 6;

/// The whole page.
pub fn run(run: &Run) -> String {
    let (result, header) = (&run.result, &run.result.header);
    let (verdict, headline) = overview::headline(result);
    let body = html! {
        header {
            b { "perfkit" }
            span { (header.started.format("%Y-%m-%d %H:%M UTC").to_string()) }
            @if let Some(commit) = &header.commit { span { "commit " code { (commit) } } }
            @for caveat in overview::caveats(header) { span.caveat { (caveat) } }
        }
        (banner(verdict, &headline, &support(result)))
        @if !result.required.is_empty() {
            section {
                h2 { "Required targets" }
                ul.gauges { @for row in &result.required { (target(row)) } }
            }
        }
        @if result.tests.len() > 1 {
            nav aria-label="Tests" {
                @for (number, test) in result.tests.iter().enumerate() {
                    a href={ "#test-" (number) } { (badge(test.verdict, &test.name)) }
                }
            }
        }
        @for (number, (result, stored)) in result.tests.iter().zip(&run.tests).enumerate() {
            section.test id={ "test-" (number) } { (test::section(result, &stored.record)) }
        }
        section { h2 { "To repeat this run" } (setting::of_run(header)) }
    };
    let name = match &result.tests[..] {
        [test] => &test.name,
        _ => &header.id,
    };
    page(&format!("{verdict}: {name}"), &body)
}

fn support(run: &RunResult) -> Markup {
    let tests = run.tests.iter().enumerate();
    let mut reasons: Vec<_> =
        tests.flat_map(|(at, test)| test.reasons.iter().map(move |r| (at, test, r))).collect();
    reasons.sort_by_key(|(_, test, _)| std::cmp::Reverse(test.verdict));
    let flags = run.tests.iter().flat_map(|t| t.analysis.flags.iter().map(move |flag| (t, flag)));
    html! {
        @if let [test] = &run.tests[..] {
            @if let Some(knee) = test.analysis.knee.as_ref().filter(|knee| knee.stage.is_some()) {
                p { (knee.summary.lines().next().unwrap_or("")) }
            }
        }
        @if let Some(headroom) = overview::least_headroom(run) { p { (headroom) } }
        @if !reasons.is_empty() {
            ul {
                @for (number, test, reason) in reasons.iter().take(MOST_REASONS) {
                    li {
                        @if run.tests.len() > 1 { a href={ "#test-" (number) } { (test.name) } ": " }
                        (sentence(&reason.message)) " " code.quiet { (reason.code) }
                    }
                }
                @if reasons.len() > MOST_REASONS {
                    li { "and " (reasons.len() - MOST_REASONS) " more, below" }
                }
            }
        }
        @for (test, flag) in flags.take(MOST_REASONS) {
            p {
                (badge(Verdict::Invalid, "red flag")) " "
                @if run.tests.len() > 1 { (test.name) ": " }
                (sentence(&flag.message))
            }
        }
    }
}

fn target(row: &Row) -> Gauge {
    let samples = (row.samples > 1).then(|| format!("{} samples", show_count(row.samples)));
    let detail = [format!("limit {}", row.limit), format!("milestone {}", row.milestone)];
    Gauge {
        verdict: row.verdict.unwrap_or(Verdict::Invalid),
        word: row.status(),
        title: html! { code { (row.name) } @if let Some(value) = row.observed { " " b { (value.to_string()) } } },
        detail: detail.into_iter().chain(samples).chain(row.reasons.iter().cloned()).collect(),
        folded: Vec::new(),
        headroom_percent: row.headroom_percent,
        upper: row.limit.op.is_upper(),
    }
}

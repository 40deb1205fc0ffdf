//! The page of a comparison.

use maud::{Markup, html};

use super::chart::{Axis, Chart, Ink};
use super::parts::{badge, banner, facts, titled};
use super::{distribution, page};
use crate::compare::{Comparison, TestComparison};
use crate::render::changes;
use crate::rule::Rule;
use crate::units::Unit;

const MOST_CHARTS: usize = 6;

/// The whole page.
pub fn comparison(comparison: &Comparison) -> String {
    let headline = changes::headline(comparison);
    let deciding = comparison.tests.iter().filter(|test| test.outcome == comparison.outcome);
    let reasons = deciding.flat_map(|test| test.reasons.iter().map(move |why| (&test.name, why)));
    let support = html! {
        ul { @for (name, why) in reasons.take(6) {
            li { @if comparison.tests.len() > 1 { (name) ": " } (why) }
        } }
        @for remark in changes::remarks(comparison) { p { (remark) } }
    };
    let differences = changes::differences(comparison).into_iter().map(|line| ("differs", line));
    let rule = format!("{}; a regression exceeds this and the noise", comparison.tolerance);
    let body = html! {
        header { b { "perfkit" } span { "comparison" } }
        (banner(comparison.outcome.tone(), &headline, &support))
        (facts(changes::sides(comparison).into_iter().chain([("tolerance", rule)]).chain(differences)))
        @for test in &comparison.tests { section.test { (self::test(test)) } }
    };
    page(&headline, &body)
}

fn test(test: &TestComparison) -> Markup {
    let rules: Vec<Rule> = test.rules.iter().filter_map(|rule| rule.rule.parse().ok()).collect();
    let (tone, word) = changes::of_test(test);
    html! {
        h2 { (badge(tone, word)) " " (test.name) }
        @for line in &test.differences { p.note { (line) } }
        @if !test.changes.is_empty() { (changes::figures(test)) }
        (titled("Rules", &changes::rules(test)))
        @for (name, [before, after]) in test.distributions.iter().take(MOST_CHARTS) {
            @let before = distribution::curve("before", Ink::Grey, before);
            @let lines = before.into_iter().chain(distribution::curve("after", Ink::Blue, after));
            (Chart {
                ceilings: distribution::ceilings(rules.iter().filter(|rule| rule.series == *name)),
                ..Chart::new(format!("Latency of {name} by percentile"), Axis::Tail, Unit::Ms, lines.collect())
            })
        }
    }
}

//! What a reader needs to trust a run, and to repeat it.

use maud::{Markup, html};

use super::parts::facts;
use crate::judge::{Spread, TestResult};
use crate::model::Header;
use crate::units::{Quantity, Unit, show_count};

/// The middle, tail and end of a distribution; empty without samples.
pub(super) fn spread(spread: &Spread) -> String {
    let [_, p50, _, p99, max] = spread.shown();
    if spread.samples == 0 { String::new() } else { format!("p50 {p50}, p99 {p99}, max {max}") }
}

pub(super) fn of_test(test: &TestResult) -> Markup {
    let health = &test.generator;
    let percent = |value| Quantity::new(value, Unit::Percent);
    let mut rows: Vec<(String, String)> = Vec::new();
    let mut row = |label: &str, value: String| {
        let row = (label.to_owned(), value);
        rows.extend((!rows.contains(&row)).then_some(row));
    };
    row("Generator lag", spread(&health.lag));
    row("Wait for a connection", spread(&health.connection_wait));
    if !test.plan.is_empty() {
        let stalls = health.stalls.max_ms.map(|longest| {
            format!("{}, the longest {}", show_count(health.stalls.samples), Quantity::ms(longest))
        });
        row("Generator stalls", stalls.unwrap_or_else(|| "none".to_owned()));
        row("Busiest thread", format!("{} of a core", percent(health.busiest_thread_percent)));
    }
    if let Some(clock) = test.clock {
        let [offset, error, drift] =
            [clock.offset_ms, clock.uncertainty_ms, clock.drift_ms].map(Quantity::ms);
        let words = format!("offset {offset} ± {error} (added to the judged value), drift {drift}");
        row("Server's clock", words);
    }
    for (name, footprint) in &test.resources {
        let cpu = footprint.cpu_percent.map(|cpu| format!("{} of a core, ", percent(cpu)));
        let memory = Quantity::bytes(footprint.peak_memory);
        row(&format!("Use by {name}"), format!("{}at most {memory}", cpu.unwrap_or_default()));
    }
    for plan in &test.plan {
        row("Sends", plan.requests.join("\n"));
        row("Limits", plan.limits());
    }
    test.facts.iter().for_each(|(name, value)| row(name, value.clone()));
    facts(rows)
}

pub(super) fn of_run(header: &Header) -> Markup {
    let build = &header.build;
    let facts = facts([
        ("Seed", header.seed.to_string()),
        ("Commit", header.commit.clone().unwrap_or_default()),
        ("Host", header.host.to_string()),
        ("Generator", format!("perfkit {}, opt-level {}", build.perfkit, build.opt_level)),
        ("Run", header.id.clone()),
    ]);
    html! { @if let Some(command) = &header.command { pre { code { (command) } } } (facts) }
}

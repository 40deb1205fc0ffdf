//! One test's part of a run's page.

use maud::{Markup, html};

use super::parts::{Gauge, badge, facts, sentence, tiles, titled};
use super::{distribution, over_time, setting, stages};
use crate::judge::{Check, Gate, TestResult, Verdict};
use crate::record::{ALL, DELIVERY, Kind, Record};
use crate::render::sheet::{Cell, Sheet};
use crate::render::{capacity, overview, shards};
use crate::rule::Rule;
use crate::units::{Quantity, Unit, show_count, show_duration};

const MOST_FAILURES: usize = 20;

pub(super) fn section(test: &TestResult, record: &Record) -> Markup {
    let mut rules: Vec<Rule> = Vec::new();
    let planned = test.plan.iter().flat_map(|plan| &plan.rules);
    for rule in planned.chain(record.start.targets.iter().flat_map(|target| &target.rule)) {
        rules.extend((!rules.contains(rule)).then(|| rule.clone()));
    }
    let staged = capacity::is_staged(test);
    let charts = over_time::charts(record, &rules, &stages::moments(test, record));
    let timelines = record.loads.iter().flat_map(|load| load.timelines.values());
    let point_seconds = timelines.map(|timeline| timeline.point_seconds).max().unwrap_or(1);
    html! {
        h2 { (badge(test.verdict, test.verdict)) " " (test.name) }
        @for load in test.plan.iter().filter_map(capacity::load) { p.quiet { (load) } }
        (tiles(headline_figures(test)))
        ul.gauges { @for gauge in gauges(test) { (gauge) } }
        (facts(capacity::findings(test)))
        @for note in &test.notes { p.note { (note) } }
        (stages::section(test, &rules))
        @if !staged {
            (titled("Figures", &overview::series(&test.series)))
        } @else if let Some(knee) = capacity::knee(test) {
            (titled("Figures at the knee", &overview::series(&knee.series)))
        }
        @if !charts.is_empty() {
            h3 { "Over time" }
            p { small {
                "From " (test.started.format("%H:%M:%S UTC").to_string()) ". "
                @if point_seconds > 1 {
                    "A point spans " (point_seconds) " s, and shows the latency of its worst second. "
                }
                span.hint { "Drag to zoom, double-click to go back, and click a name to hide or show it." }
            } }
            div.together { @for chart in &charts { (chart) } }
        }
        @if !staged { (distribution::chart(record, &rules)) }
        (titled("Shards", &shards::sheet(test)))
        (outcomes(test))
        (titled("Sample failures", &failures(test)))
        h3 { "Generator and set-up" }
        (setting::of_test(test))
    }
}

fn headline_figures(test: &TestResult) -> Vec<(String, String)> {
    let mut tiles = stages::tiles(test);
    let mut tile = |label: &str, value: String| tiles.push((label.to_owned(), value));
    let measured = |name| test.series.get(name).filter(|figures| figures.scheduled > 0);
    // Totals that blend several stages are never the headline.
    if let Some(all) = measured(ALL).filter(|_| !capacity::is_staged(test)) {
        all.rps.inspect(|rps| tile("succeeded", Quantity::new(*rps, Unit::PerSecond).to_string()));
        let (of, figures) = measured(DELIVERY).map_or(("", all), |figures| ("delivery ", figures));
        let [_, p50, p95, p99, _] = figures.latency.shown();
        for (name, time) in [("p50", p50), ("p95", p95), ("p99", p99)] {
            tile(&format!("{of}{name}"), time);
        }
        let bad = Quantity::share(all.scheduled - all.ok, all.scheduled);
        tile(&format!("not ok, of {}", show_count(all.scheduled)), bad.to_string());
    }
    test.measures.iter().for_each(|measure| tile(&measure.name, measure.quantity.to_string()));
    tiles
}

fn rule(check: &Check) -> Gauge {
    let detail = [
        Some(check.rule.clone()),
        check.interval.map(|interval| format!("95% interval {interval}")),
        (check.samples > 1).then(|| format!("{} samples", show_count(check.samples))),
    ];
    Gauge {
        verdict: check.verdict,
        word: check.verdict.to_string(),
        title: sentence(&check.message),
        detail: detail.into_iter().flatten().collect(),
        folded: Vec::new(),
        headroom_percent: check.headroom_percent,
        upper: check.limit.op.is_upper(),
    }
}

fn plain(verdict: Verdict, title: Markup, detail: Vec<String>) -> Gauge {
    let (word, folded) = (verdict.to_string(), Vec::new());
    Gauge { verdict, word, title, detail, folded, headroom_percent: None, upper: true }
}

fn gate(gate: &Gate) -> Gauge {
    let allowed = if gate.verdict == Verdict::Pass { ", which the test allows" } else { "" };
    let title = html! {
        "Gate " code { (gate.code) } ": " (gate.holds) "."
        @if gate.findings > 0 { " Broken " (show_count(gate.findings)) " × " (allowed) }
    };
    plain(gate.verdict, title, gate.examples.iter().take(3).cloned().collect())
}

/// Each rule, gate and other reason, the worst first. Gates with no findings share a line.
fn gauges(test: &TestResult) -> Vec<Gauge> {
    let mut gauges: Vec<_> = test.rules.iter().map(rule).collect();
    let (quiet, notable): (Vec<_>, Vec<_>) =
        test.gates.iter().partition(|gate| gate.verdict == Verdict::Pass && gate.findings == 0);
    gauges.extend(notable.into_iter().map(gate));
    gauges.extend(test.reasons_apart().map(|reason| {
        let verdict = Verdict::of(std::slice::from_ref(reason));
        plain(verdict, sentence(&reason.message), vec![reason.code.clone()])
    }));
    if !quiet.is_empty() {
        let title = html! { "Gates with no finding: " (quiet.len()) " of " (test.gates.len()) };
        let folded = quiet.iter().map(|gate| gate.holds.clone()).collect();
        gauges.push(Gauge { folded, ..plain(Verdict::Pass, title, Vec::new()) });
    }
    gauges.sort_by_key(|gauge| std::cmp::Reverse(gauge.verdict));
    gauges
}

fn outcomes(test: &TestResult) -> Markup {
    fn counts(counts: impl Iterator<Item = (impl ToString, u64)>) -> String {
        let counts = counts.map(|(what, n)| format!("{} × {}", what.to_string(), show_count(n)));
        counts.collect::<Vec<_>>().join(", ")
    }
    let Some(all) = test.series.get(ALL) else { return Markup::default() };
    let worst = all.worst_second.map(|worst| {
        let share = Quantity::new(worst.bad_percent, Unit::Percent);
        format!("{share} not ok, {} s into the load", worst.second)
    });
    let counters = test.series.iter().filter(|(_, figures)| figures.kind == Kind::Counter);
    let (sent, received) = (Quantity::bytes(all.bytes_sent), Quantity::bytes(all.bytes_received));
    let bodies =
        (sent.value + received.value > 0.0).then(|| format!("{sent} sent, {received} received"));
    let service = (!capacity::is_staged(test)).then(|| setting::spread(&all.service));
    let rows = [
        ("Statuses", counts(all.statuses.iter().map(|(status, n)| (status, *n)))),
        ("Failures", counts(all.errors.iter().map(|(class, n)| (class, *n)))),
        ("Worst second", worst.unwrap_or_default()),
        ("Service time", service.unwrap_or_default()),
        ("Time to an error", setting::spread(&all.error_latency)),
        ("Bodies", bodies.unwrap_or_default()),
        ("Counters", counts(counters.map(|(name, figures)| (name, figures.ok)))),
    ];
    html! { @if rows.iter().any(|(_, value)| !value.is_empty()) { h3 { "Answers" } (facts(rows)) } }
}

fn failures(test: &TestResult) -> Sheet {
    let rows = test.failures.iter().take(MOST_FAILURES).map(|failure| {
        vec![
            Cell::Figure(show_duration(failure.due)),
            Cell::name(&failure.series),
            Cell::words(&failure.code),
            Cell::words(&failure.message),
        ]
    });
    Sheet::new(&["due at", "series", "kind", "what happened"], rows)
}

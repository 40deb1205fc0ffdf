//! Stages and their knee, and the moment at which a run broke.

use maud::{Markup, html};

use super::chart::{Axis, Band, Ceiling, Chart, Ink, Line, Stroke};
use super::parts::titled;
use crate::analysis::Stage;
use crate::judge::{Figures, TestResult, Verdict};
use crate::record::{ALL, Record};
use crate::render::capacity;
use crate::rule::Rule;
use crate::units::{Quantity, Unit, show_number};

/// The figures at the knee.
pub(super) fn tiles(test: &TestResult) -> Vec<(String, String)> {
    let Some((knee, stage)) = test.analysis.knee.as_ref().zip(capacity::knee(test)) else {
        return Vec::new();
    };
    let (all, least) = (stage.all(), if knee.at_least { "≥ " } else { "" });
    let [_, p50, _, p99, _] = all.latency.shown();
    let tiles = [
        ("the knee", Some(format!("{least}{}", stage.level))),
        ("succeeded there", all.rps.map(|rps| Quantity::new(rps, Unit::PerSecond).to_string())),
        ("p50 there", Some(p50)),
        ("p99 there", Some(p99)),
        ("concurrency there", knee.concurrency.map(show_number)),
    ];
    tiles.into_iter().filter_map(|(label, value)| Some((label.to_owned(), value?))).collect()
}

/// The second in which a rule first tripped, where it is plain which load that was in.
pub(super) fn moments(test: &TestResult, record: &Record) -> Vec<Band> {
    let second = test.analysis.breakdown.as_ref().and_then(|found| found.second);
    let (Some(second), [load]) = (second, &record.loads[..]) else { return Vec::new() };
    let at = load.start.as_secs_f64() + f64::from(second);
    vec![Band { label: "broke".to_owned(), from: at, to: at, shaded: false }]
}

/// Latency and throughput against the load, then the table.
pub(super) fn section(test: &TestResult, rules: &[Rule]) -> Markup {
    let stages = &test.analysis.stages;
    // The knee belongs to the test's last staged load or search.
    let mut ladder: Vec<_> =
        stages[stages.iter().rposition(|s| s.number == 1).unwrap_or(0)..].iter().rev().collect();
    ladder.sort_by(|a, b| a.offered().total_cmp(&b.offered()));
    ladder.dedup_by(|next, kept| next.offered() == kept.offered());
    let Some(top) = ladder.last() else { return Markup::default() };
    let closed = test.plan[top.load].shape.is_closed();
    let by = if closed { "number of users" } else { "rate offered" };
    let line = |label, ink, stroke, read: &dyn Fn(&Stage, Figures) -> Option<f64>| {
        Line::new(label, ink, stroke, ladder.iter().map(|s| (s.offered(), read(s, s.all()))))
    };
    let latency = vec![
        line("p50", Ink::Teal, Stroke::Solid, &|_, all| all.latency.p50_ms),
        line("p95", Ink::Blue, Stroke::Solid, &|_, all| all.latency.p95_ms),
        line("p99", Ink::Violet, Stroke::Solid, &|_, all| all.latency.p99_ms),
    ];
    let throughput = vec![
        line("succeeded", Ink::Blue, Stroke::Solid, &|_, all| all.rps),
        line("offered", Ink::Grey, Stroke::Dashed, &|stage, _| (!closed).then(|| stage.offered())),
    ];
    let span = Some((0.0, top.offered() * 1.03));
    let knee = capacity::knee(test).map(Stage::offered);
    let failed = ladder.iter().find(|s| s.verdict == Verdict::Fail && Some(s.offered()) > knee);
    let band = |label: &str, from, to| Band { label: label.to_owned(), from, to, shaded: true };
    let bands: Vec<_> = (knee.map(|knee| band("knee", knee, knee)).into_iter())
        .chain(failed.map(|stage| band("fails", stage.offered(), top.offered() * 1.03)))
        .collect();
    let chart = |what, unit, lines| Chart {
        span,
        bands: bands.clone(),
        ..Chart::new(format!("{what} by {by}"), Axis::Load, unit, lines)
    };
    let limits = rules.iter().filter(|rule| rule.series == ALL && rule.metric.is_latency());
    html! {
        div.pair {
            (Chart { ceilings: limits.map(Ceiling::of).collect(), ..chart("Latency", Unit::Ms, latency) })
            (chart("Throughput", Unit::PerSecond, throughput))
        }
        (titled("Stages", &capacity::stages(test)))
        (titled("Results", &capacity::results(test)))
    }
}

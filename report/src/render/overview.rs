//! The sentences and tables that several reports of a run share.

use std::collections::BTreeMap;

use super::sheet::{Cell, Sheet};
use crate::judge::{Check, Figures, Spread, Verdict};
use crate::model::Header;
use crate::record::{ALL, Kind};
use crate::runs::RunResult;
use crate::targets::Row;
use crate::units::{Quantity, Unit, show_count, show_number};

/// The run's answer, and the verdict whose colour it takes. A missing target is never green.
pub(super) fn headline(run: &RunResult) -> (Verdict, String) {
    let with = |verdict| run.tests.iter().filter(|test| test.verdict == verdict).count();
    let (all, missing) =
        (run.tests.len(), run.required.iter().filter(|r| r.verdict.is_none()).count());
    let words = match (run.verdict, all) {
        (_, 0) => "No test ran".to_owned(),
        (Verdict::Invalid, _) if run.interrupted => "Interrupted".to_owned(),
        (Verdict::Pass, 1) => "Passed".to_owned(),
        (Verdict::Pass, _) => format!("All {all} tests passed"),
        (Verdict::Fail, 1) => "Failed".to_owned(),
        (Verdict::Fail, _) => format!("{} of {all} tests failed", with(Verdict::Fail)),
        (Verdict::Invalid, 1) => "Invalid: this run cannot judge the server".to_owned(),
        (Verdict::Invalid, _) => format!("Invalid: {} of {all} tests", with(Verdict::Invalid)),
    };
    if missing == 0 || run.verdict != Verdict::Pass {
        return (run.verdict, words);
    }
    let targets = run.required.len();
    (Verdict::Invalid, format!("{words}, but {missing} of {targets} required targets did not run"))
}

/// The rule that came nearest to its limit, in a sentence.
pub(super) fn least_headroom(run: &RunResult) -> Option<String> {
    let checks = run.tests.iter().flat_map(|test| &test.rules);
    let rooms = checks.filter_map(|check| Some((check.headroom_percent?, check.observed?, check)));
    let (room, observed, check) = rooms.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let (room, name) = (room.floor(), check.target.as_ref().unwrap_or(&check.rule));
    let words = format!("The least headroom is {room}%: {name}, at {observed}.");
    (run.verdict == Verdict::Pass).then_some(words)
}

/// What sets a run apart from a plain one.
pub(super) fn caveats(header: &Header) -> Vec<String> {
    let caveats = [
        header.shard.map(|shard| format!("shard {}", shard.share)),
        header.quick.then(|| "quick run".to_owned()),
        header.fault.as_ref().map(|fault| format!("fault {fault}")),
    ];
    caveats.into_iter().flatten().collect()
}

/// A series' failures by class, and its worst second.
pub(super) fn errors(figures: &Figures) -> Vec<String> {
    let classes = figures.errors.iter().map(|(class, n)| format!("{class} × {}", show_count(*n)));
    let worst = figures.worst_second.map(|worst| {
        let share = Quantity::new(worst.bad_percent, Unit::Percent);
        format!("worst second {share} (at {} s)", worst.second)
    });
    classes.chain(worst).collect()
}

fn headroom(percent: Option<f64>) -> Cell {
    Cell::figure(percent.map(|room| format!("{}%", show_number(room.floor()))))
}

pub(super) fn required(rows: &[Row]) -> Sheet {
    let cells = |row: &Row| {
        vec![
            Cell::name(&row.name),
            Cell::figure(row.observed),
            Cell::figure(Some(row.limit)),
            headroom(row.headroom_percent),
            Cell::Figure(show_count(row.samples)),
            Cell::Mark(row.verdict.or(Some(Verdict::Invalid)), row.status()),
            Cell::words(row.reasons.join(", ")),
        ]
    };
    let heading = vec!["target", "value", "limit", "headroom", "samples", "verdict", "reasons"];
    Sheet { heading, rows: rows.iter().map(cells).collect() }
}

pub(super) fn rules(checks: &[Check]) -> Sheet {
    let cells = |check: &Check| {
        vec![
            Cell::name(&check.rule),
            Cell::Figure(check.observed.map_or("no samples".to_owned(), |value| value.to_string())),
            Cell::figure(check.interval),
            headroom(check.headroom_percent),
            Cell::verdict(Some(check.verdict)),
        ]
    };
    Sheet::new(&["rule", "value", "95% interval", "headroom", "verdict"], checks.iter().map(cells))
}

pub(super) fn series(series: &BTreeMap<String, Figures>) -> Sheet {
    let steps = series.iter().filter(|(name, f)| f.kind == Kind::Step && *name != ALL).count();
    // With a single request, `all` would only repeat its row.
    let shown = |(name, figures): &(&String, &Figures)| {
        figures.kind != Kind::Counter && figures.scheduled > 0 && (*name != ALL || steps != 1)
    };
    let mut rows: Vec<_> = series.iter().filter(shown).collect();
    rows.sort_by_key(|(name, figures)| (figures.kind as u8, *name != ALL));
    let row = |(name, figures): (&String, &Figures)| {
        let counts =
            [figures.ok, figures.failed, figures.throttled, figures.missed].map(show_count);
        let rate = figures.rps.map_or("-".to_owned(), show_number);
        let figures = counts.into_iter().chain([rate]).chain(figures.latency.shown());
        [Cell::name(name)].into_iter().chain(figures.map(Cell::Figure)).collect()
    };
    let heading =
        [&["series", "ok", "failed", "429", "missed", "per s"][..], &Spread::SHOWN].concat();
    Sheet { heading, rows: rows.into_iter().map(row).collect() }
}

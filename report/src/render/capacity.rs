//! The console's lines on stages, the knee, why a run broke, soak and result counts.

use super::console::labelled;
use super::table::table;
use crate::analysis::{Breakdown, Cause, Half, ResultFigures, Soak, Stage};
use crate::judge::{Figures, Spread, TestResult};
use crate::record::{ALL, Plan};
use crate::units::{Quantity, Unit, show_count, show_duration, show_number};

/// What a load is, in a line. A search is one line, however many probes it took.
pub(super) fn load(plan: &Plan) -> Option<String> {
    match plan.probe {
        Some(probe) => (probe.index == 0).then(|| probe.search.to_string()),
        None => Some(plan.shape.to_string()),
    }
}

/// A row for each stage, and one for each result count in it.
pub(super) fn stages(test: &TestResult) -> Vec<String> {
    let stages = &test.analysis.stages;
    let Some(first) = stages.first() else { return Vec::new() };
    let row = |stage: &Stage| {
        let all = stage.all();
        let purpose = stage.purpose.map(|purpose| format!(" {purpose}")).unwrap_or_default();
        let share = |count| Quantity::share(count, all.scheduled).to_string();
        let mut cells = vec![
            format!("{}{purpose}", stage.number),
            stage.level.to_string(),
            show_duration(stage.length),
            all.rps.map_or("-".to_owned(), show_number),
            share(all.failed + all.missed),
            share(all.throttled),
        ];
        cells.extend(all.latency.shown().into_iter().take(4));
        cells.push(stage.verdict.to_string());
        cells
    };
    let what = if first.purpose.is_some() { "probe" } else { "stage" };
    let heading = [what, "load", "for", "ok per s", "errors", "429"];
    let heading = [&heading[..], &Spread::SHOWN[..4], &["verdict"]].concat();
    let mut lines = vec![String::new()];
    lines.extend(table("lrrrrrrrrrl", &heading, stages.iter().map(row)));
    let counted: Vec<_> = stages.iter().flat_map(result_rows).collect();
    if !counted.is_empty() {
        let heading = [what, "results of", "min", "mean", "max", "variation", "size"];
        lines.push(String::new());
        lines.extend(table("llrrrrr", &heading, counted));
    }
    lines.push(String::new());
    lines
}

fn counted<'a>(
    series: impl IntoIterator<Item = (&'a String, &'a Figures)>,
) -> impl Iterator<Item = (&'a String, [String; 5])> {
    let cells = |results: ResultFigures| {
        let variation = results.variation_percent.map(|v| Quantity::new(v, Unit::Percent));
        [
            show_count(results.min),
            show_number(results.mean),
            show_count(results.max),
            variation.map_or("-".to_owned(), |variation| variation.to_string()),
            Quantity::bytes(results.mean_bytes.round() as u64).to_string(),
        ]
    };
    let named = series.into_iter().filter(|(name, _)| *name != ALL);
    named.filter_map(move |(name, figures)| Some((name, cells(figures.results?))))
}

fn result_rows(stage: &Stage) -> impl Iterator<Item = Vec<String>> {
    counted(&stage.series).map(|(name, cells)| {
        [stage.number.to_string(), name.clone()].into_iter().chain(cells).collect()
    })
}

/// The knee, why the run broke, how a soak went, and each flag.
pub(super) fn findings(test: &TestResult) -> Vec<String> {
    let analysis = &test.analysis;
    let mut lines = Vec::new();
    if analysis.stages.is_empty() {
        for (name, [min, mean, max, variation, size]) in counted(&test.series) {
            let text =
                format!("{name}: {min} to {max}, mean {mean}, variation {variation}, {size}");
            lines.push(labelled("results", &text));
        }
    }
    lines.extend(analysis.knee.as_ref().map(|knee| labelled("knee", &knee.summary)));
    // Under one level of load the verdict says that it held, and only resources can add a cause.
    let varied = |plan: &Plan| {
        let mut levels = plan.shape.segments.iter().map(|segment| segment.level);
        let first = plan.shape.segments.first().map(|segment| segment.level);
        plan.shape.is_staged() || levels.any(|level| !level.holds() || Some(level) != first)
    };
    let watched = test.resources.keys().any(|name| name != "generator");
    let telling = |found: &&Breakdown| {
        test.plan.iter().any(varied) || (watched && found.class != Cause::Held)
    };
    lines.extend(analysis.breakdown.as_ref().filter(telling).map(breakdown));
    let long = |soak: &&Soak| test.plan[soak.load].shape.length().as_secs() >= 60;
    lines.extend(analysis.soak.as_ref().filter(long).map(soak));
    lines.extend(
        analysis
            .flags
            .iter()
            .map(|flag| labelled("RED FLAG", &format!("{}: {}", flag.code, flag.message))),
    );
    lines
}

fn breakdown(found: &Breakdown) -> String {
    let Breakdown { class, evidence, .. } = found;
    let (Some(rule), Some(second), Some(load)) = (&found.rule, found.second, found.load) else {
        return labelled("held", evidence);
    };
    let users = if load.unit == Unit::Count { " users" } else { "" };
    let when = format!("`{rule}` tripped at {second} s, under {load}{users}");
    labelled("broke", &format!("{when}\n{class}: {evidence}"))
}

fn soak(soak: &Soak) -> String {
    let show = |half: Half| {
        let p95 = half.p95_ms.map_or("-".to_owned(), |ms| Quantity::ms(ms).to_string());
        let bad = show_number(half.error_percent + half.throttle_percent);
        format!("p95 {p95} with {bad}% errors and 429s")
    };
    labelled("halves", &format!("{}, then {}", show(soak.first), show(soak.second)))
}

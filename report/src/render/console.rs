//! The console report. It carries ANSI colours: print it through `anstream`, which drops them
//! under `NO_COLOR` or when the output is not a terminal.

use anstyle::{AnsiColor, Style};

use super::sheet::Sheet;
use super::{capacity, overview, shards};
use crate::judge::{Spread, TestResult, Verdict};
use crate::milestone::SignOff;
use crate::record::{ALL, Kind, Plan};
use crate::runs::RunResult;
use crate::text::printable;
use crate::units::{Quantity, show_count};

pub(super) fn paint(verdict: Option<Verdict>, text: &str) -> String {
    let colour = match verdict {
        Some(Verdict::Pass) => AnsiColor::Green,
        Some(Verdict::Fail) => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    };
    let style = Style::new().bold().fg_color(Some(colour.into()));
    format!("{style}{text}{style:#}")
}

/// A labelled line, whose further lines are indented under the first.
pub(super) fn labelled(label: &str, text: &str) -> String {
    format!("  {label:<10} {}", printable(text).replace('\n', "\n             "))
}

pub(super) fn finish(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line.as_str(), "\n"]).collect()
}

/// What a load will do, for `--dry-run`.
pub fn plan(plan: &Plan) -> String {
    let mut lines = vec![labelled("load", &capacity::load(plan).unwrap_or_default())];
    lines.extend(plan.requests.iter().map(|request| labelled("sends", request)));
    lines.extend(plan.is_shard().then(|| labelled("shard", &plan.share.to_string())));
    let count = match (plan.planned(), plan.planned_with_warmup()) {
        _ if plan.probe.is_some() => "as many as the search needs".to_owned(),
        (Some(window), Some(all)) if all > window => {
            format!("{window} in the window, and {} in the warm-up", all - window)
        }
        (Some(window), _) => window.to_string(),
        _ => "as many as the server answers".to_owned(),
    };
    lines.push(labelled("requests", &count));
    lines.push(labelled("limits", &plan.limits()));
    lines.extend(plan.rules.iter().map(|rule| labelled("rule", &rule.to_string())));
    finish(&lines)
}

/// One test: its figures, rules and gates, then its verdict with the reasons.
pub fn test(test: &TestResult) -> String {
    let mut lines = vec![printable(&test.name)];
    lines.extend(test.plan.iter().filter_map(capacity::load).map(|load| labelled("load", &load)));
    // Totals over stages of different loads describe none of them.
    let series = (!capacity::is_staged(test)).then(|| overview::series(&test.series));
    lines.extend(tables(
        [capacity::stages(test), capacity::results(test)]
            .into_iter()
            .chain(series)
            .chain([shards::sheet(test)]),
    ));
    lines.extend(details(test));
    lines.extend(health(test));
    lines.extend(capacity::findings(test).iter().map(|(label, text)| labelled(label, text)));
    lines.extend(test.notes.iter().map(|note| labelled("note", note)));
    lines.push(String::new());
    for check in &test.rules {
        let observed = check.observed.map_or("no samples".to_owned(), |value| value.to_string());
        let headroom = check.headroom_percent.filter(|_| check.verdict == Verdict::Pass);
        let headroom =
            headroom.map_or(String::new(), |room| format!(", {}% headroom", room.floor()));
        let verdict = paint(Some(check.verdict), &format!("{:<10}", check.verdict));
        let interval = check.interval.map_or(String::new(), |range| format!(" (95%: {range})"));
        lines.push(format!(
            "  {verdict} {}: {observed}{interval}{headroom}",
            printable(&check.rule)
        ));
    }
    let verdict = paint(Some(test.verdict), &test.verdict.to_string().to_uppercase());
    lines.push(format!("{verdict} {}", printable(&test.name)));
    lines.extend(
        test.reasons.iter().map(|r| labelled(&printable(&format!("{}:", r.code)), &r.message)),
    );
    finish(&lines)
}

/// The sheets that have rows, with a blank line around each.
fn tables(sheets: impl Iterator<Item = Sheet>) -> Vec<String> {
    let mut lines = Vec::new();
    for sheet in sheets.filter(|sheet| !sheet.rows.is_empty()) {
        lines.extend(lines.is_empty().then(String::new));
        lines.extend(sheet.lines().into_iter().chain([String::new()]));
    }
    lines
}

fn details(test: &TestResult) -> Vec<String> {
    let mut lines = Vec::new();
    let mut list = |label, items: Vec<String>| {
        lines.extend((!items.is_empty()).then(|| labelled(label, &items.join(", "))));
    };
    if let Some(all) = test.series.get(ALL) {
        list(
            "statuses",
            all.statuses.iter().map(|(s, n)| format!("{s} × {}", show_count(*n))).collect(),
        );
        list("errors", overview::errors(all));
        if test.analysis.stages.is_empty() {
            list("service", middle_and_tail(&all.service));
        }
        let bytes = [("sent", all.bytes_sent), ("received", all.bytes_received)];
        let bytes = bytes.iter().filter(|(_, bytes)| *bytes > 0);
        list(
            "bodies",
            bytes.map(|(way, bytes)| format!("{} {way}", Quantity::bytes(*bytes))).collect(),
        );
    }
    let counters = test.series.iter().filter(|(_, figures)| figures.kind == Kind::Counter);
    list("counters", counters.map(|(name, f)| format!("{name} {}", show_count(f.ok))).collect());
    list("measured", test.measures.iter().map(|m| format!("{} {}", m.name, m.quantity)).collect());
    let tripped = test.gates.iter().filter(|gate| gate.verdict != Verdict::Pass).count();
    let relaxed =
        test.gates.iter().filter(|gate| gate.verdict == Verdict::Pass && gate.findings > 0);
    let relaxed =
        relaxed.map(|gate| format!("{} {} allowed", show_count(gate.findings), gate.code));
    let gates =
        (!test.gates.is_empty()).then(|| format!("{tripped} of {} tripped", test.gates.len()));
    list("gates", gates.into_iter().chain(relaxed).collect());
    // A smoke pass is run to see each failure; otherwise the reasons quote the first of each kind.
    let smoke = test.plan.iter().any(|plan| plan.shape.is_smoke());
    let failures = test.failures.iter().take(if smoke { usize::MAX } else { 0 });
    lines.extend(failures.map(|f| labelled("FAILED", &format!("{}: {}", f.series, f.message))));
    lines
}

fn middle_and_tail(spread: &Spread) -> Vec<String> {
    let figures = [("p50", spread.p50_ms), ("p99", spread.p99_ms)];
    figures
        .iter()
        .filter_map(|(name, ms)| Some(format!("{name} {}", Quantity::ms((*ms)?))))
        .collect()
}

fn health(test: &TestResult) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, footprint) in &test.resources {
        let cpu = footprint.cpu_percent.map(|cpu| format!("{cpu:.1}% of a core"));
        let mut parts: Vec<_> = cpu.into_iter().collect();
        parts.push(Quantity::bytes(footprint.peak_memory).to_string());
        if name == "generator" {
            let lag = middle_and_tail(&test.generator.lag);
            parts.extend((!lag.is_empty()).then(|| format!("lag {}", lag.join(" and "))));
            parts.extend(
                test.generator
                    .stalls
                    .max_ms
                    .map(|ms| format!("longest stall {}", Quantity::ms(ms))),
            );
        }
        lines.push(labelled(&printable(name), &parts.join(", ")));
    }
    lines.extend(test.clock.map(|clock| {
        let (offset, uncertainty) =
            (Quantity::ms(clock.offset_ms), Quantity::ms(clock.uncertainty_ms));
        labelled(
            "clock",
            &format!("offset {offset} ± {uncertainty}, which is added to the judged value"),
        )
    }));
    lines
}

/// The required-targets table, and whether all is green.
pub fn required(run: &RunResult) -> String {
    let header = &run.header;
    let database = run.tests.iter().find_map(|test| test.facts.get("database")).cloned();
    let about = database.into_iter().chain(overview::caveats(header));
    let about: Vec<_> = about.chain([header.host.to_string()]).collect();
    let mut lines = vec![printable(&format!("Required targets ({})", about.join("; ")))];
    lines.extend(overview::required(&run.required).lines());
    let (green, all) =
        (run.required.iter().filter(|row| row.is_green()).count(), run.required.len());
    let verdict = if green == all { Verdict::Pass } else { Verdict::Fail };
    lines.push(paint(Some(verdict), &format!("{green} of {all} required targets are green")));
    finish(&lines)
}

/// Every test of a run, then its required targets.
pub fn run(run: &RunResult) -> String {
    let required = (!run.required.is_empty()).then(|| required(run));
    run.tests.iter().map(test).chain(required).collect::<Vec<_>>().join("\n")
}

/// A milestone's targets, and which of its conditions hold.
pub fn milestone(sign_off: &SignOff) -> String {
    let mut lines = overview::required(&sign_off.rows).lines();
    lines.push(String::new());
    let verdict = |holds| Some(if holds { Verdict::Pass } else { Verdict::Fail });
    for condition in &sign_off.conditions {
        let mark = paint(verdict(condition.holds), if condition.holds { "yes" } else { "no " });
        lines.push(format!("  {mark}  {}: {}", condition.demand, printable(&condition.found)));
    }
    let met = sign_off.is_met();
    let outcome = format!(
        "Milestone {} is {}",
        printable(&sign_off.name),
        if met { "met" } else { "not met" }
    );
    lines.push(paint(verdict(met), &outcome));
    finish(&lines)
}

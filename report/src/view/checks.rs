//! A test's rules and gates, each with how it went.

use super::{Cell, Check, Fact, Meter, Status, Table};
use crate::judge::{self, Gate, TestResult, Verdict};
use crate::units::{show_count, show_number};

const INTERVAL: &str = "95% interval";
const MAX_EXAMPLES: usize = 3;

/// Each rule, then each gate. Gates with no findings share one check.
pub(super) fn of(test: &TestResult) -> Vec<Check> {
    let (quiet, notable): (Vec<_>, Vec<_>) =
        test.gates.iter().partition(|gate| gate.verdict == Verdict::Pass && gate.findings == 0);
    let mut checks: Vec<_> = test.rules.iter().map(rule).collect();
    checks.extend(notable.into_iter().map(|notable| gate(test, notable)));
    if !quiet.is_empty() {
        let message = format!("Gates with no finding: {} of {}", quiet.len(), test.gates.len());
        let holds = quiet.iter().map(|gate| gate.holds.clone()).collect();
        let folded = Some(("What they check", holds));
        checks.push(Check { folded, ..plain(Verdict::Pass, message) });
    }
    checks
}

/// How much of a limit a value uses, as a percentage. `upper` says that the limit is a ceiling.
pub(super) fn used_percent(headroom_percent: f64, upper: bool) -> f64 {
    let used = if upper { 100.0 - headroom_percent } else { 1e4 / (100.0 + headroom_percent) };
    used.clamp(1.0, 100.0).round()
}

fn plain(verdict: Verdict, message: String) -> Check {
    Check {
        status: Status::of(verdict),
        name: None,
        value: None,
        interval: None,
        meter: None,
        message: Some(message),
        details: Vec::new(),
        folded: None,
    }
}

fn rule(check: &judge::Check) -> Check {
    // A value that is inside its limit and still did not pass has no headroom to rely on.
    let room = check.headroom_percent.filter(|room| check.verdict == Verdict::Pass || *room < 0.0);
    let meter = room.map(|room| {
        let side = if room >= 0.0 { "headroom" } else { "past the limit" };
        Meter {
            words: format!("{}% {side}", show_number(room.floor().abs())),
            used_percent: used_percent(room, check.limit.op.is_upper()),
        }
    });
    let samples = (check.samples > 1).then(|| format!("{} samples", show_count(check.samples)));
    Check {
        name: Some(check.rule.clone()),
        value: Some(check.observed.map_or("no samples".to_owned(), |value| value.to_string())),
        interval: check.interval.map(|interval| Fact::new(INTERVAL, interval)),
        meter,
        details: samples.into_iter().chain(check.code.clone()).collect(),
        ..plain(check.verdict, check.message.clone())
    }
}

fn gate(test: &TestResult, gate: &Gate) -> Check {
    let allowed = if gate.verdict == Verdict::Pass { ", which the test allows" } else { "" };
    let mut about = format!("Gate `{}`: {}.", gate.code, gate.holds);
    if gate.findings > 0 {
        about += &format!(" Broken {} ×{allowed}", show_count(gate.findings));
    }
    let reason = test.reasons.iter().find(|reason| reason.code == gate.code);
    let mut lines = reason.map(|reason| reason.message.clone()).into_iter().chain([about]);
    let message = lines.next().unwrap_or_default();
    let examples = gate.examples.iter().take(MAX_EXAMPLES).filter(|one| !message.contains(*one));
    Check { details: lines.chain(examples.cloned()).collect(), ..plain(gate.verdict, message) }
}

impl Check {
    /// The details that are text, in order.
    pub fn more(&self) -> impl Iterator<Item = String> {
        let folded =
            self.folded.iter().map(|(title, lines)| format!("{title}: {}", lines.join("; ")));
        self.message.iter().chain(&self.details).cloned().chain(folded)
    }

    /// The checks as a table, for a format that has no better way to line them up.
    pub fn table(checks: &[Self]) -> Table {
        let row = |check: &Self| {
            vec![
                Cell::name(check.name.as_deref().unwrap_or("")),
                Cell::figure(check.value.as_ref()),
                Cell::figure(check.interval.as_ref().map(|interval| &interval.value)),
                Cell::figure(check.meter.as_ref().map(|meter| &meter.words)),
                Cell::Status(check.status.clone()),
                Cell::words(check.more().collect::<Vec<_>>().join(" · ")),
            ]
        };
        let heading = ["rule", "value", INTERVAL, "margin", "verdict", "details"];
        Table::new(&heading, checks.iter().map(row)).without_blank_columns()
    }
}

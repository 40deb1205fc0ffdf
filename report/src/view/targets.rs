//! Required targets, and the sign-off of a milestone.

use super::checks::used_percent;
use super::run::caveats;
use super::{Cell, Meter, Status, Table, Targets};
use crate::judge::Verdict;
use crate::milestone::SignOff;
use crate::runs::RunResult;
use crate::targets::Row;
use crate::units::{show_count, show_number};

fn tone(holds: bool) -> Verdict {
    if holds { Verdict::Pass } else { Verdict::Fail }
}

fn table(rows: &[Row]) -> Table {
    let cells = |row: &Row| {
        let headroom = row.headroom_percent.map(|room| Meter {
            words: format!("{}%", show_number(room.floor())),
            used_percent: used_percent(room, row.limit.op.is_upper()),
        });
        vec![
            Cell::name(&row.name),
            Cell::figure(row.observed),
            Cell::figure(Some(row.limit)),
            headroom.map_or(Cell::figure(None::<f64>), Cell::Meter),
            Cell::Figure(show_count(row.samples)),
            Cell::Status(Status::new(row.verdict.unwrap_or(Verdict::Invalid), row.status())),
            Cell::words(row.reasons.join(", ")),
            Cell::words(&row.milestone),
        ]
    };
    let heading =
        ["target", "value", "limit", "headroom", "samples", "verdict", "reasons", "milestone"];
    Table { detail_columns: 1, ..Table::new(&heading, rows.iter().map(cells)) }
}

impl Targets {
    pub fn of(run: &RunResult) -> Self {
        let database = run.tests.iter().find_map(|test| test.facts.get("database")).cloned();
        let setting = database.into_iter().chain(caveats(&run.header));
        let setting: Vec<_> = setting.chain([run.header.host.to_string()]).collect();
        let green = run.required.iter().filter(|row| row.is_green()).count();
        let all = run.required.len();
        let words = format!("{green} of {all} required targets are green");
        Self {
            title: "Required targets",
            setting: setting.join("; "),
            table: table(&run.required),
            status: Status::new(tone(green == all), words),
        }
    }
}

/// A milestone's targets, and which of its conditions hold.
pub(crate) struct Milestone {
    pub table: Table,
    pub conditions: Vec<(Status, String)>,
    pub status: Status,
}

impl Milestone {
    pub fn of(sign_off: &SignOff) -> Self {
        let conditions = sign_off.conditions.iter().map(|condition| {
            let answer = if condition.holds { "yes" } else { "no" };
            let words = format!("{}: {}", condition.demand, condition.found);
            (Status::new(tone(condition.holds), answer), words)
        });
        let mut table = table(&sign_off.rows);
        table.shorten();
        let met = sign_off.is_met();
        let outcome = if met { "met" } else { "not met" };
        let status = Status::new(tone(met), format!("Milestone {} is {outcome}", sign_off.name));
        Self { table, conditions: conditions.collect(), status }
    }
}

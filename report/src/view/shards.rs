//! Each shard of a merged test, beside the total.

use super::{Cell, Status, Table};
use crate::judge::{Figures, GeneratorHealth, TestResult, Verdict};
use crate::record::{ALL, DELIVERY};
use crate::units::{Quantity, show_count, show_number};

const HEADING: [&str; 13] = [
    "shard",
    "ok",
    "failed",
    "429",
    "missed",
    "per s",
    "p50",
    "p99",
    "max",
    "delivery p99",
    "lag p99",
    "CPU",
    "fault",
];

fn row(
    name: &str,
    all: &Figures,
    delivery: Option<&Figures>,
    generator: &GeneratorHealth,
    state: Cell,
) -> Vec<Cell> {
    let counts = [all.ok, all.failed, all.throttled, all.missed].map(show_count);
    let [_, p50, _, p99, max] = all.latency.shown();
    let mut cells = vec![Cell::name(name)];
    cells.extend(counts.map(Cell::Figure));
    cells.push(Cell::figure(all.rps.map(show_number)));
    cells.extend([p50, p99, max].map(Cell::Figure));
    cells.extend([
        Cell::figure(delivery.map(|delivery| delivery.latency.shown()[3].clone())),
        Cell::figure(generator.lag.p99_ms.map(Quantity::ms)),
        Cell::Figure(format!("{:.0}%", generator.busiest_thread_percent)),
        state,
    ]);
    cells
}

/// No rows unless the test was merged.
pub(super) fn table(test: &TestResult) -> Table {
    let shards = test.shards.iter().map(|shard| {
        let words = shard.faults.iter().map(|code| code.trim_start_matches("shard-"));
        let words: Vec<_> = words.chain((!shard.counted).then_some("left out")).collect();
        let state = match words.is_empty() {
            true => Cell::words(""),
            false => Cell::Status(Status::new(Verdict::Invalid, words.join(", "))),
        };
        row(&shard.shard.to_string(), &shard.all, shard.delivery.as_ref(), &shard.generator, state)
    });
    let total =
        test.series.get(ALL).filter(|_| !test.shards.is_empty()).map(|all| {
            row("total", all, test.series.get(DELIVERY), &test.generator, Cell::words(""))
        });
    Table::new(&HEADING, shards.chain(total)).without_blank_columns()
}

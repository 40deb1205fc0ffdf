//! Prints how often comparisons, confidence intervals and soak flags are wrong on generated runs.
//!
//! ```text
//! cargo run --release -p perfkit-report --example error_rates -- [SEED [TRIALS [TABLE]]]
//! ```
//!
//! `TABLE` is `comparisons`, `intervals` or `flags`. Without one, all three are printed.

mod servers;
mod trials;

use fastrand::Rng;
use perfkit_report::record::Percentile;
use servers::{Memory, STEADY, Server};

/// Is given the seed and the number of trials.
type PrintTable = fn(u64, usize);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let argument = |place, default| std::env::args().nth(place).map_or(Ok(default), |n| n.parse());
    let (seed, trials) = (argument(1, 4711)?, argument(2, 200u64)?.max(1) as usize);
    let tables: [(_, PrintTable); 3] =
        [("comparisons", comparisons), ("intervals", intervals), ("flags", flags)];
    let chosen = std::env::args().nth(3);
    let wanted = |name: &str| chosen.as_ref().is_none_or(|chosen| chosen == name);
    if !tables.iter().any(|(name, _)| wanted(name)) {
        return Err("the tables are `comparisons`, `intervals` and `flags`".into());
    }
    tables.iter().filter(|(name, _)| wanted(name)).for_each(|(_, print)| print(seed, trials));
    Ok(())
}

fn print_row(name: &str, counts: &[usize], trials: usize) {
    let cells = counts.iter().map(|count| format!("{}%", (count * 1000 / trials) as f64 / 10.0));
    println!("| {name} | {} |", cells.collect::<Vec<_>>().join(" | "));
}

fn comparisons(seed: u64, trials: usize) {
    let limited = Server { rule: Some("p99<1s"), ..STEADY };
    let ten = Server { request_names: 10, ..STEADY };
    let busy = Server { hiccups: 1.0, sway: 0.05, median_ms: 5.0, ..limited };
    let uneven = Server { between_runs: 0.08, request_names: 10, ..limited };
    let same = |server| [server; 2];
    let rows = [
        ("unchanged", same(STEADY), [1, 1]),
        ("unchanged, 10 request names", same(ten), [1, 1]),
        ("unchanged, 10 request names", same(ten), [3, 1]),
        ("unchanged, median of 0.2 ms", same(Server { median_ms: 0.2, ..STEADY }), [1, 1]),
        ("unchanged, seconds differ by 15% †", same(Server { sway: 0.15, ..limited }), [1, 1]),
        (
            "unchanged, pauses every 7 s †",
            same(Server { pause: Some((7.0, 0.1)), ..limited }),
            [1, 1],
        ),
        ("unchanged, busy host †", same(busy), [1, 1]),
        (
            "unchanged, busy host, 10 request names †",
            same(Server { request_names: 10, ..busy }),
            [3, 1],
        ),
        ("unchanged, runs differ by 8%, 10 request names †", same(uneven), [1, 1]),
        ("unchanged, runs differ by 8%, 10 request names †", same(uneven), [3, 1]),
        ("unchanged, runs differ by 8%, 10 request names †", same(uneven), [3, 3]),
        ("all 20% slower", [STEADY, Server { median_ms: 24.0, ..STEADY }], [1, 1]),
        ("all 20% slower", [STEADY, Server { median_ms: 24.0, ..STEADY }], [3, 1]),
        ("all 20% slower, busy host †", [busy, Server { median_ms: 6.0, ..busy }], [1, 1]),
        ("3% five times slower", [STEADY, Server { slow: (0.03, 5.0), ..STEADY }], [1, 1]),
        ("2% three times slower", [STEADY, Server { slow: (0.02, 3.0), ..STEADY }], [1, 1]),
        ("one name of 10 is 50% slower", [ten, Server { first_name: 1.5, ..ten }], [1, 1]),
    ];
    println!("| Code and server | Runs | Regressed | Too noisy | Green |\n|---|---|--:|--:|--:|");
    let random = &mut Rng::with_seed(seed);
    for (name, sides, runs @ [before, after]) in rows {
        let counts = trials::comparisons(sides, runs, trials, random);
        print_row(&format!("{name} | {before} and {after}"), &counts, trials);
    }
}

/// A minute of servers that do not change from one run to the next.
fn minutes() -> [(&'static str, Server); 5] {
    let minute = Server { rate: 50, seconds: 60, between_runs: 0.0, ..STEADY };
    [
        ("steady", minute),
        ("seconds differ by 15%", Server { sway: 0.15, ..minute }),
        ("drifts by 10% over about 10 s", Server { sway: 0.1, correlation: 0.9, ..minute }),
        ("pauses for 0.5 s every 10 s", Server { pause: Some((10.0, 0.5)), ..minute }),
        ("busy host", Server { hiccups: 1.0, median_ms: 5.0, ..minute }),
    ]
}

fn intervals(seed: u64, trials: usize) {
    println!("\n| Server | p50 covered | p95 covered | p99 covered | p99 with no upper end |");
    println!("|---|--:|--:|--:|--:|");
    let random = &mut Rng::with_seed(seed);
    let rules =
        [("p50<1s", Percentile::P50), ("p95<1s", Percentile::P95), ("p99<1s", Percentile::P99)];
    for (name, server) in minutes() {
        let [p50, p95, p99] = rules.map(|(rule, percentile)| {
            trials::intervals(Server { rule: Some(rule), ..server }, percentile, trials, random)
        });
        print_row(name, &[p50[0], p95[0], p99[0], p99[1]], trials);
    }
}

fn flags(seed: u64, trials: usize) {
    println!("\n| Server | Flagged |\n|---|--:|");
    let random = &mut Rng::with_seed(seed);
    let growing = ("grows by 50%", Server { growth: 0.5, ..minutes()[0].1 });
    for (name, server) in minutes().into_iter().chain([growing]) {
        let raised = trials::flags("latency-growth", trials, || server.run(random));
        print_row(&format!("Latency: {name}"), &[raised], trials);
    }
    let sawtooth = |period, leak| Memory::Sawtooth { period, leak };
    for (name, memory) in [
        ("collected every 5 to 30 s", sawtooth((5.0, 30.0), 0.0)),
        ("collected every 100 to 400 s", sawtooth((100.0, 400.0), 0.0)),
        ("a cache that fills", Memory::Cache),
        ("leaks 20 MiB, collected every 5 to 30 s", sawtooth((5.0, 30.0), 20.0)),
        ("a buffer that doubles", Memory::Doubling),
    ] {
        let raised = trials::flags("memory-growth", trials, || memory.run(random));
        print_row(&format!("Memory: {name}"), &[raised], trials);
    }
}

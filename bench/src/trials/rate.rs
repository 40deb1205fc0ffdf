//! The highest rate at which perfkit keeps to a schedule, beside the rate of its closed loop.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::steady::LEAD;
use super::{Turn, closed, open};
use crate::figure::Sample;
use crate::servers::Server;
use crate::tools::Work;

/// Percentages of the closed loop's rate. Five probes bisect 31 rungs.
const LADDER: [f64; 31] = [
    1.0, 2.0, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0, 35.0, 40.0, 45.0, 50.0, 55.0, 60.0, 65.0, 70.0,
    72.5, 75.0, 77.5, 80.0, 82.5, 85.0, 87.5, 90.0, 92.5, 95.0, 97.5, 100.0, 105.0, 110.0, 120.0,
];
const MAX_LAG_MS: f64 = 1.0;
/// The share of the rate that must be answered within the window. The drain could hide a backlog.
const MIN_THROUGHPUT: f64 = 0.98;

/// Measures the closed loop, and then finds the highest share of its rate that an open one holds.
pub fn highest_share(turn: Turn) -> Result<Sample> {
    // Each loop has two tries, since one hiccup of the host would otherwise decide the whole turn.
    let closed_rate = || closed::window(turn, Work::Get).map(|window| window.work_per_second());
    let closed = closed_rate()?.max(closed_rate()?);
    let share = highest_rung(|percent| {
        let rate = (closed * percent / 100.0).ceil() as u64;
        Ok(holds(turn, rate)? || holds(turn, rate)?)
    })?;
    Ok(Sample { whole_rate: Some(closed), ..share.into() })
}

/// The highest rung that is held, or 0.
fn highest_rung(holds: impl Fn(f64) -> Result<bool>) -> Result<f64> {
    let (mut held, mut rungs) = (0.0, &LADDER[..]);
    while let Some(&rung) = rungs.get(rungs.len() / 2) {
        if holds(rung)? {
            (held, rungs) = (rung, &rungs[rungs.len() / 2 + 1..]);
        } else {
            rungs = &rungs[..rungs.len() / 2];
        }
    }
    Ok(held)
}

fn holds(turn: Turn, rate: u64) -> Result<bool> {
    const DRAIN: Duration = Duration::from_millis(200);
    let mut nginx = Server::nginx(turn.rig)?;
    // Connections open in the warm-up. The drain cuts short a probe that is far too high.
    let phases = format!("--warmup {}ms --drain {}ms", LEAD.as_millis(), DRAIN.as_millis());
    let mut generator = open::launch(turn, &nginx, rate)?.words(phases).start(turn.length)?;
    let (passed, sent) = (generator.succeeds()?, nginx.counts()?.work);
    ensure!(sent > 0, "it sent nothing: {}", generator.process.last_words());
    let lag = generator.result()?.generator.lag.p99_ms.unwrap_or(f64::INFINITY);
    let throughput = generator.series("all")?.rps.unwrap_or(0.0);
    let held = passed
        && sent >= open::arrivals_in(LEAD + turn.length, rate)
        && lag < MAX_LAG_MS
        && throughput >= MIN_THROUGHPUT * rate as f64;
    let outcome = if held { "held" } else { "not held" };
    eprintln!("  {rate}/s {outcome}: {sent} sent, {throughput:.0}/s answered, lag p99 {lag:.3} ms");
    Ok(held)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bisection_finds_every_rung() {
        for limit in [0.0].into_iter().chain(LADDER) {
            assert_eq!(highest_rung(|rung| Ok(rung <= limit)).unwrap(), limit);
        }
    }
}

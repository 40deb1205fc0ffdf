//! How well a tool keeps to a schedule.

use anyhow::{Context, Result, bail, ensure};

use super::Sample;
use crate::process::monotonic_nanos;
use crate::rig::Rig;
use crate::servers::Server;
use crate::tools::{Generator, Launch, Tool, k6};

/// Thousands of arrivals a second. Five probes bisect 31 rungs.
const LADDER: [u64; 31] = [
    1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120,
    130, 140, 150, 160, 180, 200,
];

pub fn launch(rig: &Rig, tool: Tool, server: &Server, rate: u64, seconds: u64) -> Result<Launch> {
    let (launch, url) = (Launch::new(rig, tool)?, server.url("http", "/"));
    Ok(match tool {
        Tool::Perfkit => launch.words(format!("{url} --rate {rate}/s --duration {seconds}s")),
        Tool::K6 => k6::open(launch, &url, rate, seconds),
        Tool::Oha => launch.words(format!("-q {rate} -n {} {url}", rate * seconds)),
        _ => bail!("{} has no open loop here", tool.name()),
    })
}

/// The highest rate on the ladder that the tool holds, or 0. A rate has a second try, since one
/// hiccup of the host would otherwise send the bisection down for good.
pub fn highest_rate(rig: &Rig, tool: Tool) -> Result<Sample> {
    let (mut held, mut rungs) = (0, &LADDER[..]);
    while let Some(thousands) = rungs.get(rungs.len() / 2) {
        if holds(rig, tool, thousands * 1000)? || holds(rig, tool, thousands * 1000)? {
            (held, rungs) = (thousands * 1000, &rungs[rungs.len() / 2 + 1..]);
        } else {
            rungs = &rungs[..rungs.len() / 2];
        }
    }
    Ok((held as f64).into())
}

/// k6 does not report its lag, so only perfkit is held to that. k6 also leaves unsent whatever is
/// late at the end, so it may fall short by what is due in 10 ms.
fn holds(rig: &Rig, tool: Tool, rate: u64) -> Result<bool> {
    let (mut nginx, seconds) = (Server::nginx(rig)?, rig.seconds - 1);
    let mut launch = launch(rig, tool, &nginx, rate, seconds)?;
    let mut least = rate * seconds - rate / 100;
    if tool.is_perfkit() {
        // Connections open in the warm-up. The drain cuts short a probe that is far too high.
        launch = launch.words("--warmup 250ms --drain 1s");
        least = rate * seconds + rate / 4;
    }
    let mut generator = launch.start()?;
    let (succeeded, sent) = (generator.succeeds(seconds)?, nginx.counts()?.work);
    ensure!(sent > 0, "it sent nothing: {}", generator.process.last_words());
    let lag = if tool.is_perfkit() { generator.result()?.generator.lag.p99_ms } else { None };
    let held = succeeded && sent >= least && lag.is_none_or(|ms| ms < 1.0);
    let lag = lag.map(|ms| format!(", lag p99 {ms:.3} ms")).unwrap_or_default();
    eprintln!("  {rate}/s {}: {sent} sent{lag}", if held { "held" } else { "not held" });
    Ok(held)
}

/// A whole run against the stamping server, with times on the monotonic clock.
struct Stamped {
    generator: Generator,
    started: u64,
    arrivals: Vec<u64>,
    exited: u64,
}

fn stamped(rig: &Rig, tool: Tool, rate: u64, seconds: u64) -> Result<Stamped> {
    let server = Server::stamping(rig)?;
    let launch = launch(rig, tool, &server, rate, seconds)?;
    let started = monotonic_nanos();
    let mut generator = launch.start()?;
    generator.finish(seconds)?;
    let (exited, arrivals) = (monotonic_nanos(), server.stamps()?);
    let (came, due) = (arrivals.len() as u64, rate * seconds);
    // k6 stops by a timer, so it may send a few past the end, or leave out the last.
    let slack = if matches!(tool, Tool::K6) { 1 + due / 1000 } else { 1 };
    ensure!(came.abs_diff(due) <= slack, "{due} requests were due, and {came} came");
    generator.agrees("all", came)?;
    Ok(Stamped { generator, started, arrivals, exited })
}

/// The p99 of the pacing error in µs. The first tenth, in which connections open, is left out.
pub fn pacing_error(rig: &Rig, tool: Tool, rate: u64) -> Result<Sample> {
    let arrivals = stamped(rig, tool, rate, rig.seconds)?.arrivals;
    Ok((grid_error_p99(&arrivals[arrivals.len() / 10..], rate) as f64 / 1e3).into())
}

/// The server cannot know when the schedule began, so the grid goes through the median offset.
fn grid_error_p99(arrivals: &[u64], rate: u64) -> u64 {
    let offset = |(at, n): (&u64, u64)| *at as i64 - (n * 1_000_000_000 / rate) as i64;
    let mut offsets: Vec<_> = arrivals.iter().zip(0..).map(offset).collect();
    offsets.sort_unstable();
    let median = offsets[offsets.len() / 2];
    let mut errors: Vec<_> = offsets.iter().map(|offset| offset.abs_diff(median)).collect();
    errors.sort_unstable();
    errors[(errors.len() * 99).div_ceil(100) - 1]
}

/// The median latency that perfkit reports at 1,000/s, in µs.
pub fn reported_latency(rig: &Rig, tool: Tool) -> Result<Sample> {
    let result = stamped(rig, tool, 1000, rig.seconds)?.generator.result()?;
    let median = result.series.get("all").and_then(|all| all.latency.p50_ms);
    Ok((median.context("it reports no median")? * 1e3).into())
}

/// Milliseconds from before the process exists until the server has its first request.
pub fn start_up(rig: &Rig, tool: Tool) -> Result<Sample> {
    let run = stamped(rig, tool, 1000, 1)?;
    Ok(((run.arrivals[0] - run.started) as f64 / 1e6).into())
}

/// Milliseconds from the server's last answer until the process is gone.
pub fn wind_down(rig: &Rig, tool: Tool) -> Result<Sample> {
    let run = stamped(rig, tool, 1000, 1)?;
    Ok(((run.exited - run.arrivals[run.arrivals.len() - 1]) as f64 / 1e6).into())
}

#[cfg(test)]
mod tests {
    use super::grid_error_p99;

    fn arrivals(late: impl Fn(u64) -> u64) -> Vec<u64> {
        (0..1000).map(|n| 777 + n * 1_000_000 + late(n)).collect()
    }

    #[test]
    fn ten_late_arrivals_in_a_thousand_pass_and_eleven_show() {
        assert_eq!(grid_error_p99(&arrivals(|n| if n < 10 { 500 } else { 0 }), 1000), 0);
        assert_eq!(grid_error_p99(&arrivals(|n| if n < 11 { 500 } else { 0 }), 1000), 500);
    }

    #[test]
    fn even_gaps_at_the_wrong_rate_are_an_error() {
        assert_eq!(grid_error_p99(&arrivals(|n| n * 1000), 1000), 495_000);
    }
}

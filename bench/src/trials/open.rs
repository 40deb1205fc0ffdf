//! How well a tool keeps to a schedule.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use perfkit::report::units::{millis, nanos};

use super::Turn;
use crate::clock;
use crate::figure::Sample;
use crate::servers::Server;
use crate::tools::{Generator, Launch, Tool, k6, whole_seconds};

/// The arrivals that are due in this time, beginning with one at its start.
pub fn arrivals_in(time: Duration, rate: u64) -> u64 {
    (time.as_millis() as u64 * rate).div_ceil(1000)
}

pub fn launch(Turn { rig, tool, length }: Turn, server: &Server, rate: u64) -> Result<Launch> {
    let (launch, url) = (Launch::new(rig, tool)?, server.url("http", "/"));
    Ok(match tool {
        Tool::Perfkit | Tool::Before => {
            launch.words(format!("{url} --rate {rate}/s --duration {}ms", length.as_millis()))
        }
        Tool::K6 => k6::open(launch, &url, rate, whole_seconds(length)),
        Tool::Oha => launch.words(format!("-q {rate} -n {} {url}", arrivals_in(length, rate))),
        _ => bail!("{} has no open loop here", tool.name()),
    })
}

/// A whole run against the stamping server, with times on the monotonic clock.
struct Stamped {
    generator: Generator,
    started: u64,
    arrivals: Vec<u64>,
    exited: u64,
}

fn stamped(turn: Turn, rate: u64) -> Result<Stamped> {
    let Turn { rig, tool, mut length } = turn;
    let server = Server::stamping(rig)?;
    let launch = launch(turn, &server, rate)?;
    if tool == Tool::K6 {
        length = Duration::from_secs(whole_seconds(length));
    }
    let started = nanos(clock::now());
    let mut generator = launch.start(length)?;
    generator.finish()?;
    let (exited, arrivals) = (nanos(clock::now()), server.stamps()?);
    let (came, due) = (arrivals.len() as u64, arrivals_in(length, rate));
    // k6 stops by a timer, so it may be off by what is due in 10 ms.
    let slack = if matches!(tool, Tool::K6) { 1 + rate / 100 } else { 1 };
    ensure!(came.abs_diff(due) <= slack, "{due} requests were due, and {came} came");
    generator.agrees("all", came)?;
    Ok(Stamped { generator, started, arrivals, exited })
}

/// The p99 of the pacing error in µs. The first tenth, in which connections open, is left out.
pub fn pacing_error(turn: Turn, rate: u64) -> Result<Sample> {
    let arrivals = stamped(turn, rate)?.arrivals;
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
pub fn reported_latency(turn: Turn) -> Result<Sample> {
    let median = stamped(turn, 1000)?.generator.series("all")?.latency.p50_ms;
    Ok((median.context("it reports no median")? * 1e3).into())
}

/// Milliseconds from before the process exists until the server has its first request.
pub fn start_up(turn: Turn) -> Result<Sample> {
    let run = stamped(turn, 1000)?;
    Ok(millis(run.arrivals[0] - run.started).into())
}

/// Milliseconds from the server's last response until the process is gone.
pub fn wind_down(turn: Turn) -> Result<Sample> {
    let run = stamped(turn, 1000)?;
    Ok(millis(run.exited - run.arrivals[run.arrivals.len() - 1]).into())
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

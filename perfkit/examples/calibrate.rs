//! Counts how often `perfkit compare` is wrong on this machine, in about 5 minutes of real runs.
//!
//! ```text
//! cargo run --release -p perfkit --example calibrate -- target/calibration
//! ```
//!
//! Each trial is four runs in turn: a baseline, the same server again, one that is 20% slower, and
//! one that takes five times as long for 3% of its requests. Several trials go on at once, so each
//! is also the others' noisy neighbour. Given a folder that it filled before, it only counts again.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use axum::extract::Path as Parameter;
use axum::routing::get;
use perfkit::prelude::*;
use perfkit::report::compare::{Snapshot, Tolerance, compare};
use perfkit::report::store::RunFolder;
use perfkit::{Endpoint, Session};

/// Each server, its rate, and the number of request names that share that rate.
const SERVERS: [(&str, &str, u32); 2] = [("waits", "200/s", 10), ("computes", "50/s", 1)];
/// Each run of a trial, the percentage of its requests that take more work, and their work as a
/// percentage of the baseline's.
const RUNS: [(&str, u32, u32); 4] =
    [("baseline", 0, 100), ("unchanged", 0, 100), ("slower", 100, 120), ("slower-tail", 3, 500)];
const AT_ONCE: usize = 5;
const IN_TURN: usize = 7;

fn compute(rounds: u64) {
    (0..rounds).fold(1u64, |state, _| black_box(state.wrapping_mul(6_364_136_223_846_793_005) ^ 7));
}

/// A server that waits 5 to 15 ms, as for a database, or computes for about 2 ms.
fn serve() -> Result<(tokio::runtime::Runtime, String)> {
    let start = Instant::now();
    compute(50_000_000);
    let rounds = Duration::from_millis(2).div_duration_f64(start.elapsed()) * 5e7;
    let work = async move |Parameter((server, share, percent)): Parameter<(String, u32, f64)>| {
        let percent = if fastrand::u32(..100) < share { percent } else { 100.0 };
        let wait = Duration::from_micros(fastrand::u64(5_000..15_000)).mul_f64(percent / 100.0);
        let _ = tokio::task::spawn_blocking(move || match server.as_str() {
            "waits" => std::thread::sleep(wait),
            _ => compute((rounds * percent / 100.0) as u64),
        })
        .await;
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}", listener.local_addr()?);
    let routes = axum::Router::new().route("/{server}/{share}/{percent}", get(work));
    runtime.spawn(axum::serve(listener, routes).into_future());
    Ok((runtime, url))
}

fn folder(root: &Path, server: &str, trial: usize, run: &str) -> PathBuf {
    root.join(format!("{server}-{trial}-{run}"))
}

fn trials(root: &Path, url: &str, server: (&str, &'static str, u32), lane: usize) -> Result<()> {
    let (server, rate, names) = server;
    for trial in lane * IN_TURN..(lane + 1) * IN_TURN {
        for (run, share, percent) in RUNS {
            let request = || Endpoint::new(url).get(&format!("/{server}/{share}/{percent}"));
            let mix = (0..names).fold(Mix::new(), |mix, name| {
                mix.with(1, request().named(&format!("work {name}")))
            });
            Session::open(Some(&folder(root, server, trial, run)), None, None)?.run(
                server,
                async move |t| {
                    t.load(Profile::poisson(rate).window("10s")).require("p99<1s").run(mix).await
                },
            )?;
        }
    }
    Ok(())
}

/// Prints a row of the table. Each comparison has so many runs before, and one after.
fn count(root: &Path, server: &str, run: &str, baselines: usize) -> Result<()> {
    let read =
        |trial, run| Snapshot::of(RunFolder::open(&folder(root, server, trial, run))?.load()?);
    let all = AT_ONCE * IN_TURN;
    let old = (0..all).map(|trial| read(trial, "baseline")).collect::<Result<Vec<_>, _>>()?;
    let mut codes = Vec::new();
    for trial in 0..all {
        let before: Vec<_> = (0..baselines).map(|n| old[(trial + n) % all].clone()).collect();
        codes.push(compare(&before, &[read(trial, run)?], Tolerance::default())?.exit_code());
    }
    let cells =
        [1, 3, 0].map(|code| codes.iter().filter(|each| **each == code).count().to_string());
    println!("| {server} | {run} | {baselines} and 1 | {} |", cells.join(" | "));
    Ok(())
}

fn main() -> Result<()> {
    let root = &PathBuf::from(std::env::args().nth(1).context("name a folder for the runs")?);
    if !root.exists() {
        let (_server, url) = &serve()?;
        std::thread::scope(|scope| {
            let lanes = SERVERS.iter().flat_map(|server| (0..AT_ONCE).map(move |n| (*server, n)));
            let lanes: Vec<_> = lanes
                .map(|(server, n)| scope.spawn(move || trials(root, url, server, n)))
                .collect();
            lanes.into_iter().try_for_each(|lane| lane.join().expect("a trial panicked"))
        })?;
    }
    println!("| Server | Code | Runs | Regressed | Too noisy | Green |\n|---|---|---|--:|--:|--:|");
    for (server, ..) in SERVERS {
        for (run, ..) in &RUNS[1..] {
            [1, 3].into_iter().try_for_each(|baselines| count(root, server, run, baselines))?;
        }
    }
    Ok(())
}

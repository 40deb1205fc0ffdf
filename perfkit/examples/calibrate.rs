//! Counts how often `perfkit compare` is wrong on this machine, in about 3.6 minutes of real runs.
//!
//! ```text
//! cargo run --release -p perfkit --example calibrate -- target/calibration
//! ```
//!
//! Each trial is three runs in turn: a baseline, the same server again, and one that is 20% slower.
//! Several trials go on at once, so each is also the others' noisy neighbour. Given a folder that
//! it filled before, it only counts again.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use axum::extract::Path as Parameter;
use axum::routing::get;
use perfkit::prelude::*;
use perfkit::report::compare::{Outcome, Snapshot, Tolerance, compare};
use perfkit::report::store::RunFolder;
use perfkit::{Endpoint, Session};

const SERVERS: [&str; 2] = ["waits", "computes"];
/// Each run of a trial, and the server's work in it as a percentage of the baseline's.
const RUNS: [(&str, u32); 3] = [("baseline", 100), ("unchanged", 100), ("slower", 120)];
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
    let work = async move |Parameter((server, percent)): Parameter<(String, f64)>| {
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
    let routes = axum::Router::new().route("/{server}/{percent}", get(work));
    runtime.spawn(axum::serve(listener, routes).into_future());
    Ok((runtime, url))
}

fn folder(root: &Path, server: &str, trial: usize, run: &str) -> PathBuf {
    root.join(format!("{server}-{trial}-{run}"))
}

fn trials(root: &Path, url: &str, server: &str, lane: usize) -> Result<()> {
    for trial in lane * IN_TURN..(lane + 1) * IN_TURN {
        for (run, percent) in RUNS {
            let request = Endpoint::new(url).get(&format!("/{server}/{percent}")).named("work");
            Session::open(Some(&folder(root, server, trial, run)), None, None)?
                .run(server, async |t| {
                    t.load(Profile::poisson("50/s").window("10s")).run(request).await
                })?;
        }
    }
    Ok(())
}

/// Prints a row of the table in `docs/comparing.md`.
fn count(root: &Path, run: &str, each_side: usize) -> Result<()> {
    let mut outcomes = Vec::new();
    for server in SERVERS {
        for trials in Vec::from_iter(0..AT_ONCE * IN_TURN).chunks_exact(each_side) {
            let side = |run| -> perfkit::report::Result<Vec<_>> {
                let folders = trials.iter().map(|trial| folder(root, server, *trial, run));
                folders.map(|path| Snapshot::of(RunFolder::open(&path)?.load()?)).collect()
            };
            outcomes.push(compare(&side("baseline")?, &side(run)?, Tolerance::default())?.outcome);
        }
    }
    let kinds = [Outcome::Regressed, Outcome::TooNoisy, Outcome::NoChange, Outcome::Improved];
    let cells = kinds.map(|kind| {
        let count = outcomes.iter().filter(|outcome| **outcome == kind).count();
        format!("{count} ({:.0}%)", count as f64 * 100.0 / outcomes.len() as f64)
    });
    println!("| {each_side} | {run} | {} | {} |", outcomes.len(), cells.join(" | "));
    Ok(())
}

fn main() -> Result<()> {
    let root = &PathBuf::from(std::env::args().nth(1).context("name a folder for the runs")?);
    if !root.exists() {
        let (_server, url) = &serve()?;
        std::thread::scope(|scope| {
            let lanes = SERVERS.iter().flat_map(|server| (0..AT_ONCE).map(move |n| (server, n)));
            let lanes: Vec<_> = lanes
                .map(|(server, n)| scope.spawn(move || trials(root, url, server, n)))
                .collect();
            lanes.into_iter().try_for_each(|lane| lane.join().expect("a trial panicked"))
        })?;
    }
    println!("| Runs a side | Code | Comparisons | Regressed | Too noisy | No change | Improved |");
    println!("|--:|---|--:|--:|--:|--:|--:|");
    for each_side in [1, 3] {
        RUNS[1..].iter().try_for_each(|(run, _)| count(root, run, each_side))?;
    }
    Ok(())
}

//! Whether memory stays flat through two long runs, which share the generator's core.

use std::time::Duration;

use anyhow::Result;

use super::{fanout, open, steady};
use crate::rig::Rig;
use crate::servers::Server;
use crate::table::{Figure, Goal, Line, Table};
use crate::tools::{Generator, Tool};

const MIB: f64 = (1 << 20) as f64;

pub fn run(rig: &Rig, seconds: u64, table: &mut Table) -> Result<()> {
    // The last reading is taken while the load still runs.
    let length = seconds + 2;
    let (nginx, hub) = (Server::nginx(rig)?, Server::broadcasting(rig)?);
    let frames = fanout::SOCKETS.start(rig, Tool::Perfkit, &hub, length)?;
    let requests = open::launch(rig, Tool::Perfkit, &nginx, 50_000, length)?.start()?;
    let runs = [
        ("50,000 requests/s", "all", nginx, requests),
        ("Fan-out at 20,000 frames/s", "delivery", hub, frames),
    ];
    let watched = std::thread::scope(|scope| {
        let threads = runs.map(|(work, series, server, generator)| {
            (work, scope.spawn(move || watch(work, series, server, generator, seconds)))
        });
        threads.map(|(work, thread)| (work, thread.join().expect("watching does not panic")))
    });
    for (work, readings) in watched {
        let figure = |tenth: usize| match &readings {
            Ok(mib) => Figure::Measured(vec![mib[tenth - 1].into()]),
            Err(error) => Figure::Failed(format!("{error:#}")),
        };
        let (early, late) = (figure(1), figure(10));
        let work = format!("{work}: MiB after {seconds} s");
        let line =
            Line { work: &work, tool: Tool::Perfkit, figure: &late, beside: None, goal: None };
        table.push("soak", Line { goal: Some(Goal::Under(32.0)), ..line });
        let then = format!("after {} s", seconds as f64 / 10.0);
        let goal = Some(Goal::AtMost(1.1));
        table.push("soak", Line { beside: Some((&then, &early)), goal, ..line });
    }
    Ok(())
}

/// Resident MiB at the end of each tenth of the time.
fn watch(
    work: &str,
    series: &str,
    mut server: Server,
    mut generator: Generator,
    seconds: u64,
) -> Result<Vec<f64>> {
    steady::until(&mut server, &mut generator, |counts| counts.work > 0)?;
    let read = |tenth| {
        std::thread::sleep(Duration::from_secs(seconds) / 10);
        let mib = generator.process.memory()?.now as f64 / MIB;
        eprintln!("soak, {work}, {tenth}/10: {mib:.1} MiB");
        Ok(mib)
    };
    let readings = (1..=10).map(read).collect();
    generator.finish(2)?;
    generator.agrees(series, server.counts()?.work)?;
    readings
}

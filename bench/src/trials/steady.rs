//! Work for each CPU-second, in the steady middle of a run.
//!
//! Runs are short, so a tool's start and its final report would weigh far more than in real use.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::Sample;
use crate::servers::{Counts, Server};
use crate::tools::Generator;

/// What is left out at each end of the load.
const MARGIN: Duration = Duration::from_millis(300);
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until the server's counts are as wanted.
pub fn until(
    server: &mut Server,
    generator: &mut Generator,
    wanted: impl Fn(Counts) -> bool,
) -> Result<()> {
    let began = Instant::now();
    loop {
        let counts @ Counts { connections, work } = server.counts()?;
        if wanted(counts) {
            return Ok(());
        }
        if generator.process.has_ended()? || began.elapsed() > PATIENCE {
            generator.finish(0)?;
            bail!("it got no further than {connections} connections and a count of {work}");
        }
        sleep(Duration::from_millis(10));
    }
}

/// Divides what the server counted by the CPU time that the kernel counted, once this many
/// connections are open. Then waits for the tool to end well.
pub fn work_per_cpu_second(
    server: &mut Server,
    generator: &mut Generator,
    connections: u64,
    seconds: u64,
) -> Result<Sample> {
    until(server, generator, |counts| counts.work > 0)?;
    let end = Instant::now() + Duration::from_secs(seconds) - MARGIN;
    until(server, generator, |counts| counts.connections >= connections)?;
    sleep(MARGIN);
    let (before, cpu_before) = (server.counts()?, generator.process.cpu());
    let window = end.saturating_duration_since(Instant::now());
    sleep(window);
    let (after, cpu_after) = (server.counts()?, generator.process.cpu());
    let memory = generator.process.memory();
    // The tool's own complaint says more than a failed reading does.
    generator.finish(seconds)?;
    ensure!(window >= MARGIN, "it took most of the run to connect: raise --seconds");
    ensure!(after.connections >= connections, "only {} connections lasted", after.connections);
    let cpu = cpu_after?.saturating_sub(cpu_before?);
    ensure!(!cpu.is_zero(), "the kernel counted no CPU time for it");
    let value = (after.work - before.work) as f64 / cpu.as_secs_f64();
    Ok(Sample { value, peak: Some(memory?.peak) })
}

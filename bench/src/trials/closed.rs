//! What a request, or an arrival alone, costs the generator.

use anyhow::Result;

use super::{Sample, steady};
use crate::process::ended_children_cpu;
use crate::rig::Rig;
use crate::servers::Server;
use crate::tools::{Launch, Tool, Work};

/// Requests for each CPU-second.
pub fn requests(rig: &Rig, tool: Tool, work: Work) -> Result<Sample> {
    let mut nginx = Server::nginx(rig)?;
    // Opening 10,000 connections takes a while, which may come before or after the first request.
    let opening = if work == Work::Crowd { 2 } else { 0 };
    let seconds = rig.seconds + opening;
    let mut generator = Launch::closed(rig, tool, work, &nginx, seconds + opening)?.start()?;
    let connections = work.connections().into();
    let sample = steady::work_per_cpu_second(&mut nginx, &mut generator, connections, seconds)?;
    let counted = nginx.counts()?.work;
    match work {
        Work::Flow => generator.agrees("POST /private/pay", counted / 3)?,
        _ => generator.agrees("all", counted)?,
    }
    Ok(sample)
}

/// Arrivals at an empty closure for each CPU-second of the whole process.
pub fn arrivals_per_cpu_second(rig: &Rig, tool: Tool, flags: &str) -> Result<Sample> {
    let before = ended_children_cpu()?;
    let arrivals = arrivals(rig, tool, flags)?;
    Ok((arrivals / (ended_children_cpu()? - before).as_secs_f64()).into())
}

/// Arrivals at an empty closure for each second of a closed loop.
pub fn arrivals_per_second(rig: &Rig, tool: Tool) -> Result<Sample> {
    Ok((arrivals(rig, tool, "")? / rig.seconds as f64).into())
}

fn arrivals(rig: &Rig, tool: Tool, flags: &str) -> Result<f64> {
    let launch = Launch::new(rig, tool)?.words(format!("nothing {} {flags}", rig.seconds));
    let mut generator = launch.start()?;
    generator.finish(rig.seconds)?;
    Ok(generator.successes("all")? as f64)
}

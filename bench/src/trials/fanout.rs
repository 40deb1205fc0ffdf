//! What it costs to hold subscribers, and to follow what they receive.

use std::time::Duration;

use anyhow::Result;

use super::{Sample, steady};
use crate::rig::Rig;
use crate::servers::Server;
use crate::tools::{Generator, Launch, Tool, k6};

#[derive(Clone, Copy)]
pub struct Broadcast {
    /// The scheme and path that subscribers open.
    source: (&'static str, &'static str),
    subscribers: u64,
    /// Publications a second.
    rate: u64,
}

/// 20,000 frames a second.
pub const SOCKETS: Broadcast = Broadcast { source: ("ws", "/ws"), subscribers: 1000, rate: 20 };
pub const EVENTS: Broadcast = Broadcast { source: ("http", "/events"), ..SOCKETS };

impl Broadcast {
    pub fn start(self, rig: &Rig, tool: Tool, hub: &Server, seconds: u64) -> Result<Generator> {
        let Self { source: (scheme, path), subscribers, rate } = self;
        let (publish, subscribe) = (hub.url("http", "/publish"), hub.url(scheme, path));
        // About 200 bytes.
        let body = format!(r#"{{"id":"{{{{id}}}}","text":"{}"}}"#, "x".repeat(160));
        let launch = Launch::new(rig, tool)?;
        match tool {
            Tool::K6 => {
                let counts = [subscribers, rate, rate * seconds];
                k6::fanout(launch, [&publish, &subscribe], &body, counts)
            }
            _ => launch.words(format!(
                "{publish} -X POST --body {body} --rate {rate}/s --duration {seconds}s \
                 --subscribe {subscribe} --subscribers {subscribers} --key /id"
            )),
        }
        .start()
    }

    /// Frames for each CPU-second.
    pub fn frames(self, rig: &Rig, tool: Tool) -> Result<Sample> {
        let (mut hub, seconds) = (Server::broadcasting(rig)?, rig.seconds);
        let mut generator = self.start(rig, tool, &hub, seconds)?;
        let sample =
            steady::work_per_cpu_second(&mut hub, &mut generator, self.subscribers, seconds)?;
        generator.agrees("delivery", hub.counts()?.work)?;
        Ok(sample)
    }
}

/// KiB for each of 10,000 WebSockets, beyond what the tool needs for one.
pub fn idle_memory(rig: &Rig, tool: Tool) -> Result<Sample> {
    const MANY: u64 = 10_000;
    let (one, many) = (resident(rig, tool, 1)?, resident(rig, tool, MANY)?);
    Ok((many.saturating_sub(one) as f64 / 1024.0 / (MANY - 1) as f64).into())
}

/// Resident bytes once each socket has had one frame, which shows that it works.
fn resident(rig: &Rig, tool: Tool, subscribers: u64) -> Result<u64> {
    let mut hub = Server::broadcasting(rig)?;
    let mut generator = Broadcast { subscribers, rate: 1, ..SOCKETS }.start(rig, tool, &hub, 1)?;
    steady::until(&mut hub, &mut generator, |counts| counts.work == subscribers)?;
    std::thread::sleep(Duration::from_millis(400));
    let memory = generator.process.memory();
    generator.finish(1)?;
    generator.agrees("delivery", subscribers)?;
    Ok(memory?.now)
}

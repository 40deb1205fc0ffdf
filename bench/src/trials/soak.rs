//! Whether memory stays flat through a long run.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Sample, fanout, open, steady};
use crate::rig::Rig;
use crate::servers::Server;
use crate::table::{Figure, Goal, Line, Table};
use crate::tools::{Generator, Tool};

const MIB: f64 = (1 << 20) as f64;
const READINGS: u32 = 60;

#[derive(Clone, Copy)]
pub enum Soak {
    Requests,
    Fanout,
}

impl Soak {
    pub const BY_NAME: [(&str, Self); 2] =
        [("soak-requests", Self::Requests), ("soak-fanout", Self::Fanout)];

    pub fn run(self, rig: &Rig, seconds: u64, table: &mut Table) -> Result<()> {
        // The last reading is taken while the load still runs.
        let length = seconds + 2;
        let (work, readings) = match self {
            Self::Requests => {
                let (work, nginx) = ("50,000 requests/s", Server::nginx(rig)?);
                let generator =
                    open::launch(rig, Tool::Perfkit, &nginx, 50_000, length)?.start()?;
                (work, watch(work, "all", nginx, generator, seconds))
            }
            Self::Fanout => {
                let (work, hub) = ("Fan-out at 20,000 frames/s", Server::broadcasting(rig)?);
                let generator = fanout::SOCKETS.start(rig, Tool::Perfkit, &hub, length)?;
                (work, watch(work, "delivery", hub, generator, seconds))
            }
        };
        let figure = |tenth: usize| match &readings {
            Ok(tenths) => Figure::Measured(vec![tenths[tenth - 1]]),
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
        Ok(())
    }
}

/// Resident MiB in each tenth of the time, and the peak so far. A stall of the host opens
/// connections for a while, so each is the median of many readings.
fn watch(
    work: &str,
    series: &str,
    mut server: Server,
    mut generator: Generator,
    seconds: u64,
) -> Result<Vec<Sample>> {
    steady::until(&mut server, &mut generator, |counts| counts.work > 0)?;
    let (began, process) = (Instant::now(), &generator.process);
    let resident = |reading: u32| {
        let due = began + Duration::from_secs(seconds) * reading / (10 * READINGS);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        Ok(process.memory()?.now)
    };
    let read = |tenth: u32| {
        let own = (1..=READINGS).map(|reading| resident((tenth - 1) * READINGS + reading));
        let mut bytes = own.collect::<Result<Vec<_>>>()?;
        bytes.sort_unstable();
        let mib = bytes[bytes.len() / 2] as f64 / MIB;
        eprintln!("soak, {work}, {tenth}/10: {mib:.1} MiB");
        Ok(Sample { value: mib, peak: Some(process.memory()?.peak) })
    };
    let readings = (1..=10).map(read).collect();
    generator.finish(2)?;
    generator.agrees(series, server.counts()?.work)?;
    readings
}

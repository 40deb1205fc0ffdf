//! A process that competes with the generator for its core.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::process::Process;
use crate::rig::{Cores, Rig};

/// The loop ends when this is dropped, or else after its time.
pub struct BusyLoop {
    process: Process,
    began: Instant,
}

impl BusyLoop {
    pub fn start(rig: &Rig, limit: Duration) -> Result<Self> {
        let mut command = rig.pinned(Cores::Generator, std::env::current_exe()?);
        command.args(["busy", &limit.as_secs().to_string()]);
        Ok(Self { process: Process::start(command, &[])?, began: Instant::now() })
    }

    /// Ends the loop, and checks that it took a real share of the core all along.
    pub fn finish(mut self) -> Result<()> {
        ensure!(!self.process.has_ended()?, "the busy loop ended before the load did");
        let share = self.process.cpu()?.div_duration_f64(self.began.elapsed());
        ensure!(share >= 0.2, "the busy loop had only {:.0}% of the core", share * 100.0);
        Ok(())
    }
}

pub fn spin(length: Duration) -> ExitCode {
    let began = Instant::now();
    while began.elapsed() < length {}
    ExitCode::SUCCESS
}

//! A load tool at work, and how it says that all went well.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use perfkit::report::judge::{Figures, TestResult};
use perfkit::report::store::RunResult;

use super::{RUN_FOLDER, Tool};
use crate::process::Process;

/// How long a tool may outlast its load before it is killed.
pub const GRACE: Duration = Duration::from_secs(40);

pub struct Generator {
    pub(super) tool: Tool,
    /// The length of its load.
    pub(super) load: Duration,
    pub process: Process,
}

impl Generator {
    /// Waits for the end, and says whether the tool called its load a success.
    pub fn succeeds(&mut self) -> Result<bool> {
        let status = self.process.wait(self.load + GRACE)?;
        let said = |text| self.process.output().contains(text);
        // These peers exit with 0 whatever the responses were.
        Ok(status.success()
            && match self.tool {
                Tool::Wrk => !said("Non-2xx") && !said("Socket errors"),
                Tool::H2load => {
                    said("protocol: h2c")
                        && said(" 0 failed, 0 errored, 0 timeout")
                        && said(" 0 3xx, 0 4xx, 0 5xx")
                }
                Tool::Oha => said("[200]") && !said("Error distribution"),
                _ => true,
            })
    }

    /// Waits likewise. Anything but success is an error.
    pub fn finish(&mut self) -> Result<()> {
        ensure!(self.succeeds()?, self.complaint());
        Ok(())
    }

    /// The same, once the rest of the load is not needed. wrk runs only for whole seconds, but it
    /// reports as usual when it is interrupted.
    pub fn finish_early(&mut self) -> Result<()> {
        if self.tool == Tool::Wrk {
            self.process.interrupt()?;
        }
        self.finish()
    }

    /// What the tool says went wrong.
    pub fn complaint(&self) -> String {
        match self.result().ok().and_then(|result| result.reasons.into_iter().next()) {
            Some(reason) => format!("{}: {}", reason.code, reason.message),
            None => format!("it said: {}", self.process.last_words()),
        }
    }

    /// perfkit's own account of its run.
    pub fn result(&self) -> Result<TestResult> {
        let json = std::fs::read(self.process.dir().join(RUN_FOLDER).join("run.json"))
            .with_context(|| format!("it left no run: {}", self.process.last_words()))?;
        serde_json::from_slice::<RunResult>(&json)?.tests.pop().context("its run has no test")
    }

    /// perfkit's figures for one series.
    pub fn series(&self, name: &str) -> Result<Figures> {
        self.result()?.series.remove(name).with_context(|| format!("it has no series `{name}`"))
    }

    /// Checks that perfkit claims exactly the successes that the server counted.
    pub fn agrees(&self, series: &str, counted: u64) -> Result<()> {
        if self.tool.is_perfkit() {
            check_claim(self.series(series)?.ok, counted, 0)?;
        }
        Ok(())
    }

    /// Checks that wrk or h2load read the responses that the server counted, less those that were
    /// in flight when it stopped.
    pub fn peer_agrees(&self, counted: u64, in_flight: u64) -> Result<()> {
        let label = match self.tool {
            Tool::Wrk => " requests in ",
            Tool::H2load => " succeeded,",
            _ => return Ok(()),
        };
        let claimed = number_before(label, &self.process.output());
        check_claim(claimed.with_context(|| self.complaint())?, counted, in_flight)
    }
}

fn check_claim(claimed: u64, counted: u64, in_flight: u64) -> Result<()> {
    ensure!(
        (claimed..=claimed + in_flight).contains(&counted),
        "it claims {claimed}, and the server counted {counted}"
    );
    Ok(())
}

fn number_before(label: &str, text: &str) -> Option<u64> {
    text.split_once(label)?.0.split_whitespace().next_back()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_may_fall_short_by_what_was_in_flight_and_never_exceed_the_count() {
        let sound = [935, 936, 1000, 1001].map(|claimed| check_claim(claimed, 1000, 64).is_ok());
        assert_eq!(sound, [false, true, true, false]);
    }
}

//! The load tools: how each is started, and how it says that all went well.

mod closed;
pub mod k6;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use perfkit::report::judge::TestResult;
use perfkit::report::store::RunResult;

use crate::process::Process;
use crate::rig::{Cores, Rig};
pub use closed::Work;

/// Where perfkit writes its run, within its own folder.
pub const RUN_FOLDER: &str = "run";
/// How long a tool may outlast its load before it is killed.
const GRACE: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Tool {
    Perfkit,
    Api,
    TwoThreads,
    Wrk,
    K6,
    Goose,
    Oha,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perfkit => "perfkit run",
            Self::Api => "Rust API",
            Self::TwoThreads => "Rust API, two threads",
            Self::Wrk => "wrk",
            Self::K6 => "k6",
            Self::Goose => "Goose",
            Self::Oha => "oha",
        }
    }

    pub fn is_perfkit(self) -> bool {
        matches!(self, Self::Perfkit | Self::Api | Self::TwoThreads)
    }
}

/// A tool's command line, and the files that it reads.
pub struct Launch {
    tool: Tool,
    command: Command,
    files: Vec<(&'static str, String)>,
}

impl Launch {
    /// The tool with the arguments that it always has.
    pub fn new(rig: &Rig, tool: Tool) -> Result<Self> {
        let cores = if tool == Tool::TwoThreads { Cores::Both } else { Cores::Generator };
        let program = rig.program(tool).context("it was not found, or was left out")?;
        let launch = Self { tool, command: rig.pinned(cores, program), files: Vec::new() };
        Ok(launch.words(match tool {
            Tool::Perfkit => format!("run --out {RUN_FOLDER}"),
            Tool::Api => "api".into(),
            Tool::TwoThreads => "api --threads 2".into(),
            Tool::Wrk => "--threads 1 --timeout 30s".into(),
            Tool::K6 => "run --no-usage-report --quiet --no-color --address=".into(),
            Tool::Goose => "--no-telnet --no-websocket --no-reset-metrics --quiet".into(),
            Tool::Oha => "--no-tui".into(),
        }))
    }

    /// Adds arguments, which spaces separate.
    pub fn words(mut self, words: impl AsRef<str>) -> Self {
        self.command.args(words.as_ref().split_whitespace());
        self
    }

    /// Adds a file to the tool's folder, and its name as an argument.
    fn script(mut self, name: &'static str, text: String) -> Self {
        self.files.push((name, text));
        self.words(name)
    }

    pub fn start(self) -> Result<Generator> {
        Ok(Generator { tool: self.tool, process: Process::start(self.command, &self.files)? })
    }
}

/// A tool at work.
pub struct Generator {
    tool: Tool,
    pub process: Process,
}

impl Generator {
    /// Waits for a load of at most this many seconds, and says whether the tool called it a success.
    pub fn succeeds(&mut self, seconds: u64) -> Result<bool> {
        let status = self.process.wait(Duration::from_secs(seconds) + GRACE)?;
        let said = |text| self.process.output().contains(text);
        // wrk and oha exit with 0 whatever the answers were.
        Ok(status.success()
            && match self.tool {
                Tool::Wrk => !said("Non-2xx") && !said("Socket errors"),
                Tool::Oha => said("[200]") && !said("Error distribution"),
                _ => true,
            })
    }

    /// Waits likewise. Anything but success is an error.
    pub fn finish(&mut self, seconds: u64) -> Result<()> {
        if self.succeeds(seconds)? {
            return Ok(());
        }
        match self.result().ok().and_then(|result| result.reasons.into_iter().next()) {
            Some(reason) => bail!("{}: {}", reason.code, reason.message),
            None => bail!("it failed: {}", self.process.last_words()),
        }
    }

    /// perfkit's own account of its run.
    pub fn result(&self) -> Result<TestResult> {
        let json = std::fs::read(self.process.dir().join(RUN_FOLDER).join("run.json"))
            .with_context(|| format!("it left no run: {}", self.process.last_words()))?;
        serde_json::from_slice::<RunResult>(&json)?.tests.pop().context("its run has no test")
    }

    /// The successes that perfkit counted in a series.
    pub fn successes(&self, series: &str) -> Result<u64> {
        let result = self.result()?;
        Ok(result.series.get(series).with_context(|| format!("it has no series `{series}`"))?.ok)
    }

    /// Checks that perfkit claims exactly what the server counted.
    pub fn agrees(&self, series: &str, counted: u64) -> Result<()> {
        if self.tool.is_perfkit() {
            let claimed = self.successes(series)?;
            ensure!(claimed == counted, "it claims {claimed}, and the server counted {counted}");
        }
        Ok(())
    }
}

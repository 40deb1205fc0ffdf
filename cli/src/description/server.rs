//! Where the server's CPU and memory are read from, and whether red flags fail the run.

use anyhow::Result;
use clap::{Args, ValueHint};
use perfkit::{Request, Session, Test, Trust};
use serde::Deserialize;

use super::{Description, Given};

#[derive(Args, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(next_help_heading = "Server")]
pub struct ServerOptions {
    /// Read the CPU and memory of this process and its descendants
    #[arg(long, value_name = "ID", conflicts_with = "server_metrics")]
    pid: Option<Given<u32>>,
    /// Read them from this Prometheus endpoint's standard process metrics
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    #[serde(rename = "metrics")]
    server_metrics: Option<Given<String>>,
    /// Fail on a red flag, such as growing memory or shrinking results
    #[arg(long, num_args = 0, default_missing_value = "true")]
    fail_on_flags: Option<bool>,
}

/// What a test watches besides its load.
pub struct Watched {
    pid: Option<u32>,
    metrics: Option<Request>,
    fail_on_flags: bool,
}

impl Description {
    /// Checks the settings. The endpoint may be another host's, so it gets none of the load's headers.
    pub fn watched(&self) -> Result<Watched> {
        let (ServerOptions { pid, server_metrics, fail_on_flags }, source) =
            (&self.server, &self.source);
        if let Some(pid) = pid.as_ref().filter(|pid| !is_running(pid.value)) {
            return source
                .refuse(pid.offset, &format!("no process on this host has the id {}", pid.value));
        }
        let trust = source.open(self.ca.as_ref(), Trust::file)?;
        let metrics = server_metrics.as_ref().map(|url| {
            source.at(url.offset, trust.iter().fold(Request::get(url), Request::trust).checked())
        });
        Ok(Watched {
            pid: pid.as_deref().copied(),
            metrics: metrics.transpose()?,
            fail_on_flags: fail_on_flags.unwrap_or_default(),
        })
    }
}

fn is_running(pid: u32) -> bool {
    std::path::Path::new(&format!("/proc/{pid}")).exists()
}

impl Watched {
    /// Refuses an endpoint that cannot be read, before the run has a folder.
    pub async fn check(&self) -> Result<()> {
        match &self.metrics {
            Some(endpoint) => Session::check_server_metrics(endpoint).await,
            None => Ok(()),
        }
    }

    pub async fn begin(self, test: &Test) -> Result<()> {
        if self.fail_on_flags {
            test.fail_on_flags();
        }
        self.pid.into_iter().try_for_each(|pid| test.watch_process(pid))?;
        match self.metrics {
            Some(endpoint) => test.watch_metrics(endpoint).await,
            None => Ok(()),
        }
    }
}

//! Waits for a server to be ready.

use std::time::{Duration, Instant};

use super::Process;
use crate::report::units::show_duration;
use crate::{Context, Result, Test, bail, refuse};

/// Tries `probe` until it succeeds, the process dies, or the time is up.
pub(crate) async fn await_ready(
    test: &Test,
    process: Option<&Process>,
    limit: Duration,
    probe: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    let began = Instant::now();
    test.allow_time(limit);
    loop {
        let left = limit.saturating_sub(began.elapsed()).max(Duration::from_millis(100));
        let Err(why) = tokio::time::timeout(left, probe()).await.context("no response").flatten()
        else {
            return Ok(());
        };
        match process {
            Some(process) if let Some(death) = process.death() => {
                bail!("before it was ready, {death}")
            }
            _ if test.is_stopping() => bail!("the test was stopped"),
            Some(process) if began.elapsed() >= limit => {
                bail!(
                    "the {} was not ready within {} ({why:#}); {}",
                    process.name,
                    show_duration(limit),
                    process.log_tail()
                );
            }
            None if began.elapsed() >= limit => {
                refuse!("the server was not ready within {}: {why:#}", show_duration(limit))
            }
            // Often enough that the time to be ready is measured to within a few percent.
            _ => tokio::time::sleep((began.elapsed() / 30).min(Duration::from_millis(100))).await,
        }
    }
}

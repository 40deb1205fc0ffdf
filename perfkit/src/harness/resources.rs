//! CPU and memory of a server that the test did not start.

use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval, timeout};

use super::{Session, Test};
use crate::engine::{ThreadRole, spawn_thread};
use crate::sys::process::Tree;
use crate::{Context, Request, Result, refusal, refuse};

const CPU: &str = "process_cpu_seconds_total";
const MEMORY: &str = "process_resident_memory_bytes";
const PATIENCE: Duration = Duration::from_secs(5);

impl Test {
    /// Reads the CPU and memory of a running process and its descendants each second, as is done
    /// for a server that the test starts. The process is never signalled.
    pub fn watch_process(&self, pid: u32) -> Result<()> {
        let tree = i32::try_from(pid).ok().map(|root| Tree { root, group: None });
        let Some(tree) = tree.filter(|tree| tree.usage().is_some()) else {
            refuse!("no process on this host has the id {pid}");
        };
        self.recorder().follow(&self.next_server_name(), tree);
        Ok(())
    }

    /// Reads a server's CPU and memory each second from its Prometheus endpoint, which must give
    /// `process_cpu_seconds_total` and `process_resident_memory_bytes`.
    pub async fn watch_metrics(&self, endpoint: Request) -> Result<()> {
        let mut last = first_reading(&endpoint).await?;
        let (test, name) = (self.clone(), self.next_server_name());
        let watch = async move || {
            let mut seconds = interval(Duration::from_secs(1));
            seconds.set_missed_tick_behavior(MissedTickBehavior::Skip);
            let (mut total, mut told) = (Duration::ZERO, false);
            while !test.is_stopping() {
                seconds.tick().await;
                match scrape(&endpoint).await {
                    Ok((cpu, memory)) => {
                        // The counter starts again when the server does.
                        total = total.saturating_add(cpu.checked_sub(last).unwrap_or(cpu));
                        last = cpu;
                        test.recorder().usage(&name, total, memory);
                    }
                    Err(why) if !std::mem::replace(&mut told, true) => {
                        test.note(format_args!(
                            "Some of the {name}'s metrics are missing: {why:#}"
                        ));
                    }
                    Err(_) => {}
                }
            }
        };
        spawn_thread(ThreadRole::Metrics, watch).await.map(drop)
    }
}

impl Session {
    /// Refuses an endpoint that [`Test::watch_metrics`] could not read.
    pub async fn check_server_metrics(endpoint: &Request) -> Result<()> {
        first_reading(endpoint).await.map(drop)
    }
}

async fn first_reading(endpoint: &Request) -> Result<Duration> {
    let read = scrape(endpoint).await.map(|(cpu, _)| cpu);
    read.map_err(|why| refusal(format_args!("cannot read the server's metrics: {why:#}")))
}

async fn scrape(endpoint: &Request) -> Result<(Duration, u64)> {
    let response =
        timeout(PATIENCE, endpoint.fetch()).await.context("no response within 5 s")??;
    let text = response.text();
    let read =
        |name| sum(&text, name).with_context(|| format!("{} gives no `{name}`", endpoint.name()));
    Ok((Duration::try_from_secs_f64(read(CPU)?)?, read(MEMORY)? as u64))
}

/// A metric's samples in Prometheus text, added over their labels: a server may be several processes.
fn sum(text: &str, name: &str) -> Option<f64> {
    let values = text.lines().filter_map(|line| {
        let rest = line.trim_start().strip_prefix(name)?;
        // A label's value may hold anything, but no brace follows the one that closes the labels.
        let rest = match rest.trim_start().starts_with('{') {
            true => rest.rsplit_once('}')?.1,
            false => rest.strip_prefix([' ', '\t'])?,
        };
        rest.split_whitespace().next()?.parse::<f64>().ok().filter(|value| value.is_finite())
    });
    values.reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_metric_is_added_over_its_labels_and_told_from_longer_names() {
        let text =
            "# HELP up 9\nup{a=\"} 7\"} 1.5 1700000000\nup 2e0\nup_max 100\nup{b=\"\"} NaN\n";
        assert_eq!((super::sum(text, "up"), super::sum(text, "u")), (Some(3.5), None));
    }
}

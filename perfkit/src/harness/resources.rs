//! CPU and memory of a server that the test did not start.

use std::time::{Duration, Instant};

use tokio::time::{MissedTickBehavior, interval, timeout};

use super::scraped_cpu::{Counter, ScrapedCpu};
use super::{Session, Test};
use crate::engine::{ThreadRole, spawn_thread};
use crate::sys::memory::MemoryMeter;
use crate::sys::process::Tree;
use crate::{Context, Request, Result, refusal, refuse};

const CPU: &str = "process_cpu_seconds_total";
const MEMORY: &str = "process_resident_memory_bytes";
const PATIENCE: Duration = Duration::from_secs(5);
const SECOND: Duration = Duration::from_secs(1);
/// The scrapes that are taken before any load, to see whether several workers answer.
const FIRST_SCRAPES: usize = 16;
/// The modes in which a host's CPU does none of its work.
const IDLE_MODES: [&str; 3] = [r#"mode="idle""#, r#"mode="iowait""#, r#"mode="steal""#];

impl Test {
    /// Reads the CPU and memory of a running process and its descendants each second, as is done
    /// for a server that the test starts. The process is never signalled.
    pub fn watch_process(&self, pid: u32) -> Result<()> {
        let tree = i32::try_from(pid).ok().map(|root| Tree { root, group: None });
        let Some(tree) = tree.filter(|tree| tree.usage(&mut MemoryMeter::default()).is_some())
        else {
            refuse!("no process on this host has the id {pid}");
        };
        self.recorder().follow(&self.next_server_name(), tree);
        Ok(())
    }

    /// Reads CPU and memory each second from a Prometheus endpoint.
    ///
    /// A server must give `process_cpu_seconds_total` and `process_resident_memory_bytes`. If several
    /// workers answer in turn, one of them is followed, as `server worker`. A node exporter gives
    /// the figures of its whole machine, as `server host`.
    pub async fn watch_metrics(&self, endpoint: Request) -> Result<()> {
        let origin = Instant::now();
        let (first, mut others) = (first_reading(&endpoint).await?, Vec::new());
        while !first.is_host && others.len() < FIRST_SCRAPES && origin.elapsed() < SECOND {
            let Ok(reading) = scrape(&endpoint).await else { break };
            others.push(reading.counter(origin));
        }
        let mut cpu = ScrapedCpu::new(first.counter(origin), &others);
        let (test, server) = (self.clone(), self.next_server_name());
        let name = match (first.is_host, cpu.has_workers) {
            (true, _) => format!("{server} host"),
            (false, true) => format!("{server} worker"),
            (false, false) => server.clone(),
        };
        let watch = async move || {
            let mut seconds = interval(SECOND);
            seconds.set_missed_tick_behavior(MissedTickBehavior::Skip);
            let (mut told_of_gaps, mut told_of_workers) = (false, false);
            while !test.is_stopping() {
                if cpu.has_workers && !std::mem::replace(&mut told_of_workers, true) {
                    test.note(format_args!(
                        "Several workers answer for the {server}'s metrics, so its CPU and memory \
                         are those of one worker. A process id or a node exporter covers them all."
                    ));
                }
                seconds.tick().await;
                match scrape(&endpoint).await {
                    Ok(reading) => {
                        if let Some(total) = cpu.add(reading.counter(origin)) {
                            test.recorder().usage(&name, total, reading.memory);
                        }
                    }
                    Err(why) if !std::mem::replace(&mut told_of_gaps, true) => {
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

/// What one scrape says of a process or, from a node exporter, of a whole host.
struct Reading {
    at: Instant,
    is_host: bool,
    cpu_seconds: f64,
    memory: u64,
    started: Option<f64>,
}

impl Reading {
    /// A node exporter also describes its own process, which is of no interest.
    fn of_host(text: &str) -> Option<Self> {
        let is_idle = |labels: &str| IDLE_MODES.iter().any(|mode| labels.contains(mode));
        let busy = samples(text, "node_cpu_seconds_total").filter(|(labels, _)| !is_idle(labels));
        let cpu_seconds = busy.map(|(_, value)| value).reduce(|sum, value| sum + value)?;
        let memory =
            sum(text, "node_memory_MemTotal_bytes")? - sum(text, "node_memory_MemAvailable_bytes")?;
        Some(Self {
            at: Instant::now(),
            is_host: true,
            cpu_seconds,
            memory: memory as u64,
            started: None,
        })
    }

    fn counter(&self, origin: Instant) -> Counter {
        Counter {
            at: (self.at - origin).as_secs_f64(),
            cpu: self.cpu_seconds,
            started: self.started,
        }
    }
}

async fn first_reading(endpoint: &Request) -> Result<Reading> {
    let read = scrape(endpoint).await;
    read.map_err(|why| refusal(format_args!("cannot read the server's metrics: {why:#}")))
}

async fn scrape(endpoint: &Request) -> Result<Reading> {
    let response =
        timeout(PATIENCE, endpoint.fetch()).await.context("no response within 5 s")??;
    let text = response.text();
    if let Some(host) = Reading::of_host(&text) {
        return Ok(host);
    }
    let read =
        |name| sum(&text, name).with_context(|| format!("{} gives no `{name}`", endpoint.name()));
    Ok(Reading {
        at: Instant::now(),
        is_host: false,
        cpu_seconds: read(CPU)?,
        memory: read(MEMORY)? as u64,
        started: sum(&text, "process_start_time_seconds"),
    })
}

/// A metric's samples, added over their labels: a server may be several processes.
fn sum(text: &str, name: &str) -> Option<f64> {
    samples(text, name).map(|(_, value)| value).reduce(|sum, value| sum + value)
}

/// The labels and the value of each of a metric's samples in Prometheus text.
fn samples<'a>(text: &'a str, name: &str) -> impl Iterator<Item = (&'a str, f64)> {
    text.lines().filter_map(move |line| {
        let rest = line.trim_start().strip_prefix(name)?;
        // A label's value may hold anything, but no brace follows the one that closes the labels.
        let (labels, rest) = match rest.trim_start().starts_with('{') {
            true => rest.rsplit_once('}')?,
            false => ("", rest.strip_prefix([' ', '\t'])?),
        };
        let value = rest.split_whitespace().next()?.parse::<f64>().ok()?;
        value.is_finite().then_some((labels, value))
    })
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

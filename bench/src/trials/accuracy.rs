//! Whether the delivery time that perfkit reports is the server's own.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use perfkit::Verdict;
use perfkit::report::record::Percentile;
use perfkit::report::units::{millis, nanos, show_count};

use super::Turn;
use super::fanout::SOCKETS;
use crate::busy::BusyLoop;
use crate::catalog::{Benchmark, Group};
use crate::figure::number;
use crate::rig::Rig;
use crate::servers::{Logged, Server};
use crate::table::{Table, verdict};
use crate::tools::{Broadcast, Frame, GRACE, Source, Tool};

/// The server's first writes are slow, and would hide what perfkit adds to the others.
const WARMUP: Duration = Duration::from_secs(1);
const LENGTH: Duration = Duration::from_secs(4);

pub struct Case {
    name: &'static str,
    work: &'static str,
    broadcast: Broadcast,
    /// Whether a busy loop shares the generator's core.
    busy: bool,
}

const LARGE: Broadcast =
    Broadcast { frame: Frame::Fields(4000), subscribers: 3000, rate: 5, ..SOCKETS };

pub static CASES: &[Case] = &[
    Case {
        name: "accuracy-4kb",
        work: "3,000 subscribers at 5/s, 4 KB JSON frames",
        broadcast: LARGE,
        busy: false,
    },
    Case {
        name: "accuracy-8kb",
        work: "5,000 subscribers at 2/s, 8 KB JSON frames",
        broadcast: Broadcast { frame: Frame::Fields(8000), subscribers: 5000, rate: 2, ..LARGE },
        busy: false,
    },
    Case {
        name: "accuracy-busy",
        work: "1,000 subscribers at 20/s, with a busy loop on the generator's core",
        broadcast: SOCKETS,
        busy: true,
    },
    Case {
        name: "accuracy-tls",
        work: "2,000 subscribers at 5/s, 8 KB JSON frames over TLS",
        broadcast: Broadcast {
            source: Source::SecureSocket,
            frame: Frame::Fields(8000),
            subscribers: 2000,
            ..LARGE
        },
        busy: false,
    },
];

/// The two accounts of the same deliveries in one run.
struct Accounts {
    deliveries: u64,
    server_p99_ms: f64,
    reported_p99_ms: f64,
    verdict: Verdict,
}

impl Accounts {
    fn error_ms(&self) -> f64 {
        self.reported_p99_ms - self.server_p99_ms
    }

    fn bound_ms(&self) -> f64 {
        0.05 * self.server_p99_ms + 1.0
    }

    /// A starved generator may call its run invalid, but it may not blame this healthy server.
    fn check(&self) -> Result<()> {
        let (error, bound) = (self.error_ms(), self.bound_ms());
        ensure!(
            error.abs() <= bound,
            "its p99 is off by {error:+.2} ms, and {bound:.2} are allowed"
        );
        ensure!(self.verdict != Verdict::Fail, "it failed a server that made every delivery");
        Ok(())
    }
}

impl Case {
    fn run(&self, Turn { rig, tool, length }: Turn) -> Result<Accounts> {
        let (broadcast, period) = (self.broadcast, self.broadcast.period());
        let (warmup, measured) =
            (broadcast.publications_in(WARMUP), broadcast.publications_in(length));
        let load = period * (warmup + measured);
        let hub = Server::logging(rig)?;
        let launch = broadcast.launch(rig, tool, &hub, measured)?;
        let launch = launch.words(format!("--warmup {}ms", (period * warmup).as_millis()));
        let busy = self.busy.then(|| BusyLoop::start(rig, load + GRACE)).transpose()?;
        // The driver shares the server's core, so it asks nothing until the run is over.
        let mut generator = launch.start(load)?;
        generator.succeeds()?;
        busy.map(BusyLoop::finish).transpose()?;

        let mut times = delivery_times(&hub.writes()?, hub.first_due(period)?, period, warmup);
        let (deliveries, due) = (times.len() as u64, u64::from(measured) * broadcast.subscribers);
        ensure!(
            deliveries == due,
            "the server wrote {deliveries} of {due}: {}",
            generator.complaint()
        );
        generator.agrees("delivery", deliveries)?;
        times.sort_unstable();
        let p99 = times[Percentile::P99.rank(deliveries) as usize - 1];
        Ok(Accounts {
            deliveries,
            server_p99_ms: millis(nanos(p99)),
            reported_p99_ms: generator
                .series("delivery")?
                .latency
                .p99_ms
                .context("it has no p99")?,
            verdict: generator.result()?.verdict,
        })
    }

    fn add_line(&self, table: &mut Table, tool: Tool, run: &Result<Accounts>) {
        let judged = tool == Tool::Perfkit;
        let problem = match run {
            Ok(accounts) => accounts.check().err().map(|error| error.to_string()),
            Err(error) => Some(format!("{error:#}")),
        };
        let cell = |show: fn(&Accounts) -> String| run.as_ref().ok().map(show);
        let met = match (judged, &problem) {
            (true, _) => verdict(Some(problem.is_none())),
            (false, None) => "(yes)",
            (false, Some(_)) => "(no)",
        };
        let columns = [
            ("Through", Some(tool.name().to_owned())),
            ("Deliveries", cell(|run| show_count(run.deliveries))),
            ("Server's p99 in ms", cell(|run| number(run.server_p99_ms))),
            ("Reported p99 in ms", cell(|run| number(run.reported_p99_ms))),
            ("Error in ms", cell(|run| format!("{:+.2}", run.error_ms()))),
            ("Bound in ms", cell(|run| format!("±{:.2}", run.bound_ms()))),
            ("Its verdict", cell(|run| run.verdict.to_string())),
            ("Met", Some(met.to_owned())),
        ];
        table.push(self.work, &columns);
        eprintln!("{}, {}: {}", self.name, tool.name(), problem.as_deref().unwrap_or("accurate"));
        if let Some(problem) = problem.filter(|_| judged) {
            table.fail(self.work, tool.name(), &problem);
        }
    }
}

/// The time from its publication's due time to the return of each write after the warm-up.
fn delivery_times(
    writes: &[Logged],
    first_due: Duration,
    period: Duration,
    warmup: u32,
) -> Vec<Duration> {
    let measured = writes.iter().filter(|write| write.publication >= warmup);
    measured.map(|write| write.at.saturating_sub(first_due + period * write.publication)).collect()
}

impl Benchmark for Case {
    fn name(&self) -> &'static str {
        self.name
    }

    fn group(&self) -> Group {
        Group::Accuracy
    }

    fn work(&self) -> &'static str {
        self.work
    }

    /// Each run is judged by itself, since it has a server's account of its own.
    fn measure(&self, rig: &Rig, table: &mut Table) {
        let length = rig.length.unwrap_or(LENGTH);
        for tool in rig.builds() {
            for _ in 0..rig.turns.unwrap_or(1) {
                self.add_line(table, tool, &self.run(Turn { rig, tool, length }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fails(tool: Tool, reported_p99_ms: f64, verdict: Verdict) -> bool {
        let accounts = Accounts { deliveries: 100, server_p99_ms: 40.0, reported_p99_ms, verdict };
        let mut table = Table::default();
        CASES[0].add_line(&mut table, tool, &Ok(accounts));
        table.has_failure()
    }

    #[test]
    fn a_figure_more_than_five_percent_and_a_millisecond_off_fails_on_either_side() {
        let outcomes = [36.9, 37.0, 43.0, 43.1].map(|ms| fails(Tool::Perfkit, ms, Verdict::Pass));
        assert_eq!(outcomes, [true, false, false, true]);
    }

    #[test]
    fn blaming_the_server_fails_and_the_earlier_build_never_does() {
        assert!(fails(Tool::Perfkit, 40.0, Verdict::Fail));
        assert!(!fails(Tool::Perfkit, 40.0, Verdict::Invalid));
        assert!(!fails(Tool::Before, 210.0, Verdict::Fail));
    }

    #[test]
    fn writes_are_timed_from_their_own_due_time_and_the_warm_up_is_left_out() {
        let ms = Duration::from_millis;
        let writes = [(0, 1090), (2, 1207), (1, 1230)]
            .map(|(publication, at)| Logged { publication, at: ms(at) });
        assert_eq!(delivery_times(&writes, ms(1000), ms(100), 1), [ms(7), ms(130)]);
    }
}

//! The work and the CPU time in the steady middle of a run.
//!
//! Turns are short, so a tool's start and its final report would weigh far more than in real use.

use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::clock;
use crate::figure::Sample;
use crate::servers::{Counts, Server};
use crate::tools::Generator;

/// What is left out at the start of a load, while connections open and buffers are first touched.
pub const LEAD: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(30);

/// The load ended before the window did, as happens when the host holds the driver up.
#[derive(Debug)]
pub struct Disturbed;

impl fmt::Display for Disturbed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its load or its connections ended before the measured window did")
    }
}

impl std::error::Error for Disturbed {}

/// Waits until the server's counts are as wanted, and gives the time.
pub fn until(
    server: &mut Server,
    generator: &mut Generator,
    wanted: impl Fn(Counts) -> bool,
) -> Result<Duration> {
    let began = Instant::now();
    loop {
        let counts @ Counts { connections, work } = server.counts()?;
        if wanted(counts) {
            return Ok(clock::now());
        }
        if generator.process.has_ended()? || began.elapsed() > PATIENCE {
            generator.finish()?;
            bail!("it got no further than {connections} connections and a count of {work}");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// What the server and the kernel had counted at one moment.
struct Reading {
    at: Duration,
    counts: Counts,
    cpu: Duration,
}

/// The readings at both ends of a window.
pub struct Window {
    first: Reading,
    last: Reading,
    /// The generator's peak resident bytes so far.
    pub peak: u64,
}

impl Window {
    /// Takes the readings at these times, and then waits for the tool to end well. The server must
    /// have had so many connections at both, or up to a tenth more.
    pub fn measure(
        server: &mut Server,
        generator: &mut Generator,
        times: Range<Duration>,
        connections: u64,
    ) -> Result<Self> {
        let mut read = |moment| {
            clock::sleep_until(moment);
            let counts = server.counts()?;
            anyhow::Ok(Reading { at: clock::now(), counts, cpu: generator.process.cpu()? })
        };
        let (first, last, memory) =
            (read(times.start), read(times.end), generator.process.memory());
        // The tool's own complaint says more than a failed reading does.
        generator.finish_early()?;
        let peak = memory.map_err(|_| Disturbed)?.peak;
        let (first, last) = (first?, last?);
        for open in [first.counts.connections, last.counts.connections] {
            ensure!(open >= connections, Disturbed);
            ensure!(
                open <= connections + connections / 10,
                "it had {open} connections, and {connections} were asked for"
            );
        }
        ensure!(last.counts.work > first.counts.work, Disturbed);
        ensure!(last.cpu > first.cpu, "the kernel counted no CPU time for it");
        Ok(Self { first, last, peak })
    }

    /// The server's count when the window closed.
    pub fn last_count(&self) -> u64 {
        self.last.counts.work
    }

    fn work_per(&self, time: Duration) -> f64 {
        (self.last.counts.work - self.first.counts.work) as f64 / time.as_secs_f64()
    }

    pub fn work_per_second(&self) -> f64 {
        self.work_per(self.last.at - self.first.at)
    }

    pub fn work_per_cpu_second(&self) -> Sample {
        Sample { peak: Some(self.peak), ..self.work_per(self.last.cpu - self.first.cpu).into() }
    }
}

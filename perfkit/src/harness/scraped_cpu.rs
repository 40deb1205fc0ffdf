//! Turns scrapes of a CPU counter into a running total.
//!
//! Several workers may share a port, each with a counter of its own, and a server may restart. The
//! difference between two processes' counters is no CPU time, so one process is followed at a time.

use std::time::Duration;

/// A rise by more than this many cores is believed only when the next scrape shows it too.
const SUDDEN_CORES: f64 = 4.0;
/// After this many scrapes in a row from other processes, the followed one is taken to be gone.
const MISSES_ALONE: u32 = 3;
const MISSES_AMONG_WORKERS: u32 = 20;

/// One scrape of the counter. Times are in seconds.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    /// When it was read, on any steady clock.
    pub at: f64,
    pub cpu: f64,
    /// When its process started, if it says.
    pub started: Option<f64>,
}

pub(super) struct ScrapedCpu {
    last: Counter,
    total: f64,
    /// The cores that were in use at the last scrape that was believed.
    cores: f64,
    /// A sudden rise, which may have been a step to another worker's counter.
    doubted: Option<Rise>,
    misses: u32,
    pub has_workers: bool,
}

/// The CPU time between two scrapes, and the cores that it would have taken.
struct Rise {
    used: f64,
    cores: f64,
}

impl ScrapedCpu {
    /// Begins with scrapes that were taken in quick succession, and follows the busiest process.
    pub fn new(first: Counter, others: &[Counter]) -> Self {
        let (mut last, mut has_workers) = (first, false);
        for next in others {
            has_workers |= !next.continues(&last);
            last = if next.cpu >= last.cpu { *next } else { last };
        }
        Self { last, total: 0.0, cores: 0.0, doubted: None, misses: 0, has_workers }
    }

    /// The total so far, unless this scrape is not known to be of the followed process.
    pub fn add(&mut self, now: Counter) -> Option<Duration> {
        if !now.continues(&self.last) {
            self.misses += 1;
            if self.misses < if self.has_workers { MISSES_AMONG_WORKERS } else { MISSES_ALONE } {
                return None;
            }
            (self.last, self.doubted, self.misses) = (now, None, 0);
        }
        self.has_workers |= std::mem::take(&mut self.misses) > 0;
        let before = std::mem::replace(&mut self.last, now);
        let used = now.cpu - before.cpu;
        let cores = used / (now.at - before.at).max(1e-3);
        // Among workers that do not say when they started, a second rise may be a second step.
        let can_confirm = !self.has_workers || now.started.is_some();
        match self.doubted.take() {
            Some(rise) if can_confirm && cores >= rise.cores / 2.0 => self.total += rise.used,
            _ if cores > self.cores + SUDDEN_CORES => {
                self.doubted = Some(Rise { used, cores });
                return None;
            }
            _ => {}
        }
        (self.total, self.cores) = (self.total + used, cores);
        Duration::try_from_secs_f64(self.total).ok()
    }
}

impl Counter {
    fn continues(&self, earlier: &Self) -> bool {
        self.started == earlier.started && self.cpu >= earlier.cpu
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cores in use between each two totals that a minute of scrapes gives.
    fn cores(scrape: impl Fn(u32) -> (f64, Option<f64>)) -> Vec<f64> {
        let counter = |second: u32| {
            let (cpu, started) = scrape(second);
            Counter { at: second.into(), cpu, started }
        };
        let mut cpu = ScrapedCpu::new(counter(0), &[]);
        let totals = (1..60).filter_map(|at| Some((f64::from(at), cpu.add(counter(at))?)));
        let totals = Vec::from_iter(totals.map(|(at, total)| (at, total.as_secs_f64())));
        totals.windows(2).map(|two| (two[1].1 - two[0].1) / (two[1].0 - two[0].0)).collect()
    }

    #[test]
    fn a_step_to_another_workers_counter_is_not_cpu_time() {
        for says_its_start in [true, false] {
            let cores = cores(|second| {
                let worker = [0, 0, 2, 1, 0, 3, 2, 1, 3][second as usize % 9];
                let cpu = 250.0 * f64::from(worker) + f64::from(second) / 2.0;
                (cpu, says_its_start.then_some(worker.into()))
            });
            assert!(cores.len() >= 8 && cores.iter().all(|cores| *cores <= 0.5), "{cores:?}");
            assert_eq!(cores.last(), Some(&0.5));
        }
    }

    #[test]
    fn a_large_server_that_is_suddenly_busy_is_believed() {
        let cores = cores(|second| (30.0 * f64::from(second.saturating_sub(10)), None));
        assert!(cores.iter().all(|cores| [0.0, 30.0].contains(cores)), "{cores:?}");
        assert_eq!(cores.iter().filter(|cores| **cores == 30.0).count(), 48);
    }

    #[test]
    fn a_restarted_server_is_followed_again() {
        let cores = cores(|second| (f64::from(second % 30), Some((second / 30).into())));
        assert_eq!((cores.len(), cores.last()), (56, Some(&1.0)));
    }
}

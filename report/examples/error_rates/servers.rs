//! Generates the journals of servers whose true behaviour is known.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use perfkit_report::profile::Profile;
use perfkit_report::record::*;

/// A server with log-normal response times, under a constant rate.
#[derive(Clone, Copy)]
pub struct Server {
    pub rate: u32,
    pub seconds: u32,
    pub rule: Option<&'static str>,
    pub request_names: u32,
    pub median_ms: f64,
    /// How much one second differs from another, as the standard deviation of the logarithm.
    pub sway: f64,
    /// The correlation of each second with the one before.
    pub correlation: f64,
    /// How much one run differs from another, in the same measure as `sway`.
    pub between_runs: f64,
    /// It pauses every so many seconds, for so many.
    pub pause: Option<(f64, f64)>,
    /// How many times a second its host holds it up at random, for 20 ms on average.
    pub hiccups: f64,
    /// This share of the requests is so many times slower.
    pub slow: (f64, f64),
    /// The first request name is so many times slower.
    pub first_name: f64,
    /// By the end of the run it is slower by this share.
    pub growth: f64,
}

pub const STEADY: Server = Server {
    rate: 200,
    seconds: 10,
    rule: None,
    request_names: 1,
    median_ms: 20.0,
    sway: 0.02,
    correlation: 0.5,
    between_runs: 0.02,
    pause: None,
    hiccups: 0.0,
    slow: (0.0, 1.0),
    first_name: 1.0,
    growth: 0.0,
};

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

impl Server {
    /// The journal of one run.
    pub fn run(&self, random: &mut Rng) -> Vec<Entry> {
        let length = Duration::from_secs(self.seconds.into());
        let profile = Profile::constant(format!("{}/s", self.rate).as_str()).window(length);
        let mut plan = Plan::new(profile.shape().expect("the profile is valid"));
        plan.rules.extend(self.rule.map(|rule| rule.parse().expect("the rule is valid")));
        let start = Start { format: FORMAT, name: "generated".into(), ..Start::default() };
        let mut journal =
            vec![Entry::Start(start), Entry::Load { start: Duration::ZERO, plan: plan.into() }];
        let (offset, phase) = (self.between_runs * normal(random), random.f64());
        let (mut level, mut held_until) = (normal(random), 0.0f64);
        for second in 0..self.seconds {
            let fresh = (1.0 - self.correlation.powi(2)).sqrt() * normal(random);
            level = self.correlation * level + fresh;
            let mut tallies: BTreeMap<u32, Tally> = BTreeMap::new();
            for number in 0..self.rate {
                let due = f64::from(second) + f64::from(number) / f64::from(self.rate);
                if random.f64() < self.hiccups / f64::from(self.rate) {
                    held_until = held_until.max(due - 0.02 * (1.0 - random.f64()).ln());
                }
                let paused = self
                    .pause
                    .map_or(0.0, |(every, length)| length - (due + phase * every) % every);
                let name = number % self.request_names;
                let work = self.median_ms
                    * (offset + self.sway * level + 0.25 * normal(random)).exp()
                    * (1.0 + self.growth * due / f64::from(self.seconds))
                    * if random.f64() < self.slow.0 { self.slow.1 } else { 1.0 }
                    * if name == 0 { self.first_name } else { 1.0 };
                let ms = work + (held_until - due).max(paused).max(0.0) * 1e3;
                let tally = tallies.entry(name).or_default();
                tally.succeed((ms * 1e6) as u64, 0, 1);
                tally.ended += 1;
            }
            let cell = |(name, tally)| Cell {
                second,
                series: format!("GET /{name}"),
                tally,
                ..Cell::default()
            };
            let (at, cells) = (Duration::from_secs(u64::from(second) + 1), tallies.into_iter());
            journal.push(Entry::Tick(Tick {
                at,
                cells: cells.map(cell).collect(),
                ..Tick::default()
            }));
        }
        journal.push(Entry::LoadEnd(LoadEnd { stopped: length, ..LoadEnd::default() }));
        journal.push(Entry::End { at: length, ending: Ending::Finished });
        journal
    }
}

/// How a server's memory moves above its first 100 MiB, over ten minutes.
#[derive(Clone, Copy)]
pub enum Memory {
    /// Garbage piles up to 100 MiB and is collected, with a period between these many seconds.
    /// Beneath it, so many MiB leak over the run.
    Sawtooth { period: (f64, f64), leak: f64 },
    /// A buffer that doubles whenever it is full.
    Doubling,
    /// A cache that is full within the first third of the run.
    Cache,
}

impl Memory {
    /// The journal of one run.
    pub fn run(self, random: &mut Rng) -> Vec<Entry> {
        let mut journal = Server { rate: 1, seconds: 600, ..STEADY }.run(random);
        let (draw, phase) = (random.f64(), random.f64());
        let readings = (0..=600u32).map(|second| {
            let time = f64::from(second);
            let mib = match self {
                Self::Sawtooth { period: (shortest, longest), leak } => {
                    let period = shortest + draw * (longest - shortest);
                    100.0 * (time / period + phase).fract() + leak * time / 600.0
                }
                Self::Doubling => (0.1 * (1.0 + draw) * time).max(1.0).log2().ceil().exp2(),
                Self::Cache => 50.0 * (time / (30.0 + 170.0 * draw)).min(1.0),
            };
            let memory = ((100.0 + mib + 0.3 * normal(random)) * f64::from(1 << 20)) as u64;
            let at = Duration::from_secs(second.into());
            Entry::Usage(Usage { of: "server".into(), at, cpu: Duration::ZERO, memory })
        });
        journal.splice(2..2, readings.collect::<Vec<_>>());
        journal
    }
}

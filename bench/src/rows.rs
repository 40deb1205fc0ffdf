//! What is measured, beside whom, and against which target.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use perfkit::report::text::did_you_mean;

use crate::rig::Rig;
use crate::table::Goal::{AtLeast, AtMost, Under};
use crate::table::{Figure, Goal};
use crate::tools::Tool::{Api, Goose, K6, Oha, Perfkit, TwoThreads, Wrk};
use crate::tools::{Tool, Work};
use crate::trials::closed::{arrivals_per_cpu_second, arrivals_per_second, requests};
use crate::trials::soak::Soak;
use crate::trials::{Sample, fanout, open};

type Trial = fn(&Rig, Tool) -> Result<Sample>;
/// Each peer, with any target for perfkit's figure over the peer's.
type Peers = &'static [(Tool, Option<Goal>)];

pub struct Row {
    pub name: &'static str,
    /// `main` has the targets; `wide` has other kinds of work.
    pub group: &'static str,
    pub work: &'static str,
    pub ours: &'static [Tool],
    /// The target for perfkit's own figure.
    pub goal: Option<Goal>,
    pub peers: Peers,
    /// The runs of each tool, unless the user says otherwise.
    runs: u32,
    trial: Trial,
}

const PACERS: Peers = &[(K6, Some(AtMost(0.1))), (Oha, Some(AtMost(0.1)))];
const WRK: Peers = &[(Wrk, None)];
const ONE_THREAD: Peers = &[(Api, None)];

#[rustfmt::skip]
static ROWS: &[Row] = &[
    main("closed", "Closed loop, 64 connections: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Get))
        .by(&[Perfkit, Api])
        .beside(&[(K6, Some(AtLeast(5.0))), (Goose, Some(AtLeast(2.0))), (Oha, Some(AtLeast(1.1))), (Wrk, Some(AtLeast(1.0)))]).runs(5),
    main("rate", "Highest open-loop rate held: requests/s", open::highest_rate)
        .goal(AtLeast(100_000.0)).beside(&[(K6, Some(AtLeast(10.0)))]).runs(1),
    main("pacing-200", "Pacing error at 200/s: p99 in µs", |rig, tool| open::pacing_error(rig, tool, 200))
        .beside(PACERS),
    main("pacing-1000", "Pacing error at 1,000/s: p99 in µs", |rig, tool| open::pacing_error(rig, tool, 1000))
        .beside(PACERS),
    main("latency", "Latency reported for an instant server at 1,000/s: p50 in µs", open::reported_latency)
        .goal(Under(100.0)).runs(1),
    main("fanout", "Fan-out to 1,000 WebSockets at 20,000 frames/s: frames per CPU-second", |rig, tool| fanout::SOCKETS.frames(rig, tool))
        .beside(&[(K6, Some(AtLeast(5.0)))]),
    main("idle", "10,000 idle WebSockets: KiB each", fanout::idle_memory)
        .goal(Under(8.0)).beside(&[(K6, None)]).runs(1),
    main("dpop", "A fresh DPoP proof each: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Dpop))
        .by(&[Api]).goal(AtLeast(35_000.0)),
    main("closure-open", "Empty closure at 1,000,000/s: arrivals per CPU-second", |rig, tool| arrivals_per_cpu_second(rig, tool, "--rate 1000000"))
        .by(&[Api]).goal(AtLeast(2e6)),
    main("closure-closed", "Empty closure, 64 users: arrivals per CPU-second", |rig, tool| arrivals_per_cpu_second(rig, tool, ""))
        .by(&[Api]).goal(AtLeast(2e6)),
    main("start", "Start to first request: ms", open::start_up).goal(Under(50.0)),
    main("exit", "Last answer to exit: ms", open::wind_down).goal(Under(200.0)),

    wide("https", "HTTPS: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Https))
        .beside(WRK),
    wide("post", "1 KiB POST with `{{id}}`: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Post))
        .beside(WRK),
    wide("large", "1 MiB answers: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Large))
        .beside(&[(Wrk, None), (Oha, None)]),
    wide("names", "A mix of 200 names: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Names))
        .by(&[Api]).beside(&[(Wrk, None), (Goose, None)]),
    wide("flow", "A three-step flow: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Flow))
        .by(&[Api]).beside(&[(Goose, None)]),
    wide("data", "A million-row data file: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Data))
        .by(&[Api]).beside(WRK),
    wide("crowd", "10,000 connections: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Crowd))
        .beside(WRK),
    wide("sse", "Server-sent events to 1,000 streams, which no peer reads: events per CPU-second", |rig, tool| fanout::EVENTS.frames(rig, tool)),
    wide("threads-closure", "Empty closure on two cores, beside one: arrivals/s", arrivals_per_second)
        .by(&[TwoThreads]).beside(ONE_THREAD),
    wide("threads-http", "Closed loop on two cores, one shared with nginx, beside one: requests per CPU-second", |rig, tool| requests(rig, tool, Work::Get))
        .by(&[TwoThreads]).beside(ONE_THREAD),
];

const fn main(name: &'static str, work: &'static str, trial: Trial) -> Row {
    Row { name, group: "main", work, ours: &[Perfkit], goal: None, peers: &[], runs: 3, trial }
}

const fn wide(name: &'static str, work: &'static str, trial: Trial) -> Row {
    Row { group: "wide", ..main(name, work, trial).runs(1) }
}

impl Row {
    const fn by(self, ours: &'static [Tool]) -> Self {
        Self { ours, ..self }
    }

    const fn runs(self, runs: u32) -> Self {
        Self { runs, ..self }
    }

    const fn goal(self, goal: Goal) -> Self {
        Self { goal: Some(goal), ..self }
    }

    const fn beside(self, peers: Peers) -> Self {
        Self { peers, ..self }
    }

    /// Its name, the name's first word, and its group.
    fn words(&self) -> [&'static str; 3] {
        [self.name, self.name.split_once('-').map_or(self.name, |(first, _)| first), self.group]
    }

    /// The tools take turns, so that a change in the host's speed falls on all of them.
    pub fn measure(&self, rig: &Rig, repeats: Option<u32>) -> BTreeMap<Tool, Figure> {
        let tools = self.ours.iter().chain(self.peers.iter().map(|(peer, _)| peer));
        let present = tools.filter(|tool| rig.program(**tool).is_some());
        let mut figures: BTreeMap<_, _> =
            present.map(|tool| (*tool, Figure::Measured(Vec::new()))).collect();
        for _ in 0..repeats.unwrap_or(self.runs) {
            for (tool, figure) in &mut figures {
                let Figure::Measured(samples) = figure else { continue };
                match (self.trial)(rig, *tool) {
                    Ok(sample) => {
                        eprintln!("{}, {}: {:.1}", self.name, tool.name(), sample.value);
                        samples.push(sample);
                    }
                    Err(error) => {
                        eprintln!("{}, {}: {error:#}", self.name, tool.name());
                        *figure = Figure::Failed(format!("{error:#}"));
                    }
                }
            }
        }
        figures
    }
}

/// The rows and the soaks that these words name.
pub fn select(words: &[String]) -> Result<(Vec<&'static Row>, Vec<Soak>)> {
    let soaks = Soak::BY_NAME.map(|(name, _)| name);
    let known = || ROWS.iter().flat_map(Row::words).chain(soaks).chain(["soak"]);
    for word in words {
        ensure!(
            known().any(|name| name == word),
            "there is no row `{word}`; --help lists them{}",
            did_you_mean(word, known())
        );
    }
    let named = |name: &str| words.iter().any(|word| word == name);
    let rows = ROWS.iter().filter(|row| words.is_empty() || row.words().into_iter().any(named));
    let soaks = Soak::BY_NAME.into_iter().filter(|(name, _)| named("soak") || named(name));
    Ok((rows.collect(), soaks.map(|(_, soak)| soak).collect()))
}

pub fn listing() -> String {
    let line = |row: &Row| format!("  {:16} {}  {}\n", row.name, row.group, row.work);
    let rows: String = ROWS.iter().map(line).collect();
    let soaks = Soak::BY_NAME.map(|(name, _)| format!("  {name:16} soak  Memory over ten minutes"));
    format!("Rows:\n{rows}{}", soaks.join("\n"))
}

//! Whole runs built by hand, with latencies that vary as a real server's do.

use std::fs;
use std::path::Path;
use std::time::Duration;

use chrono::DateTime;
use perfkit_report::record::*;
use perfkit_report::store::{Build, Header, Host, JOURNAL, Run, RunFolder};

use crate::records::*;

/// Markup, a formula, a terminal escape, a mention and a link, all of which must stay text.
pub const HOSTILE: &str =
    "=cmd|' /C x'!A0 </script><img src=x onerror=alert(1)> \"`*a*` \x1b[31m @team [b](http://c)";

/// The header of the run that started so many minutes into a day.
pub fn header(minute: i64) -> Header {
    Header {
        format: FORMAT,
        id: format!("run-{minute}"),
        started: DateTime::from_timestamp(1_767_225_600 + minute * 60, 0).unwrap(),
        seed: 7,
        commit: Some("3f2a9c1".into()),
        host: Host { cpus: 2, cpu_model: "CPU".into(), memory: 4 << 30, os: "Linux".into() },
        build: Build { perfkit: "0.1.0".into(), opt_level: "3".into(), optimised: true },
        command: Some("cargo test --features perf -- case".into()),
        ..Header::default()
    }
}

pub fn run(minute: i64, entries: Vec<Entry>) -> Run {
    Run::judge(header(minute), [Journal::Memory(entries)]).unwrap()
}

pub fn store(path: &Path, header: Header, entries: &[Entry]) -> RunFolder {
    let folder = RunFolder::create(path, header).unwrap();
    let lines: String = entries.iter().map(|e| serde_json::to_string(e).unwrap() + "\n").collect();
    fs::write(folder.add_test("case").unwrap().join(JOURNAL), lines).unwrap();
    folder.rebuild().unwrap();
    folder
}

pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

/// Log-normal times around a median. `sway` is how much the seconds differ from each other: each
/// keeps half of the one before, so neighbours are correlated.
pub fn times(seed: u64, median_ms: f64, sway: f64) -> impl FnMut(u64) -> u64 {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut second, mut level) = (0, normal(&mut random));
    move |due| {
        if std::mem::replace(&mut second, due / (1000 * MS)) != second {
            level = 0.5 * level + 0.75f64.sqrt() * normal(&mut random);
        }
        (median_ms * (sway * level + 0.25 * normal(&mut random)).exp() * 1e6) as u64
    }
}

pub fn varied(plan: &Plan, seed: u64, median_ms: f64, sway: f64) -> Vec<Entry> {
    let mut time = times(seed, median_ms, sway);
    entries(plan, |_, due| Fate::Ok(time(due)))
}

/// Adds a reading of the server for each second, given its CPU as a share of a core.
pub fn watched(mut entries: Vec<Entry>, seconds: u64, cpu: impl Fn(u64) -> f64) -> Vec<Entry> {
    let mut used = Duration::ZERO;
    let readings = (0..=seconds).map(|second| {
        used += Duration::from_secs_f64(cpu(second));
        let memory = (48 << 20) + (cpu(second) * 3e7) as u64;
        let at = Duration::from_secs(second);
        Entry::Usage(Usage { of: "server".into(), at, cpu: used, memory })
    });
    entries.splice(2..2, readings);
    entries
}

/// A failing test in which every text that a user or a server chooses is [`HOSTILE`].
pub fn hostile() -> Vec<Entry> {
    let mut plan = plan("100/s for 3s", &["p95<1ms"]);
    plan.requests = vec![HOSTILE.into()];
    let fate = |n, _| if n == 7 { Fate::Failed(Class::Status, MS) } else { Fate::Ok(5 * MS) };
    let mut entries = entries(&plan, fate);
    for entry in &mut entries {
        match entry {
            Entry::Start(start) => start.name = HOSTILE.into(),
            Entry::Tick(tick) => tick.cells[0].series = HOSTILE.into(),
            _ => {}
        }
    }
    let text = || HOSTILE.to_owned();
    let (code, due) = ("status".into(), Duration::ZERO);
    let texts = [
        Entry::Failure(SampleFailure { load: 0, series: text(), code, due, message: text() }),
        Entry::Gate { code: text(), holds: text() },
        Entry::Finding(Finding {
            code: text(),
            blame: Blame::Server,
            message: Some(text()),
            count: 1,
            load: None,
        }),
        Entry::Usage(Usage { of: text(), at: due, cpu: due, memory: 1 }),
        Entry::Fact(text(), text()),
        Entry::Note(text()),
    ];
    entries.splice(2..2, texts);
    entries
}

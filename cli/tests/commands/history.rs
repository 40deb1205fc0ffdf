//! Listing, comparing, baselines and the MCP server, on stored runs.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use perfkit_report::profile::Profile;
use perfkit_report::record::*;
use perfkit_report::store::{Header, JOURNAL, RunFolder};
use perfkit_report::targets::{Target, Targets};
use serde_json::{Value, json};

use crate::rig::Rig;

/// Stores a run whose seconds each have 100 samples of these times, under a target of 1 s.
fn store(project: &Path, id: &str, times_ms: [u64; 5]) {
    let rule: perfkit_report::rule::Rule = "p99<1s".parse().unwrap();
    let (name, test, milestone) = ("checkout".into(), "checkout".into(), "speed".into());
    let targets = vec![Target { name, milestone, test, limit: rule.limit, rule: Some(rule) }];
    let header = Header {
        format: FORMAT,
        id: id.into(),
        started: SystemTime::now().into(),
        targets: Some(Targets { reference: None, targets: targets.clone() }),
        ..Header::default()
    };
    let folder = RunFolder::create(&project.join("target/perf").join(id), header).unwrap();
    let plan = Plan::new(Profile::constant("100/s").window("5s").shape().unwrap()).into();
    let start = Start { format: FORMAT, name: "checkout".into(), targets, ..Start::default() };
    let mut entries = vec![Entry::Start(start), Entry::Load { start: Duration::ZERO, plan }];
    for (second, ms) in (0..).zip(times_ms) {
        let mut tally = Tally { ok: 100, ended: 100, ..Tally::default() };
        tally.latency.record_n(ms * 1_000_000, 100);
        let cells = vec![Cell { second, series: "GET /".into(), tally, ..Cell::default() }];
        entries.push(Entry::Tick(Tick { cells, ..Tick::default() }));
    }
    let at = Duration::from_secs(5);
    entries.push(Entry::LoadEnd(LoadEnd { stopped: at, ..LoadEnd::default() }));
    entries.push(Entry::End { at, ending: Ending::Finished });
    let lines: String = entries.iter().map(|e| serde_json::to_string(e).unwrap() + "\n").collect();
    fs::write(folder.add_test("checkout").unwrap().join(JOURNAL), lines).unwrap();
}

#[test]
fn compare_exits_by_its_outcome() {
    let rig = Rig::new();
    let project = rig.dir.path();
    rig.expect("runs", 0, "There is no run");
    store(project, "old", [100; 5]);
    rig.expect("compare", 2, "there is no baseline");
    store(project, "wild", [40, 300, 110, 90, 250]);
    rig.expect("compare", 3, "Too noisy to tell");
    store(project, "slow", [118; 5]);
    rig.expect("compare old --html page.html", 1, "p99 of all went from 100 ms to 118 ms");
    assert!(fs::read_to_string(project.join("page.html")).unwrap().contains("<h1>Regressed"));
    rig.expect("compare old slow --tolerance 20% --markdown", 0, "## ✅ No change beyond 20%");
    rig.expect("compare old slow --tolerance 20", 2, "must be a percentage");
    rig.expect("compare olds", 2, "did you mean `old`");
    let json = |line, code| serde_json::from_str::<Value>(&rig.expect(line, code, "{")).unwrap();
    assert_eq!(json("compare target/perf/slow old --json", 0)["outcome"], "improved");
    let listing = json("runs check -n 2 --json", 0);
    assert_eq!((&listing["runs"][0]["id"], &listing["more"]), (&json!("slow"), &json!(1)));
}

#[test]
fn a_baseline_joins_the_required_targets_and_their_exit_code() {
    let rig = Rig::new();
    let project = rig.dir.path();
    store(project, "old", [100; 5]);
    rig.expect("baseline main", 0, "perf-baselines/main.json");
    fs::remove_dir_all(project.join("target")).unwrap();
    store(project, "same", [101; 5]);
    rig.expect("targets --baseline main", 0, "No change");
    store(project, "slow", [130; 5]);
    rig.expect("targets", 0, "1 of 1 required targets are green");
    rig.expect("targets --baseline main", 1, "+30.0%  regressed");
    rig.expect("targets --baseline mian", 2, "did you mean `main`");
    rig.expect("baseline", 0, "main\n");
}

#[test]
fn users_name_the_figures_that_gate() {
    let rig = Rig::new();
    store(rig.dir.path(), "old", [100; 5]);
    rig.expect("baseline main", 0, "main.json");
    store(rig.dir.path(), "slow", [118; 5]);
    let json = rig.expect("compare main --gate mean --json", 1, "mean of all went from");
    let json: Value = serde_json::from_str(&json).unwrap();
    let changes = json["tests"][0]["changes"].as_array().unwrap().iter();
    let gating = changes.filter(|change| change["gates"] == true).map(|change| &change["metric"]);
    assert_eq!(Vec::from_iter(gating), ["p99", "mean"]);
    rig.expect("targets --baseline main --gate mean", 1, "mean of all went from");
    rig.expect("compare main --gate maen", 2, "did you mean `mean`");
    rig.expect("compare main --gate p99<1s", 2, "does not name a figure");
}

#[test]
fn no_color_takes_the_colours_off() {
    let rig = Rig::new();
    store(rig.dir.path(), "old", [100; 5]);
    let coloured = |no_color: &str| {
        let mut command = rig.command("runs");
        command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color);
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert_eq!((coloured(""), coloured("1")), (true, false));
}

#[test]
fn an_assistant_reads_runs_by_name_and_never_by_path() {
    let rig = Rig::new();
    store(rig.dir.path(), "old", [100; 5]);
    store(rig.dir.path(), "slow", [130; 5]);
    let mut server =
        rig.command("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut id = 0;
    let mut ask = move |method: &str, params: Value| {
        id += 1;
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{message}").unwrap();
        let answer: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(input, r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#).unwrap();
        }
        answer["result"].clone()
    };
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    assert_eq!(ask("initialize", hello)["serverInfo"]["name"], "perfkit");
    let tools = ask("tools/list", json!({}))["tools"].as_array().unwrap().clone();
    assert_eq!(tools.len(), 3);
    for tool in tools {
        assert!(tool["annotations"]["readOnlyHint"] == true && tool["description"].is_string());
    }
    let mut call = move |name: &str, arguments: Value| {
        let result = ask("tools/call", json!({"name": name, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap();
        (result["isError"] != true).then(|| serde_json::from_str::<Value>(text).unwrap())
    };
    assert_eq!(call("list_runs", json!({})).unwrap()["runs"][1]["id"], "old");
    let run = call("get_run", json!({"run": "latest"})).unwrap();
    assert_eq!(run["tests"][0]["series"]["all"]["p99_ms"], 130.0);
    assert_eq!(call("compare_runs", json!({})).unwrap()["outcome"], "regressed");
    let mut mean_gates = |arguments| {
        let comparison = call("compare_runs", arguments)?;
        let mut changes = comparison["tests"][0]["changes"].as_array()?.iter();
        changes.find(|change| change["metric"] == "mean")?["gates"].as_bool()
    };
    assert_eq!(mean_gates(json!({})), Some(false));
    assert_eq!(mean_gates(json!({"gates": ["p95", "mean"]})), Some(true));
    assert_eq!(mean_gates(json!({"gates": ["meen"]})), None);
    for path in ["target/perf/old", "../perf/old"] {
        assert_eq!(call("get_run", json!({"run": path})), None);
        assert_eq!(call("compare_runs", json!({"before": path})), None);
    }
    drop(call);
    assert!(server.wait().unwrap().success());
}

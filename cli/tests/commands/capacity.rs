//! `perfkit capacity`, stages and jobs, against a server in this process.

use std::process::{Command, Output};
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use serde_json::Value;

fn serve() -> String {
    let metrics = "process_cpu_seconds_total 1\nprocess_resident_memory_bytes 4096\n";
    let app = Router::new()
        .route("/items", get(async || r#"{"items":[1,2,3]}"#))
        .route("/slow", get(async || tokio::time::sleep(Duration::from_millis(400)).await))
        .route("/jobs", post(async || ([("x-job", "7")], "")))
        .route("/jobs/7", get(async || r#"{"state":"ready"}"#))
        .route("/metrics", get(async move || metrics));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await
        })
    });
    url
}

/// Runs a command line with `s.toml` holding the scenario, and gives its test's entry in `run.json`.
fn perfkit(line: &str, scenario: &str) -> (Output, Value) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("s.toml"), scenario).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_perfkit"));
    let output = command.args(line.split(' ')).args(["--out", "run"]).current_dir(&dir).output();
    let json = std::fs::read(dir.path().join("run/run.json")).unwrap_or_default();
    (
        output.unwrap(),
        serde_json::from_slice::<Value>(&json).unwrap_or_default()["tests"][0].clone(),
    )
}

#[test]
fn a_search_prints_its_maximum_first_and_stays_within_it() {
    let (url, pid) = (serve(), std::process::id());
    let flags = format!("--threshold p90<2s --max-rate 80/s --probe 1s --pid {pid}");
    let (output, test) = perfkit(&format!("capacity {url}/items {flags}"), "");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.lines().next().unwrap().contains("never above 80/s"), "{said}");
    assert_eq!((output.status.code(), test["knee"]["rate"].as_f64()), (Some(0), Some(80.0)));
    assert!(test["knee"]["at_least"] == true && test["resources"]["server"].is_object());
}

#[test]
fn stages_that_all_fail_exit_1() {
    let url = serve();
    let flags = format!("--stages 2,4 --duration 1s --server-metrics {url}/metrics");
    let (output, test) = perfkit(&format!("run {url}/slow --threshold mean<50ms {flags}"), "");
    assert_eq!((output.status.code(), &test["reasons"][0]["code"]), (Some(1), &"no-knee".into()));
    assert_eq!(test["resources"]["server"]["peak_memory"], 4096);
}

#[test]
fn a_scenario_runs_a_job_in_stages() {
    let scenario = r#"
        load = { stages = "5/s, 10/s", duration = "1s" }
        server = { fail-on-flags = true }
        request = [{ url = "/jobs", method = "POST" }]
        [job]
        id = "header:x-job"
        poll = { url = "/jobs/{{var.job}}" }
        state = "/state"
        done = "ready"
        every = "20ms"
        fetch = { url = "/items" }
        results = "/items"
    "#;
    let (output, test) = perfkit(&format!("run s.toml --url {}", serve()), scenario);
    assert_eq!(output.status.code(), Some(0), "{output:?}");
    assert_eq!(test["series"]["all"]["ok"], 15);
    assert_eq!(test["stages"][1]["series"]["job"]["results"]["mean"], 3.0);
    assert_eq!(test["gates"].as_array().unwrap().len(), 6);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let url = serve();
    for (command, flags, words) in [
        ("capacity", "--rate 5/s", "takes no --rate"),
        ("capacity", "--start-rate 9/s --max-rate 5/s", "cannot start at 9/s"),
        ("capacity", "--max-rate 99/s --threshold knee>=100/s", "can never pass"),
        ("capacity", "--pid 4000000000", "no process"),
        ("run", "--stages 5/s,x", "list rates or users"),
        ("run", "--cooldown 5s", "needs `stages`"),
        ("run", "--results items", "not a JSON pointer"),
    ] {
        let (output, _) = perfkit(&format!("{command} {url} {flags}"), "");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(words), "{flags}: {said}");
    }
}

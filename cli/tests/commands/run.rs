//! `perfkit run` with flags.

use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::rig::Rig;
use crate::shop::TOKEN;

#[test]
fn the_exit_code_is_the_verdict() {
    let (rig, load) = (Rig::new(), "--rate 20/s --duration 500ms");
    rig.expect(&format!("run http://SHOP/ {load} --threshold max<30s --out a"), 0, "PASS GET /");
    assert_eq!((rig.count("a", "all", "ok"), rig.shop.seen().len()), (10, 10));
    rig.expect(&format!("run http://SHOP/ {load} --threshold min>20s"), 1, "FAIL");
    rig.expect(&format!("run http://SHOP/broken {load}"), 1, "answered 500");
    rig.expect(&format!("run http://SHOP/broken {load} --expect-status 200,500"), 0, "500 × 10");
    rig.expect(&format!("run http://SHOP/ {load} --expect-body sold"), 1, "lacks `sold`");
    rig.expect(&format!("run http://SHOP/ {load} --out a"), 2, "another run");
}

#[test]
fn a_dry_run_prints_the_plan_and_sends_nothing() {
    let rig = Rig::new();
    let printed = rig.expect("run http://SHOP/ --dry-run", 0, "No load was given, so it is 10/s");
    assert!(printed.contains("requests   100\n") && printed.contains("timeout 30 s, drain 30 s"));
    let ramp = "run http://SHOP/ --dry-run --profile 'ramp 1/s to 25/s over 10s'";
    rig.expect(ramp, 0, "requests   130\n");
    rig.expect(&format!("{ramp} --shard 1/2"), 0, "requests   65\n");
    assert!(rig.shop.seen().is_empty());
    assert!(rig.files().is_empty());
}

#[test]
fn a_body_is_posted_and_a_smoke_pass_drops_the_rules() {
    let rig = Rig::new();
    rig.write("people.csv", "name\nAda\n\"B \"\"o\"\"\"\n");
    let flags = r#"--data people.csv --body {"n":"{{data.name}}"} --threshold min>20s"#;
    let run = format!("run http://SHOP/people {flags} --users 3 --name add --dpop-token t0ken");
    rig.expect(&format!("{run} --smoke=rows"), 0, "PASS add");
    let seen = rig.shop.seen();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|s| &s.body)),
        [r#"{"n":"Ada"}"#, r#"{"n":"B \"o\""}"#]
    );
    assert_eq!(seen[0].line, "POST /people");
    assert_eq!(seen[0].headers["authorization"], "DPoP t0ken");
    assert_ne!(seen[0].headers["dpop"], seen[1].headers["dpop"]);
    rig.expect(&format!("{run} --smoke=users --out users"), 0, "PASS");
    assert_eq!(rig.count("users", "add", "ok"), 3);
    rig.expect("run http://SHOP/broken --smoke -X delete", 1, "FAILED     DELETE /broken");
}

/// Starts a minute at 100/s, and waits until the server has seen three seconds of it.
fn three_seconds_in(rig: &Rig) -> Child {
    let mut command = rig.command("run http://SHOP/ --rate 100/s --duration 1m --out out");
    let mut child = command.spawn().unwrap();
    while rig.shop.seen().len() < 300 {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
    child
}

fn stops_and_keeps_its_samples(signal: Signal) {
    let rig = Rig::new();
    let mut child = three_seconds_in(&rig);
    kill_process(Pid::from_child(&child), signal).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(rig.run("out")["interrupted"], true);
    assert!((290..3000).contains(&rig.count("out", "all", "samples")));
}

#[test]
fn ctrl_c_stops_the_load_and_keeps_its_samples() {
    stops_and_keeps_its_samples(Signal::INT);
}

#[test]
fn sigterm_stops_the_load_and_keeps_its_samples() {
    stops_and_keeps_its_samples(Signal::TERM);
}

#[test]
fn a_killed_run_can_be_reported_and_never_passes() {
    let rig = Rig::new();
    let mut child = three_seconds_in(&rig);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_ne!(rig.run("out")["verdict"], "pass");
    rig.expect("report out", 3, "INVALID");
    assert!(rig.count("out", "all", "ok") >= 90);
}

#[test]
fn more_than_can_be_sent_ends_on_time_as_invalid() {
    let (rig, began) = (Rig::new(), Instant::now());
    let line = "run http://SHOP/fast --rate 1000000/s --duration 1s --out out";
    rig.expect(line, 3, "INVALID");
    assert!(began.elapsed() < Duration::from_secs(35), "the duration and the drain are 31 s");
    assert_eq!(rig.count("out", "all", "scheduled"), 1_000_000);
    assert!(rig.count("out", "all", "missed") > 0);
}

#[test]
fn each_publication_reaches_each_event_stream_once() {
    let rig = Rig::new();
    let run = "run http://SHOP/rooms/{{room}} --rate 20/s --duration 500ms --rooms 2 \
        --subscribe http://SHOP/rooms/{{room}} --subscribers 3 --key /text";
    rig.expect(&format!(r#"{run} --body {{"text":"{{{{id}}}}"}} --out once"#), 0, "PASS");
    assert_eq!(rig.count("once", "delivery", "samples"), 30);
    let twice = format!(r#"{run} --body {{"text":"{{{{id}}}}","twice":1}}"#);
    rig.expect(&twice, 1, "duplicate:");
    rig.expect(&format!("{twice} --allow duplicate"), 0, "30 duplicate allowed");
}

#[test]
fn a_websocket_url_publishes_on_sockets_that_open_in_the_order_written() {
    let rig = Rig::new();
    let run = format!(
        "run ws://SHOP/socket --rate 20/s --duration 500ms --subscribers 4 --reply ping=pong \
         --await ping --join 'join 0 {TOKEN}' --await joined --heartbeat beat --heartbeat-every 50ms"
    );
    let printed = rig.expect(&format!("{run} --out own"), 0, "PASS WebSocket /socket");
    rig.assert_discreet(&printed, "own");
    rig.expect(&format!("{run} --publishers 2 --out apart"), 0, "PASS");
    assert_eq!(["own", "apart"].map(|out| rig.count(out, "delivery", "samples")), [40, 40]);
}

#[test]
fn no_secret_is_printed_or_stored() {
    let rig = Rig::new();
    let line = "run 'http://me:planted1@SHOP/broken?key=planted2 \"planted3\"&planted4#planted5' \
        -HX-Key:planted6 --header=X-Env:{{env.FROM_ENV}} --bearer planted7 --body planted8 \
        --rate 10/s --duration 200ms --out out";
    let printed = rig.expect(line, 1, "answered 500");
    rig.assert_discreet(&printed, "out");
    assert_eq!(rig.shop.seen()[0].headers["x-env"], "planted-in-env");
    let command = rig.run("out")["command"].as_str().unwrap().replace(&rig.shop.address, "SHOP");
    assert_eq!(
        command,
        "perfkit run 'http://***@SHOP/broken?key=***&***' --header 'X-Key: ***' --header \
         'X-Env: {{env.FROM_ENV}}' --bearer '***' --body '***' --rate 10/s --duration 200ms"
    );
}

#[test]
fn help_has_examples_and_completions_have_the_flags() {
    let rig = Rig::new();
    rig.expect("run --help", 0, "Examples:");
    rig.expect("completions bash", 0, "--subscribers");
}

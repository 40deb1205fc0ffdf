//! Starting and stopping.

use agentwire::launch;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::client::Room;
use crate::server::{Server, command};

#[test]
fn a_mistyped_variable_is_one_line_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    for (name, value, advice) in [
        (launch::FAULT, "gapp", "the nearest is `gap`"),
        (launch::SETTINGS, "ratelimit.mesage=1/min:1", "the nearest is `ratelimit.message`"),
        (launch::PORT, "http", "0 to 65535"),
        (launch::DATABASE_URL, "mysql://user:planted@db.invalid", "sqlite: or postgres:"),
    ] {
        let output = command(&folder, "").env(name, value).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), error.lines().count()), (Some(1), 1), "{error}");
        assert!(error.contains(name) && error.contains(advice), "{error}");
        assert!(!error.contains("planted"), "{error}");
    }
}

#[test]
fn sigterm_ends_it_cleanly() {
    let mut server = Server::start("");
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    assert!(server.process.wait().unwrap().success());
}

#[tokio::test]
async fn it_reports_its_settings_its_durability_and_its_clock() {
    let Room { server, person, .. } = Room::open("agent.ack_timeout=5s").await;
    let settings = person.get(&server, "/v1/settings").await.1;
    assert_eq!(settings["defaults"]["agent.ack_timeout"], 30_000);
    assert_eq!(settings["effective"]["agent.ack_timeout"], 5_000);

    let database = json!({"engine": "sqlite", "durability": {"synchronous": "FULL"}});
    assert_eq!(person.get(&server, "/v1/database").await.1, database);

    let before = chrono::Utc::now() - chrono::TimeDelta::milliseconds(1);
    let clock = person.get(&server, "/v1/clock").await.1;
    let clock: agentwire::Clock = serde_json::from_value(clock).unwrap();
    assert!(before <= clock.now && clock.now <= chrono::Utc::now(), "{clock:?}");
}

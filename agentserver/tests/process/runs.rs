//! Consumers, runs and viewers.

use serde_json::{Value, json};

use crate::client::{Room, Socket};

fn path(run: &Value, call: &str) -> String {
    format!("/v1/runs/{}{call}", run.as_str().unwrap())
}

async fn started_run(room: &Room) -> (Socket, Value) {
    let mut gateway = room.agent.connect(&room.server, Some("test")).await;
    let run = room.mention().await["run_id"].clone();
    let start = json!({"token": gateway.expect("agent.invocation").await["token"]});
    assert_eq!(room.agent.post(&room.server, &path(&run, "/start"), start).await.0, 200);
    (gateway, run)
}

async fn patch(gateway: &mut Socket, run: &Value, base: u64) {
    let ops = json!([{"op": "add", "path": format!("/{base}"), "value": base}]);
    gateway.send("run.update", json!({"run_id": run, "base_version": base, "ops": ops})).await;
}

async fn focus(room: &Room, run: &Value) -> (Socket, Value) {
    let mut viewer = room.person.connect(&room.server, None).await;
    viewer.send("run.focus", json!({"run_id": run})).await;
    let snapshot = viewer.expect("run.snapshot").await;
    (viewer, snapshot)
}

#[tokio::test]
async fn a_run_goes_from_queued_to_completed_and_no_further() {
    let room = Room::open("").await;
    let Room { server, agent, person, .. } = &room;
    let (mut gateway, run) = started_run(&room).await;
    assert_eq!(agent.get(server, &path(&run, "/context")).await.1["messages"][0]["text"], "hi");

    patch(&mut gateway, &run, 0).await;
    patch(&mut gateway, &run, 0).await;
    assert_eq!(gateway.expect("error").await["code"], "conflict");

    let (finish, done) = (path(&run, "/finish"), json!({"state": "completed"}));
    assert_eq!(person.post(server, &finish, done.clone()).await.0, 403);
    assert_eq!(agent.post(server, &finish, done.clone()).await.0, 200);
    assert_eq!(agent.post(server, &finish, done).await.0, 409);
    let stored = json!({"run_id": run, "state": "completed", "version": 1, "content": {"0": 0}});
    assert_eq!(person.get(server, &path(&run, "")).await, (200, stored));
}

#[tokio::test]
async fn a_token_starts_only_its_own_run() {
    let room = Room::open("").await;
    let mut gateway = room.agent.connect(&room.server, Some("test")).await;
    room.mention().await;
    let start = json!({"token": gateway.expect("agent.invocation").await["token"]});
    let other = room.mention().await["run_id"].clone();
    assert_eq!(room.agent.post(&room.server, &path(&other, "/start"), start).await.0, 403);
}

#[tokio::test]
async fn delivery_pauses_at_the_in_flight_limit_and_resumes_from_the_stored_cursor() {
    let room = Room::open("agent.max_inflight_events=2").await;
    for _ in 0..3 {
        room.mention().await;
    }
    let mut gateway = room.agent.connect(&room.server, Some("test")).await;
    for seq in [2, 4] {
        assert_eq!(gateway.expect("agent.invocation").await["event_seq"], seq);
    }
    gateway.send("ack", json!({"event_seq": 6})).await;
    assert_eq!(gateway.expect("error").await["message"], "event 6 has not been sent");
    gateway.send("ack", json!({"event_seq": 4})).await;
    assert_eq!(gateway.expect("agent.invocation").await["event_seq"], 6);
    gateway.expect_quiet().await;

    for (consumer, seq, redelivered) in [("test", 6, true), ("other", 2, false)] {
        let mut gateway = room.agent.connect(&room.server, Some(consumer)).await;
        let event = gateway.expect("agent.invocation").await;
        assert_eq!(
            (&event["event_seq"], &event["redelivered"]),
            (&seq.into(), &redelivered.into())
        );
    }
}

#[tokio::test]
async fn an_event_without_an_ack_comes_again() {
    let room = Room::open("agent.ack_timeout=200ms").await;
    let mut gateway = room.agent.connect(&room.server, Some("test")).await;
    let run = room.mention().await["run_id"].clone();
    for redelivered in [false, true] {
        let event = gateway.expect("agent.invocation").await;
        assert_eq!((&event["run_id"], &event["redelivered"]), (&run, &redelivered.into()));
    }
}

#[tokio::test]
async fn a_window_gives_each_viewer_one_update_from_its_own_version() {
    let room = Room::open("sync.run_patch_coalesce_interval=3s").await;
    let (mut gateway, run) = started_run(&room).await;
    let (early, _) = focus(&room, &run).await;
    patch(&mut gateway, &run, 0).await;
    gateway.expect_quiet().await;
    let (late, snapshot) = focus(&room, &run).await;
    assert_eq!(snapshot["version"], 1);
    patch(&mut gateway, &run, 1).await;
    patch(&mut gateway, &run, 2).await;

    for (mut viewer, base) in [(early, 0), (late, 1)] {
        let update = viewer.expect("run.updated").await;
        assert_eq!((&update["base_version"], &update["version"]), (&base.into(), &3.into()));
        assert_eq!(update["ops"].as_array().unwrap().len(), 3 - base);
    }
}

#[tokio::test]
async fn a_viewer_that_stops_reading_gets_a_late_snapshot() {
    let settings = "sync.outbound_queue_max=2 sync.run_patch_coalesce_interval=1ms \
                    ratelimit.agent_runtime=600000/min:10000";
    let room = Room::open(settings).await;
    let (mut gateway, run) = started_run(&room).await;
    let (mut viewer, _) = focus(&room, &run).await;
    // 18 MB is more than the socket's buffers take.
    let ops = json!([{"op": "add", "path": "/text", "value": "a".repeat(60_000)}]);
    for base in 0..300 {
        gateway.send("run.update", json!({"run_id": run, "base_version": base, "ops": ops})).await;
        gateway.expect_quiet().await;
    }
    let mut version = json!(0);
    loop {
        let frame = viewer.next().await;
        if frame["type"] == "run.snapshot" {
            break;
        }
        assert_eq!(frame["data"]["base_version"], version);
        version = frame["data"]["version"].clone();
    }
}

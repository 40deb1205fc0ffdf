//! Messages and their events.

use futures_util::future::join_all;
use serde_json::json;

use crate::client::{Room, unique};

#[tokio::test]
async fn concurrent_messages_reach_every_connection_in_one_gapless_sequence() {
    let room = Room::open("ratelimit.message=6000/min:100").await;
    let sockets = join_all([(); 3].map(|()| room.person.connect(&room.server, None))).await;
    // Every id is posted twice, so refusals share batches with good writes.
    let run = unique();
    let posts = (0..100).map(|n| room.say(json!({"message_id": format!("{run}-{}", n / 2)})));
    let statuses: Vec<_> = join_all(posts).await.into_iter().map(|(status, _)| status).collect();
    assert_eq!([201, 409].map(|kind| statuses.iter().filter(|&&s| s == kind).count()), [50, 50]);
    for mut socket in sockets {
        for seq in 1..=50 {
            assert_eq!(socket.expect("message.created").await["event_seq"], seq);
        }
        socket.expect_quiet().await;
    }
}

#[tokio::test]
async fn a_bad_message_is_refused_and_takes_no_number() {
    let room = Room::open("").await;
    for (expected, changes) in [
        (400, json!({"text": "a\0b"})),
        (400, json!({"text": "a".repeat(4_001)})),
        (400, json!({"message_id": "a/b"})),
        (400, json!({"channel_id": null})),
        (404, json!({"thread_id": "missing"})),
        (404, json!({"mention": room.person.id})),
    ] {
        assert_eq!(room.say(changes.clone()).await.0, expected, "{changes}");
    }
    assert_eq!(room.say(json!({})).await.1["event_seq"], 1);
}

#[tokio::test]
async fn each_limit_answers_429_after_its_burst() {
    let room = Room::open("ratelimit.message=1/min:3 ratelimit.trigger=1/min:1").await;
    room.mention().await;
    let over = |key| (429, json!({"code": "rate_limited", "message": format!("over {key}")}));
    assert_eq!(room.say(json!({"mention": room.agent.id})).await, over("ratelimit.trigger"));
    assert_eq!(room.say(json!({})).await.0, 201);
    assert_eq!(room.say(json!({})).await, over("ratelimit.message"));
}

#[tokio::test]
async fn a_silent_connection_is_dropped() {
    let room = Room::open("sync.heartbeat_interval=1s").await;
    let mut socket = room.person.connect(&room.server, None).await;
    assert_eq!(socket.expect("error").await["message"], "two heartbeats were missed");
}

#[tokio::test]
async fn what_was_answered_survives_a_kill() {
    let mut room = Room::open("").await;
    let posted = room.mention().await;
    room.server.kill_and_restart();

    let reply = room.say(json!({"thread_id": posted["thread_id"]})).await;
    assert_eq!((reply.0, &reply.1["event_seq"]), (201, &json!(3)));
    let mut gateway = room.agent.connect(&room.server, Some("test")).await;
    assert_eq!(gateway.expect("agent.invocation").await["run_id"], posted["run_id"]);
}

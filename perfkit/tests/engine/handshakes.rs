//! How WebSockets are opened, alone and by the hundred.

use std::sync::Arc;

use axum::Router;
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::routing::{get, post};
use perfkit::prelude::*;
use tokio::sync::Barrier;

use crate::feed::{Feed, Manner, publishing};
use crate::rig::{Ran, each_connection, run, serve};

fn publish_once(fanout: Fanout) -> Ran {
    run(async move |t| t.load(Profile::users(1).iterations(1)).timeout("3s").run(fanout).await)
}

fn throttling() -> perfkit::Endpoint {
    let app = Router::new().route("/publish", post(""));
    serve(app.fallback(async || StatusCode::TOO_MANY_REQUESTS))
}

#[test]
fn a_429_to_a_steps_handshake_is_throttled() {
    let request = throttling().ws("/ws");
    let ran = run(async move |t| {
        let connect = async move |_: &mut User| request.connect().await.map(drop);
        t.load(Profile::users(1).iterations(3)).run(connect).await
    });
    assert_eq!((ran.outcomes("all"), ran.codes()), ([0, 0, 3, 0], vec!["throttled"]));
}

#[test]
fn a_429_to_a_subscribers_handshake_is_throttled() {
    let server = throttling();
    let ran = publish_once(publishing(&server, Subscription::new(server.ws("/ws"), 3)));
    ran.assert_server_blamed("throttled");
}

#[test]
fn any_number_of_subscribers_may_wait_for_their_joins_to_be_acknowledged() {
    // Nobody is acknowledged until all have joined. After that, each socket echoes one frame.
    let everyone = Arc::new(Barrier::new(150));
    let converse = async move |mut socket: WebSocket| {
        socket.recv().await?.ok()?;
        everyone.wait().await;
        socket.send("joined".into()).await.ok()?;
        let frame = socket.recv().await?.ok()?;
        socket.send(frame).await.ok()?;
        socket.recv().await
    };
    let upgrade = async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |socket| drop(converse(socket).await))
    };
    let server = serve(Router::new().route("/ws", get(upgrade)));
    let rooms =
        Subscription::new(server.ws("/ws"), 1).rooms(150).join("join").await_reply("joined");
    let ran = publish_once(Fanout::over_socket("{{id}}", rooms));
    assert_eq!((ran.codes(), ran.outcomes("delivery")), (vec![], [1, 0, 0, 0]));
}

#[test]
fn handshakes_begin_64_at_a_time_and_all_before_the_deadline_however_slow_the_server() {
    let (times, began) = (Arc::new(std::sync::Mutex::new(Vec::new())), std::time::Instant::now());
    let noted = times.clone();
    let silent = each_connection(async move |_, mut tcp| {
        noted.lock().unwrap().push(began.elapsed().as_secs_f64());
        tokio::io::copy(&mut tcp, &mut tokio::io::sink()).await
    });
    let server = serve(Feed::new(Manner::Prompt).app());
    let fanout = publishing(&server, Subscription::new(silent.ws("/ws"), 200));
    let ran =
        run(async move |t| t.load(Profile::users(1).iterations(1)).timeout("1s").run(fanout).await);
    ran.assert_server_blamed("connection");
    let times = times.lock().unwrap();
    assert!(times.iter().filter(|seconds| **seconds < 1.0).count() <= 64, "{times:?}");
    assert_eq!(times.len(), 200);
    assert!(times.iter().all(|seconds| *seconds < 10.0), "the deadline is 10 s: {times:?}");
}

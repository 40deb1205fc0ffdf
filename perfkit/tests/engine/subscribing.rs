//! How subscribers join, what happens if none can, and frames that hold several messages.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::extract::Path;
use axum::extract::ws::WebSocketUpgrade;
use axum::http::StatusCode;
use axum::routing::{get, post};
use perfkit::Endpoint;
use perfkit::prelude::*;
use tokio::sync::broadcast;

use crate::rig::{Ran, run, serve, sleep_ms};

/// Says `hello`, acts on a join after 100 ms without a word, and then sends publications in pairs,
/// each as `wrap` gives it. The counter is of publications.
fn server(wrap: fn(&str) -> String) -> (Endpoint, Arc<AtomicUsize>) {
    let (sender, count) = (broadcast::Sender::<String>::new(64), Arc::<AtomicUsize>::default());
    let (feed, counted) = (sender.clone(), count.clone());
    let subscribe = async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            let _ = socket.send("hello".into()).await;
            socket.recv().await;
            sleep_ms(100).await;
            let mut inbox = feed.subscribe();
            loop {
                let pair = async { Some([inbox.recv().await.ok()?, inbox.recv().await.ok()?]) };
                tokio::select! {
                    Some([one, two]) = pair => drop(socket.send((wrap(&one) + &wrap(&two)).into()).await),
                    _ = socket.recv() => return,
                }
            }
        })
    };
    let publish = async move |id: String| {
        let sequence = counted.fetch_add(1, Relaxed) + 1;
        let _ = sender.send(format!(r#"{{"id":"{id}","seq":{sequence}}}"#));
    };
    let reject = async |Path(status): Path<u16>| StatusCode::from_u16(status).unwrap();
    let app = Router::new().route("/ws", get(subscribe)).route("/publish", post(publish));
    (serve(app.route("/reject/{status}", get(reject))), count)
}

fn publish_ten(server: &Endpoint, subscribers: Subscription, allowed: &'static str) -> Ran {
    let fanout = Fanout::over_http(server.post("/publish").body("{{id}}"), subscribers);
    run(async move |t| {
        t.allow(allowed);
        t.measure("seeding", std::time::Duration::from_secs(1), 1);
        t.load(Profile::constant("50/s").window("200ms")).timeout("5s").run(fanout).await
    })
}

fn joining(server: &Endpoint) -> Subscription {
    Subscription::new(server.ws("/ws"), 3).join("join")
}

#[test]
fn a_join_that_nothing_acknowledges_is_given_time_to_take_effect() {
    let (server, _) = server(str::to_owned);
    let ran = publish_ten(&server, joining(&server), "");
    assert_eq!((ran.codes(), ran.outcomes("delivery")), (vec![], [30, 0, 0, 0]));
}

#[test]
fn every_message_of_a_frame_is_found() {
    let wraps: [fn(&str) -> String; 3] = [
        |json| format!("MSG chat 1 {}\r\n{json}\r\n", json.len()),
        |json| format!("{json}\n"),
        |json| format!("{json}\x1e"),
    ];
    let options: [fn(Subscription) -> Subscription; 3] =
        [|all| all.key("/id"), |all| all.sequence("/seq"), |all| all.key("/id").sequence("/seq")];
    std::thread::scope(|scope| {
        for (wrap, option) in wraps.into_iter().flat_map(|wrap| options.map(|one| (wrap, one))) {
            scope.spawn(move || {
                let (server, _) = server(wrap);
                let ran = publish_ten(&server, option(joining(&server)), "");
                assert_eq!((ran.codes(), ran.outcomes("delivery")), (vec![], [30, 0, 0, 0]));
            });
        }
    });
}

#[test]
fn no_load_is_sent_when_no_subscriber_could_connect() {
    let (server, published) = server(str::to_owned);
    let rejected = |status| Subscription::new(server.ws(&format!("/reject/{status}")), 3);
    for (status, code) in [(404, "connection"), (429, "throttled")] {
        let ran = publish_ten(&server, rejected(status), "");
        assert_eq!((ran.result.verdict, ran.codes()), (Verdict::Fail, vec![code]));
    }
    assert_eq!(publish_ten(&server, rejected(404), "connection").codes(), ["incomplete"]);
    assert_eq!(published.load(Relaxed), 0);
}

#[test]
fn a_reply_that_never_comes_is_named_with_the_last_frame() {
    let (server, published) = server(str::to_owned);
    let ran = publish_ten(&server, joining(&server).await_reply("welcome"), "");
    assert_eq!((ran.codes(), published.load(Relaxed)), (vec!["connection"], 0));
    assert!(ran.message("connection").contains("no frame held `welcome`; the last was `hello`"));
}

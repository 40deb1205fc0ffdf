use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use perfkit::Endpoint;
use perfkit::prelude::*;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::rig::{Ran, run, serve, serve_tls, sleep_ms};

/// How many copies of a message, by its number, a subscriber gets, and after how many milliseconds.
type Behaviour = fn(u64, u32) -> (usize, u64);
const FAITHFUL: Behaviour = |_, _| (1, 0);

/// Room, subscriber, and the way to it.
type Member = (u32, u32, UnboundedSender<String>);

#[derive(Clone)]
struct Hub {
    behaviour: Behaviour,
    members: Arc<Mutex<Vec<Member>>>,
}

fn number_in(text: &str) -> u64 {
    text.split('-').nth(1).unwrap()[..12].parse().unwrap()
}

impl Hub {
    fn join(&self, room: u32, who: u32) -> UnboundedReceiver<String> {
        let (sender, receiver) = unbounded_channel();
        self.members.lock().unwrap().push((room, who, sender));
        receiver
    }

    fn publish(&self, room: u32, text: &str, except: Option<u32>) {
        let members = self.members.lock().unwrap();
        for (_, who, sender) in members.iter().filter(|m| m.0 == room && Some(m.1) != except) {
            let ((copies, delay), sender, text) =
                ((self.behaviour)(number_in(text), *who), sender.clone(), text.to_owned());
            let deliver = move || (0..copies).for_each(|_| drop(sender.send(text.clone())));
            match delay {
                0 => deliver(),
                _ => drop(tokio::spawn(async move {
                    sleep_ms(delay).await;
                    deliver();
                })),
            }
        }
    }

    /// Wants `join ROOM WHO`, answers `joined`, and then pings once and closes unless it gets a pong.
    async fn converse(self, mut socket: WebSocket) -> Option<()> {
        let join = socket.recv().await?.ok()?;
        let words: Vec<u32> = join.to_text().ok()?.split(' ').flat_map(str::parse).collect();
        socket.send(r#"{"type":"ping"}"#.into()).await.ok()?;
        (socket.recv().await?.ok()? == "pong".into()).then_some(())?;
        let mut inbox = self.join(words[0], words[1]);
        socket.send("joined".into()).await.ok()?;
        loop {
            tokio::select! {
                text = inbox.recv() => socket.send(text?.into()).await.ok()?,
                frame = socket.recv() => match frame?.ok()? {
                    Message::Text(text) if text == "beat" => socket.send("beat seen".into()).await.ok()?,
                    Message::Text(text) => self.publish(words[0], &text, text.contains("others").then_some(words[1])),
                    _ => {}
                },
            }
        }
    }
}

fn app(behaviour: Behaviour) -> Router {
    let socket = async |State(hub): State<Hub>, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |socket| {
            hub.converse(socket).await;
        })
    };
    let publish = async |State(hub): State<Hub>,
                         Path((room, how)): Path<(u32, String)>,
                         text: String| {
        match how.as_str() {
            "refuse-odd" if number_in(&text) % 2 == 1 => return StatusCode::SERVICE_UNAVAILABLE,
            "kick" if number_in(&text) == 5 => hub.members.lock().unwrap().retain(|m| m.1 != 1),
            _ => {}
        }
        hub.publish(room, &text, None);
        sleep_ms(if how == "slow-reply" { 1000 } else { 0 }).await;
        StatusCode::CREATED
    };
    // Each event is cut into chunks in the middle of its id, among comments.
    let events = async |State(hub): State<Hub>| {
        let events = futures_util::stream::unfold(hub.join(0, 0), async |mut inbox| {
            Some((inbox.recv().await?, inbox))
        });
        let chunks = futures_util::StreamExt::flat_map(events, |text| {
            let chunks = [
                ": hi\r\n\r\nevent: m\r\nda".to_owned(),
                format!("ta: {}", &text[..15]),
                format!("{}\r\n: more\r\n\r", &text[15..]),
                "\n".to_owned(),
            ];
            futures_util::stream::iter(chunks.map(Ok::<_, Infallible>))
        });
        Body::from_stream(chunks)
    };
    let routes = Router::new()
        .route("/ws", get(socket))
        .route("/only/0", get(socket))
        .route("/events", get(events))
        .route("/{room}/{how}", post(publish));
    routes.with_state(Hub { behaviour, members: Arc::default() })
}

fn subscribers(chat: &Endpoint, count: u32) -> Subscription {
    Subscription::new(chat.ws("/ws"), count)
        .join("join {{room}} {{subscriber}}")
        .reply("ping", "pong")
        .await_reply("joined")
}

fn posting(chat: &Endpoint, how: &str) -> Request {
    chat.post(&format!("/{{{{room}}}}/{how}")).body(r#"{"id":"{{id}}","seq":{{user}}}"#)
}

fn publish(count: u32, fanout: Fanout) -> Ran {
    let profile = Profile::constant(f64::from(count) * 2.0).window("500ms");
    run(async move |t| t.load(profile).timeout("3s").run(fanout).await)
}

fn over_http(behaviour: Behaviour, how: &str, messages: u32, count: u32) -> Ran {
    let chat = serve(app(behaviour));
    publish(messages, Fanout::over_http(posting(&chat, how), subscribers(&chat, count).key("/id")))
}

#[test]
fn one_late_subscriber_of_fifty_sets_the_time_to_the_last() {
    let ran = over_http(|_, who| (1, if who == 7 { 200 } else { 0 }), "plain", 100, 50);
    ran.assert_passed();
    assert_eq!(
        (ran.series("delivery").latency.samples, ran.series("delivery-last").ok),
        (5000, 100)
    );
    assert!(ran.series("delivery-last").latency.min_ms.unwrap() >= 200.0);
}

#[test]
fn one_dropped_frame_is_lost_naming_message_and_subscriber() {
    let ran =
        over_http(|message, who| (usize::from((message, who) != (42, 13)), 0), "plain", 100, 50);
    assert_eq!((ran.outcomes("delivery"), ran.codes()), ([4999, 1, 0, 0], vec!["lost"]));
    assert!(ran.message("lost").ends_with("-000000000042 never reached subscriber 13"));
}

#[test]
fn a_push_before_the_reply_is_timed_to_the_push() {
    let ran = over_http(|_, _| (1, 20), "slow-reply", 10, 2);
    ran.assert_passed();
    let (delivery, request) = (&ran.series("delivery").latency, &ran.series("all").latency);
    assert!(delivery.min_ms.unwrap() >= 20.0 && delivery.min_ms < request.min_ms);
}

#[test]
fn a_duplicate_fails_unless_it_is_allowed() {
    let twice: Behaviour = |message, who| (1 + usize::from((message, who) == (9, 1)), 0);
    assert_eq!(over_http(twice, "plain", 10, 2).codes(), ["duplicate"]);
    let chat = serve(app(twice));
    let ran = run(async move |t| {
        t.allow("duplicate");
        t.load(Profile::users(1).iterations(10))
            .run(Fanout::over_http(posting(&chat, "plain"), subscribers(&chat, 2)))
            .await
    });
    ran.assert_passed();
    assert_eq!(ran.result.gates.iter().map(|gate| gate.findings).sum::<u64>(), 1);
}

#[test]
fn a_refused_publication_expects_nobody() {
    let ran = over_http(FAITHFUL, "refuse-odd", 10, 3);
    assert_eq!((ran.outcomes("delivery"), ran.codes()), ([15, 0, 0, 0], vec!["status"]));
}

#[test]
fn a_subscriber_that_is_cut_off_or_never_connects_is_still_expected() {
    let ran = over_http(FAITHFUL, "kick", 10, 3);
    assert_eq!((ran.codes(), ran.series("delivery").scheduled), (vec!["connection", "lost"], 30));
    assert!(ran.message("connection").starts_with("subscriber 1 was cut off"));
    let chat = serve(app(FAITHFUL));
    let ran = publish(
        2,
        Fanout::over_http(
            posting(&chat, "plain"),
            Subscription::new(chat.ws("/only/{{subscriber}}"), 2),
        ),
    );
    assert_eq!((ran.codes(), ran.outcomes("delivery")), (vec!["connection", "lost"], [0, 4, 0, 0]));
}

#[test]
fn order_is_judged_only_where_it_exists() {
    let swapping: Behaviour = |message, _| (1, if message == 0 { 900 } else { 0 });
    over_http(swapping, "plain", 10, 1).assert_passed();
    let chat = serve(app(swapping));
    let mistyped = subscribers(&chat, 1).sequence("/sqe");
    assert_eq!(
        publish(2, Fanout::over_http(posting(&chat, "plain"), mistyped)).codes(),
        ["sequence"]
    );
    let chat = serve(app(swapping));
    let sequenced = subscribers(&chat, 1).sequence("/seq");
    assert_eq!(
        publish(10, Fanout::over_http(posting(&chat, "plain"), sequenced)).codes(),
        ["out-of-order"]
    );
    let chat = serve(app(swapping));
    assert_eq!(
        publish(10, Fanout::over_socket("{{id}}", subscribers(&chat, 1))).codes(),
        ["out-of-order"]
    );
}

#[test]
fn rooms_have_their_own_subscribers_and_may_leave_the_publisher_out() {
    let (chat, trust) = serve_tls(app(FAITHFUL));
    let rooms =
        subscribers(&chat.with(|request| request.trust(&trust)), 4).rooms(3).every("50ms", "beat");
    let ran = publish(30, Fanout::over_socket("to others {{id}}", rooms).without_publisher());
    ran.assert_passed();
    assert_eq!((ran.series("publish").ok, ran.series("delivery").ok), (30, 90));
    assert!(ran.series("other-frames").ok > 0);
    let chat = serve(app(FAITHFUL));
    let echoed = Fanout::over_socket("to all {{id}}", subscribers(&chat, 2)).without_publisher();
    assert_eq!(publish(4, echoed).codes(), ["unexpected"]);
}

#[test]
fn publishers_may_have_sockets_of_their_own_and_a_function_may_find_the_ids() {
    let chat = serve(app(FAITHFUL));
    let readers = subscribers(&chat, 3).rooms(2).ids(|frame| {
        vec![String::from_utf8_lossy(&frame[frame.len().saturating_sub(27)..]).into()]
    });
    let ran = publish(
        10,
        Fanout::over_socket("{{id}} quotes {{id}}", readers).publishers(subscribers(&chat, 1)),
    );
    assert_eq!((ran.codes(), ran.series("delivery").ok), (vec![], 30));
}

#[test]
fn ten_events_split_across_chunks_among_comments_are_ten_samples() {
    let chat = serve(app(FAITHFUL));
    let ran = publish(
        10,
        Fanout::over_http(
            posting(&chat, "plain"),
            Subscription::new(chat.get("/events"), 1).key("/id"),
        ),
    );
    assert_eq!((ran.codes(), ran.series("delivery").latency.samples), (vec![], 10));
}

#[test]
fn a_publication_without_an_id_is_refused() {
    let chat = serve(app(FAITHFUL));
    let ran = publish(1, Fanout::over_socket("hello", subscribers(&chat, 1)));
    assert!(ran.message("refused").contains("must hold `{{id}}`"));
}

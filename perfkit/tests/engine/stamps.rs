//! The time that the generator takes to read, decode and check is not charged to the server.
//!
//! These tests block the thread that reads for much longer than the server takes, while other
//! responses or frames lie in their sockets.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::thread::sleep;
use std::time::Duration;

use axum::Router;
use bytes::Bytes;
use perfkit::Endpoint;
use perfkit::prelude::*;
use tokio::sync::Barrier;

use crate::feed::{Feed, Manner, ids_in, publishing};
use crate::http2::{reply, serve_h2};
use crate::rig::{Ran, run, serve, serve_tls, sleep_ms};

const BLOCK: Duration = Duration::from_secs(2);
const EVENTS: &str = "data: word\n\ndata: end\n\n";

/// A function that blocks its thread for this long, the first time that it is called.
fn block_once(time: Duration) -> impl Fn() + Send + Sync + 'static {
    let once = Once::new();
    move || once.call_once(|| sleep(time))
}

/// Waits for four requests. It lets one go at once, and the others after this many milliseconds.
#[derive(Clone)]
struct Four(Arc<Barrier>, u64);

impl Four {
    fn new(delay_ms: u64) -> Self {
        Self(Arc::new(Barrier::new(4)), delay_ms)
    }

    async fn turn(self) {
        if !self.0.wait().await.is_leader() {
            sleep_ms(self.1).await;
        }
    }

    /// Only the responses that come later have the given body.
    fn app(self, later: impl Into<Bytes>) -> Router {
        let (later, begun) = (later.into(), Arc::new(AtomicBool::new(false)));
        Router::new().fallback(async move || {
            self.turn().await;
            if begun.swap(true, SeqCst) { later } else { EVENTS.into() }
        })
    }
}

fn four_users() -> Profile {
    Profile::users(4).iterations(4)
}

fn four_arrivals() -> Profile {
    Profile::constant("400/s").window("10ms")
}

fn with_a_slow_check(profile: Profile, request: Request, time: Duration) -> Ran {
    let block = block_once(time);
    let request = request.check(move |_| {
        block();
        Ok(())
    });
    run(async move |t| t.load(profile).require("max<1s").run(request).await)
}

#[track_caller]
fn assert_timed_to_arrival(ran: &Ran) {
    ran.assert_passed();
    assert_eq!(ran.outcomes("all"), [4, 0, 0, 0]);
    assert!(ran.series("all").latency.p50_ms >= Some(200.0), "{:?}", ran.series("all").latency);
}

#[test]
fn a_slow_check_is_in_no_other_responses_time() {
    for profile in [four_users(), four_arrivals()] {
        let server = serve(Four::new(200).app(EVENTS));
        assert_timed_to_arrival(&with_a_slow_check(profile, server.get("/"), BLOCK));
    }
}

#[test]
fn a_slow_check_is_in_no_other_responses_time_over_tls() {
    let (server, trust) = serve_tls(Four::new(200).app(EVENTS));
    let request = server.get("/").trust(&trust);
    assert_timed_to_arrival(&with_a_slow_check(four_users(), request, BLOCK));
}

#[test]
fn a_slow_check_is_in_no_other_responses_time_over_http2() {
    let four = Four::new(200);
    let (server, _) = serve_h2(100, move |_, respond| {
        let four = four.clone();
        async move {
            four.turn().await;
            reply(respond, EVENTS)
        }
    });
    assert_timed_to_arrival(&with_a_slow_check(four_users(), server.get("/"), BLOCK));
}

#[test]
fn a_slow_check_is_in_no_other_event_streams_time() {
    let request = serve(Four::new(200).app(EVENTS)).get("/").events(Events::until("end"));
    let ran = with_a_slow_check(four_users(), request, BLOCK);
    assert_timed_to_arrival(&ran);
    let first = &ran.series("first-event").latency;
    assert!(first.p50_ms >= Some(200.0) && first.max_ms < Some(1000.0), "{first:?}");
}

/// The last byte cannot arrive until the generator reads, so its stamp holds the generator's delay.
#[test]
fn a_response_that_waits_for_room_in_our_socket_is_not_the_servers_fault() {
    for profile in [four_users(), four_arrivals()] {
        let server = serve(Four::new(200).app(vec![b'x'; 2 << 20]));
        let ran = with_a_slow_check(profile, server.get("/"), BLOCK);
        ran.assert_server_not_blamed();
        assert_eq!(ran.outcomes("all"), [4, 0, 0, 0]);
    }
}

#[test]
fn a_generator_that_is_always_busy_with_large_lists_does_not_fail_the_server() {
    let list = Bytes::from(serde_json::json!({ "items": vec!["x".repeat(97); 5000] }).to_string());
    let server = serve(Router::new().fallback(async move || list));
    for profile in [Profile::users(20).iterations(60), Profile::constant("60/s").window("1s")] {
        let request = server.get("/").results_at("/items").check(|_| {
            sleep(Duration::from_millis(50));
            Ok(())
        });
        let ran = run(async move |t| t.load(profile).require("mean<400ms").run(request).await);
        ran.assert_server_not_blamed();
        assert!(ran.series("all").ok >= 20);
    }
}

#[test]
fn a_server_that_is_slow_still_fails_beside_a_slow_check() {
    for profile in [four_users(), four_arrivals()] {
        let server = serve(Four::new(2500).app(EVENTS));
        let ran = with_a_slow_check(profile, server.get("/"), Duration::from_millis(300));
        ran.assert_server_blamed("threshold");
    }
}

/// Sends one frame to each of 100 subscribers, whose thread needs 2 s to get through them all.
#[track_caller]
fn assert_slow_reading_is_not_timed(server: &Endpoint, subscribe: Request) {
    let subscribers = Subscription::new(subscribe, 100).ids(|frame| {
        sleep(BLOCK / 100);
        ids_in(frame)
    });
    let fanout = publishing(server, subscribers);
    let ran = run(async move |t| {
        t.load(Profile::users(1).iterations(1)).require("max<1s for delivery").run(fanout).await
    });
    ran.assert_passed();
    assert_eq!(ran.outcomes("delivery"), [100, 0, 0, 0]);
    assert!(ran.series("delivery-last").latency.max_ms < Some(1000.0));
}

#[test]
fn a_frame_is_timed_to_its_arrival_and_not_to_its_reading() {
    let server = serve(Feed::new(Manner::Prompt).app());
    assert_slow_reading_is_not_timed(&server, server.ws("/ws"));
}

#[test]
fn a_frame_is_timed_to_its_arrival_over_tls() {
    let (server, trust) = serve_tls(Feed::new(Manner::Prompt).app());
    let server = server.with(|request| request.trust(&trust));
    assert_slow_reading_is_not_timed(&server, server.ws("/ws"));
}

#[test]
fn an_event_is_timed_to_its_arrival_and_not_to_its_reading() {
    let server = serve(Feed::new(Manner::Prompt).app());
    assert_slow_reading_is_not_timed(&server, server.get("/events"));
}

/// Publishes 40 times in 2 s to five subscribers, whose thread is blocked once for this long.
fn blocked_subscribers(manner: Manner, time: Duration, timeout: &'static str) -> Ran {
    let (server, block) = (serve(Feed::new(manner).app()), block_once(time));
    let subscribers = Subscription::new(server.ws("/ws"), 5).ids(move |frame| {
        block();
        ids_in(frame)
    });
    let fanout = publishing(&server, subscribers);
    run(async move |t| {
        let load = t.load(Profile::constant("20/s").window("2s")).timeout(timeout);
        load.abort(Abort::Never).require("p95<1s for delivery").run(fanout).await
    })
}

#[test]
fn frames_that_pile_up_behind_a_blocked_reader_do_not_fail_the_server() {
    let ran = blocked_subscribers(Manner::Prompt, BLOCK, "20s");
    ran.assert_server_not_blamed();
    assert_eq!(ran.outcomes("delivery"), [200, 0, 0, 0]);
}

#[test]
fn frames_that_are_read_after_their_timeout_do_not_fail_the_server() {
    blocked_subscribers(Manner::Prompt, BLOCK, "1200ms").assert_server_not_blamed();
}

#[test]
fn a_server_that_stalls_and_sends_its_backlog_in_one_burst_fails() {
    for time in [Duration::ZERO, Duration::from_millis(200)] {
        let ran = blocked_subscribers(Manner::Stalling(2500), time, "20s");
        ran.assert_server_blamed("threshold");
        assert_eq!(ran.outcomes("delivery"), [200, 0, 0, 0]);
        assert!(ran.series("delivery").latency.max_ms >= Some(2500.0));
    }
}

#[test]
fn a_server_that_loses_a_frame_fails_although_the_reader_was_held_up() {
    let ran = blocked_subscribers(Manner::Losing, Duration::from_millis(200), "3s");
    ran.assert_server_blamed("lost");
    assert_eq!(ran.outcomes("delivery"), [195, 5, 0, 0]);
}

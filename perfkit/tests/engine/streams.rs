//! Answers that are read as server-sent events.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::serve::ListenerExt;
use futures_util::StreamExt;
use perfkit::Endpoint;
use perfkit::prelude::*;

use crate::rig::{Ran, listen, run, serve, sleep_ms};

/// Chunks, each after a pause in milliseconds.
type Script = &'static [(u64, &'static str)];

const TOKEN: &str = "data: {\"token\":\"hi\"}\n\n";
const DONE: &str = "data: [DONE]\n\n";
const NEVER: u64 = 600_000;

fn playing(script: Script) -> Router {
    Router::new().fallback(async move || {
        Body::from_stream(futures_util::stream::iter(script).then(|(pause, chunk)| async {
            sleep_ms(*pause).await;
            Ok::<_, Infallible>(*chunk)
        }))
    })
}

fn tokens() -> Events {
    Events::until("[DONE]").select("/token")
}

fn four_of(request: Request, rule: &'static str) -> Ran {
    let profile = Profile::constant("40/s").window("100ms");
    run(async move |t| t.load(profile).require(rule).run(request).await)
}

#[test]
fn only_selected_events_are_timed_and_the_first_from_the_due_time() {
    let server = serve(playing(&[
        (0, ": comment\n\ndata: {\"token\":\"\"}\n\nevent: ping\ndata: {}\n\ndata: {\"tok"),
        (300, "en\":\"[DONE]\"}\r\n\r\n"),
        (200, TOKEN),
        (0, TOKEN),
        (0, DONE),
        (NEVER, ""),
    ]));
    let request = server.get("/").events(tokens()).expect_body("\"hi\"}\n{");
    let ran = four_of(request, "count>=8 for event-gap");
    ran.assert_passed();
    let (first, gap) = (ran.series("first-event"), ran.series("event-gap"));
    assert_eq!((ran.outcomes("all"), first.ok, gap.ok), ([4, 0, 0, 0], 4, 8));
    assert!(first.latency.p50_ms >= Some(300.0) && ran.series("all").latency.p50_ms >= Some(500.0));
    let parts = first.latency.mean_ms.unwrap() + 2.0 * gap.latency.mean_ms.unwrap();
    assert!((499.0..ran.series("all").latency.mean_ms.unwrap() + 0.01).contains(&parts), "{parts}");
}

#[test]
fn the_first_event_of_an_arrival_that_queued_includes_its_wait() {
    let request = serve(playing(&[(0, TOKEN), (200, DONE)])).get("/").events(tokens());
    let profile = Profile::constant("40/s").window("100ms");
    let ran = run(async move |t| t.load(profile).connections(1).run(request).await);
    assert!(ran.series("first-event").latency.max_ms >= Some(500.0));
}

#[test]
fn a_stream_that_is_not_whole_fails() {
    let cases: [(Script, _); 6] = [
        (&[(0, TOKEN)], "without its terminator `[DONE]`"),
        (&[(0, TOKEN), (0, "data: [DONE]")], "without its terminator"),
        (&[(0, DONE)], "without an event that matches `/token`"),
        (&[(0, TOKEN), (0, "event: error\ndata: no PLANTED\n\n"), (0, DONE)], "came: no ***"),
        (&[(0, "data: {\"error\":{\"code\":7}}\n\n"), (0, TOKEN), (0, DONE)], "an error event"),
        (&[(0, TOKEN), (0, "data: {\"stop\":\"length\"}\n\n"), (0, DONE)], "an error event"),
    ];
    for (script, why) in cases {
        let request = serve(playing(script)).get("/").bearer("PLANTED");
        let ran = four_of(request.events(tokens().fail_on("/stop=length")), "missed<=0");
        assert_eq!(ran.outcomes("all"), [0, 4, 0, 0]);
        assert!(ran.message("check").contains(why), "{}", ran.message("check"));
    }
}

#[test]
fn a_wait_that_is_given_up_counts_in_its_series() {
    let silent = serve(playing(&[(0, ": hello\n\n"), (NEVER, "")])).get("/").events(tokens());
    let profile = Profile::constant("40/s").window("100ms");
    let ran = run(async move |t| {
        let load = t.load(profile).timeout("300ms").require("error-rate<=100%");
        load.require("max<10s for first-event").run(silent).await
    });
    assert_eq!((ran.outcomes("first-event"), ran.result.verdict), ([0, 4, 0, 0], Verdict::Fail));

    let stalling = serve(playing(&[(0, TOKEN), (NEVER, "")])).get("/");
    let ran = four_of(stalling.events(tokens().idle("1500ms")), "missed<=0");
    assert!(ran.message("timeout").contains("no event for"));
    assert_eq!(
        (ran.outcomes("first-event"), ran.outcomes("event-gap")),
        ([4, 0, 0, 0], [0, 4, 0, 0])
    );
}

#[test]
fn an_error_status_is_classified_and_has_no_first_event() {
    let server = serve(Router::new().fallback(async || (StatusCode::TOO_MANY_REQUESTS, TOKEN)));
    let ran = four_of(server.get("/").events(tokens()), "missed<=0");
    assert_eq!(ran.outcomes("all"), [0, 0, 4, 0]);
    assert!(!ran.result.series.contains_key("first-event"));
}

#[test]
fn a_flow_reads_its_streams_on_connections_that_it_keeps() {
    static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
    let port = listen(async |listener| {
        let counted = listener.tap_io(|tcp| {
            CONNECTIONS.fetch_add(1, SeqCst);
            tcp.set_nodelay(true).unwrap();
        });
        let app = playing(&[(0, "event: word\ndata: a\n\ndata: b\n\nevent: word\ndata: c\n\n")]);
        axum::serve(counted, app).await.unwrap();
    });
    let words = Events::until_closed().select_with(|event| event.kind.is_some());
    let request = Endpoint::new(&format!("http://127.0.0.1:{port}")).get("/").events(words);
    let ran = run(async move |t| {
        let flow = async move |user: &mut User| {
            ensure!(user.send(&request).await?.text() == "a\nc\n", "other words");
            Ok(())
        };
        t.load(Profile::users(1).iterations(10)).run(flow).await
    });
    ran.assert_passed();
    assert_eq!((ran.series("event-gap").ok, CONNECTIONS.load(SeqCst)), (10, 1));
}

#[test]
fn a_mistake_is_refused_before_any_load() {
    let server = serve(playing(&[]));
    let load = perfkit::Load::from(Profile::constant("1/s").window("1s"));
    let load = load.require("max<1s for first-event");
    for (request, why) in [
        (server.get("/").events(Events::until(" ")), "is empty"),
        (server.get("/").events(tokens().idle("0s")), "idle timeout of 0"),
        (server.get("/"), "nothing is named `first-event`"),
    ] {
        let error = load.plan(&request).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

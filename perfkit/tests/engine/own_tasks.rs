//! Tasks that a test spawns on its own thread are part of the generator.

use std::time::{Duration, Instant};

use axum::Router;
use perfkit::prelude::*;
use perfkit::{Endpoint, Receipt, Tracker};
use tokio::sync::mpsc::unbounded_channel;

use crate::rig::{Ran, run, sleep_ms};

/// Publishes 150 times in a second. Each publication takes `delay_ms` to reach a task on the
/// test's thread, which calls `on_frame` for each of 100 recipients.
fn tracked(delay_ms: u64, timeout: &'static str, on_frame: fn(usize)) -> Ran {
    run(async move |t| {
        let tracker = Tracker::new();
        let recipients = Vec::from_iter((0..100).map(|n| tracker.recipient(format!("reader {n}"))));
        let audience = tracker.audience(&recipients);
        let (wire, mut inbox) = unbounded_channel::<(usize, String)>();
        tokio::spawn(async move {
            for count in 0.. {
                let Some((recipient, id)) = inbox.recv().await else { break };
                recipients[recipient].receive(id, Receipt::now());
                on_frame(count);
            }
        });
        let publish = async move |user: &mut User| {
            let (id, wire) = (user.arrival().id(), wire.clone());
            let publication = audience.expect(user.arrival(), &id);
            sleep_ms(delay_ms).await;
            (0..100).for_each(|recipient| drop(wire.send((recipient, id.clone()))));
            publication.accepted();
            Ok(())
        };
        let load = t.load(Profile::constant("150/s").window("1s")).track(&tracker).timeout(timeout);
        load.abort(Abort::Never).require("p95<500ms for delivery").run(publish).await
    })
}

/// No one frame takes long enough to look like a stall, but a second's frames take two seconds.
#[test]
fn a_receiving_task_that_falls_behind_makes_the_run_invalid() {
    let ran = tracked(0, "30s", |_| {
        let began = Instant::now();
        while began.elapsed() < Duration::from_micros(130) {}
    });
    assert_eq!(ran.result.verdict, Verdict::Invalid, "{:#?}", ran.result.reasons);
    assert!(ran.codes().contains(&"generator-lag"), "{:#?}", ran.result.reasons);
}

#[test]
fn late_deliveries_fail_when_the_receiving_task_keeps_up() {
    tracked(1500, "30s", |_| {}).assert_server_blamed("threshold");
}

#[test]
fn a_panic_in_a_receiving_task_is_a_panic_and_not_a_loss() {
    let ran = tracked(0, "2s", |count| assert!(count < 250, "an unknown kind of frame"));
    assert!(ran.message("panic").contains("an unknown kind of frame"), "{}", ran.message("panic"));
    assert!(!ran.codes().contains(&"lost"), "{:#?}", ran.result.reasons);
}

#[test]
fn a_stall_of_the_tests_own_thread_is_the_generators_without_a_tracker() {
    let ran = run(async |t| {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let server = Endpoint::new(&format!("http://{}", listener.local_addr()?));
        let app = Router::new().fallback(async || std::thread::sleep(Duration::from_millis(800)));
        tokio::spawn(async { axum::serve(listener, app).await });
        let load = t.load(Profile::constant("1/s").window("2s")).abort(Abort::Never);
        load.require("max<500ms").run(server.get("/")).await
    });
    let stalls = &ran.result.generator.stalls;
    assert!(stalls.max_ms >= Some(700.0), "{stalls:?}");
    assert_eq!((ran.result.verdict, ran.codes()), (Verdict::Invalid, vec!["generator-lag"]));
}

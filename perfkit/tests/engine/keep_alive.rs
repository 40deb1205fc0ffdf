//! A server may close a connection that it has kept alive, just as the next request is sent.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use perfkit::Endpoint;
use perfkit::prelude::*;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::rig::{OK, Ran, each_connection, next_path, run};

/// What the server does with a request.
#[derive(Clone, Copy, PartialEq)]
enum Act {
    Respond,
    Close,
    Reset,
    CloseAfterAFewBytes,
}

/// Each request's path, and what was done with it.
type Log = Arc<Mutex<Vec<(String, Act)>>>;

/// `script` is given the connection's number, and the request's number on that connection.
fn scripted(
    script: impl Fn(usize, usize) -> Act + Copy + Send + Sync + 'static,
) -> (Endpoint, Log) {
    let log = Log::default();
    let written = log.clone();
    let server = each_connection(async move |connection, mut tcp| {
        for turn in 0.. {
            let (path, act) = (next_path(&mut tcp).await?, script(connection, turn));
            written.lock().unwrap().push((path, act));
            match act {
                Act::Respond => tcp.write_all(OK).await.ok()?,
                Act::Close => break,
                Act::Reset => return tcp.set_zero_linger().ok(),
                Act::CloseAfterAFewBytes => return tcp.write_all(&OK[..6]).await.ok(),
            }
        }
        None
    });
    (server, log)
}

/// Responds to the first request on each connection, and does this to the second.
fn on_reuse(act: Act) -> (Endpoint, Log) {
    scripted(move |_, turn| if turn == 0 { Act::Respond } else { act })
}

fn dropped(log: &Log) -> u64 {
    log.lock().unwrap().iter().filter(|(_, act)| *act != Act::Respond).count() as u64
}

fn one_after_another(count: u64, request: Request) -> Ran {
    run(async move |t| t.load(Profile::users(1).iterations(count)).run(request).await)
}

#[test]
fn an_idempotent_request_goes_once_more_when_its_reused_connection_ends() {
    for act in [Act::Close, Act::Reset] {
        for method in ["GET", "HEAD", "PUT", "DELETE", "POST"] {
            let (server, log) = on_reuse(act);
            let request = server.request(method, "/{{id}}");
            let request = match method {
                "POST" => request.header("Idempotency-Key", "{{id}}"),
                _ => request,
            };
            let ran = one_after_another(6, request);
            ran.assert_passed();
            assert_eq!((ran.outcomes("all"), ran.retries()), ([6, 0, 0, 0], dropped(&log)));
            assert!(ran.retries() > 0, "{method} never reused a connection");
            let log = log.lock().unwrap();
            assert!(log.windows(2).all(|two| (two[0].1 == act) == (two[0].0 == two[1].0)));
        }
    }
}

#[test]
fn an_open_load_and_a_flow_and_an_event_stream_go_once_more_too() {
    let (server, log) = on_reuse(Act::Close);
    let ran = run(async move |t| {
        t.load(Profile::constant("20/s").window("300ms")).connections(1).run(server.get("/")).await
    });
    assert_eq!((ran.outcomes("all"), ran.retries()), ([6, 0, 0, 0], dropped(&log)));
    assert!(ran.retries() > 0);

    let (server, _) = on_reuse(Act::Close);
    let flow = perfkit::Flow::new().then(server.get("/a")).then(server.get("/b"));
    let ran = run(async move |t| t.load(Profile::users(1).iterations(1)).run(flow).await);
    assert_eq!((ran.outcomes("GET /b"), ran.retries()), ([1, 0, 0, 0], 1));

    let server = each_connection(async |_, mut tcp| {
        next_path(&mut tcp).await?;
        tcp.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ndata: a\n\n").await.ok()?;
        next_path(&mut tcp).await
    });
    let ran = one_after_another(2, server.get("/").events(Events::until_closed()));
    assert_eq!((ran.outcomes("all"), ran.retries()), ([2, 0, 0, 0], 1));
}

#[test]
fn any_other_request_is_never_sent_twice_and_its_failure_is_explained() {
    for (method, act) in [("POST", Act::Close), ("POST", Act::Reset), ("PATCH", Act::Close)] {
        let (server, log) = on_reuse(act);
        let ran = one_after_another(6, server.request(method, "/{{id}}"));
        assert_eq!((ran.series("all").failed, ran.retries()), (dropped(&log), 0));
        let log = log.lock().unwrap();
        let distinct: HashSet<_> = log.iter().map(|(path, _)| path).collect();
        assert_eq!((log.len(), distinct.len()), (6, 6));
        let message = ran.message("reset");
        assert!(message.contains("keep-alive") && message.contains("Idempotency-Key"), "{message}");
    }
}

#[test]
fn a_request_is_not_sent_again_after_a_new_connection_ends_or_the_response_begins() {
    let cases = [
        (scripted(|_, _| Act::Close), [0, 2, 0, 0]),
        (on_reuse(Act::CloseAfterAFewBytes), [1, 1, 0, 0]),
    ];
    for ((server, log), outcomes) in cases {
        let ran = one_after_another(2, server.get("/"));
        ran.assert_server_blamed("reset");
        assert_eq!((ran.outcomes("all"), ran.retries()), (outcomes, 0));
        assert_eq!(log.lock().unwrap().len(), 2);
    }
}

#[test]
fn a_request_that_fails_again_is_not_sent_a_third_time() {
    let (server, log) =
        scripted(|connection, turn| if connection + turn == 0 { Act::Respond } else { Act::Close });
    let ran = one_after_another(2, server.get("/"));
    ran.assert_server_blamed("reset");
    assert_eq!((ran.outcomes("all"), ran.retries()), ([1, 1, 0, 0], 1));
    assert_eq!(log.lock().unwrap().len(), 3);
}

/// A server that always loses the race: it closes a connection that has been idle for `limit` only
/// when the next request comes. If it `shows` its limit, it closes the first connection on time.
/// The response has these headers, and the log has each request's connection.
fn racing(limit: Duration, headers: &str, shows: bool) -> (Endpoint, Arc<Mutex<Vec<usize>>>) {
    let response = format!("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n{headers}\r\n");
    let log = Arc::new(Mutex::new(Vec::new()));
    let written = log.clone();
    let server = each_connection(async move |connection, mut tcp| {
        let patience = if shows && connection == 0 { limit } else { Duration::from_secs(600) };
        next_path(&mut tcp).await?;
        loop {
            written.lock().unwrap().push(connection);
            let idle_since = Instant::now();
            tcp.write_all(response.as_bytes()).await.ok()?;
            timeout(patience, next_path(&mut tcp)).await.ok()??;
            if idle_since.elapsed() >= limit {
                return Some(());
            }
        }
    });
    (server, log)
}

fn three_posts(server: Endpoint, think: &'static str) -> Ran {
    let profile = Profile::users(1).think(think).iterations(3);
    run(async move |t| t.load(profile).run(server.post("/")).await)
}

#[test]
fn a_connection_is_retired_before_the_limit_that_the_server_states() {
    let (server, log) = racing(Duration::from_secs(1), "Keep-Alive: timeout=1, max=99\r\n", false);
    three_posts(server, "1s").assert_passed();
    assert_eq!(*log.lock().unwrap(), [0, 1, 2]);
}

#[test]
fn a_connection_is_retired_before_the_limit_that_the_server_has_shown() {
    let (server, log) = racing(Duration::from_millis(500), "", true);
    three_posts(server, "1200ms").assert_passed();
    assert_eq!(*log.lock().unwrap(), [0, 1, 2]);
}

#[test]
fn a_connection_is_reused_well_within_the_stated_limit() {
    let (server, log) = racing(Duration::from_secs(5), "Keep-Alive: timeout=5\r\n", false);
    three_posts(server, "100ms").assert_passed();
    assert_eq!(*log.lock().unwrap(), [0, 0, 0]);
}

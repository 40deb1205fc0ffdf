//! A load's threads and sockets end with it, and not with its test.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::Router;
use perfkit::prelude::*;
use perfkit::{Endpoint, Step};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::feed::{Feed, Manner, ids_in, publishing};
use crate::http2::{reply, serve_h2};
use crate::rig::{each_connection, next_path, run, serve, sleep_ms, soon};

const EVENT: &str = "data: a\n\n";

/// What a load has used: the sockets that are open through a proxy, and the threads that ran.
#[derive(Clone, Default)]
struct Used {
    sockets: Arc<AtomicUsize>,
    threads: Arc<Mutex<Vec<PathBuf>>>,
}

impl Used {
    fn proxy(&self, server: &Endpoint) -> Endpoint {
        let (address, open) = (server.url("").replace("http://", ""), self.sockets.clone());
        each_connection(async move |_, mut tcp| {
            open.fetch_add(1, SeqCst);
            let mut behind = TcpStream::connect(address).await.unwrap();
            let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
                (tcp.split(), behind.split());
            tokio::select! {
                _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
                _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
            }
            open.fetch_sub(1, SeqCst);
        })
    }

    /// Other tests have threads of the same names, so a thread is known by its folder in `/proc`.
    fn note_this_thread(&self) {
        let folder = Path::new("/proc/thread-self").canonicalize().unwrap();
        self.threads.lock().unwrap().push(folder);
    }

    #[track_caller]
    fn assert_gone_after(self, profile: Profile, step: impl Step) {
        let ran = run(async move |t| {
            t.load(profile).threads(2).run(step).await?;
            let threads = self.threads.lock().unwrap().clone();
            ensure!(!threads.is_empty(), "nothing was received");
            ensure!(soon(|| self.sockets.load(SeqCst) == 0).await, "sockets are still open");
            let ended = || threads.iter().all(|thread| !thread.exists());
            ensure!(soon(ended).await, "threads are still running");
            Ok(())
        });
        ran.assert_passed();
    }
}

#[test]
fn the_threads_and_sockets_of_a_load_of_requests_end_with_it() {
    let http1 = serve(Router::new().fallback(async || EVENT));
    let (http2, _) = serve_h2(100, async |_, respond| reply(respond, EVENT));
    let changes: [fn(Request) -> Request; 3] =
        [|request| request, |request| request.events(Events::until_closed()), Request::http2];
    for (server, change) in [&http1, &http1, &http2].into_iter().zip(changes) {
        for profile in [Profile::users(4).iterations(8), Profile::constant("80/s").window("100ms")]
        {
            let used = Used::default();
            let noted = used.clone();
            let request = change(used.proxy(server).get("/")).check(move |_| {
                noted.note_this_thread();
                Ok(())
            });
            used.assert_gone_after(profile, request);
        }
    }
}

#[test]
fn the_threads_and_sockets_of_a_fan_out_end_with_it() {
    for (open, path) in [Endpoint::ws, Endpoint::get].into_iter().zip(["/ws", "/events"]) {
        let used = Used::default();
        let (server, noted) = (used.proxy(&serve(Feed::new(Manner::Prompt).app())), used.clone());
        let subscribers = Subscription::new(open(&server, path), 4).ids(move |frame| {
            noted.note_this_thread();
            ids_in(frame)
        });
        used.assert_gone_after(Profile::users(2).iterations(2), publishing(&server, subscribers));
    }
}

#[test]
fn subscribers_and_publishers_leave_with_a_close_frame() {
    let feed = Feed::new(Manner::Prompt);
    let (server, watched) = (serve(feed.app()), feed.clone());
    let ran = run(async move |t| {
        let sockets = |count| Subscription::new(server.ws("/ws"), count);
        t.load(Profile::users(1).iterations(2)).run(publishing(&server, sockets(5))).await?;
        // This server passes over what its sockets send, so these publications go nowhere.
        t.allow("lost");
        let fanout = Fanout::over_socket("{{id}}", sockets(2)).publishers(sockets(1));
        t.load(Profile::users(1).iterations(1)).timeout("1s").run(fanout).await?;
        soon(|| watched.log().endings.len() == 8).await;
        Ok(())
    });
    ran.assert_passed();
    assert_eq!(feed.log().endings, [Some(1000); 8]);
}

fn short_search() -> Capacity {
    Capacity::search().starting_at("20/s").up_to("40/s").probe("1s")
}

#[test]
fn a_search_never_has_more_subscribers_connected_than_were_asked_for() {
    let feed = Feed::new(Manner::Prompt);
    let server = serve(feed.app());
    let fanout = publishing(&server, Subscription::new(server.ws("/ws"), 10));
    run(async move |t| t.load(short_search()).require("max<5s for delivery").run(fanout).await);
    let log = feed.log();
    assert!(log.opened >= 20, "there was only one probe");
    assert_eq!(log.peak, 10);
}

#[test]
fn a_search_on_event_streams_does_not_keep_the_connections_of_earlier_probes() {
    // Each open connection's probe, which is known by what its ids start with.
    let open = Arc::new(Mutex::new(HashMap::new()));
    let server = each_connection(async move |connection, mut tcp| {
        while let Some(id) = next_path(&mut tcp).await {
            let probe = id.split('-').next().unwrap().to_owned();
            open.lock().unwrap().insert(connection, probe.clone());
            sleep_ms(100).await;
            let alone = open.lock().unwrap().values().all(|other| *other == probe);
            let status = if alone { "200 OK" } else { "503 Service Unavailable" };
            let response = format!("HTTP/1.1 {status}\r\nContent-Length: 9\r\n\r\n{EVENT}");
            let _ = tcp.write_all(response.as_bytes()).await;
        }
        open.lock().unwrap().remove(&connection);
    });
    let request = server.get("/{{id}}").events(Events::until_closed());
    let ran = run(async move |t| t.load(short_search()).require("max<5s").run(request).await);
    assert!(ran.result.analysis.stages.len() > 1);
    assert!(ran.result.failures.is_empty(), "{:#?}", ran.result.failures.first());
    assert!(ran.result.analysis.knee.is_some_and(|knee| knee.rate.is_some()));
}

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Path;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::routing::get;
use chrono::{TimeDelta, Utc};
use perfkit::prelude::*;
use perfkit::report::judge::TestResult;
use perfkit::report::profile::Share;
use perfkit::report::shard::{Shard, merge};
use perfkit::{Endpoint, Session};

use crate::rig::{run, serve};

/// Runs a test as so many shards at once, which start in so many seconds, and merges them.
fn sharded(
    of: u64,
    start_in: i64,
    body: impl AsyncFnOnce(&Test) -> Result<()> + Clone + Send + 'static,
) -> TestResult {
    let (dir, start) = (tempfile::tempdir().unwrap(), Utc::now() + TimeDelta::seconds(start_in));
    let spawn = |index| {
        let (out, body) = (dir.path().join("{shard}"), body.clone());
        let shard = Shard { share: Share { index, of }, start: Some(start) };
        std::thread::spawn(move || {
            Session::open_shard(shard, Some(&out), None, None)?.run("case", body)
        })
    };
    let threads: Vec<_> = (0..of).map(spawn).collect();
    let runs: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap().unwrap()).collect();
    merge(&runs, &dir.path().join("merged")).unwrap().result.tests.remove(0)
}

/// A server, and a way to take the paths that it has been asked for, sorted.
fn witness() -> (Endpoint, impl Fn() -> Vec<String>) {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let kept = paths.clone();
    let keep = async move |Path(path): Path<String>| kept.lock().unwrap().push(path);
    let take = move || {
        let mut paths = std::mem::take(&mut *paths.lock().unwrap());
        paths.sort();
        paths
    };
    (serve(Router::new().route("/{*path}", get(keep))), take)
}

fn rows(count: u32) -> Data {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, (0..count).fold("row".to_owned(), |text, n| format!("{text}\n{n}")))
        .unwrap();
    Data::csv(&file).unwrap()
}

#[test]
fn four_shards_send_the_same_arrivals_as_one_process() {
    let (server, paths) = witness();
    let body = async move |t: &Test| {
        let mix = Mix::new()
            .with(3, server.get("/a/{{data.row}}"))
            .with(1, server.get("/b/{{data.row}}"));
        let load = t.load(Profile::ramp("10/s", "250/s", "1s")).data(rows(200)).threads(2);
        load.require("count>=130").run(mix).await
    };
    let (one, sent) = (run(body.clone()).result, paths());
    let four = sharded(4, 3, body);
    assert_eq!((sent.len(), &four.reasons[..]), (130, &[][..]));
    assert_eq!(paths(), sent);
    let counts =
        |result: &TestResult| Vec::from_iter(result.series.values().map(|f| (f.scheduled, f.ok)));
    assert_eq!(counts(&four), counts(&one));
}

#[test]
fn users_and_rows_are_divided_among_shards() {
    let (server, paths) = witness();
    let result = sharded(3, 3, async move |t: &Test| {
        let load = t.load(Profile::users(7).iterations(50)).data(rows(50));
        load.run(server.get("/{{data.row}}/{{user}}")).await
    });
    let paths = paths();
    let distinct =
        |part| BTreeSet::from_iter(paths.iter().map(|path| path.split('/').nth(part))).len();
    assert_eq!((result.series["all"].ok, paths.len(), distinct(0), distinct(1)), (50, 50, 50, 7));
}

#[test]
fn each_room_is_on_one_shard() {
    let joined = Arc::new(Mutex::new(Vec::new()));
    let rooms = joined.clone();
    let echo = async move |Path(room): Path<u32>, upgrade: WebSocketUpgrade| {
        rooms.lock().unwrap().push(room);
        upgrade.on_upgrade(async |mut socket| {
            while let Some(Ok(frame @ Message::Text(_))) = socket.recv().await
                && socket.send(frame).await.is_ok()
            {}
        })
    };
    let server = serve(Router::new().route("/{room}", get(echo)));
    let with_rooms = |rooms| {
        let subscribers = Subscription::new(server.ws("/{{room}}"), 1).rooms(rooms);
        async move |t: &Test| {
            let load = t.load(Profile::constant("40/s").window("1s"));
            load.run(Fanout::over_socket("{{id}}", subscribers)).await
        }
    };
    let result = sharded(2, 3, with_rooms(4));
    assert_eq!((result.series["delivery"].ok, &result.reasons[..]), (40, &[][..]));
    let refused = sharded(2, 3, with_rooms(3));
    assert!(refused.reasons.iter().any(|reason| reason.message.contains("a multiple of 2 rooms")));
    joined.lock().unwrap().sort();
    assert_eq!(*joined.lock().unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_shard_that_misses_the_start_is_invalid() {
    let (server, _) = witness();
    let result = sharded(2, -5, async move |t: &Test| {
        t.load(Profile::constant("20/s").window("200ms")).run(server.get("/a")).await
    });
    assert_eq!((result.verdict, &*result.reasons[0].code), (Verdict::Invalid, "shard-late"));
}

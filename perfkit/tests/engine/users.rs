//! What belongs to one user: a number, connections and TLS sessions.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Path;
use axum::extract::ws::WebSocketUpgrade;
use axum::routing::get;
use futures_util::StreamExt;
use perfkit::Endpoint;
use perfkit::prelude::*;
use tokio::io::AsyncWriteExt;

use crate::rig::{OK, each_connection, next_path, run, serve, tls_acceptor};

#[test]
fn fetch_and_connect_inside_a_step_are_the_steps_own_user() {
    let greet = async |Path(user): Path<String>, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| drop(socket.send(user.into()).await))
    };
    let app = Router::new()
        .route("/echo/{user}", get(async |Path(user): Path<String>| user))
        .route("/ws/{user}", get(greet));
    let server = serve(app);
    for profile in [Profile::smoke_users(5), Profile::constant("500/s").window("10ms")] {
        let server = server.clone();
        let step = async move |user: &mut User| {
            let own = user.index().to_string();
            let fetched = server.get("/echo/{{user}}").fetch().await?;
            ensure!(fetched.text() == own, "user {own} fetched as {}", fetched.text());
            let mut socket = server.ws("/ws/{{user}}").connect().await?;
            let greeted = socket.next().await.context("there was no greeting")??;
            ensure!(greeted.to_text()? == own, "user {own} connected as {greeted}");
            Ok(())
        };
        let ran = run(async move |t| t.load(profile).run(step).await);
        ran.assert_passed();
        assert_eq!(ran.series("all").ok, 5);
    }
}

#[test]
fn each_user_of_a_closed_load_keeps_a_connection_of_its_own() {
    for streamed in [false, true] {
        let pairs = Arc::new(Mutex::new(HashSet::new()));
        let seen = pairs.clone();
        let server = each_connection(async move |connection, mut tcp| {
            while let Some(user) = next_path(&mut tcp).await {
                seen.lock().unwrap().insert((connection, user));
                tcp.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ndata: a\n\n").await?;
            }
            std::io::Result::Ok(())
        });
        let request = server.get("/{{user}}");
        let request = if streamed { request.events(Events::until_closed()) } else { request };
        let profile = Profile::users(8).think("20ms").iterations(80);
        run(async move |t| t.load(profile).run(request).await).assert_passed();
        let pairs = pairs.lock().unwrap();
        let connections: HashSet<_> = pairs.iter().map(|(connection, _)| connection).collect();
        assert_eq!((pairs.len(), connections.len()), (8, 8), "{pairs:?}");
    }
}

/// For each TLS connection, its user and the connection whose session it resumed.
type Handshakes = HashMap<usize, (String, Option<usize>)>;

/// Loads a server that closes each connection after one response.
fn handshakes(profile: Profile) -> Handshakes {
    let ((acceptor, trust), log) = (tls_acceptor(), Arc::new(Mutex::new(Handshakes::new())));
    let written = log.clone();
    let server = each_connection(async move |connection: usize, tcp| {
        let label = connection.to_string();
        let accepting = acceptor.accept_with(tcp, |tls| tls.set_resumption_data(label.as_bytes()));
        let mut tls = accepting.await.ok()?;
        let earlier = tls.get_ref().1.received_resumption_data();
        let earlier = earlier.map(|label| str::from_utf8(label).unwrap().parse().unwrap());
        let user = next_path(&mut tls).await?;
        written.lock().unwrap().insert(connection, (user, earlier));
        let closing = [&OK[..OK.len() - 2], b"Connection: close\r\n\r\n"].concat();
        tls.write_all(&closing).await.ok()?;
        tls.shutdown().await.ok()
    });
    let server = Endpoint::new(&server.url("").replace("http://127.0.0.1", "https://localhost"));
    let request = server.get("/{{user}}").trust(&trust);
    run(async move |t| t.load(profile).run(request).await).assert_passed();
    log.lock().unwrap().clone()
}

#[test]
fn a_user_resumes_only_its_own_tls_sessions() {
    let handshakes = handshakes(Profile::users(8).think("20ms").iterations(40));
    let resumed = handshakes.values().filter_map(|(user, earlier)| Some((user, (*earlier)?)));
    let owners: Vec<_> = resumed.map(|(user, earlier)| (user, &handshakes[&earlier].0)).collect();
    assert!(owners.iter().all(|(user, owner)| user == owner), "{owners:?}");
    assert!(owners.len() >= 32, "only {} of 40 handshakes were resumed", owners.len());
}

#[test]
fn every_new_connection_of_an_open_load_is_a_full_handshake() {
    let handshakes = handshakes(Profile::constant("40/s").window("500ms"));
    let resumed = handshakes.values().filter(|(_, earlier)| earlier.is_some()).count();
    assert_eq!((handshakes.len(), resumed), (20, 0));
}

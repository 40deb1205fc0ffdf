//! Compressed bodies. The samples were made by zlib, libbrotli and libzstd, and are in base64.

use base64::Engine;
use perfkit::prelude::*;
use perfkit::{Endpoint, Flow, Step};
use tokio::io::AsyncWriteExt;

use crate::rig::{Ran, each_connection, next_path, run};

const ACCEPTED: &str = "gzip, deflate, br, zstd";
const TEXT: &str = r#"{"token":"abc123","state":"all good, all good, all good, all good"}"#;
const BODIES: [(&str, &str); 4] = [
    ("gzip", "H4sIAAAAAAACA6tWKsnPTs1TslJKTEo2NDJW0lEqLkksSQUJ5OQopOfnp+go4GMp1QIAWrdmpkMAAAA="),
    ("deflate", "eNqrVirJz07NU7JSSkxKNjQyVtJRKi5JLEkFCeTkKKTn56foKOBjKdUCAM5CFZM="),
    ("br", "G0IAKJwJdqyOSYgWjD5CpbeIzMzeZtEJ61NibC0SM8YGNuCAPcBCne2yCLPSMXWfFyUbBOwDiVkZ"),
    ("zstd", "KLUv/SBDdQEAdAJ7InRva2VuIjoiYWJjMTIzIiwic3RhdGUiOiJhbGwgZ29vZCwgIn0BAC1Tng=="),
];
/// Three events of `word word word word` and then `[DONE]`, flushed but with no end of stream.
const STREAMS: [(&str, &str); 4] = [
    ("gzip", "H4sIAAAAAAACA0pJLEm0UijPL0pBI7i4UiiQinbx93ON5eICAAAA//8="),
    ("deflate", "eNpKSSxJtFIozy9KQSO4uFIokIp28fdzjeXiAgAAAP//"),
    ("br", "Cy8A+B2nxxpJyhlWKoCQ1dZd63S9yYENOGAPA8xl8LsAC1RoCV60Z8VpCic="),
    ("zstd", "KLUv/QBo7AAAoGRhdGE6IHdvcmQKCltET05FXQoKAgDxKWF0BQk="),
];
/// `all good` and then 80 MiB of spaces, in br.
const HUGE: &str = "z///fwAkQcLYapTHCjn1asTY+3/4//8PgARAHBaA7v0/////AZAAiMMC0L3/5///\
    PwASAHFYALr3//z//wdAAiAOC0D3/j8OAABIgIQuAQA=";

fn bytes(base64: &str) -> Vec<u8> {
    base64::engine::general_purpose::STANDARD.decode(base64).unwrap()
}

/// Sends the body in chunks of seven bytes, and then the last chunk if it `ends`.
fn serving(encoding: &'static str, body: &[u8], ends: bool) -> Endpoint {
    let head = format!("Content-Encoding: {encoding}\r\nTransfer-Encoding: chunked");
    let mut parts = vec![format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n").into_bytes()];
    for chunk in body.chunks(7) {
        parts.push([format!("{}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    parts.extend(ends.then(|| b"0\r\n\r\n".to_vec()));
    let server = each_connection(async move |_, mut tcp| {
        while next_path(&mut tcp).await.is_some() {
            for part in &parts {
                tcp.write_all(part).await?;
            }
        }
        std::io::Result::Ok(())
    });
    server.with(|request| request.header("Accept-Encoding", ACCEPTED))
}

fn twice(step: impl Step) -> Ran {
    run(async move |t| t.load(Profile::users(1).iterations(2)).timeout("10s").run(step).await)
}

#[test]
fn a_check_and_a_capture_see_the_decoded_body() {
    for (encoding, body) in BODIES {
        let server = serving(encoding, &bytes(body), true);
        twice(server.get("/").named(encoding).expect_body(TEXT)).assert_passed();
        let capture = [("token", "/token".parse().unwrap())];
        let flow = Flow::new().then_capture(server.get("/").named(encoding), capture);
        twice(flow.then(server.get("/{{var.token}}"))).assert_passed();
    }
}

#[test]
fn a_set_up_call_gives_the_decoded_body() {
    let (encoding, body) = BODIES[0];
    let request = serving(encoding, &bytes(body), true).get("/");
    let ran = run(async move |t| {
        ensure!(request.fetch().await?.text() == TEXT, "the body was not decoded");
        t.load(Profile::smoke()).run(request).await
    });
    ran.assert_passed();
}

#[test]
fn a_body_is_decoded_over_http2() {
    let (encoding, body) = BODIES[0];
    let (server, _) = crate::http2::serve_h2(100, move |_, mut respond| async move {
        let head = http::Response::builder().header("content-encoding", encoding).body(());
        respond.send_response(head.unwrap(), false)?.send_data(bytes(body).into(), true)
    });
    twice(server.get("/").header("Accept-Encoding", ACCEPTED).expect_body(TEXT)).assert_passed();
}

#[test]
fn events_are_decoded_before_their_stream_ends() {
    for (encoding, stream) in STREAMS {
        let request = serving(encoding, &bytes(stream), false).get("/").named(encoding);
        let ran = twice(request.events(Events::until("[DONE]")).expect_body("word word word word"));
        ran.assert_passed();
        assert_eq!((ran.series("first-event").ok, ran.series("event-gap").ok), (2, 4));
    }
}

#[test]
fn a_body_that_cannot_be_decoded_fails_its_check() {
    for (encoding, body) in BODIES {
        let whole = bytes(body);
        for damaged in [&whole[..whole.len() / 2], &[0xff; 40]] {
            let ran = twice(serving(encoding, damaged, true).get("/").check(|_| Ok(())));
            let found = (ran.outcomes("all"), ran.codes());
            assert_eq!(found, ([0, 2, 0, 0], vec!["check"]), "{encoding} {damaged:?}");
        }
    }
}

#[test]
fn the_body_limit_holds_for_the_decoded_body() {
    let ran = twice(serving("br", &bytes(HUGE), true).get("/").expect_body("all good"));
    assert_eq!(ran.outcomes("all"), [0, 2, 0, 0]);
    assert!(ran.message("check").contains("64 MiB"), "{}", ran.message("check"));
}

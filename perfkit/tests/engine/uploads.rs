//! Bodies that are larger than a socket or a flow-control window takes at once.

use axum::Router;
use axum::extract::DefaultBodyLimit;
use bytes::Bytes;
use perfkit::prelude::*;

use crate::http2::{reply, serve_h2};
use crate::rig::{Ran, run, serve_tls, sleep_ms};

const UPLOAD: usize = 20 << 20;

fn upload_twice(request: Request) -> Ran {
    let request = request.bytes(vec![7; UPLOAD]);
    run(async move |t| t.load(Profile::users(1).iterations(2)).timeout("60s").run(request).await)
}

/// The server's session tickets come while the upload waits for room in the socket.
#[test]
fn an_upload_over_tls_goes_on_after_something_has_been_read() {
    let size = async |body: Bytes| body.len().to_string();
    let (server, trust) =
        serve_tls(Router::new().fallback(size).layer(DefaultBodyLimit::disable()));
    let ran = upload_twice(server.post("/").trust(&trust).expect_body(&UPLOAD.to_string()));
    ran.assert_passed();
    assert_eq!(ran.series("all").bytes_sent, 2 * UPLOAD as u64);
}

#[test]
fn an_http2_upload_follows_flow_control_to_its_end() {
    let (server, _) = serve_h2(10, async |request, respond| {
        let (mut body, mut size) = (request.into_body(), 0);
        while let Some(chunk) = body.data().await.transpose()? {
            size += chunk.len();
            body.flow_control().release_capacity(chunk.len())?;
        }
        reply(respond, size.to_string())
    });
    let ran = upload_twice(server.post("/").expect_body(&UPLOAD.to_string()));
    ran.assert_passed();
    assert_eq!(ran.series("all").bytes_sent, 2 * UPLOAD as u64);
}

#[test]
fn an_http2_upload_that_is_rejected_early_counts_only_what_could_be_written() {
    let (server, _) = serve_h2(10, async |_unread, mut respond| {
        let throttled = http::Response::builder().status(429).body(()).unwrap();
        let _stream = respond.send_response(throttled, true);
        sleep_ms(200).await;
    });
    let ran = upload_twice(server.post("/"));
    assert_eq!(ran.outcomes("all"), [0, 0, 2, 0]);
    assert!(ran.series("all").bytes_sent < 1 << 20);
}

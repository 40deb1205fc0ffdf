//! Responses that are unusual, early or malformed.

use std::sync::{Arc, Mutex};

use perfkit::prelude::*;
use tokio::io::AsyncWriteExt;

use crate::rig::{Ran, each_connection, next_path, run, sleep_ms};

fn three(request: Request) -> Ran {
    run(async move |t| t.load(Profile::users(1).iterations(3)).timeout("5s").run(request).await)
}

#[test]
fn a_response_with_120_headers_is_read() {
    let server = each_connection(async |_, mut tcp| {
        let headers: String = (1..=120).map(|n| format!("X-Header-{n}: {n}\r\n")).collect();
        let response = format!("HTTP/1.1 200 OK\r\n{headers}Content-Length: 2\r\n\r\nok");
        while next_path(&mut tcp).await.is_some() {
            tcp.write_all(response.as_bytes()).await?;
        }
        std::io::Result::Ok(())
    });
    three(server.get("/")).assert_passed();
    let checked = server.get("/").expect_body("ok").check(|response| {
        ensure!(response.header("x-header-120") == Some("120"), "the last header is missing");
        Ok(())
    });
    three(checked).assert_passed();
}

#[test]
fn a_429_before_the_upload_ends_is_throttled_and_only_bytes_written_are_counted() {
    const UPLOAD: usize = 20 << 20;
    // A server that closes at once resets the connection, since it leaves bytes unread.
    for (header, linger_ms) in [("Connection: close\r\n", 0), ("", 20_000)] {
        let server = each_connection(async move |_, mut tcp| {
            next_path(&mut tcp).await?;
            let head =
                format!("HTTP/1.1 429 Too Many Requests\r\n{header}Content-Length: 0\r\n\r\n");
            tcp.write_all(head.as_bytes()).await.ok()?;
            sleep_ms(linger_ms).await;
            Some(())
        });
        let ran = three(server.post("/").bytes(vec![7; UPLOAD]));
        assert_eq!((ran.outcomes("all"), ran.codes()), ([0, 0, 3, 0], vec!["throttled"]));
        let sent = ran.series("all").bytes_sent;
        assert!(sent < 3 * UPLOAD as u64, "{sent} bytes were counted");
    }
}

#[test]
fn a_malformed_response_is_a_reset_and_its_connection_is_not_reused() {
    for response in [
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok",
        "HTTP/1.1 200 OK\r\nContent-Length: -2\r\n\r\nok",
        "HTTP/1.1 200 OK\r\nContent-Length: 99999999999999999999999\r\n\r\nok",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\nok\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nokay\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nno colon\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 2x0 OK\r\nContent-Length: 0\r\n\r\n",
    ] {
        let connections = Arc::new(Mutex::new(Vec::new()));
        let log = connections.clone();
        let server = each_connection(async move |connection, mut tcp| {
            while next_path(&mut tcp).await.is_some() {
                log.lock().unwrap().push(connection);
                tcp.write_all(response.as_bytes()).await?;
            }
            std::io::Result::Ok(())
        });
        let ran = three(server.get("/"));
        let found = (ran.outcomes("all"), ran.codes());
        assert_eq!(found, ([0, 3, 0, 0], vec!["reset"]), "{response:?}");
        assert_eq!(*connections.lock().unwrap(), [0, 1, 2], "{response:?}");
    }
}

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use base64::Engine;
use perfkit::prelude::*;
use perfkit::report::record::Class;
use perfkit::{Dpop, DpopKey, Endpoint, Generated};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::rig::{Ran, raw, run, serve, serve_tls, sleep_ms};

fn send(count: u32, request: impl perfkit::Step) -> Ran {
    let profile = Profile::constant(f64::from(count) * 4.0).window("250ms");
    run(async move |t| t.load(profile).run(request).await)
}

/// Each request's target, headers and body.
type Seen = Arc<Mutex<Vec<(Uri, HeaderMap, String)>>>;

fn recording() -> (Endpoint, Seen) {
    let seen = Seen::default();
    let log = seen.clone();
    let record = async move |uri: Uri, headers: HeaderMap, body: String| {
        log.lock().unwrap().push((uri, headers, body))
    };
    (serve(Router::new().fallback(record)), seen)
}

fn csv(bytes: &[u8]) -> Result<Data> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    Data::csv(file)
}

#[test]
fn a_redirect_is_not_followed_and_fails() {
    let app = Router::new()
        .route("/", get(async || Redirect::to("/login")))
        .route("/login", get(async || "hi"));
    let server = serve(app);
    let ran = send(5, server.get("/"));
    assert_eq!((ran.outcomes("all"), ran.codes()), ([0, 5, 0, 0], vec!["status"]));
    assert!(
        ran.message("status").contains("303 See Other: to /login"),
        "{}",
        ran.message("status")
    );
    send(5, server.get("/").expect_status(303)).assert_passed();
}

#[test]
fn latency_runs_to_the_last_byte_of_the_body() {
    let server = raw(async |mut tcp: TcpStream| {
        tcp.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n").await?;
        sleep_ms(500).await;
        tcp.write_all(b"ok").await
    });
    let ran = send(5, server.get("/"));
    assert!(
        ran.series("all").latency.min_ms.unwrap() >= 500.0
            && ran.series("all").bytes_received == 10
    );
}

#[test]
fn one_wrong_body_in_a_thousand_fails_and_429_is_counted_apart() {
    let count = Arc::new(AtomicU64::new(0));
    let server = serve(Router::new().fallback(async move || match count.fetch_add(1, Relaxed) {
        500 => (StatusCode::OK, "oops"),
        600 => (StatusCode::TOO_MANY_REQUESTS, "later"),
        _ => (StatusCode::OK, "all good"),
    }));
    let ran = run(async move |t| {
        t.load(Profile::users(4).iterations(1000)).run(server.get("/").expect_body("good")).await
    });
    assert_eq!((ran.outcomes("all"), ran.codes()), ([998, 1, 1, 0], vec!["check", "throttled"]));
    assert!(ran.message("check").ends_with("the body lacks `good`: oops"));
    assert_eq!(ran.series("all").statuses, [(200, 999), (429, 1)].into());
}

#[test]
fn hung_requests_time_out_from_their_due_time_and_rank_last() {
    let server = serve(Router::new().fallback(async |uri: Uri| {
        if uri.path().ends_with("00") || uri.path().ends_with("50") {
            std::future::pending::<()>().await;
        }
    }));
    let ran = run(async move |t| {
        let load =
            t.load(Profile::constant("400/s").window("500ms")).timeout("2s").abort(Abort::Never);
        load.require("error-rate<=2%").require("p99<5s").run(server.get("/{{id}}")).await
    });
    assert_eq!(
        (ran.series("all").errors.clone(), ran.codes()),
        ([(Class::Timeout, 4)].into(), vec!["threshold"])
    );
    let p99 = ran.result.rules[1].observed.unwrap();
    assert!(p99.at_least && p99.quantity.value >= 1998.0);
}

#[test]
fn a_server_that_misbehaves_gives_classified_failures() {
    let nobody = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let cases = [
        (Endpoint::new(&format!("http://{nobody}")), Class::Connect),
        (raw(async |tcp: TcpStream| drop(tcp)), Class::Reset),
        (raw(async |tcp: TcpStream| tcp.set_zero_linger()), Class::Reset),
        (
            raw(async |mut tcp: TcpStream| tcp.write_all(b"\x00\x1b[2Jgarbage\r\n\r\n").await),
            Class::Reset,
        ),
        (
            raw(async |mut tcp: TcpStream| {
                tcp.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort").await
            }),
            Class::Reset,
        ),
        (
            raw(async |mut tcp: TcpStream| {
                let _ = tcp.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await;
                while tcp.write_all(&[b'x'; 16384]).await.is_ok() {}
            }),
            Class::Timeout,
        ),
    ];
    for (server, class) in cases {
        let ran = run(async move |t| {
            t.load(Profile::users(2).iterations(2)).timeout("1s").run(server.get("/")).await
        });
        assert_eq!(
            (ran.series("all").errors.clone(), ran.result.verdict),
            ([(class, 2)].into(), Verdict::Fail)
        );
    }
}

#[test]
fn a_connection_that_the_server_closes_after_its_answer_is_opened_again() {
    let server = raw(async |mut tcp: TcpStream| {
        tcp.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await
    });
    run(async move |t| t.load(Profile::users(2).iterations(50)).run(server.get("/")).await)
        .assert_passed();
}

#[test]
fn https_is_checked_against_the_given_authority() {
    let (server, trust) = serve_tls(Router::new().fallback(async || "ok"));
    send(5, server.get("/").trust(&trust)).assert_passed();
    assert_eq!(send(5, server.get("/")).codes(), ["tls"]);
}

#[test]
fn rows_and_ids_are_escaped_for_the_url_the_header_and_the_body() {
    let (server, seen) = recording();
    let data = csv("name,n\n\"a \"\"b\"\" & c/é\",7\n".as_bytes()).unwrap();
    let request = server.post("/u/{{data.name}}?n={{data.n}}").header("X-Id", "{{id}}");
    let request = request.body(r#"{"name":"{{data.name}}","n":{{data.n}},"id":"{{id}}"}"#);
    run(async move |t| t.load(Profile::users(1).iterations(2)).data(data).run(request).await)
        .assert_passed();
    let seen = seen.lock().unwrap();
    let (uri, headers, body) = &seen[0];
    assert_eq!(
        (uri.to_string().as_str(), &headers["content-type"]),
        ("/u/a%20%22b%22%20%26%20c%2F%C3%A9?n=7", &"application/json".parse().unwrap())
    );
    let id = headers["x-id"].to_str().unwrap();
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(body).unwrap(),
        serde_json::json!({ "name": "a \"b\" & c/é", "n": 7, "id": id })
    );
    assert_ne!(seen[1].1["x-id"], id);
}

#[test]
fn data_files_read_the_same_as_spreadsheets_save_them() {
    let utf16: Vec<u8> = "\u{feff}sku\tcity\r\n1\tKöln\r\n2\ta,b\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files = [
        "sku,city\n1,Köln\n2,\"a,b\"".as_bytes(),
        "\u{feff}sku;city;;\r\n1;Köln;;\r\n;;;\r\n2;a,b;;\r\n\r\n".as_bytes(),
        "sep=;\n\nSKU ; City\n1 ; Köln\n2;a,b\n".as_bytes(),
        &utf16,
    ];
    for file in files {
        let ((server, seen), data) = (recording(), csv(file).unwrap());
        let request = server.post("/").body("{{data.sku}} {{data.city}}");
        run(async move |t| t.load(Profile::smoke_rows()).data(data).run(request).await)
            .assert_passed();
        assert_eq!(
            Vec::from_iter(seen.lock().unwrap().iter().map(|seen| seen.2.clone())),
            ["1 Köln", "2 a,b"]
        );
    }
    let refused: [(&[u8], _); 4] = [
        (b"sku,city\n1,K\xf6ln\n", "line 2: this is not UTF-8"),
        (b"sku,city\n1,a,b\n", "line 2: 3 values"),
        (b"sku,sku\n1,2\n", "two columns are named `sku`"),
        (b"sku,city\n", "a row of values"),
    ];
    for (file, why) in refused {
        let error = csv(file).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn a_smoke_pass_runs_each_request_once_for_each_user_and_keeps_every_failure() {
    let server = serve(Router::new().route("/a", get(async || "ok")));
    let mix = Mix::new().with(99, server.get("/a")).with(1, server.get("/b"));
    let ran = run(async move |t| t.load(Profile::smoke_users(5)).run(mix).await);
    assert_eq!((ran.outcomes("GET /a"), ran.outcomes("GET /b")), ([5, 0, 0, 0], [0, 5, 0, 0]));
    assert_eq!((ran.result.failures.len(), ran.codes()), (5, vec!["status"]));
}

fn shop() -> Endpoint {
    let login = async |name: String| [("set-cookie", format!("session=of-{name}; Path=/"))];
    let me = async |headers: HeaderMap| match headers.get("cookie") {
        Some(cookie) => cookie.as_bytes().to_vec().into_response(),
        None => StatusCode::UNAUTHORIZED.into_response(),
    };
    serve(Router::new().route("/login", post(login)).route("/me", get(me)))
}

#[test]
fn each_user_of_a_flow_has_their_own_cookies_and_calls_are_not_counted_twice() {
    let shop = shop();
    let ran = send(20, async move |user: &mut User| {
        user.send(shop.get("/me").named("before").expect_status(401)).await?;
        user.set("name", format!("u{}", user.index()));
        user.send(shop.post("/login").body("{{var.name}}")).await?;
        let me = user.send(shop.get("/me")).await?;
        ensure!(me.text() == format!("session=of-u{}", user.index()), "someone else's cookie");
        Ok(())
    });
    ran.assert_passed();
    assert_eq!(
        ["all", "before", "POST /login", "GET /me"].map(|name| ran.series(name).ok),
        [20; 4]
    );
}

#[test]
fn a_failed_call_fails_its_step_even_if_the_flow_ignores_it() {
    let shop = shop();
    let ran = send(5, async move |user: &mut User| {
        let _ = user.send(shop.get("/me")).await;
        Ok(())
    });
    assert_eq!(
        (ran.outcomes("all"), ran.outcomes("GET /me"), ran.codes()),
        ([0, 5, 0, 0], [0, 5, 0, 0], vec!["status"])
    );
}

#[test]
fn a_rule_that_allows_one_call_to_fail_does_not_hide_anothers_failure() {
    let shop = shop();
    let ran = run(async move |t| {
        t.load(Profile::users(1).iterations(5))
            .require("error-rate<=100% for GET /optional")
            .run(async move |user: &mut User| {
                let _ = user.send(shop.get("/optional")).await;
                user.send(shop.get("/me")).await.map(drop)
            })
            .await
    });
    assert_eq!(ran.codes(), ["status"]);
}

#[test]
fn dpop_answers_a_nonce_challenge_with_a_fresh_proof() {
    let ids = Arc::new(Mutex::new(std::collections::HashSet::new()));
    let server = serve(Router::new().fallback(async move |headers: HeaderMap| {
        let claims = headers["dpop"].to_str().unwrap().split('.').nth(1).unwrap();
        let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(claims).unwrap();
        let claims: serde_json::Value = serde_json::from_slice(&claims).unwrap();
        assert_eq!(claims["htu"], format!("http://{}/a", headers["host"].to_str().unwrap()));
        assert!(
            headers["authorization"] == "DPoP t0ken"
                && ids.lock().unwrap().insert(claims["jti"].to_string())
        );
        let challenge =
            [("dpop-nonce", "n1"), ("www-authenticate", "DPoP error=\"use_dpop_nonce\"")];
        if claims["nonce"] == "n1" { Ok(()) } else { Err((StatusCode::UNAUTHORIZED, challenge)) }
    }));
    let dpop = Dpop::new(DpopKey::generate().unwrap(), "t0ken");
    let requests = Generated::new("signed", move |_| server.get("/a?q=1").dpop(&dpop));
    let ran = run(async move |t| t.load(Profile::users(1).iterations(10)).run(requests).await);
    assert_eq!(
        (ran.outcomes("signed"), ran.series("dpop-nonce-challenges").ok),
        ([10, 0, 0, 0], 1)
    );
}

#[test]
fn planted_secrets_do_not_reach_the_run_even_when_the_server_echoes_them() {
    let echo = async |uri: Uri, headers: HeaderMap| {
        let values: Vec<_> =
            uri.query().into_iter().flat_map(|query| query.split(['=', '&'])).collect();
        (StatusCode::FORBIDDEN, format!("no {values:?} {:?}", Vec::from_iter(headers.values())))
    };
    let url = serve(Router::new().fallback(echo))
        .url("/a?k=PLANTED1&d={{data.key}}")
        .replace("//", "//me:PLANTED2@");
    let request = Request::get(&url)
        .header("X-Key", "PLANTED3")
        .header("X-Env", "{{env.CARGO_PKG_DESCRIPTION}}");
    let data = csv(b"key\nPLANTED4\nPLANTED5").unwrap();
    let ran = run(async move |t| t.load(Profile::smoke_rows()).data(data).run(request).await);
    assert!(ran.message("status").contains("no [\"k\", \"***\""), "{}", ran.message("status"));
    let mut grep = std::process::Command::new("grep");
    let found = grep
        .args(["-rE", "PLANTED|bWU6UExBTlRFRDI|realtime servers"])
        .arg(ran.dir.path())
        .output()
        .unwrap();
    assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout)), (Some(1), "".into()));
}

//! Data rows in requests that only a step knows, and that are so not checked before the load.

use axum::Router;
use axum::extract::Request as Received;
use axum::http::StatusCode;
use perfkit::prelude::*;

use crate::rig::{Ran, run, serve};

const ROWS: &str = r#"
{"code":"lark-0","path":"/?sig=lark-1","p":"lark-2","login":{"pin":"lark-3"},"token":null}
{"code":"lark-4","path":"/?sig=lark-5","p":"lark-6","login":{"pin":"lark-7"},"token":null}
"#;

fn send_rows(request: fn(&perfkit::Endpoint) -> Request) -> Ran {
    let echo =
        async |_: Received| (StatusCode::FORBIDDEN, "null for lark-4, lark-5, lark-6 and lark-7");
    let request = request(&serve(Router::new().fallback(echo)));
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rows.jsonl"), ROWS).unwrap();
    let data = Data::file(folder.path().join("rows.jsonl")).unwrap();
    run(async move |t| {
        let step = async move |user: &mut User| user.send(&request).await.map(drop);
        t.load(Profile::smoke()).data(data).run(step).await
    })
}

#[test]
fn every_rows_secrets_are_masked_wherever_the_request_takes_them() {
    let ran = send_rows(|server| {
        let body = r#"{"password":"{{data.p}}","login":{{data.login}}}"#;
        server.post("{{data.path}}").bearer("{{data.code}}").body(body)
    });
    assert!(
        ran.message("status").ends_with("null for ***, ***, *** and ***"),
        "{:?}",
        ran.result.reasons
    );
}

#[test]
fn a_cell_that_is_null_is_not_sent_as_text() {
    let ran = send_rows(|server| server.get("/?t={{data.token}}"));
    assert!(ran.message("check").contains("rows.jsonl, line 2: this row has no value for `token`"));
}

//! Values from rows and responses that are whole paths.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::Uri;
use perfkit::prelude::*;
use perfkit::{Endpoint, Flow};

use crate::rig::{run, serve};

#[test]
fn a_row_s_path_follows_the_base_url_and_a_location_replaces_it() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let server = serve(Router::new().fallback(async move |uri: Uri| {
        log.lock().unwrap().push(uri.to_string());
        [("location", "/api/carts/7"), ("link", "http://127.0.0.1:1/elsewhere")]
    }));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"[{"path": "/search?q=tea"}]"#).unwrap();
    let (api, data) = (Endpoint::new(&server.url("/api")), Data::json(&file).unwrap());
    let captures = [("next", "header:location"), ("away", "header:link")];
    let flow = Flow::new()
        .then_capture(api.get("{{data.path}}"), captures.map(|(n, at)| (n, at.parse().unwrap())))
        .then(api.get("{{var.next}}"))
        .then(api.get("{{var.away}}"));
    let ran = run(async move |t| t.load(Profile::smoke()).data(data).run(flow).await);
    assert_eq!(*seen.lock().unwrap(), ["/api/search?q=tea", "/api/carts/7"]);
    assert!(ran.message("check").contains("cannot change the host"), "{}", ran.message("check"));
}

//! Live metrics, scraped as Prometheus would.

use std::net::TcpListener;

use axum::Router;
use axum::routing::get;
use perfkit::{Endpoint, Profile, Session, Verdict, ensure};

use crate::rig::*;

#[test]
fn each_test_serves_its_totals_on_loopback_while_it_runs() {
    let (dir, server) = (tempfile::tempdir().unwrap(), serve(Router::new().route("/", get(""))));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let refusal = |text: &str| Session::metrics_address(text).unwrap_err().to_string();
    assert!(refusal("often").contains("such as 9464"));
    assert!(refusal(&port.to_string()).contains(&format!("metrics on 127.0.0.1:{port}")));
    drop(taken);
    let address = Session::metrics_address(&port.to_string()).unwrap();
    let session = Session::open(Some(dir.path()), None, None).unwrap().metrics(Some(address));
    for name in ["first", "second"] {
        let server = server.clone();
        let run = session.run(name, async move |t| {
            t.load(Profile::constant("100/s").window("200ms")).run(server.get("/")).await?;
            let exporter = Endpoint::new(&format!("http://127.0.0.1:{port}"));
            let page = exporter.get("/metrics").fetch().await?;
            let page = page.text();
            let line = format!(r#"test="{name}",request="GET /",kind="step",outcome="ok"}} 20"#);
            ensure!(page.lines().any(|found| found.ends_with(&line)), "{page}");
            Ok(())
        });
        let result = run.unwrap().result;
        assert_eq!(result.verdict, Verdict::Pass, "{:?}", result.tests.last().unwrap().reasons);
    }
}

//! Stages, the search, causes and soak, against servers whose behaviour is known.
//!
//! A server whose CPU or memory matters is a process of its own: this binary, running `subject`.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use perfkit::Endpoint;
use perfkit::prelude::*;
use perfkit::report::analysis::{Bound, Cause, Knee};
use rustix::time::{ClockId, clock_gettime};

use crate::rig::*;

const PORT: &str = "SUBJECT_PORT";

/// Ten workers of 100 ms each: 100/s. Turns are booked ahead, so a late timer costs no capacity.
fn pool() -> Router {
    let free = Arc::new(Mutex::new([Instant::now(); 10]));
    let work = async move || {
        let done = {
            let mut free = free.lock().unwrap();
            let first = free.iter_mut().min().unwrap();
            *first = Instant::now().max(*first) + Duration::from_millis(100);
            *first
        };
        tokio::time::sleep_until(done.into()).await;
    };
    Router::new().route("/pool", get(work)).route("/quick", get(async || ()))
}

fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap()
}

#[test]
#[ignore = "a server for the other tests, which start it"]
fn subject() {
    let Ok(port) = std::env::var(PORT) else { return };
    let full_at = Arc::new(Mutex::new(Instant::now()));
    // 50/s, with a burst of half a second's worth.
    let limited = async move || {
        let (mut full_at, now) = (full_at.lock().unwrap(), Instant::now());
        if *full_at > now + Duration::from_millis(500) {
            return StatusCode::TOO_MANY_REQUESTS;
        }
        *full_at = now.max(*full_at) + Duration::from_millis(20);
        StatusCode::OK
    };
    let burn = async || {
        let until = cpu_time(ClockId::ThreadCPUTime) + Duration::from_millis(10);
        while cpu_time(ClockId::ThreadCPUTime) < until {}
    };
    let leak = async || std::mem::forget(std::hint::black_box(vec![1u8; 64 << 10]));
    let metrics = async || {
        let cpu = cpu_time(ClockId::ProcessCPUTime).as_secs_f64();
        let pages = procfs::process::Process::myself().unwrap().statm().unwrap().resident;
        let memory = pages * procfs::page_size();
        format!("process_cpu_seconds_total {cpu}\nprocess_resident_memory_bytes {memory}\n")
    };
    let app = Router::new()
        .route("/limited", get(limited))
        .route("/burn", get(burn))
        .route("/leak", get(leak))
        .route("/healthy", get(async || sleep_ms(400).await))
        .route("/metrics", get(metrics));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
        axum::serve(listener, app).await.unwrap();
    });
}

const SUBJECT: [&str; 3] = ["--ignored", "--exact", "capacity::subject"];

fn subject_server() -> Server {
    Server::new(std::env::current_exe().unwrap()).args(SUBJECT).env(PORT, "{port}")
}

/// A subject that perfkit did not start, and so knows nothing of.
struct Elsewhere(Child, String);

impl Elsewhere {
    fn start() -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(SUBJECT).env(PORT, port.to_string()).stdout(Stdio::null());
        Self(command.spawn().unwrap(), format!("http://127.0.0.1:{port}"))
    }
}

impl Drop for Elsewhere {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn stages(text: &str) -> Profile {
    text.parse::<Profile>().unwrap().in_stages("0.5s")
}

impl Ran {
    fn knee(&self) -> &Knee {
        self.result.analysis.knee.as_ref().unwrap_or_else(|| panic!("{:#?}", self.result.reasons))
    }

    #[track_caller]
    fn assert_broke(&self, rate: f64, cause: Cause) {
        let (knee, found) = (self.knee(), self.result.analysis.breakdown.as_ref());
        assert_eq!((knee.rate, knee.bound), (Some(rate), Bound::Server), "{knee:#?}");
        assert_eq!(found.unwrap().class, cause, "{found:#?}");
    }

    pub fn flags(&self) -> Vec<&str> {
        self.result.analysis.flags.iter().map(|flag| flag.code.as_str()).collect()
    }
}

#[test]
fn stages_of_users_find_a_worker_pool_and_the_request_that_waits_for_it() {
    let server = serve(pool());
    let ran = run(async move |t| {
        let mix = Mix::new().with(1, server.get("/pool")).with(1, server.get("/quick"));
        let load = t.load(stages("users 5 for 1s, users 10 for 1s, users 100 for 2s"));
        let found = load.require("p90<500ms").require("knee>=10 users").measure(mix).await?;
        ensure!(found.stages.len() == 3 && found.knee.is_some());
        Ok(())
    });
    ran.assert_passed();
    assert_eq!(ran.knee().users, Some(10));
    assert_eq!(ran.knee().degraded_first.as_deref(), Some("GET /pool"));
    let rows = |file| std::fs::read_to_string(ran.dir.path().join(file)).unwrap().lines().count();
    assert_eq!((rows("stages.csv"), rows("by_request.csv")), (4, 7));
}

#[test]
fn the_search_finds_a_worker_pools_capacity() {
    let server = serve(pool());
    let ran = run(async move |t| {
        let search = Capacity::search().starting_at("70/s").up_to("130/s").probe("2s");
        t.load(search).require("p90<2s").require("knee>=150/s").plan(&server.get("/")).unwrap_err();
        let search = Capacity::search().starting_at("70/s").up_to("130/s").probe("2s");
        t.load(search).require("p90<2s").run(server.get("/pool")).await
    });
    assert!((85.0..=110.0).contains(&ran.knee().rate.unwrap()), "{:#?}", ran.knee());
    assert!(ran.result.analysis.stages.iter().all(|probe| probe.offered() <= 130.0));
    ran.assert_passed();
}

#[test]
fn a_rate_limiter_seen_through_its_metrics_is_throttling() {
    let subject = Elsewhere::start();
    let url = subject.1.clone();
    let ran = run(async move |t| {
        let server = t.start(Server::at(&url)).await?;
        t.watch_metrics(server.get("/metrics")).await?;
        let load = t.load(stages("10/s for 2s, 30/s for 2s, 120/s for 2s"));
        load.require("knee>=120/s").run(server.get("/limited")).await
    });
    ran.assert_broke(30.0, Cause::Throttled);
    assert_eq!(ran.codes(), ["threshold"]);
}

#[test]
fn a_cpu_burner_seen_through_its_process_id_degrades() {
    let subject = Elsewhere::start();
    let (pid, url) = (subject.0.id(), subject.1.clone());
    let ran = run(async move |t| {
        let server = t.start(Server::at(&url)).await?;
        t.watch_process(pid)?;
        let load = t.load(stages("2/s for 2s, 5/s for 2s, 200/s for 3s")).drain("1s");
        load.require("p50<800ms").run(server.get("/burn")).await
    });
    ran.assert_broke(5.0, Cause::Degraded);
}

fn soak(path: &'static str) -> Ran {
    run(async move |t| {
        let server = t.start(subject_server()).await?;
        t.fail_on_flags();
        t.load(Profile::constant("20/s").warmup("1s").window("10s")).run(server.get(path)).await
    })
}

#[test]
fn a_slow_leak_is_flagged() {
    assert!(soak("/leak").codes().contains(&"memory-growth"));
}

#[test]
fn a_healthy_server_holds_and_flags_nothing() {
    let ran = soak("/healthy");
    ran.assert_passed();
    let found = ran.result.analysis;
    assert_eq!((found.soak.is_some(), found.breakdown.unwrap().class), (true, Cause::Held));
}

#[test]
fn a_source_of_resources_that_cannot_be_read_is_refused() {
    let server: Endpoint = serve(pool());
    let ran = run(async move |t| {
        ensure!(t.watch_process(u32::MAX).is_err() && t.watch_process(0).is_err());
        t.watch_metrics(server.get("/quick")).await
    });
    assert_eq!(ran.result.verdict, Verdict::Invalid);
    assert!(ran.message("refused").contains("gives no `process_cpu_seconds_total`"));
}

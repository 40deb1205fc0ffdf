use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use perfkit::prelude::*;
use perfkit::{Endpoint, Failure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{raw, run, serve, sleep_ms};

fn instant() -> Endpoint {
    serve(Router::new().fallback(async || "ok"))
}

/// Serves one request at a time, each for so long.
fn one_at_a_time(ms: u64) -> Endpoint {
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    serve(Router::new().fallback(async move || {
        let _turn = turn.lock().await;
        sleep_ms(ms).await;
    }))
}

#[test]
fn every_arrival_of_a_ramp_is_sent_once_on_any_number_of_threads() {
    for threads in [1, 7] {
        let seen = Arc::new(AtomicU64::new(0));
        let counter = seen.clone();
        let server =
            serve(Router::new().fallback(async move || counter.fetch_add(1, Relaxed).to_string()));
        let profile = Profile::ramp("10/s", "250/s", "1s");
        let ran = run(async move |t| t.load(profile).threads(threads).run(server.get("/")).await);
        ran.assert_passed();
        assert_eq!((ran.outcomes("GET /"), seen.load(Relaxed)), ([130, 0, 0, 0], 130));
    }
}

#[test]
fn the_warm_up_is_sent_and_left_out() {
    let seen = Arc::new(AtomicU64::new(0));
    let counter = seen.clone();
    let ran = run(async move |t| {
        t.load(Profile::constant("100/s").warmup("300ms").window("500ms"))
            .run(async move |user: &mut User| {
                counter.fetch_add(1, Relaxed);
                ensure!(user.arrival().is_measured(), "still cold");
                Ok(())
            })
            .await
    });
    ran.assert_passed();
    assert_eq!((ran.outcomes("step"), seen.load(Relaxed)), ([50, 0, 0, 0], 80));
}

#[test]
fn a_freeze_is_counted_from_the_schedule_even_on_few_connections() {
    let seen = Arc::new(AtomicU64::new(0));
    let server = serve(Router::new().fallback(async move || {
        if seen.fetch_add(1, Relaxed) == 100 {
            std::thread::sleep(Duration::from_secs(1));
        }
    }));
    let ran = run(async move |t| {
        let load = t.load(Profile::constant("200/s").window("2s")).connections(4);
        load.require("p75<100ms").abort(Abort::Never).run(server.get("/")).await
    });
    assert_eq!((ran.outcomes("all"), ran.result.verdict), ([400, 0, 0, 0], Verdict::Fail));
    assert!(ran.result.rules[0].observed.unwrap().quantity.value > 450.0);
    assert!(ran.series("all").latency.p99_ms.unwrap() > 950.0);
}

#[test]
fn the_connections_that_a_stall_needed_are_closed_once_they_are_idle() {
    static OPEN: AtomicU64 = AtomicU64::new(0);
    static STALLED: AtomicU64 = AtomicU64::new(0);
    static LEFT: AtomicU64 = AtomicU64::new(u64::MAX);
    static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);
    let server = raw(|mut tcp| async move {
        OPEN.fetch_add(1, Relaxed);
        tokio::time::sleep_until((*BEGAN + Duration::from_secs(2)).into()).await;
        STALLED.fetch_max(OPEN.load(Relaxed), Relaxed);
        while tcp.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.is_ok()
            && tcp.read(&mut [0; 4096]).await.is_ok_and(|read| read > 0)
        {}
        OPEN.fetch_sub(1, Relaxed);
    });
    let request = server.get("/").check(|_| {
        if BEGAN.elapsed() > Duration::from_secs(3) {
            LEFT.fetch_min(OPEN.load(Relaxed), Relaxed);
        }
        Ok(())
    });
    let ran =
        run(async move |t| t.load(Profile::constant("100/s").window("21s")).run(request).await);
    assert_eq!(ran.outcomes("all"), [2100, 0, 0, 0]);
    let (stalled, left) = (STALLED.load(Relaxed), LEFT.load(Relaxed));
    assert!(left < stalled / 2, "{left} of {stalled} connections were left");
}

#[test]
fn a_slow_server_behind_few_connections_still_accounts_for_every_arrival() {
    let server = one_at_a_time(100);
    let ran = run(async move |t| {
        t.load(Profile::constant("50/s").window("1s"))
            .connections(2)
            .drain("300ms")
            .run(server.get("/"))
            .await
    });
    let [ok, failed, throttled, missed] = ran.outcomes("all");
    assert_eq!((ok + failed + throttled + missed, ran.result.verdict), (50, Verdict::Fail));
    assert!(missed > 0 && ran.message("missed").contains("no connection was free"));
}

#[test]
fn a_backlog_that_clears_in_the_drain_is_not_throughput() {
    let server = one_at_a_time(20);
    let ran = run(async move |t| {
        t.load(Profile::constant("100/s").window("1s")).run(server.get("/")).await
    });
    assert_eq!(ran.outcomes("all"), [100, 0, 0, 0]);
    assert!(ran.series("all").rps.unwrap() <= 50.0);
}

#[test]
fn ten_times_the_servers_capacity_ends_with_the_drain() {
    let server = one_at_a_time(100);
    let ran = run(async move |t| {
        t.load(Profile::constant("100/s").window("1s")).drain("500ms").run(server.get("/")).await
    });
    let [ok, failed, ..] = ran.outcomes("all");
    assert!(ok <= 20 && ok + failed == 100, "{ok} ok and {failed} failed");
    assert_eq!((ran.codes(), ran.result.verdict), (vec!["unfinished"], Verdict::Fail));
}

#[test]
fn more_than_the_generator_can_send_is_invalid() {
    let ran = run(async |t| {
        let load = t.load(Profile::constant("1000000/s").window("1s")).require("p99<50ms");
        load.run(async |_: &mut User| {
            let began = Instant::now();
            while began.elapsed() < Duration::from_micros(50) {}
            Ok(())
        })
        .await
    });
    assert_eq!((ran.result.verdict, ran.series("all").scheduled), (Verdict::Invalid, 1_000_000));
    assert!(ran.series("all").missed > 900_000 && ran.message("missed").contains("generator"));
}

#[test]
fn arrivals_past_the_maximum_lateness_are_skipped() {
    let ran = run(async |t| {
        t.load(Profile::constant("100/s").window("1s").max_lateness("50ms"))
            .run(async |user: &mut User| {
                std::thread::sleep(Duration::from_millis(if user.arrival().number() < 20 {
                    300
                } else {
                    0
                }));
                Ok(())
            })
            .await
    });
    assert!(ran.series("all").missed >= 20 && ran.series("all").scheduled == 100);
    assert_eq!(ran.result.verdict, Verdict::Invalid);
}

#[test]
fn a_step_that_blocks_for_ever_does_not_hold_the_test() {
    let ran = run(async |t| {
        let block = async |_: &mut User| loop {
            std::thread::park();
        };
        t.load(Profile::constant("10/s").window("200ms")).timeout("100ms").run(block).await
    });
    assert_eq!((ran.codes(), ran.result.verdict), (vec!["blocked"], Verdict::Invalid));
}

#[test]
fn a_rule_that_is_lost_stops_the_run_and_shows_both_values() {
    let server = serve(Router::new().route("/", get(async || StatusCode::BAD_GATEWAY)));
    let ran = run(async move |t| {
        t.load(Profile::constant("100/s").window("10min"))
            .require("error-rate<0.1%")
            .run(server.get("/"))
            .await
    });
    assert_eq!(ran.result.verdict, Verdict::Fail);
    assert!(ran.series("all").scheduled < 6000);
    assert!(ran.message("threshold").contains("stopped the run"), "{}", ran.message("threshold"));
}

#[test]
fn a_mix_keeps_its_shares_and_a_caller_gets_each_rules_verdict() {
    let server = instant();
    let mix = Mix::new().with(3, server.get("/a")).with(1, server.post("/b").named("buy"));
    let ran = run(async move |t| {
        let load = t.load(Profile::poisson("800/s").window("500ms")).abort(Abort::Never);
        let result =
            load.require("count>=95 for buy").require("count<290 for GET /a").measure(mix).await?;
        let verdicts: Vec<_> = result.rules.iter().map(|check| check.verdict).collect();
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Fail]);
        assert!(result.series["buy"].ok.abs_diff(100) <= 2);
        Ok(())
    });
    assert_eq!((ran.codes(), ran.outcomes("all")), (vec!["threshold"], [400, 0, 0, 0]));
}

#[test]
fn several_loads_run_at_once_and_add_up() {
    let server = instant();
    let ran = run(async move |t| {
        let load =
            |rate, path| t.load(Profile::constant(rate).window("500ms")).run(server.get(path));
        tokio::try_join!(load("100/s", "/a"), load("40/s", "/b")).map(drop)
    });
    ran.assert_passed();
    assert_eq!(["GET /a", "GET /b", "all"].map(|name| ran.series(name).ok), [50, 20, 70]);
}

#[test]
fn a_count_of_iterations_is_exact_and_users_keep_their_state() {
    let ran = run(async |t| {
        t.load(Profile::users(3).iterations(100).think("1ms"))
            .threads(4)
            .run(async |user: &mut User| {
                *user.state::<u32>() += 1;
                let first = u64::from(*user.state::<u32>() == 1);
                user.count("first steps", first);
                Ok(())
            })
            .await
    });
    ran.assert_passed();
    assert_eq!((ran.series("step").ok, ran.series("first steps").ok), (100, 3));
    assert!(ran.result.notes.iter().any(|note| note.contains("hides queueing")));
}

#[test]
fn a_user_who_hangs_in_the_warm_up_is_missed_in_the_window() {
    let ran = run(async |t| {
        t.load(Profile::users(2).warmup("500ms").window("200ms").think("10ms"))
            .timeout("1s")
            .run(async |user: &mut User| {
                sleep_ms(user.index() * 60_000).await;
                Ok(())
            })
            .await
    });
    assert!(ran.message("timeout").contains("user 1 was stuck"));
}

#[test]
fn users_ramp_up_and_down_within_their_cap() {
    let ran = run(async |t| {
        let profile = Profile::ramp_users(0, 4, "400ms")
            .then(Profile::users(4).window("400ms"))
            .then(Profile::ramp_users(4, 0, "200ms"));
        let (start, first) = (Instant::now(), OnceLock::new());
        t.load(profile.at_most("200/s"))
            .run(async move |user: &mut User| {
                ensure!(start.elapsed() >= Duration::from_millis(100 * user.index()), "too early");
                let due = user.arrival().due();
                let gone = Duration::from_millis(1000 - 50 * user.index());
                ensure!(due - *first.get_or_init(|| due) <= gone, "too late");
                Ok(())
            })
            .await
    });
    ran.assert_passed();
    assert!((1..=203).contains(&ran.series("all").ok), "{}", ran.series("all").ok);
}

#[test]
fn timings_counters_findings_and_panics_of_the_users_own() {
    let ran = run(async |t| {
        t.load(Profile::constant("100/s").window("200ms"))
            .named("job")
            .require("min>=30ms for first byte")
            .require("count>=40 for rows")
            .run(async |user: &mut User| {
                sleep_ms(30).await;
                user.record_since_due("first byte");
                user.count("rows", 2);
                match user.arrival().number() {
                    3 => user.test().finding("stale", "row 3 is old"),
                    4 => panic!("oh no"),
                    5 => bail!(Failure::throttled("slow down")),
                    _ => {}
                }
                Ok(())
            })
            .await
    });
    assert_eq!(
        (ran.codes(), ran.outcomes("job")),
        (vec!["stale", "check", "throttled"], [18, 1, 1, 0])
    );
    assert!(ran.message("check").contains("oh no"));
}

#[test]
fn what_cannot_work_is_refused_before_any_load() {
    let server = serve(Router::new().fallback(async || -> () { panic!("nothing may be sent") }));
    let cases = [
        ("p99<1s for GET /chekout", server.get("/checkout"), "did you mean `GET /checkout`"),
        ("rps>200", server.get("/"), "offers 100/s"),
        ("p99=1", server.get("/"), "p99=1"),
        ("p99<1s", server.get("/{{data.sku}}"), "needs a data file"),
        ("p99<1s", server.get("/").bearer("{{env.PERFKIT_UNSET}}"), "PERFKIT_UNSET"),
        ("p99<1s", server.get("/").header("X-A", "a\r\nX-B: b"), "line break"),
        ("p99<1s", server.get("/").named("all"), "cannot be named"),
        ("p99<1s", Request::get("htp://127.0.0.1/"), "did you mean `http://`"),
        ("p99<1s", Request::get("127.0.0.1:80/a"), "`http://127.0.0.1:80/a`"),
    ];
    for (rule, request, why) in cases {
        let ran =
            run(async move |t| t.load(Profile::constant("100/s")).require(rule).run(request).await);
        assert_eq!((ran.codes(), ran.result.plan.len()), (vec!["refused"], 0));
        assert!(ran.message("refused").contains(why), "{}", ran.message("refused"));
    }
}

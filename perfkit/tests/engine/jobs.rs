//! Asynchronous jobs and result counts.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use perfkit::Endpoint;
use perfkit::prelude::*;
use perfkit::report::record::{ALL, Class};
use serde_json::json;

use crate::rig::*;

/// Jobs take 200 ms, end in the state that they were submitted with, and have ten results. From the
/// 21st on, every other one has `under_load`.
fn queue(under_load: usize) -> Endpoint {
    let jobs = Arc::new(Mutex::new(Vec::<(Instant, String)>::new()));
    let known = jobs.clone();
    let submit = async move |Path(end): Path<String>| {
        let mut jobs = jobs.lock().unwrap();
        jobs.push((Instant::now() + Duration::from_millis(200), end));
        Json(json!({ "id": jobs.len() - 1 }))
    };
    let poll = async move |Path(id): Path<usize>| {
        let (ready, end) = known.lock().unwrap()[id].clone();
        Json(json!({ "status": if Instant::now() < ready { "running" } else { &end } }))
    };
    let fetch = async move |Path(id): Path<usize>| {
        Json(json!({ "items": vec![0; if id >= 20 && id % 2 == 0 { under_load } else { 10 }] }))
    };
    let app = Router::new().route("/submit/{end}", post(submit)).route("/jobs/{id}", get(poll));
    serve(app.route("/jobs/{id}/items", get(fetch)))
}

fn job(api: &Endpoint, end: &str) -> Job {
    let submit = api.post(&format!("/submit/{end}")).body(r#"{"q":"a","key":"{{id}}"}"#);
    Job::new("search", submit, api.get("/jobs/{{var.job}}").named("poll"))
        .every("50ms")
        .fetch(api.get("/jobs/{{var.job}}/items").named("fetch"))
        .results_at("/items")
}

fn staged(job: Job) -> Ran {
    let profile = Profile::steps("20/s", "20/s", "1s", 2).in_stages("1s");
    run(async move |t| t.load(profile).run(job).await)
}

#[test]
fn a_job_is_one_sample_with_its_calls_apart() {
    let ran = staged(job(&queue(10), "DONE"));
    ran.assert_passed();
    assert_eq!([ALL, "search", "fetch"].map(|name| ran.outcomes(name)), [[60, 0, 0, 0]; 3]);
    assert!(ran.series("poll").ok > 60 && ran.series(ALL).latency.min_ms >= Some(200.0));
    let results = ran.result.analysis.stages[1].series["search"].results.unwrap();
    assert_eq!((results.answers, results.min, results.max), (40, 10, 10));
    assert_eq!((results.variation_percent, results.mean_bytes), (Some(0.0), 31.0));
    assert!(ran.flags().is_empty());
}

#[test]
fn a_queue_that_loses_results_under_load_raises_both_flags() {
    assert_eq!(staged(job(&queue(4), "done")).flags(), ["results-shrink", "results-swing"]);
}

#[test]
fn done_with_no_results_is_a_failure() {
    let ran = staged(job(&queue(0), "done"));
    assert_eq!(ran.outcomes(ALL), [40, 20, 0, 0]);
    assert_eq!(ran.result.analysis.knee.unwrap().rate, Some(20.0));
}

#[test]
fn a_job_that_fails_or_outlives_its_deadline_says_so() {
    for (end, class, words) in
        [("failed", Class::Check, "ended as `failed`"), ("stuck", Class::Timeout, "still `stuck`")]
    {
        let job = job(&queue(10), end).deadline("1500ms");
        let ran = run(async move |t| t.load(Profile::constant("3/s").window("1s")).run(job).await);
        assert_eq!(ran.series(ALL).errors[&class], 3);
        assert!(ran.message(&class.to_string()).contains(words), "{:?}", ran.result.reasons);
    }
}

#[test]
fn a_job_that_cannot_work_is_refused_before_any_load() {
    let api = Endpoint::new("http://127.0.0.1:1");
    let good = || job(&api, "done");
    let plan = |job: Job| perfkit::Load::from(Profile::constant("1/s")).plan(&job);
    assert_eq!(plan(good().deadline("5m")).unwrap().timeout, Duration::from_secs(330));
    for bad in [good().every("0s"), good().id_at("a.b"), good().fetch(api.get("/{{var.other}}"))] {
        assert!(plan(bad).is_err());
    }
}

#[test]
fn a_request_and_a_closure_report_result_counts() {
    let request = queue(10).get("/jobs/1/items").named("items").results_at("/items");
    let ran = run(async move |t| {
        let load = || t.load(Profile::users(1).iterations(4));
        load().run(request).await?;
        load().run(async |user: &mut User| user.results("q", user.arrival().number())).await
    });
    assert_eq!(ran.series("items").results.map(|r| (r.answers, r.mean)), Some((4, 10.0)));
    assert_eq!((ran.outcomes("step"), ran.flags()), ([3, 1, 0, 0], vec!["results-swing"]));
}

//! Confidence intervals of judged percentiles.

use perfkit_report::judge::Interval;

use crate::records::*;
use crate::scenes::varied;

#[test]
fn the_interval_covers_the_truth_when_seconds_are_correlated() {
    let plan = plan("40/s for 60s", &["p95<1s"]);
    // The sum of two normal terms is normal, so the true p95 is known.
    let truth = 20.0 * (1.644_854 * 0.2f64.hypot(0.25)).exp();
    let interval = |seed| verdict_of(varied(&plan, seed, 20.0, 0.2)).rules[0].interval.unwrap();
    let intervals: Vec<_> = (0..100).map(interval).collect();
    let covers = |i: &&Interval| i.low_ms <= truth && i.high_ms.is_none_or(|high| truth <= high);
    let covered = intervals.iter().filter(covers).count();
    assert!(covered >= 88, "{covered} of 100");
    let tight = |i: &&Interval| i.high_ms.is_some_and(|high| high < 1.5 * i.low_ms);
    assert!(intervals.iter().filter(tight).count() > 50, "most intervals should say something");
}

#[test]
fn a_tail_from_one_stall_has_a_wider_interval_than_the_same_tail_spread_out() {
    let interval = |slow: fn(u64) -> bool| {
        let fate = |n, _| Fate::Ok(if slow(n) { 500 * MS } else { 10 * MS });
        judged("1000/s for 10s", &["p99<1s"], fate).rules[0].interval.unwrap()
    };
    let (spread, stall) = (interval(|n| n % 50 == 0), interval(|n| n < 200));
    assert!(spread.low_ms > 499.0 && spread.high_ms == Some(500.0), "{spread}");
    assert!(stall.low_ms <= 10.0 && stall.high_ms.is_none(), "{stall}");
}

#[test]
fn one_second_or_another_metric_has_no_interval() {
    let interval = |profile, rule| judged(profile, &[rule], |_, _| Fate::Ok(MS)).rules[0].interval;
    assert_eq!(interval("1000/s for 1s", "p99<1s"), None);
    assert_eq!(interval("100/s for 5s", "mean<1s"), None);
}

#[test]
fn a_stage_has_an_interval_of_its_own() {
    let plan = crate::capacity::staged("200/s for 10s, 400/s for 10s", "1s", &["p95<1s"]);
    let mut time = crate::scenes::times(1, 10.0, 0.0);
    let fate = |_, due| Fate::Ok(time(due) * if due < 10_000 * MS { 1 } else { 10 });
    let result = verdict_of(entries(&plan, fate));
    for stage in &result.analysis.stages {
        let (check, value) = (&stage.rules[0], stage.all().latency.p95_ms.unwrap());
        let (low, high) = check.interval.map(|i| (i.low_ms, i.high_ms.unwrap())).unwrap();
        assert!(low < value && value < high && high < 1.2 * low, "{low} {value} {high}");
    }
    assert_eq!(result.rules[0].interval, result.analysis.stages[1].rules[0].interval);
}

#[test]
fn a_medians_interval_covers_the_truth_and_stays_near_a_drift() {
    let plan = plan("40/s for 60s", &["p50<1s"]);
    let interval = |entries| verdict_of(entries).rules[0].interval.unwrap();
    let covers = |i: &Interval| i.low_ms <= 20.0 && i.high_ms.is_none_or(|high| 20.0 <= high);
    let covered = (0..100).map(|seed| interval(varied(&plan, seed, 20.0, 0.2))).filter(covers);
    assert!(covered.count() >= 88);
    let drifting = |n, _| Fate::Ok(if n % 50 == 0 { 900 * MS } else { 20 * MS + n * 500 });
    let drift = interval(entries(&plan, drifting));
    assert!(drift.high_ms.is_some_and(|high| high < 22.0), "{drift}");
}

use perfkit_report::judge::Verdict;
use perfkit_report::record::*;
use perfkit_report::render::console;

use crate::records::*;

#[test]
fn a_freeze_is_counted_from_the_schedule() {
    let frozen = |_, at: u64| {
        Fate::Ok(if (2000 * MS..7000 * MS).contains(&at) { 7000 * MS - at } else { MS })
    };
    let result = judged("1000/s for 10s", &["p75<1s", "p99<1s"], frozen);
    let value = |index: usize| result.rules[index].observed.map(|observed| observed.quantity.value);
    assert_at_most_a_thousandth_high(value(0), 2500.0);
    assert_at_most_a_thousandth_high(value(1), 4900.0);
}

#[test]
fn six_slow_samples_in_102_are_the_p95() {
    let result = judged("102/s for 1s", &["p95<1500ms"], |n, _| {
        Fate::Ok(if n < 96 { 5 * MS } else { 1502 * MS })
    });
    assert_eq!((result.series[ALL].latency.p95_ms, result.verdict), (Some(1502.0), Verdict::Fail));
}

#[test]
fn timeouts_rank_above_every_success_and_fail_any_upper_limit() {
    let fate =
        |n, _| if n % 50 == 0 { Fate::Failed(Class::Timeout, 1000 * MS) } else { Fate::Ok(MS) };
    let result = judged("100/s for 10s", &["error-rate<=2%", "p99<5s", "p95<5ms"], fate);
    let verdicts: Vec<_> = result.rules.iter().map(|check| check.verdict).collect();
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Fail, Verdict::Pass]);
    assert_eq!(result.rules[1].observed.unwrap().to_string(), "at least 1 s");
    assert_eq!(codes(&result), ["threshold"]);
    insta::assert_snapshot!(anstream::adapter::strip_str(&console::test(&result)));
}

#[test]
fn a_backlog_cleared_in_the_drain_is_not_load_held() {
    let result = judged("100/s for 10s", &["rps>=90"], |n, at| Fate::Ok(n * 20 * MS + MS - at));
    assert_eq!((result.series[ALL].ok, result.series[ALL].rps), (1000, Some(50.0)));
    assert_eq!(result.verdict, Verdict::Fail);
}

#[test]
fn a_steady_latency_does_not_cut_throughput() {
    let steady = judged("500/s for 10s", &["rps>=490"], |_, _| Fate::Ok(400 * MS));
    assert_eq!((steady.series[ALL].rps, steady.verdict), (Some(500.0), Verdict::Pass));
    let varied = judged("500/s for 10s", &[], |n, _| Fate::Ok((100 + n * 37 % 600) * MS));
    assert!((varied.series[ALL].rps.unwrap() - 500.0).abs() < 2.0);
    let half = judged("500/s for 10s", &[], |n, at| Fate::Ok(n * 4 * MS + 400 * MS - at));
    assert!((half.series[ALL].rps.unwrap() - 250.0).abs() < 1.0);
    let stages = crate::capacity::staged("100/s for 4s, 200/s for 4s", "1s", &[]);
    let stages = verdict_of(entries(&stages, |_, _| Fate::Ok(400 * MS))).analysis.stages;
    assert_eq!([stages[0].all().rps, stages[1].all().rps], [Some(100.0), Some(200.0)]);
}

#[test]
fn a_steady_latency_does_not_cut_throughput_after_a_lower_load_either() {
    let ramped =
        judged("ramp 0/s to 500/s over 1s, 500/s for 10s", &[], |_, _| Fate::Ok(2000 * MS));
    assert_eq!(ramped.series[ALL].rps, Some(500.0));
    let stages = crate::capacity::staged("100/s for 4s, 200/s for 4s", "0s", &[]);
    let stages = verdict_of(entries(&stages, |_, _| Fate::Ok(400 * MS))).analysis.stages;
    assert_eq!([stages[0].all().rps, stages[1].all().rps], [Some(100.0), Some(200.0)]);
}

/// The server does 250/s. Its queue fills within two seconds, and it then sheds every other request.
#[test]
fn a_queue_that_fills_and_stays_level_is_not_taken_for_a_steady_latency() {
    let fate = |n: u64, at: u64| match n {
        ..500 => Fate::Ok((n + 1) * 4 * MS - at),
        _ if n.is_multiple_of(2) => Fate::Ok(1004 * MS),
        _ => Fate::Throttled,
    };
    let rps = judged("500/s for 10s", &[], fate).series[ALL].rps.unwrap();
    assert!((249.0..=250.5).contains(&rps), "{rps}");
}

#[test]
fn rps_counts_only_the_hold() {
    let result =
        judged("ramp 0/s to 100/s over 10s, 100/s for 5s", &["rps>=100"], |_, _| Fate::Ok(1));
    assert_eq!((result.series[ALL].rps, result.verdict), (Some(100.0), Verdict::Pass));
}

#[test]
fn any_bad_arrival_fails_unless_a_rule_on_its_metric_allows_it() {
    let cases = [
        (Fate::Failed(Class::Check, MS), "check", "error-rate<1%"),
        (Fate::Throttled, "throttled", "throttle-rate<1% for GET /a"),
        (Fate::Missed { own: false }, "missed", "missed<=1"),
    ];
    for (index, (bad, code, rule)) in cases.into_iter().enumerate() {
        let run = |rules: &[&str]| {
            judged("100/s for 10s", rules, |n, _| if n == 7 { bad } else { Fate::Ok(MS) })
        };
        assert_eq!((run(&[]).verdict, codes(&run(&[]))), (Verdict::Fail, vec![code]));
        assert_eq!(run(&[rule]).verdict, Verdict::Pass);
        assert_eq!(run(&[cases[(index + 1) % 3].2]).verdict, Verdict::Fail);
    }
}

#[test]
fn error_answers_are_timed_apart() {
    let fate = |n, _| if n % 2 == 0 { Fate::Failed(Class::Status, MS) } else { Fate::Ok(100 * MS) };
    let all = &judged("100/s for 2s", &[], fate).series[ALL];
    assert_eq!((all.latency.min_ms, all.error_latency.max_ms), (Some(100.0), Some(1.0)));
}

#[test]
fn a_rule_on_a_request_that_never_ran_fails_and_suggests_the_nearest() {
    let result = judged("100/s for 2s", &["p99<1s for GET /b"], |_, _| Fate::Ok(MS));
    assert_eq!((result.verdict, codes(&result)), (Verdict::Fail, vec!["no-samples"]));
    assert!(result.reasons[0].message.contains("did you mean `GET /a`"));
}

#[test]
fn three_bad_seconds_in_sixty_show_as_a_worst_second_of_100_percent() {
    let fate =
        |_, at| if at >= 57_000 * MS { Fate::Failed(Class::Status, MS) } else { Fate::Ok(MS) };
    let result = judged("20/s for 60s", &["error-rate<10%"], fate);
    assert_eq!(result.rules[0].observed.unwrap().to_string(), "5%");
    assert!(console::test(&result).contains("worst second 100% (at 57 s)"));
}

#[test]
fn the_warm_up_is_left_out() {
    let shape = perfkit_report::profile::Profile::constant("100/s").warmup("1.5s").window("2s");
    let fate = |_, at| if at < 1500 * MS { Fate::Failed(Class::Status, MS) } else { Fate::Ok(MS) };
    let result = verdict_of(entries(&Plan::new(shape.shape().unwrap()), fate));
    assert_eq!((result.verdict, result.series[ALL].scheduled), (Verdict::Pass, 200));
}

#[test]
fn what_the_generator_caused_is_invalid_unless_the_server_misbehaved_too() {
    let late = |service| move |_, _| Fate::Late { lag: 80 * MS, service };
    assert_eq!(judged("100/s for 2s", &["p99<50ms"], late(MS)).verdict, Verdict::Invalid);
    assert_eq!(judged("100/s for 2s", &["p99<50ms"], late(60 * MS)).verdict, Verdict::Fail);
    let missing = |rest| move |n, _| if n < 50 { Fate::Missed { own: true } } else { rest };
    assert_eq!(
        judged("100/s for 2s", &["p99<50ms"], missing(Fate::Ok(MS))).verdict,
        Verdict::Invalid
    );
    assert_eq!(judged("100/s for 2s", &[], missing(Fate::Throttled)).verdict, Verdict::Fail);
}

#[test]
fn p99_needs_a_hundred_samples() {
    let run = |profile| judged(profile, &["p99<1s"], |_, _| Fate::Ok(MS));
    assert_eq!(codes(&run("99/s for 1s")), ["too-few-samples"]);
    assert_eq!(
        (run("99/s for 1s").verdict, run("100/s for 1s").verdict),
        (Verdict::Invalid, Verdict::Pass)
    );
}

#[test]
fn a_journal_that_lacks_its_end_or_a_tick_never_passes() {
    let whole = entries(&plan("100/s for 3s", &[]), |_, _| Fate::Ok(MS));
    for (lacking, code) in [(whole.len() - 1, "incomplete"), (3, "unaccounted")] {
        let mut entries = whole.clone();
        entries.remove(lacking);
        let result = verdict_of(entries);
        assert_eq!((result.verdict, codes(&result)), (Verdict::Invalid, vec![code]));
    }
}

#[test]
fn another_clocks_error_bar_counts_against_the_rule() {
    let run = |uncertainty_ms, early_ms: u64| {
        let mut entries =
            entries(&plan("100/s for 2s", &["p99<12ms for delivery"]), |_, _| Fate::Ok(10 * MS));
        for entry in &mut entries {
            match entry {
                Entry::Tick(tick) => {
                    tick.cells.push(Cell {
                        series: DELIVERY.into(),
                        kind: Kind::Delivery,
                        ..tick.cells[0].clone()
                    });
                }
                Entry::LoadEnd(end) => end.most_negative = Some(early_ms * MS),
                _ => {}
            }
        }
        entries.push(Entry::Clock(ClockReading { offset_ms: 0.0, drift_ms: 0.0, uncertainty_ms }));
        verdict_of(entries)
    };
    assert_eq!(run(1.0, 1).rules[0].observed.unwrap().to_string(), "11 ms");
    assert_eq!((run(1.0, 1).verdict, run(3.0, 0).verdict), (Verdict::Pass, Verdict::Fail));
    assert_eq!((run(1.0, 2).verdict, codes(&run(1.0, 2))), (Verdict::Invalid, vec!["clock"]));
}

#[test]
fn a_long_run_is_digested_into_a_bounded_timeline() {
    let journal = Journal::Memory(entries(&plan("1/s for 2h", &[]), |n, _| {
        Fate::Ok((1 + u64::from(n == 4000)) * MS)
    }));
    let record = Record::read(&journal).unwrap();
    let timeline = &record.loads[0].timelines[ALL];
    assert!(timeline.points.len() <= 1500 && timeline.blocks.len() <= 32);
    assert_eq!(timeline.points.iter().map(|point| point.scheduled).sum::<u64>(), 7200);
    assert_eq!(timeline.blocks.iter().map(|block| block.ok).sum::<u64>(), 7200);
    assert_eq!(timeline.points.iter().filter(|point| point.max_ms == Some(2.0)).count(), 1);
}

/// An earlier perfkit stored this baseline of a server that takes a steady 1.5 s, and read 15/s.
#[test]
fn the_throughput_of_an_earlier_baseline_is_put_on_todays_scale() {
    use perfkit_report::compare::{Tolerance, compare};
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/compared");
    let history =
        perfkit_report::store::History { runs: folder.clone(), baselines: folder, by_path: false };
    let slow = history.snapshots(&["slow"]).unwrap();
    let comparison = compare(&slow, &slow, Tolerance::default()).unwrap();
    let rps = crate::comparing::figure(&comparison, "rps").before.quantity.value;
    assert!((19.5..=20.0).contains(&rps), "{rps}");
}

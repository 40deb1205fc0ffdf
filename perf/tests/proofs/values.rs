//! What should move a value does, and what should not does not.

use perfkit::report::judge::TestResult;

use crate::brief::{self, INVOCATION, PATCH};

fn median_ms(result: &TestResult) -> f64 {
    result.series["delivery"].latency.p50_ms.unwrap()
}

#[test]
fn slow_raises_the_invocation_value_by_its_delay() {
    let result = brief::green(INVOCATION, &[("PERF_FAULT", "slow:2s")]);
    let (median, margin) = (median_ms(&result), result.clock.unwrap().uncertainty_ms);
    assert!((2_000.0 - margin..4_000.0).contains(&median), "{median}");
}

#[test]
fn slow_raises_the_patch_value_by_its_delay() {
    let median = median_ms(&brief::green(PATCH, &[("PERF_FAULT", "slow:2s")]));
    assert!((2_250.0..4_250.0).contains(&median), "{median}");
}

#[test]
fn skew_shows_in_the_offset_and_not_in_the_value() {
    for (fault, database, offset_ms) in
        [("skew:1h", "sqlite", 3.6e6), ("skew:-1h", "postgres", -3.6e6)]
    {
        let result =
            brief::green(INVOCATION, &[("PERF_FAULT", fault), ("PERF_DATABASE", database)]);
        let clock = result.clock.unwrap();
        assert!((clock.offset_ms - offset_ms).abs() <= clock.uncertainty_ms, "{clock:?}");
        // The transaction begins after the scheduled send, so only the error bar can put it before.
        let from_due = result.series["delivery-from-due"].latency.max_ms.unwrap();
        let longest = result.series["delivery"].latency.max_ms.unwrap();
        assert!(0.0 < longest && longest <= from_due + 2.0 * clock.uncertainty_ms, "{longest}");
    }
}

#[test]
fn a_long_window_coalesces_patches_and_every_version_is_still_a_sample() {
    let result =
        brief::green(PATCH, &[("BRIEF_SETTINGS", "sync.run_patch_coalesce_interval=1.2s")]);
    let latency = &result.series["delivery"].latency;
    assert_eq!(latency.samples, 288);
    // The warm-up's patch opens each run's window. The measured two come 0.5 s and 1 s into it, so
    // they wait 0.7 s and 0.2 s, where windows of their own would have made both wait 1.2 s.
    assert!(latency.max_ms.unwrap() >= 700.0, "{latency:?}");
    assert!((200.0..1_200.0).contains(&median_ms(&result)), "{latency:?}");
    assert!(
        result.notes.iter().any(|note| note.contains("coalescing window of 1.2")),
        "{:?}",
        result.notes
    );
}

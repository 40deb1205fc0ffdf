//! The stated error rates, on fewer trials than the `error_rates` example runs.

#[path = "../../examples/error_rates/servers.rs"]
mod servers;
#[path = "../../examples/error_rates/trials.rs"]
mod trials;

use fastrand::Rng;
use perfkit_report::record::Percentile;
use servers::{Memory, STEADY, Server};

#[test]
fn unchanged_code_with_ten_request_names_is_green_on_a_busy_host() {
    let busy =
        Server { request_names: 10, hiccups: 1.0, median_ms: 5.0, rule: Some("p99<1s"), ..STEADY };
    let [regressed, _, green] = trials::comparisons([busy; 2], [3, 1], 20, &mut Rng::with_seed(1));
    assert!(regressed <= 1 && green >= 18, "{regressed} regressed and {green} were green");
}

#[test]
fn three_percent_of_requests_five_times_slower_regress_without_a_rule() {
    let sides = [STEADY, Server { slow: (0.03, 5.0), ..STEADY }];
    let [regressed, _, green] = trials::comparisons(sides, [1, 1], 20, &mut Rng::with_seed(1));
    assert!(regressed >= 18 && green == 0, "{regressed} regressed and {green} were green");
}

#[test]
fn intervals_cover_the_truth_through_drift_and_pauses() {
    let minute =
        Server { rate: 50, seconds: 60, between_runs: 0.0, rule: Some("p99<1s"), ..STEADY };
    let drifting = Server { sway: 0.1, correlation: 0.9, ..minute };
    for server in [drifting, Server { pause: Some((10.0, 0.5)), ..minute }] {
        let [covered, open] =
            trials::intervals(server, Percentile::P99, 40, &mut Rng::with_seed(1));
        assert!(covered >= 36 && open <= 4, "{covered} covered, and {open} had no upper end");
    }
}

#[test]
fn latency_that_drifts_is_seldom_taken_for_growth() {
    let random = &mut Rng::with_seed(1);
    let server = Server { rate: 20, seconds: 60, sway: 0.15, correlation: 0.8, ..STEADY };
    assert!(trials::flags("latency-growth", 60, || server.run(random)) <= 3);
}

#[test]
fn memory_is_judged_by_its_troughs() {
    let random = &mut Rng::with_seed(1);
    let mut flagged = |memory: Memory| trials::flags("memory-growth", 20, || memory.run(random));
    assert!(flagged(Memory::Sawtooth { period: (100.0, 400.0), leak: 0.0 }) <= 1);
    assert!(flagged(Memory::Cache) <= 1);
    assert!(flagged(Memory::Sawtooth { period: (5.0, 30.0), leak: 20.0 }) >= 18);
    assert!(flagged(Memory::Doubling) >= 18);
}

#[test]
fn two_percent_of_requests_three_times_slower_is_not_green_nine_times_in_ten() {
    let sides = [STEADY, Server { slow: (0.02, 3.0), ..STEADY }];
    let [_, _, green] = trials::comparisons(sides, [1, 1], 40, &mut Rng::with_seed(1));
    assert!(green <= 4, "{green} of 40 were green");
}

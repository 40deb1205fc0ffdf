use std::time::Duration;

use perfkit_report::judge::Verdict;
use perfkit_report::record::{Class, Plan};
use perfkit_report::rule::{Abort, Watch};
use proptest::prelude::*;

use crate::records::*;

fn stops_at(plan: &Plan, fate: impl FnMut(u64, u64) -> Fate) -> Option<u64> {
    let mut watch = Watch::new(plan)?;
    ticks(plan, fate).iter().find_map(|tick| watch.see(tick)).map(|tripped| tripped.at.as_secs())
}

fn slow_until(count: u64) -> impl Fn(u64, u64) -> Fate {
    move |n, _| Fate::Ok(if n < count { 500 * MS } else { MS })
}

#[test]
fn certain_stops_only_once_the_rule_is_out_of_reach() {
    let plan = plan("100/s for 100s", &["p95<100ms"]);
    assert_eq!(stops_at(&plan, slow_until(500)), None);
    assert_eq!(stops_at(&plan, slow_until(501)), Some(6));
}

#[test]
fn eager_stops_at_the_first_breach_in_the_hold_and_never_does_not() {
    let mut plan = plan("ramp 0/s to 100/s over 10s, 100/s for 100s", &["p95<100ms"]);
    plan.abort = Abort::Eager;
    assert_eq!(stops_at(&plan, slow_until(100)), Some(11));
    plan.abort_delay = Duration::from_secs(15);
    assert_eq!(stops_at(&plan, slow_until(100)), Some(16));
    plan.abort = Abort::Never;
    assert_eq!(stops_at(&plan, slow_until(u64::MAX)), None);
}

#[test]
fn a_pause_across_the_end_of_a_second_does_not_put_a_rate_out_of_reach() {
    let paused =
        |_, at: u64| Fate::Ok(if (1900 * MS..2000 * MS).contains(&at) { 100 * MS } else { MS });
    assert_eq!(stops_at(&plan("100/s for 10s", &["rps>=99.5"]), paused), None);
}

#[test]
fn a_steady_latency_does_not_trip_an_eager_rule_on_throughput() {
    let plan = Plan { abort: Abort::Eager, ..plan("500/s for 10s", &["rps>=490"]) };
    assert_eq!(stops_at(&plan, |_, _| Fate::Ok(400 * MS)), None);
    assert_eq!(stops_at(&plan, |n, at| Fate::Ok(n * 4 * MS + 400 * MS - at)), Some(1));
}

#[test]
fn only_the_users_rules_stop_a_run() {
    let failing = |_, _| Fate::Failed(Class::Status, MS);
    assert_eq!(stops_at(&plan("100/s for 10s", &["throttle-rate<1%"]), failing), None);
    assert_eq!(stops_at(&plan("100/s for 10s", &["error-rate<15%"]), failing), Some(2));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn certain_never_stops_a_run_that_would_have_passed(
        rule in "(p50|p95|p99|mean|max|min)[<>](2|50|400)ms|error-rate[<>](1|10|40)%|rps[<>](20|40)|count[<>](200|400)",
        bad in 0..500u64,
        fails: bool,
    ) {
        let plan = plan("50/s for 10s", &[&rule]);
        let fate = |n, at| if fails && n < bad { Fate::Failed(Class::Timeout, 1000 * MS) } else { slow_until(bad)(n, at) };
        if stops_at(&plan, fate).is_some() {
            prop_assert_ne!(verdict_of(entries(&plan, fate)).rules[0].verdict, Verdict::Pass);
        }
    }
}

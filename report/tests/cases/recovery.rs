//! The capacity search, against servers that an overload leaves slow.

use std::cell::Cell;
use std::time::Duration;

use perfkit_report::analysis::{Purpose, Search};
use perfkit_report::judge::{TestResult, Verdict};
use perfkit_report::record::Class;
use perfkit_report::units::Rate;

use crate::records::*;
use crate::search::searched_in_time;

/// Searches a server that takes 200/s, but for `penalty` seconds after it has queued for 300 ms is
/// as `slowed` says: it takes that many a second or, with 0, fails every request.
fn overloaded(penalty: u64, slowed: u64, renews: bool) -> TestResult {
    overloaded_from(Search::default(), penalty, slowed, renews)
}

fn from_400() -> Search {
    Search { start: Rate::new(400.0).unwrap(), ..Search::default() }
}

fn overloaded_from(search: Search, penalty: u64, slowed: u64, renews: bool) -> TestResult {
    let slow_until = &Cell::new(0);
    let server = |_, start: Duration| {
        let (start, mut free) = (start.as_nanos() as u64, 0);
        move |_, at| {
            let is_slow = start + at < slow_until.get();
            if is_slow && slowed == 0 {
                return Fate::Failed(Class::Status, MS);
            }
            free = free.max(at) + 1000 * MS / if is_slow { slowed } else { 200 };
            if free - at > 300 * MS && (renews || !is_slow) {
                slow_until.set(start + at + penalty * 1000 * MS);
            }
            Fate::Ok(free - at)
        }
    };
    searched_in_time(search, &["p99<150ms"], server).0
}

#[test]
fn the_search_waits_for_the_server_to_recover_and_says_how_long_that_took() {
    for (slowed, renews) in [(50, false), (50, true), (0, false)] {
        let result = overloaded(60, slowed, renews);
        let knee = result.analysis.knee.unwrap();
        assert_eq!(result.verdict, Verdict::Pass, "{}", knee.summary);
        assert!((190.0..=210.0).contains(&knee.rate.unwrap()), "{}", knee.summary);
        assert!((50.0..240.0).contains(&knee.recovery_s.unwrap()), "{}", knee.summary);
        assert!(knee.summary.contains("to recover"), "{}", knee.summary);
    }
}

#[test]
fn a_server_that_recovers_at_once_is_checked_once_after_each_failure() {
    let analysis = overloaded(0, 200, false).analysis;
    for pair in analysis.stages.windows(2) {
        assert_eq!(pair[0].verdict != Verdict::Pass, pair[1].purpose == Some(Purpose::Recover));
    }
    assert_eq!(analysis.knee.unwrap().recovery_s, None);
}

#[test]
fn a_server_that_never_recovers_has_no_knee() {
    let result = overloaded(100_000, 50, false);
    assert_eq!((result.verdict, codes(&result)), (Verdict::Fail, vec!["no-knee"]));
    assert!(result.reasons[0].message.contains("had not recovered"), "{:?}", result.reasons);
}

#[test]
fn a_search_that_starts_with_an_overload_waits_for_the_earlier_speed() {
    for renews in [false, true] {
        let knee = overloaded_from(from_400(), 60, 50, renews).analysis.knee.unwrap();
        assert!((190.0..=210.0).contains(&knee.rate.unwrap()), "{}", knee.summary);
        assert!(knee.recovery_s.is_some() && !knee.may_be_low, "{}", knee.summary);
    }
}

#[test]
fn a_knee_may_be_low_if_the_server_was_never_seen_to_recover_from_the_first_probe() {
    for (penalty, slowed) in [(100_000, 50), (60, 150)] {
        let knee = overloaded_from(from_400(), penalty, slowed, false).analysis.knee.unwrap();
        assert!(knee.may_be_low && knee.summary.contains("may be low"), "{}", knee.summary);
    }
    assert!(!overloaded(60, 50, false).analysis.knee.unwrap().may_be_low);
}

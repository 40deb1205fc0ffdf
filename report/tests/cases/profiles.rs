use std::time::Duration;

use perfkit_report::profile::{Due, Profile, Schedule, Shape, Share};
use proptest::prelude::*;

fn shape(text: &str) -> Shape {
    text.parse::<Profile>().unwrap().shape().unwrap()
}

fn arrivals(shape: &Shape, seed: u64, parts: u64) -> Vec<Due> {
    let part = |index| Schedule::new(shape, seed, Share::WHOLE.split(index, parts));
    let mut all: Vec<_> = (0..parts).flat_map(part).collect();
    all.sort_by_key(|due| due.number);
    all
}

#[test]
fn a_ramp_from_1_to_25_over_10_s_has_130_arrivals_however_it_is_split() {
    let ramp = shape("ramp 1/s to 25/s over 10s");
    let whole = arrivals(&ramp, 0, 1);
    assert_eq!(whole.len(), 130);
    assert_eq!(arrivals(&ramp, 0, 7), whole);
    assert_eq!(arrivals(&ramp, 0, 4), whole);
    // 1·5 + 2.4·5²/2 = 35
    assert_eq!(whole[35].at, 5_000_000_000);
}

#[test]
fn each_kind_of_profile_has_the_count_that_arithmetic_gives() {
    let cases = [
        ("constant 5/s for 60s", 300),
        ("6/min for 30 s", 3),
        ("1/h for 7d", 168),
        ("1000000/s for 7d", 604_800_000_000),
        ("steps from 10/s by 10/s every 2s count 3", 120),
        ("spike 10/s to 100/s at 5s for 2s", 300),
        ("poisson 200/s for 3s", 600),
        ("ramp 0/s to 10/s over 2s, then pause 1s; 1/3s for 1s then 2/3s for 1s", 11),
    ];
    for (text, count) in cases {
        assert_eq!(shape(text).planned(), Some(count), "{text}");
    }
}

#[test]
fn a_week_at_an_awkward_rate_does_not_drift() {
    let week = shape("7/3s for 7d");
    let last = week.planned().unwrap() - 1;
    let due = Schedule::new(&week, 0, Share { index: last, of: last + 1 }).next().unwrap();
    assert!(due.at.abs_diff((u128::from(last) * 3_000_000_000 / 7) as u64) <= 1);
}

#[test]
fn the_arrival_on_a_boundary_belongs_to_the_later_phase() {
    let shape = Profile::constant("10/s").warmup("1s").window("2s").shape().unwrap();
    let all = arrivals(&shape, 0, 1);
    assert_eq!((all.len(), shape.planned()), (30, Some(20)));
    assert_eq!((all[9].segment, all[10].segment, all[10].at), (0, 1, 1_000_000_000));
}

#[test]
fn poisson_gaps_are_exponential_and_follow_the_seed() {
    let poisson = shape("poisson 1000/s for 20s");
    let all = arrivals(&poisson, 3, 1);
    assert_eq!(arrivals(&poisson, 3, 3), all);
    assert_ne!(arrivals(&poisson, 4, 1), all);
    let long = all.windows(2).filter(|pair| pair[1].at - pair[0].at > 1_000_000).count();
    assert!((long as f64 / 20_000.0 - (-1f64).exp()).abs() < 0.01, "{long}");
}

#[test]
fn users_join_and_leave_along_the_ramps() {
    let shape = shape("ramp 0 to 10 users over 10s, users 10 for 5s, ramp 10 to 0 users over 10s");
    let active = |user, second| shape.user_active_from(user, Duration::from_secs(second));
    assert_eq!(active(4, 0), Some(Duration::from_secs(4)));
    assert_eq!(active(4, 20), Some(Duration::from_secs(20)));
    assert_eq!(active(4, 21), None);
}

#[test]
fn profiles_that_cannot_work_are_refused_with_the_reason() {
    let cases = [
        ("constant 0/s", "sends nothing"),
        ("1/s for 8d", "7 days"),
        ("users 5 for 1s, 5/s for 1s", "not both"),
        ("rampp 1/s to 2/s over 1s", "did you mean `ramp`"),
        ("ramp 1/s 2/s", "ramp 10/s to 500/s over 1m"),
        ("5/s for 10", "needs a unit"),
    ];
    for (text, why) in cases {
        let error = text.parse::<Profile>().and_then(|p| p.shape()).unwrap_err().to_string();
        assert!(error.contains(why), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn each_arrival_is_due_where_the_cumulative_count_reaches_its_number(
        parts in prop::collection::vec((0..300u32, 1..300u32, 1..3000u64), 1..6),
        threads in 1..8u64,
    ) {
        let rate = |tenths: u32| f64::from(tenths) / 10.0;
        let ramps = parts.iter().map(|&(a, b, ms)| Profile::ramp(rate(a), rate(b), Duration::from_millis(ms)));
        let shape = ramps.reduce(Profile::then).unwrap().shape().unwrap();
        let count_at = |nanos: u64| shape.segments.iter().map(|segment| {
            let (from, to) = segment.level.ends();
            let length = segment.length.as_secs_f64();
            let time = (nanos as f64 / 1e9 - segment.start.as_secs_f64()).clamp(0.0, length);
            from * time + (to - from) / length * time * time / 2.0
        }).sum::<f64>();
        let all = arrivals(&shape, 0, threads);
        prop_assert_eq!(Some(all.len() as u64), shape.planned());
        prop_assert_eq!(all.len() as f64, (count_at(u64::MAX) - 1e-9).ceil());
        for (number, due) in all.iter().enumerate() {
            prop_assert!((count_at(due.at) - number as f64).abs() < 1e-6);
            prop_assert_eq!(shape.segment_at(Duration::from_nanos(due.at)), Some(due.segment.into()));
        }
    }

    #[test]
    fn no_text_panics(text in "(ramp|steps|users|spike|to|for|over|by|then|[0-9.]{1,22}(/s|s|d|/h)?|\\PC| )*") {
        let _ = text.parse::<Profile>().and_then(|profile| profile.shape());
    }
}

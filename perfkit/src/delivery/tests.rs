use proptest::prelude::*;

use super::ledger::{Ledger, Reply, Seen, Sent, Series};
use crate::recorder::Outcome;

const MS: u64 = 1_000_000;
const EACH: u16 = 0;
const LAST: u16 = 1;

fn ledger(recipients: u32) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.series = Series { each: EACH, last: LAST, from_due: 2, before_stamp: 3 };
    ledger.timeout = 1000 * MS;
    (0..recipients).for_each(|n| assert_eq!(ledger.add_recipient(format!("subscriber {n}")), n));
    ledger
}

fn publish(ledger: &mut Ledger, id: &str, recipients: u32, sent: Sent) {
    ledger.publish(id.as_bytes(), (0..recipients).collect(), Sent { measured: true, ..sent });
}

fn receive(ledger: &mut Ledger, id: &str, recipient: u32, at: u64) {
    ledger.receive(id.as_bytes(), Seen { recipient, at, ..Seen::default() });
}

fn latencies(ledger: &Ledger, series: u16) -> Vec<u64> {
    let ok = ledger.samples.iter().filter(|s| s.series == series && s.outcome == Outcome::Ok);
    ok.map(|sample| sample.latency).collect()
}

/// Lost, duplicate, out of order and unexpected, once all that is left is given up.
fn findings(ledger: &mut Ledger) -> [u64; 4] {
    ledger.expire(60_000 * MS, true);
    ["lost", "duplicate", "out-of-order", "unexpected"]
        .map(|code| ledger.found.get(code).map_or(0, |f| f.count))
}

#[test]
fn a_push_may_come_before_the_reply_even_if_only_the_reply_names_it() {
    let mut ledger = ledger(1);
    publish(&mut ledger, "a", 1, Sent::default());
    receive(&mut ledger, "a", 0, 20 * MS);
    receive(&mut ledger, "b", 0, 20 * MS);
    publish(&mut ledger, "b", 1, Sent::default());
    [b"a", b"b"].iter().for_each(|id| ledger.reply(*id, Reply::Accepted));
    assert!(!ledger.is_waiting());
    assert_eq!((latencies(&ledger, EACH), findings(&mut ledger)), (vec![20 * MS; 2], [0; 4]));
}

fn fan_out(dropped: Option<(u64, u32)>) -> Ledger {
    let mut ledger = ledger(50);
    for message in 0..100 {
        let (id, due) = (format!("m{message}"), message * 10 * MS);
        publish(&mut ledger, &id, 50, Sent { due, ..Sent::default() });
        ledger.reply(id.as_bytes(), Reply::Accepted);
        for who in (0..50).filter(|who| Some((message, *who)) != dropped) {
            receive(&mut ledger, &id, who, due + if who == 7 { 200 * MS } else { MS });
        }
    }
    ledger
}

#[test]
fn one_late_subscriber_sets_the_time_to_the_last() {
    let mut ledger = fan_out(None);
    assert_eq!(
        (latencies(&ledger, EACH).len(), latencies(&ledger, LAST)),
        (5000, vec![200 * MS; 100])
    );
    assert_eq!(findings(&mut ledger), [0; 4]);
}

#[test]
fn one_dropped_frame_is_lost_naming_message_and_subscriber() {
    let mut ledger = fan_out(Some((42, 13)));
    ledger.expire(1419 * MS, false);
    assert!(ledger.is_waiting());
    ledger.expire(1420 * MS, false);
    assert!(!ledger.is_waiting());
    assert_eq!(ledger.found["lost"].described, ["m42 never reached subscriber 13"]);
}

#[test]
fn order_is_judged_by_sequence_number_or_within_one_socket() {
    let swapped = |orders: [Option<(u32, u64)>; 2], sequences: [Option<u64>; 2]| {
        let mut ledger = ledger(1);
        ["a", "b"]
            .into_iter()
            .zip(orders)
            .for_each(|(id, order)| publish(&mut ledger, id, 1, Sent { order, ..Sent::default() }));
        ledger.receive(b"b", Seen { sequence: sequences[1], ..Seen::default() });
        ledger.receive(b"a", Seen { sequence: sequences[0], ..Seen::default() });
        findings(&mut ledger)[2]
    };
    assert_eq!(swapped([None; 2], [None; 2]), 0);
    assert_eq!(swapped([Some((0, 1)), Some((1, 2))], [None; 2]), 0);
    assert_eq!(swapped([Some((0, 1)), Some((0, 2))], [None; 2]), 1);
    assert_eq!(swapped([None; 2], [Some(1), Some(2)]), 1);
    assert_eq!(swapped([None; 2], [Some(2), Some(1)]), 0);
}

#[test]
fn strangers_and_unknown_ids_are_unexpected() {
    let mut ledger = ledger(3);
    publish(&mut ledger, "a", 2, Sent { except: Some(0), ..Sent::default() });
    [("a", 0), ("a", 2), ("a", 1), ("nobody's", 1)]
        .into_iter()
        .for_each(|(id, who)| receive(&mut ledger, id, who, MS));
    assert_eq!(findings(&mut ledger), [0, 0, 0, 3]);
}

#[test]
fn a_late_copy_is_known_for_what_it_is() {
    let mut ledger = ledger(2);
    for (id, reply) in
        [("done", Reply::Accepted), ("slow", Reply::Accepted), ("doubtful", Reply::Unknown)]
    {
        publish(&mut ledger, id, 1, Sent::default());
        ledger.reply(id.as_bytes(), reply);
    }
    receive(&mut ledger, "done", 0, MS);
    receive(&mut ledger, "done", 1, MS);
    receive(&mut ledger, "slow", 0, 1001 * MS);
    ledger.expire(1100 * MS, false);
    (0..2).for_each(|_| receive(&mut ledger, "doubtful", 0, 1500 * MS));
    assert_eq!(
        (latencies(&ledger, EACH), findings(&mut ledger)),
        (vec![MS, 1500 * MS], [1, 1, 0, 1])
    );
}

#[test]
fn another_clocks_stamp_splits_the_delivery_and_may_lie_in_the_future() {
    let mut ledger = ledger(2);
    publish(&mut ledger, "a", 2, Sent::default());
    ledger.receive(
        b"a",
        Seen { recipient: 0, at: 9 * MS, stamped: Some(7 * MS as i64), sequence: None },
    );
    ledger.receive(
        b"a",
        Seen { recipient: 1, at: 4 * MS, stamped: Some(7 * MS as i64), sequence: None },
    );
    assert_eq!((latencies(&ledger, EACH), latencies(&ledger, 3)[0]), (vec![2 * MS, 0], 7 * MS));
    assert_eq!(ledger.most_negative, Some(3 * MS));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn findings_match_the_copies_that_were_sent_in_any_order(
        messages in prop::collection::vec((0..3usize, prop::array::uniform4(0..3u64)), 1..12),
        seed: u64,
    ) {
        let (mut ledger, mut events, mut expected) = (ledger(4), Vec::new(), [0; 4]);
        let replies = [Reply::Accepted, Reply::Unknown, Reply::Refused];
        for (number, (reply, copies)) in messages.iter().enumerate() {
            publish(&mut ledger, &number.to_string(), 4, Sent::default());
            events.push((number, Err(replies[*reply])));
            for (who, copies) in (0..).zip(copies) {
                // Whether a second copy of a refused message is a duplicate depends on when it comes.
                let copies = if *reply == 2 { *copies.min(&1) } else { *copies };
                events.extend((0..copies).map(|_| (number, Ok(who))));
                expected[0] += u64::from(*reply == 0 && copies == 0);
                expected[1] += copies.saturating_sub(1);
                expected[3] += if *reply == 2 { copies } else { 0 };
            }
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut events);
        for (number, event) in events {
            match event {
                Ok(who) => receive(&mut ledger, &number.to_string(), who, MS),
                Err(reply) => ledger.reply(number.to_string().as_bytes(), reply),
            }
        }
        prop_assert_eq!(findings(&mut ledger), expected);
    }
}

//! A tracker is green only for what it has checked.

use perfkit::prelude::*;
use perfkit::{Arrival, Audience, Receipt, Recipient, Tracker};

use crate::feed::{Feed, Manner, publishing};
use crate::rig::{Ran, run, serve, sleep_ms};

fn ten_arrivals() -> Profile {
    Profile::constant("50/s").window("200ms")
}

fn tracker_of(name: &str) -> (Tracker, Recipient, Audience) {
    let tracker = Tracker::new();
    let recipient = tracker.recipient(name);
    let audience = tracker.audience([&recipient]);
    (tracker, recipient, audience)
}

fn deliver(arrival: &Arrival, audience: &Audience, recipient: &Recipient) {
    audience.expect(arrival, arrival.id()).accepted();
    recipient.receive(arrival.id(), Receipt::now());
}

impl Ran {
    /// The verdict on order, or `None` where the report says that it was not checked.
    fn order(&self) -> Option<Verdict> {
        let gate = self.result.gates.iter().find(|gate| gate.code == "out-of-order");
        let says_so =
            self.result.notes.iter().any(|note| note.contains("`out-of-order` was not checked"));
        assert_eq!(says_so, gate.is_none(), "{:#?}", self.result);
        gate.map(|gate| gate.verdict)
    }
}

#[test]
fn publications_that_are_never_accepted_are_not_green() {
    let ran = run(async |t| {
        let (tracker, reader, audience) = tracker_of("the reader");
        let publish = async move |user: &mut User| {
            let _unanswered = audience.expect(user.arrival(), user.arrival().id());
            reader.receive(user.arrival().id(), Receipt::now());
            Ok(())
        };
        t.load(ten_arrivals()).track(&tracker).run(publish).await
    });
    assert_eq!((ran.result.verdict, ran.codes()), (Verdict::Invalid, vec!["no-deliveries"]));
    assert!(ran.message("no-deliveries").contains("`.accepted()`"));
}

#[test]
fn an_audience_with_another_trackers_recipient_is_not_green() {
    let ran = run(async |t| {
        let ((tracker, own, _), (_, foreign, _)) = (tracker_of("ours"), tracker_of("theirs"));
        let audience = tracker.audience([&own, &foreign]);
        let publish = async move |user: &mut User| {
            deliver(user.arrival(), &audience, &own);
            Ok(())
        };
        t.load(ten_arrivals()).track(&tracker).run(publish).await
    });
    assert!(ran.message("no-deliveries").contains("belongs to another tracker"));
}

/// Tracks two trackers, the first of them twice. `second` is what the step does with the second.
fn two_trackers(second: fn(&Arrival, &Audience, &Recipient)) -> Ran {
    run(async move |t| {
        let (one, two) = (tracker_of("the first"), tracker_of("the second"));
        let load = t.load(ten_arrivals()).timeout("1s").track(&one.0).track(&two.0).track(&one.0);
        let publish = async move |user: &mut User| {
            deliver(user.arrival(), &one.2, &one.1);
            second(user.arrival(), &two.2, &two.1);
            Ok(())
        };
        load.run(publish).await
    })
}

#[test]
fn each_of_two_trackers_is_judged() {
    let ran = two_trackers(deliver);
    ran.assert_passed();
    assert_eq!((ran.outcomes("delivery"), ran.order()), ([20, 0, 0, 0], None));
    let ran =
        two_trackers(|arrival, audience, _| audience.expect(arrival, arrival.id()).accepted());
    assert!(ran.message("lost").contains("never reached the second"));
    let ran = two_trackers(|_, _, _| {});
    assert_eq!((ran.codes(), ran.outcomes("delivery")), (vec!["no-deliveries"], [10, 0, 0, 0]));
    assert!(ran.message("no-deliveries").starts_with("the tracker of the second expected no"));
}

#[test]
fn a_tracker_beside_a_fanout_is_refused_before_any_load() {
    let server = serve(Feed::new(Manner::Prompt).app());
    let ran = run(async move |t| {
        let fanout = publishing(&server, Subscription::new(server.ws("/ws"), 2));
        t.load(ten_arrivals()).track(&tracker_of("the auditor").0).run(fanout).await
    });
    assert_eq!((ran.codes(), ran.outcomes("all")), (vec!["refused"], [0; 4]));
    assert!(ran.message("refused").contains("leave `track` out"));
}

/// Each step publishes two messages, as these publishers, and receives them in this order.
fn ordered(publishers: [u32; 2], received: [u64; 2]) -> Ran {
    run(async move |t| {
        let (tracker, reader, audience) = tracker_of("the reader");
        let publish = async move |user: &mut User| {
            let arrival = user.arrival();
            let id = |part| format!("{}/{part}", arrival.id());
            for (part, publisher) in (0..).zip(publishers) {
                let position = arrival.number() * 2 + part;
                audience.expect_in_order(arrival, id(part), publisher, position).accepted();
            }
            received.into_iter().for_each(|part| reader.receive(id(part), Receipt::now()));
            sleep_ms(1).await;
            Ok(())
        };
        t.load(Profile::users(1).iterations(5)).track(&tracker).run(publish).await
    })
}

#[test]
fn a_publisher_can_state_its_order() {
    assert_eq!(ordered([7, 7], [0, 1]).order(), Some(Verdict::Pass));
    assert_eq!(ordered([7, 7], [1, 0]).order(), Some(Verdict::Fail));
    assert_eq!(ordered([7, 8], [1, 0]).order(), Some(Verdict::Pass));
}

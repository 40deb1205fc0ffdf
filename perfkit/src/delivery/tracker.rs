//! The tracker, as publishers and receivers on any thread see it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::ledger::{Ledger, Reply, Seen, Sent, Series};
use crate::load::Shared;
use crate::recorder::{Sample, since};
use crate::report::record::{Blame, DELIVERY, DELIVERY_BEFORE_STAMP, DELIVERY_LAST, Kind};
use crate::report::units::{nanos, show_count};
use crate::{Arrival, Failure, Result, lock, refuse};

const OTHER_FRAMES: &str = "other-frames";
/// The series that a tracker records for deliveries timed from their due time.
pub(crate) const SERIES: [&str; 3] = [DELIVERY, DELIVERY_LAST, OTHER_FRAMES];
/// Looking for overdue deliveries takes time in proportion to those that are owed.
const EXPIRE_EVERY: u64 = 200_000_000;
const GATES: [(&str, &str); 4] = [
    ("lost", "every expected delivery arrives"),
    ("duplicate", "nothing arrives twice"),
    ("out-of-order", "deliveries keep the order that exists"),
    ("unexpected", "nothing arrives that was not expected"),
];

/// Matches what one load publishes with what its recipients receive.
///
/// [`Fanout`](crate::Fanout) does this for you. For a protocol of your own, give a tracker to
/// [`Load::track`](crate::Load::track), publish in the step, and receive in your own tasks. It
/// records the series `delivery` and `delivery-last`, and the findings `lost`, `duplicate`,
/// `out-of-order` and `unexpected`. What is received before or after the load is passed over.
///
/// ```no_run
/// # use perfkit::{Receipt, Tracker, prelude::*};
/// # async fn test(t: &Test) -> Result<()> {
/// let tracker = Tracker::new();
/// let reader = tracker.recipient("the reader");
/// let audience = tracker.audience([&reader]);
/// // In the task that reads: reader.receive(id, Receipt::now());
/// t.load(Profile::constant("100/s"))
///     .track(&tracker)
///     .require("p99<50ms for delivery")
///     .run(async move |user: &mut User| {
///         let id = user.arrival().id();
///         let publication = audience.expect(user.arrival(), &id);
///         // Send `id` here.
///         publication.accepted();
///         Ok(())
///     })
///     .await
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Tracker(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    ledger: Ledger,
    /// The load, while it runs.
    load: Option<Arc<Shared>>,
    used: bool,
    expired_at: u64,
    other_frames: u64,
    busiest: f64,
}

/// What a load's end record takes from its tracker.
#[derive(Clone, Copy)]
pub(crate) struct Tracked {
    pub busiest: f64,
    pub most_negative: Option<u64>,
}

/// When something was received. Take the time first, before decoding or checking it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Receipt {
    at: Instant,
    stamped: Option<Instant>,
    sequence: Option<u64>,
}

impl Receipt {
    /// Received now.
    pub fn now() -> Self {
        Self::at(Instant::now())
    }

    /// Received at this moment.
    pub fn at(at: Instant) -> Self {
        Self { at, stamped: None, sequence: None }
    }

    /// Times the delivery from another [`Clock`](crate::Clock)'s stamp, and not from its due time.
    /// The time from the due time is then the series `delivery-from-due`, and the part of it
    /// before the stamp is `delivery-before-stamp`.
    pub fn stamped(self, stamped: Instant) -> Self {
        Self { stamped: Some(stamped), ..self }
    }

    /// The server's sequence number, which must not fall from one of a recipient's receipts to the next.
    pub fn sequence(self, sequence: u64) -> Self {
        Self { sequence: Some(sequence), ..self }
    }
}

/// One who receives.
#[derive(Clone)]
pub struct Recipient {
    tracker: Tracker,
    number: u32,
}

/// Those who must each receive a publication.
#[derive(Clone)]
pub struct Audience {
    tracker: Tracker,
    members: Arc<[u32]>,
}

/// Something that is being published. Say what the publisher heard; if it is dropped first, as by
/// a timeout, it may arrive, at most once.
#[must_use = "say whether it was accepted or refused"]
pub struct Publication {
    tracker: Tracker,
    id: Box<[u8]>,
    reply: Reply,
}

impl Tracker {
    /// A tracker for one load.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a recipient, whom findings call by this name.
    pub fn recipient(&self, name: impl Into<String>) -> Recipient {
        Recipient { tracker: self.clone(), number: lock(&self.0).ledger.add_recipient(name.into()) }
    }

    /// These recipients of this tracker, as one audience.
    pub fn audience<'a>(&self, recipients: impl IntoIterator<Item = &'a Recipient>) -> Audience {
        let ours =
            recipients.into_iter().filter(|recipient| Arc::ptr_eq(&recipient.tracker.0, &self.0));
        let members: std::collections::BTreeSet<_> =
            ours.map(|recipient| recipient.number).collect();
        Audience { tracker: self.clone(), members: members.into_iter().collect() }
    }

    pub(crate) fn begin(&self, load: &Arc<Shared>) -> Result<()> {
        let mut state = lock(&self.0);
        if std::mem::replace(&mut state.used, true) {
            refuse!("a tracker follows one load; make a new one for the next");
        }
        let [each, last, from_due, before_stamp] =
            [DELIVERY, DELIVERY_LAST, "delivery-from-due", DELIVERY_BEFORE_STAMP]
                .map(|name| load.names.id(name, Kind::Delivery));
        state.ledger.series = Series { each, last, from_due, before_stamp };
        state.ledger.timeout = nanos(load.plan.timeout);
        state.load = Some(load.clone());
        GATES.iter().for_each(|(code, holds)| load.test.gate(code, holds));
        Ok(())
    }

    /// The load, while it runs.
    pub(crate) fn load(&self) -> Option<Arc<Shared>> {
        lock(&self.0).load.clone()
    }

    pub(crate) fn is_over(&self) -> bool {
        let state = lock(&self.0);
        state.used && state.load.is_none()
    }

    /// Takes the share of a core that a thread which receives has used.
    pub(crate) fn busy(&self, share: f64) {
        let mut state = lock(&self.0);
        state.busiest = state.busiest.max(share);
    }

    pub(crate) fn is_waiting(&self) -> bool {
        lock(&self.0).ledger.is_waiting()
    }

    /// Gives up what is overdue, and hands samples and findings to the recorder.
    pub(crate) fn settle(&self, now: u64) {
        let mut state = lock(&self.0);
        let Some(load) = state.load.clone() else { return };
        if now >= state.expired_at + EXPIRE_EVERY {
            state.expired_at = now;
            state.ledger.expire(now, false);
        }
        let room = Vec::with_capacity(state.ledger.samples.len());
        let mut samples = std::mem::replace(&mut state.ledger.samples, room);
        let found = state.ledger.found.iter_mut().filter(|(_, found)| found.count > 0);
        let found: Vec<_> = found
            .map(|(code, f)| {
                (*code, std::mem::take(&mut f.count), std::mem::take(&mut f.described))
            })
            .collect();
        let others = std::mem::take(&mut state.other_frames);
        drop(state);

        if others > 0 {
            let shape = &load.plan.shape;
            let due = now.min(nanos(shape.length()) - 1);
            let segment = shape.segment_at(Duration::from_nanos(due)).unwrap_or(0) as u16;
            let series = load.names.id(OTHER_FRAMES, Kind::Counter);
            samples.push(Sample {
                due,
                end: due,
                segment,
                series,
                count: others,
                ..Sample::default()
            });
        }
        let recorder = load.test.recorder();
        recorder.samples(load.number, samples);
        for (code, count, described) in found {
            let rest = count.saturating_sub(described.len() as u64);
            described
                .into_iter()
                .for_each(|message| recorder.finding(code, Blame::Server, 1, || message));
            if rest > 0 {
                recorder
                    .finding(code, Blame::Server, rest, || format!("{} more", show_count(rest)));
            }
        }
    }

    /// Ends the tracking. What is still owed is lost, or after an interrupt only unresolved.
    pub(crate) fn finish(&self, interrupted: bool) -> Tracked {
        if let Some(load) = self.load() {
            let (now, mut state) = (load.now(), lock(&self.0));
            match state.ledger.unresolved() {
                _ if !interrupted => state.ledger.expire(now, true),
                0 => {}
                count => load.test.note(format!(
                    "{} deliveries were unresolved when the load was cut off.",
                    show_count(count)
                )),
            }
            drop(state);
            self.settle(now);
        }
        let mut state = lock(&self.0);
        state.load = None;
        Tracked { busiest: state.busiest, most_negative: state.ledger.most_negative }
    }
}

impl Recipient {
    /// Says that this recipient has received the publication with this id.
    pub fn receive(&self, id: impl AsRef<[u8]>, receipt: Receipt) {
        let mut state = lock(&self.tracker.0);
        let Some(start) = state.load.as_ref().map(|load| load.start) else { return };
        let signed = |moment: Instant| {
            (since(start, moment) as i64).saturating_sub(since(moment, start) as i64)
        };
        let (at, stamped) = (since(start, receipt.at), receipt.stamped.map(signed));
        state.ledger.receive(
            id.as_ref(),
            Seen { recipient: self.number, at, stamped, sequence: receipt.sequence },
        );
    }

    /// Counts a frame that holds no id of this run.
    pub(crate) fn pass_over(&self) {
        let mut state = lock(&self.tracker.0);
        state.other_frames += u64::from(state.load.is_some());
    }
}

impl Audience {
    /// Expects this id at each member, timed from the arrival's due time. Call it before sending,
    /// or once the reply has named the id: what came in between is not lost.
    ///
    /// # Panics
    /// If the arrival's load does not track this audience's tracker. That fails the step.
    pub fn expect(&self, arrival: &Arrival, id: impl AsRef<[u8]>) -> Publication {
        self.expect_from(arrival, id.as_ref(), None, None)
    }

    /// The same, for what a socket sends as its `order.1`-th, and but for one member.
    pub(crate) fn expect_from(
        &self,
        arrival: &Arrival,
        id: &[u8],
        except: Option<&Recipient>,
        order: Option<(u32, u64)>,
    ) -> Publication {
        let Arrival { at: due, lag, segment, measured, .. } = *arrival;
        let sent =
            Sent { due, lag, segment, measured, except: except.map(|except| except.number), order };
        let mut state = lock(&self.tracker.0);
        match &state.load {
            Some(load) if load.prefix == arrival.prefix => {
                state.ledger.publish(id, self.members.clone(), sent)
            }
            None if state.used => {}
            _ => panic!("give the tracker to the load that publishes, with `Load::track`"),
        }
        Publication { tracker: self.tracker.clone(), id: id.into(), reply: Reply::Unknown }
    }
}

impl Publication {
    /// The server took it, so everyone must receive it.
    pub fn accepted(mut self) {
        self.reply = Reply::Accepted;
    }

    /// The server refused it, so nobody may receive it.
    pub fn refused(mut self) {
        self.reply = Reply::Refused;
    }

    /// Takes the reply from how the publishing request ended.
    pub(crate) fn answered<T>(self, answer: Result<T, Failure>) -> Result<(), Failure> {
        match &answer {
            Ok(_) => self.accepted(),
            Err(failure) if failure.refused => self.refused(),
            Err(_) => {}
        }
        answer.map(drop)
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        lock(&self.tracker.0).ledger.reply(&self.id, self.reply);
    }
}

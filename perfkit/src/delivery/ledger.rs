//! Who is owed what. This is pure: times are given to it, as nanoseconds from the load's start.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::recorder::{Outcome, Sample, SeriesId};
use crate::report::record::Class;
use crate::report::text::excerpt;

/// Settled publications are remembered by a hash, so that a late copy is still known for a duplicate.
const MOST_REMEMBERED: usize = 50_000;
const MOST_EARLY: usize = 200_000;
const MOST_DESCRIBED: u64 = 10;

/// The series that the ledger records.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Series {
    pub each: SeriesId,
    pub last: SeriesId,
    /// For deliveries timed from another clock: from the due time, and from then to that clock's stamp.
    pub from_due: SeriesId,
    pub before_stamp: SeriesId,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sent {
    pub due: u64,
    pub lag: u64,
    pub segment: u16,
    pub measured: bool,
    /// A member of the audience who is not to receive it.
    pub except: Option<u32>,
    /// The socket that sent it, and its place among that socket's publications.
    pub order: Option<(u32, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seen {
    pub recipient: u32,
    pub at: u64,
    /// Another clock's stamp, which may lie before the load's start.
    pub stamped: Option<i64>,
    pub sequence: Option<u64>,
}

/// What the publisher has heard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reply {
    Awaited,
    Accepted,
    Refused,
    /// It timed out or the connection broke: it may arrive, at most once.
    Unknown,
}

struct Owed {
    sent: Sent,
    reply: Reply,
    /// Recipients in rising order, and which of them have it.
    audience: Arc<[u32]>,
    has: Vec<bool>,
    received: u32,
    missing: u32,
    slowest: Sample,
}

#[derive(Clone, Copy)]
enum Settled {
    Delivered,
    Refused,
    /// Those who lacked it were counted as lost or excused, so a late copy says nothing new.
    GivenUp,
}

/// Findings of one code, with the first few in words.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub count: u64,
    pub described: Vec<String>,
    total: u64,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub series: Series,
    pub timeout: u64,
    pub samples: Vec<Sample>,
    pub found: FxHashMap<&'static str, Found>,
    pub most_negative: Option<u64>,
    /// Each recipient's name, and the highest sequence number that it has seen.
    recipients: Vec<(String, u64)>,
    owed: FxHashMap<Box<[u8]>, Owed>,
    /// Receipts whose publication is not known yet, as when the reply names its id.
    early: FxHashMap<Box<[u8]>, Vec<Seen>>,
    early_count: usize,
    settled: FxHashMap<u64, Settled>,
    settled_order: VecDeque<u64>,
    hasher: RandomState,
    places: FxHashMap<(u32, u32), u64>,
}

impl Ledger {
    pub fn add_recipient(&mut self, name: String) -> u32 {
        self.recipients.push((name, 0));
        self.recipients.len() as u32 - 1
    }

    fn find(&mut self, code: &'static str, count: u64, id: &[u8], recipient: u32, what: &str) {
        let found = self.found.entry(code).or_default();
        if found.total < MOST_DESCRIBED {
            let (id, who) = (
                excerpt(&String::from_utf8_lossy(id), 200),
                &self.recipients[recipient as usize].0,
            );
            found.described.push(format!("{id} {}", what.replace("{}", who)));
        }
        found.count += count;
        found.total += 1;
    }

    pub fn publish(&mut self, id: &[u8], audience: Arc<[u32]>, sent: Sent) {
        let excepted = sent.except.is_some_and(|except| audience.binary_search(&except).is_ok());
        let (missing, has) =
            (audience.len() as u32 - u32::from(excepted), vec![false; audience.len()]);
        let owed = Owed {
            sent,
            reply: Reply::Awaited,
            audience,
            has,
            received: 0,
            missing,
            slowest: Sample::default(),
        };
        if let Some(first) = self.owed.insert(id.into(), owed) {
            let someone = first.audience.first().copied();
            someone.into_iter().for_each(|who| {
                self.find("duplicate", 1, id, who, "was published twice under one id")
            });
        }
        for seen in self.early.remove(id).unwrap_or_default() {
            self.early_count -= 1;
            self.deliver(id, seen);
        }
    }

    pub fn reply(&mut self, id: &[u8], reply: Reply) {
        let Some(owed) = self.owed.get_mut(id) else { return };
        owed.reply = reply;
        if reply == Reply::Refused {
            let (count, first) =
                (owed.received, owed.has.iter().position(|has| *has).map(|at| owed.audience[at]));
            first.into_iter().for_each(|who| {
                self.find("unexpected", count.into(), id, who, "reached {}, though it was refused")
            });
            self.settle(id, Settled::Refused);
        } else if owed.missing == 0 {
            self.settle(id, Settled::Delivered);
        }
    }

    pub fn receive(&mut self, id: &[u8], seen: Seen) {
        if !self.deliver(id, seen) {
            return;
        }
        let highest = &mut self.recipients[seen.recipient as usize].1;
        // Several ids may share a frame, and so a sequence number.
        match seen.sequence {
            Some(sequence) if sequence < *highest => {
                let what = format!("reached {{}} with sequence number {sequence}, after {highest}");
                self.find("out-of-order", 1, id, seen.recipient, &what);
            }
            sequence => *highest = sequence.unwrap_or(*highest),
        }
    }

    /// Says whether the receipt is new, as far as is known.
    fn deliver(&mut self, id: &[u8], seen: Seen) -> bool {
        let Some(owed) = self.owed.get_mut(id) else { return self.stray(id, seen) };
        let place = owed.audience.binary_search(&seen.recipient).ok();
        let Some(place) = place.filter(|_| owed.sent.except != Some(seen.recipient)) else {
            self.find("unexpected", 1, id, seen.recipient, "reached {}, who was not to receive it");
            return false;
        };
        if std::mem::replace(&mut owed.has[place], true) {
            self.find("duplicate", 1, id, seen.recipient, "reached {} more than once");
            return false;
        }
        let (sent, series) = (owed.sent, self.series);
        let latency = seen.at.saturating_sub(sent.due);
        let from_due = Sample { end: seen.at, latency, lag: sent.lag, ..sent.sample(series.each) };
        let mut sample = from_due;
        if let Some(stamped) = seen.stamped {
            let span = (seen.at as i64).saturating_sub(stamped);
            self.most_negative = self.most_negative.max(Some(span.min(0).unsigned_abs()));
            sample = Sample { latency: span.max(0) as u64, lag: 0, ..from_due };
            let before = Sample {
                series: series.before_stamp,
                latency: latency.saturating_sub(sample.latency),
                ..from_due
            };
            self.samples.extend([Sample { series: series.from_due, ..from_due }, before]);
        }
        self.samples.push(sample);
        if sample.latency >= owed.slowest.latency {
            owed.slowest = Sample { series: series.last, ..sample };
        }
        (owed.received, owed.missing) = (owed.received + 1, owed.missing - 1);
        if owed.missing == 0 {
            self.samples.push(owed.slowest);
            if owed.reply != Reply::Awaited {
                self.settle(id, Settled::Delivered);
            }
        }
        if let (Some((socket, place)), None) = (sent.order, seen.sequence) {
            let latest = self.places.entry((seen.recipient, socket)).or_default();
            if place < std::mem::replace(latest, place.max(*latest)) {
                self.find(
                    "out-of-order",
                    1,
                    id,
                    seen.recipient,
                    "reached {} after one that its socket sent later",
                );
            }
        }
        true
    }

    fn stray(&mut self, id: &[u8], seen: Seen) -> bool {
        match self.settled.get(&self.hasher.hash_one(id)) {
            Some(Settled::Delivered) => self.find(
                "duplicate",
                1,
                id,
                seen.recipient,
                "reached {} after all who were to receive it had it",
            ),
            Some(Settled::Refused) => {
                self.find("unexpected", 1, id, seen.recipient, "reached {}, though it was refused")
            }
            Some(Settled::GivenUp) => {}
            None if self.early_count >= MOST_EARLY => self.unpublished(id, &[seen]),
            None => {
                self.early_count += 1;
                self.early.entry(id.into()).or_default().push(seen);
                return true;
            }
        }
        false
    }

    fn unpublished(&mut self, id: &[u8], seen: &[Seen]) {
        let what = "reached {}, but no such publication is owed to anyone";
        self.find("unexpected", seen.len() as u64, id, seen[0].recipient, what);
    }

    fn settle(&mut self, id: &[u8], how: Settled) {
        self.owed.remove(id);
        let hash = self.hasher.hash_one(id);
        self.settled.insert(hash, how);
        self.settled_order.push_back(hash);
        if self.settled_order.len() > MOST_REMEMBERED {
            self.settled_order.pop_front().map(|oldest| self.settled.remove(&oldest));
        }
    }

    /// Whether a delivery that must come has not come yet.
    pub fn is_waiting(&self) -> bool {
        self.owed.values().any(|owed| owed.reply == Reply::Accepted)
    }

    /// The deliveries of the window that are neither made nor given up.
    pub fn unresolved(&self) -> u64 {
        self.owed
            .values()
            .filter(|owed| owed.sent.measured)
            .map(|owed| u64::from(owed.missing))
            .sum()
    }

    /// Gives up what has timed out by `now` or, at the end, all that is left.
    pub fn expire(&mut self, now: u64, all: bool) {
        let timeout = if all { 0 } else { self.timeout };
        // A reply that is still awaited will come: at the latest, the step's own timeout gives it.
        let is_due =
            |owed: &Owed| all || (owed.reply != Reply::Awaited && owed.sent.due + timeout <= now);
        let mut expired: Vec<_> = self.owed.extract_if(|_, owed| is_due(owed)).collect();
        expired.sort_by_key(|(_, owed)| owed.sent.due);
        for (id, owed) in expired {
            self.settle(&id, Settled::GivenUp);
            let lacks = |(who, has): &(&u32, &bool)| !**has && owed.sent.except != Some(**who);
            let first = owed.audience.iter().zip(&owed.has).find(lacks);
            let (Some((who, _)), Reply::Accepted) = (first, owed.reply) else { continue };
            let (latency, outcome) =
                (now.saturating_sub(owed.sent.due), Outcome::Failed(Class::Lost));
            let lost = Sample { end: now, latency, outcome, ..owed.sent.sample(self.series.last) };
            self.samples.extend([
                Sample { series: self.series.each, count: owed.missing.into(), ..lost },
                lost,
            ]);
            if owed.sent.measured {
                self.find("lost", owed.missing.into(), &id, *who, "never reached {}");
            }
        }
        let strays: Vec<_> =
            self.early.extract_if(|_, seen| all || seen[0].at + timeout <= now).collect();
        for (id, seen) in strays {
            self.early_count -= seen.len();
            self.unpublished(&id, &seen);
        }
    }
}

impl Sent {
    fn sample(&self, series: SeriesId) -> Sample {
        Sample { due: self.due, segment: self.segment, series, count: 1, ..Sample::default() }
    }
}

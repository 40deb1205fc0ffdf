//! Who is owed what. This is pure: times are given to it, as nanoseconds from the load's start.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::order::SocketOrder;
use super::past::{Past, Settled};
use crate::recorder::{Outcome, Sample, SeriesId};
use crate::report::record::Class;
use crate::report::text::excerpt;

const MOST_EARLY: usize = 200_000;
const MOST_DESCRIBED: u64 = 10;
/// How long past its timeout a settled publication is remembered.
const REMEMBERED_FOR: u64 = 20_000_000_000;

const REFUSED: &str = "reached {}, though it was refused";
const STRANGER: &str = "reached {}, who was not to receive it";
const TWICE: &str = "reached {} more than once";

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
    past: Past,
    order: SocketOrder,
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
        self.order.open(sent.order);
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
            first
                .into_iter()
                .for_each(|who| self.find("unexpected", count.into(), id, who, REFUSED));
            self.settle(id);
        } else if owed.missing == 0 {
            self.settle(id);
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
        if owed.reply == Reply::Accepted && seen.at > owed.sent.due + self.timeout {
            self.give_up(id, seen.at);
            return self.stray(id, seen);
        }
        let Some(place) = owed.sent.place(&owed.audience, seen.recipient) else {
            self.find("unexpected", 1, id, seen.recipient, STRANGER);
            return false;
        };
        if std::mem::replace(&mut owed.has[place], true) {
            self.find("duplicate", 1, id, seen.recipient, TWICE);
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
        let overtaken =
            seen.sequence.is_none() && self.order.is_overtaken(sent.order, seen.recipient);
        (owed.received, owed.missing) = (owed.received + 1, owed.missing - 1);
        if owed.missing == 0 {
            self.samples.push(owed.slowest);
            if owed.reply != Reply::Awaited {
                self.settle(id);
            }
        }
        if overtaken {
            let what = "reached {} after one that its socket sent later";
            self.find("out-of-order", 1, id, seen.recipient, what);
        }
        true
    }

    fn stray(&mut self, id: &[u8], seen: Seen) -> bool {
        let Some(Settled { sent, reply, audience, has }) = self.past.get(id) else {
            if self.early_count >= MOST_EARLY {
                self.unpublished(id, &[seen]);
                return false;
            }
            self.early_count += 1;
            self.early.entry(id.into()).or_default().push(seen);
            return true;
        };
        let (code, what) = match sent.place(audience, seen.recipient) {
            _ if *reply == Reply::Refused => ("unexpected", REFUSED),
            None => ("unexpected", STRANGER),
            Some(place) if has.get_mut(place).is_none_or(|has| std::mem::replace(has, true)) => {
                ("duplicate", TWICE)
            }
            // It is already counted as lost.
            Some(_) if *reply == Reply::Accepted => return false,
            Some(_) => {
                let latency = seen.at.saturating_sub(sent.due);
                self.samples.push(Sample {
                    end: seen.at,
                    latency,
                    lag: sent.lag,
                    ..sent.sample(self.series.each)
                });
                return true;
            }
        };
        self.find(code, 1, id, seen.recipient, what);
        false
    }

    fn unpublished(&mut self, id: &[u8], seen: &[Seen]) {
        let what = "reached {}, but no such publication is owed to anyone";
        self.find("unexpected", seen.len() as u64, id, seen[0].recipient, what);
    }

    fn settle(&mut self, id: &[u8]) {
        if let Some(Owed { sent, reply, audience, has, missing, .. }) = self.owed.remove(id) {
            self.order.close(sent.order);
            self.past.keep(
                id,
                Settled { sent, reply, audience, has: if missing > 0 { has } else { Vec::new() } },
            );
        }
    }

    fn give_up(&mut self, id: &[u8], now: u64) {
        let Some(owed) = self.owed.get(id) else { return };
        let Owed { sent, reply, missing, .. } = *owed;
        let lacks = |(who, has): &(&u32, &bool)| !**has && sent.except != Some(**who);
        let first = owed.audience.iter().zip(&owed.has).find(lacks).map(|(who, _)| *who);
        self.settle(id);
        let (Some(who), Reply::Accepted) = (first, reply) else { return };
        let (latency, outcome) = (now.saturating_sub(sent.due), Outcome::Failed(Class::Lost));
        let lost = Sample { end: now, latency, outcome, ..sent.sample(self.series.last) };
        self.samples
            .extend([Sample { series: self.series.each, count: missing.into(), ..lost }, lost]);
        if sent.measured {
            self.find("lost", missing.into(), id, who, "never reached {}");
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
        let due = self.owed.iter().filter(|(_, owed)| is_due(owed));
        let mut expired: Vec<_> = due.map(|(id, owed)| (owed.sent.due, id.clone())).collect();
        expired.sort();
        expired.iter().for_each(|(_, id)| self.give_up(id, now));
        self.past.forget_before(now.saturating_sub(self.timeout + REMEMBERED_FOR));
        let strays: Vec<_> =
            self.early.extract_if(|_, seen| all || seen[0].at + timeout <= now).collect();
        for (id, seen) in strays {
            self.early_count -= seen.len();
            self.unpublished(&id, &seen);
        }
    }
}

impl Sent {
    /// The recipient's place in the audience, if they are to receive this.
    fn place(&self, audience: &[u32], recipient: u32) -> Option<usize> {
        audience.binary_search(&recipient).ok().filter(|_| self.except != Some(recipient))
    }

    fn sample(&self, series: SeriesId) -> Sample {
        Sample { due: self.due, segment: self.segment, series, count: 1, ..Sample::default() }
    }
}

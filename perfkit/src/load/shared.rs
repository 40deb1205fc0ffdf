//! What the threads of one load have in common. Nothing here is written per arrival.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashMap;
use tokio::sync::watch;

use super::{Arrival, IdPrefix};
use crate::recorder::{Names, SeriesId, since};
use crate::report::record::Plan;
use crate::report::rule::Tripped;
use crate::{Data, Test};

pub(crate) struct Shared {
    pub number: usize,
    pub test: Test,
    pub plan: Plan,
    pub start: Instant,
    pub prefix: IdPrefix,
    pub data: Option<Data>,
    pub names: Names,
    /// For each kind of arrival: its series, and the sum of the shares up to and with its own.
    pub variants: Vec<(SeriesId, f64)>,
    pub control: Control,
    /// The failures that are stored as examples, by series and code.
    pub examples: Mutex<FxHashMap<(SeriesId, String), usize>>,
}

impl Shared {
    /// Nanoseconds since the start.
    #[inline]
    pub fn now(&self) -> u64 {
        since(self.start, Instant::now())
    }

    /// The golden-ratio sequence spreads each request evenly through the load, in its own share.
    #[inline]
    pub fn variant(&self, number: u64) -> u16 {
        if self.variants.len() == 1 {
            return 0;
        }
        let place = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 11) as f64 / (1u64 << 53) as f64;
        self.variants.partition_point(|(_, top)| *top <= place).min(self.variants.len() - 1) as u16
    }

    #[inline]
    pub fn arrival(&self, number: u64, at: u64, segment: u16) -> Arrival {
        Arrival {
            number,
            start: self.start,
            at,
            lag: 0,
            segment,
            measured: self.plan.shape.segments[usize::from(segment)].measured(),
            variant: self.variant(number),
            row: number,
            user: number,
            prefix: self.prefix,
        }
    }
}

/// How far a load has been told to wind down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Run,
    /// Start nothing more.
    Stop,
    /// Give up what is in flight.
    Cut,
}

pub(crate) struct Control {
    order: watch::Sender<Order>,
    stopped_at: AtomicU64,
    tripped: OnceLock<Tripped>,
}

impl Default for Control {
    fn default() -> Self {
        Self {
            order: watch::Sender::new(Order::Run),
            stopped_at: u64::MAX.into(),
            tripped: OnceLock::new(),
        }
    }
}

impl Control {
    /// Gives an order at `now`. A load never goes back to an earlier one.
    pub fn give(&self, order: Order, now: u64) {
        self.stopped_at.fetch_min(now, Relaxed);
        self.order.send_modify(|given| *given = order.max(*given));
    }

    pub async fn until(&self, order: Order) {
        let _ = self.order.subscribe().wait_for(|given| *given >= order).await;
    }

    /// When the load was first told to stop, or `u64::MAX`.
    #[inline]
    pub fn stopped_at(&self) -> u64 {
        self.stopped_at.load(Relaxed)
    }

    pub fn trip(&self, tripped: Tripped) {
        let _ = self.tripped.set(tripped);
    }

    pub fn tripped(&self) -> Option<&Tripped> {
        self.tripped.get()
    }
}

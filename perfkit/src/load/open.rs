//! Offers an open profile: each arrival starts when it is due, however the server is doing.
//!
//! Arrivals that cannot start yet stay in the schedule, so a backlog takes no memory.

use std::collections::VecDeque;
use std::iter::{Peekable, from_fn};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::lane::Lane;
use super::pacer::Pacer;
use super::pool::{Pool, Task};
use super::shared::Order;
use super::threads::let_others_run;
use super::{Arrival, Failure, Step};
use crate::Result;
use crate::recorder::{Outcome, Sample, since};
use crate::report::profile::{Due, Schedule};
use crate::report::units::{Quantity, millis, nanos};

const MS: u64 = 1_000_000;
/// The most arrivals started in one go, before answers get their turn.
const BURST: usize = 32;
/// Arrivals closer together than this share a wake-up, which costs more than a request.
const SHARED_WAKE: u64 = 90_000;
const LONG_WAIT: u64 = 500_000;
const MOST_AWAKE: u64 = 100_000;
/// How early an arrival is prepared at most. A proof that is signed too soon goes stale.
const LEAD: u64 = 500 * MS;
/// The generator's own backlog is not sent later than this after the profile's end.
const OVERRUN: u64 = 500 * MS;
/// The most steps in flight in one load, unless the user sets a cap.
const MOST_IN_FLIGHT: u32 = 50_000;

struct Dispatcher<'a, S: Step> {
    lane: &'a Rc<Lane>,
    step: &'a Arc<S>,
    pacer: Pacer,
    schedule: Peekable<Schedule>,
    ready: VecDeque<(Arrival, S::Prepared)>,
    pool: Pool<S>,
    /// When the server last kept an arrival waiting for a capped connection.
    queued_until: u64,
}

pub(super) async fn offer<S: Step>(lane: &Rc<Lane>, step: &Arc<S>) -> Result<()> {
    let shared = &lane.shared;
    let plan = &shared.plan;
    let cap = u64::from(plan.connections.unwrap_or(MOST_IN_FLIGHT));
    let most = (cap - u64::from(lane.index)).div_ceil(plan.threads.into());
    let seed = shared.test.seed() ^ shared.number as u64;
    let mut dispatcher = Dispatcher {
        lane,
        step,
        pacer: Pacer::new()?,
        schedule: Schedule::new(&plan.shape, seed, lane.share()).peekable(),
        ready: VecDeque::new(),
        pool: Pool::new(lane.clone(), step.clone(), most),
        queued_until: 0,
    };
    tokio::select! {
        biased;
        () = shared.control.until(Order::Stop) => {}
        ended = dispatcher.run() => ended?,
    }
    dispatcher.miss_before(shared.control.stopped_at(), shared.now());
    Ok(())
}

impl<S: Step> Dispatcher<'_, S> {
    fn next_due(&mut self) -> Option<u64> {
        let prepared = self.ready.front().map(|(arrival, _)| arrival.at);
        prepared.or_else(|| self.schedule.peek().map(|due| due.at))
    }

    fn has_worker(&self) -> bool {
        self.pool.can_grow() || self.pool.has_idle()
    }

    async fn sleep_until(&self, moment: u64) -> Result<u64> {
        let start = self.lane.shared.start;
        Ok(since(start, self.pacer.sleep_until(start + Duration::from_nanos(moment)).await?))
    }

    /// An idle core takes tens of microseconds to wake. So the last part of a long wait, at most a
    /// tenth of it, is spent awake, polling for answers.
    async fn wake_at(&self, moment: u64, since: u64) -> Result<u64> {
        let wait = moment.saturating_sub(since);
        let early = if wait >= LONG_WAIT { (wait / 10).min(MOST_AWAKE) } else { 0 };
        let mut now = self.sleep_until(moment - early).await?;
        while now < moment {
            tokio::task::yield_now().await;
            now = self.lane.shared.now();
        }
        Ok(now)
    }

    async fn run(&mut self) -> Result<()> {
        let shared = &*self.lane.shared;
        let (shape, timeout) = (&shared.plan.shape, nanos(shared.plan.timeout));
        let patience = Some(nanos(shape.max_lateness))
            .filter(|most| *most > 0)
            .unwrap_or(timeout)
            .min(timeout);
        let length = nanos(shape.length());
        let (mut now, mut rested_until) = (0, 0);
        self.pacer.sleep_until(shared.start - Duration::from_nanos(LEAD)).await?;
        while let Some(due) = self.next_due() {
            if due > now + LEAD {
                self.sleep_until(due - LEAD).await?;
            }
            let wake = due.max(rested_until);
            self.prepare_until(wake);
            now = self.wake_at(wake, now).await?;
            if now > length + OVERRUN && !self.is_queued(now) {
                break;
            }
            if now > due + patience {
                self.miss_before(now - patience, now);
            } else if self.has_worker() {
                self.launch(now);
                // What is still due need not wait for a wake-up.
                let behind = self.next_due().is_some_and(|due| due <= now);
                rested_until = if behind { now } else { now + SHARED_WAKE };
                if behind && !self.pool.has_idle() && self.pool.can_grow() {
                    // Answers that have come free connections, for less than new ones cost.
                    tokio::task::yield_now().await;
                } else {
                    let_others_run().await;
                }
            } else {
                tokio::select! {
                    () = self.lane.until_a_step_ends() => {}
                    slept = self.sleep_until((due + patience + 1).max(now + MS)) => drop(slept?),
                }
                if self.is_capped() {
                    self.queued_until = shared.now();
                }
                rested_until = 0;
            }
        }
        self.sleep_until(length).await.map(drop)
    }

    /// When the thread is flat out, it is the generator that keeps the connections busy.
    fn is_capped(&self) -> bool {
        self.lane.shared.plan.connections.is_some() && !self.lane.pressed.get()
    }

    /// Whether it is the user's cap on connections that holds arrivals back.
    fn is_queued(&self, now: u64) -> bool {
        let lately = self.queued_until > 0 && now < self.queued_until + OVERRUN;
        self.is_capped() && (lately || !self.has_worker())
    }

    fn prepare_until(&mut self, moment: u64) {
        let shared = &self.lane.shared;
        while self.ready.len() < BURST
            && let Some(Due { number, at, segment }) = self.schedule.next_if(|due| due.at <= moment)
        {
            let arrival = shared.arrival(number, at, segment);
            self.ready.push_back((arrival, self.step.prepare(&arrival, shared.data.as_ref())));
        }
    }

    /// Starts what is due on the idle workers, and on at most one new one. A connection costs as
    /// much to open as several requests, so a pool that grew at every turn would keep itself
    /// behind. Once it is large enough for a burst, it grows only if no worker has come free.
    fn launch(&mut self, now: u64) {
        // Those that fell due while the thread was waking, or is behind.
        self.prepare_until(now);
        let pool = &mut self.pool;
        let mut may_grow = pool.can_grow() && (!pool.has_idle() || pool.size() < BURST as u64);
        while (pool.has_idle() || std::mem::take(&mut may_grow))
            && let Some((arrival, prepared)) =
                self.ready.pop_front_if(|(arrival, _)| arrival.at <= now)
        {
            pool.start(Task { arrival, prepared, queued_until: self.queued_until });
        }
        pool.shrink(now);
    }

    /// Counts each arrival that is due before `moment` and has not started as missed.
    fn miss_before(&mut self, moment: u64, now: u64) {
        let own = !self.is_queued(now) || self.lane.shared.test.is_stopping();
        let (lane, shared) = (self.lane, &self.lane.shared);
        let prepared = from_fn(|| self.ready.pop_front_if(|(arrival, _)| arrival.at < moment));
        let prepared =
            prepared.map(|(a, _)| Due { number: a.number, at: a.at, segment: a.segment });
        let mut missed =
            prepared.chain(from_fn(|| self.schedule.next_if(|due| due.at < moment))).peekable();
        // There may be millions, so those of one millisecond share a sample.
        let mut counts = vec![0; shared.variants.len()];
        while let Some(mut last) = missed.peek().copied() {
            let (millisecond, segment) = (last.at / MS, last.segment);
            while let Some(due) =
                missed.next_if(|due| due.at / MS == millisecond && due.segment == segment)
            {
                counts[usize::from(shared.variant(due.number))] += 1;
                last = due;
            }
            let (latency, outcome) = (now.saturating_sub(last.at), Outcome::Missed);
            let sample = Sample {
                due: last.at,
                end: now,
                latency,
                segment,
                own,
                outcome,
                ..Sample::default()
            };
            for (count, (series, _)) in
                counts.iter_mut().zip(&shared.variants).filter(|(count, _)| **count > 0)
            {
                let sample = Sample { series: *series, count: std::mem::take(count), ..sample };
                lane.record(sample);
                if lane.wants_example(sample.series, outcome) {
                    let cause = if own {
                        "the generator was still behind"
                    } else {
                        "no connection was free"
                    };
                    let message =
                        format!("{cause} {} after it was due", Quantity::ms(millis(latency)));
                    lane.keep_example(&sample, &Failure { outcome, refused: true, message });
                }
            }
        }
    }
}

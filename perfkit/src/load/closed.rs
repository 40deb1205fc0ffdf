//! Offers a closed profile: each user starts a step when their last one has ended.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, sleep_until};

use super::lane::Lane;
use super::shared::Order;
use super::threads::let_others_run;
use super::worker::Worker;
use super::{Arrival, Step};
use crate::report::profile::Iterations;
use crate::report::units::nanos;

/// tokio wakes a sleeper up to this late, which must not lower the capped rate.
const TIMER_SLACK: u64 = 2_000_000;

/// What the users of one thread share.
struct Crowd {
    lane: Rc<Lane>,
    /// The number of the next arrival, and the step to the one after it.
    next: Cell<u64>,
    stride: u64,
    /// The earliest start that the cap on arrivals allows, and the time between starts.
    next_start: Cell<u64>,
    spacing: u64,
}

/// Returns once no more steps will start, and says whether a count of iterations ran out.
pub(super) async fn offer<S: Step>(lane: &Rc<Lane>, step: &Arc<S>) -> bool {
    let shared = &lane.shared;
    let (shape, users) = (&shared.plan.shape, u64::from(shared.plan.shape.users()));
    // With fewer users than threads, only the threads that have one divide the work.
    let staffed = shared.plan.share.below(users).clamp(1, shared.plan.threads.into());
    let (share, numbers) = (lane.share(), shared.plan.share.split(lane.index.into(), staffed));
    let part = share.below(users) as f64 / users as f64;
    let crowd = Rc::new(Crowd {
        lane: lane.clone(),
        next: numbers.index.into(),
        stride: numbers.of,
        next_start: 0.into(),
        spacing: shape.cap.map_or(0, |cap| (1e9 / (cap.per_second() * part)) as u64),
    });
    let everyone = async {
        sleep_until(shared.start.into()).await;
        let (present, mut all_left) = mpsc::channel::<()>(1);
        for user in (share.index..users).step_by(share.of as usize) {
            let (crowd, step, present) = (crowd.clone(), step.clone(), present.clone());
            lane.workers.borrow_mut().spawn_local(async move {
                crowd.act(user, &*step).await;
                drop(present);
            });
        }
        drop(present);
        all_left.recv().await;
        if shape.iterations.is_none() {
            std::future::pending().await
        }
    };
    tokio::select! {
        biased;
        () = shared.control.until(Order::Stop) => false,
        () = everyone => true,
        () = sleep_until((shared.start + shape.length()).into()) => false,
    }
}

impl Crowd {
    async fn act<S: Step>(&self, user: u64, step: &S) {
        let shared = &*self.lane.shared;
        let (think, slow_to_prepare) = (shared.plan.shape.think, step.is_slow_to_prepare());
        let mut worker = Worker::new(self.lane.clone());
        // The segment that the user is known to be active in, and until when.
        let mut active = (0, 0);
        for turn in 0.. {
            let Some(mut arrival) = self.claim(user, turn) else { return };
            if turn > 0 && !think.is_zero() {
                sleep(think).await;
            }
            let prepared = loop {
                if self.spacing > 0 {
                    let start = self.next_start.get().max(shared.now().saturating_sub(TIMER_SLACK));
                    self.next_start.set(start + self.spacing);
                    sleep_until((shared.start + Duration::from_nanos(start)).into()).await;
                }
                let prepared = step.prepare(&arrival, shared.data.as_ref());
                if slow_to_prepare {
                    let_others_run().await;
                }
                arrival.at = shared.now();
                if arrival.at < active.1 {
                    break prepared;
                }
                match self.standing(user, arrival.at) {
                    Some(Ok(standing)) => {
                        active = standing;
                        break prepared;
                    }
                    Some(Err(back_at)) => sleep_until((shared.start + back_at).into()).await,
                    None => return,
                }
            };
            if arrival.at >= shared.control.stopped_at() {
                return;
            }
            arrival.segment = active.0;
            arrival.measured = shared.plan.shape.segments[usize::from(active.0)].measured();
            self.lane.step_began();
            worker.run(step, arrival, prepared, 0).await;
            // Every answer that has come is stamped before anyone sends again, and the sends that
            // follow each other wake the server once.
            let_others_run().await;
        }
    }

    /// The user's next arrival, unless a count of iterations has run out.
    fn claim(&self, user: u64, turn: u64) -> Option<Arrival> {
        let shared = &self.lane.shared;
        let variants = shared.variants.len() as u64;
        let number = self.next.replace(self.next.get() + self.stride);
        let mut arrival = Arrival { user, ..shared.arrival(number, 0, 0) };
        let more = match shared.plan.shape.iterations {
            None => true,
            Some(Iterations::Total(count)) => number < count,
            Some(Iterations::Smoke) => {
                (arrival.variant, arrival.row) = (turn as u16, user);
                turn < variants
            }
            Some(Iterations::SmokeRows) => {
                (arrival.variant, arrival.row) = ((turn % variants) as u16, turn / variants);
                Some(turn) < shared.plan.smoke_steps
            }
        };
        more.then_some(arrival)
    }

    /// The user's segment and how long that is sure to hold, or else when the user is next active.
    fn standing(&self, user: u64, now: u64) -> Option<Result<(u16, u64), Duration>> {
        let (shape, now) = (&self.lane.shared.plan.shape, Duration::from_nanos(now));
        let from = shape.user_active_from(user as u32, now)?;
        let index = shape.segment_at(now)?;
        let segment = &shape.segments[index];
        let until = if segment.level.holds() { nanos(segment.end()) } else { 0 };
        Some(if from > now { Err(from) } else { Ok((index as u16, until)) })
    }
}

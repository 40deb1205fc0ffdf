//! Runs steps one at a time, and accounts for each.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::Sleep;

use super::lane::Lane;
use super::{Arrival, Failure, Step, Traffic, User};
use crate::harness::panic_message;
use crate::recorder::{Outcome, Sample};
use crate::report::record::Class;
use crate::report::units::{nanos, show_duration};

pub(super) struct Worker {
    pub user: User,
    /// While a step is in flight: how long it waited for this worker.
    queued: Option<u64>,
    timeout: u64,
    /// Deadlines only move on, so the alarm is left at an old one until it rings. That saves
    /// setting a timer for each step.
    alarm: Pin<Box<Sleep>>,
    /// Whether the alarm knows whom to wake. A worker stays in one task, so once is enough.
    armed: bool,
}

impl Worker {
    pub fn new(lane: Rc<Lane>) -> Self {
        let (start, timeout) = (lane.shared.start, lane.shared.plan.timeout);
        let alarm = Box::pin(tokio::time::sleep_until((start + timeout).into()));
        Self { user: User::new(lane), queued: None, timeout: nanos(timeout), alarm, armed: false }
    }

    /// Runs one step, which the caller has counted as in flight.
    pub async fn run<S: Step>(
        &mut self,
        step: &S,
        arrival: Arrival,
        prepared: S::Prepared,
        queued: u64,
    ) {
        (self.user.arrival, self.queued) = (arrival, Some(queued));
        let failure = {
            let mut work = pin!(step.perform(prepared, &mut self.user));
            let (alarm, armed, timeout) = (&mut self.alarm, &mut self.armed, self.timeout);
            poll_fn(|context| {
                match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context))) {
                    Ok(Poll::Pending) => {}
                    Ok(Poll::Ready(result)) => return Poll::Ready(result.err()),
                    Err(panic) => {
                        let message = format!("the step panicked: {}", panic_message(&*panic));
                        return Poll::Ready(Some(Failure::new(Class::Check, message)));
                    }
                }
                if std::mem::replace(armed, true) && !alarm.is_elapsed() {
                    return Poll::Pending;
                }
                // Unconstrained, since an endless answer uses up the task's budget at every turn.
                while pin!(unconstrained(alarm.as_mut())).poll(context).is_ready() {
                    let deadline = arrival.due() + Duration::from_nanos(timeout);
                    if alarm.deadline().into_std() >= deadline {
                        return Poll::Ready(Some(timed_out(timeout)));
                    }
                    alarm.as_mut().reset(deadline.into());
                }
                Poll::Pending
            })
            .await
        };
        self.settle(failure);
    }

    fn settle(&mut self, failure: Option<Failure>) {
        let Some(queued) = self.queued.take() else { return };
        let user = &mut self.user;
        let (arrival, traffic) = (user.arrival, std::mem::take(&mut user.traffic));
        let end = user.end_of(&traffic);
        let latency = end.saturating_sub(arrival.at);
        let overdue = || (latency > self.timeout).then(|| timed_out(self.timeout));
        let failure = failure.or(user.failure.take()).or_else(overdue);
        let outcome = failure.as_ref().map_or(Outcome::Ok, |failure| failure.outcome);
        let own = match outcome {
            Outcome::Missed => true,
            Outcome::Failed(Class::Unfinished) if user.lane.shared.test.is_stopping() => true,
            // It was started so late that most of its time was lag.
            Outcome::Failed(class) => class.is_given_up() && arrival.lag > latency / 2,
            _ => false,
        };
        if let Some((series, began)) = user.call.take() {
            let latency = end.saturating_sub(began);
            user.lane.record(Sample {
                series,
                outcome,
                own,
                latency,
                ..user.sample(&Traffic::default(), end)
            });
        }
        let (lag, wait) = (arrival.lag, queued + traffic.wait);
        let sample = Sample {
            series: user.series(),
            outcome,
            own,
            latency,
            lag,
            wait,
            ..user.sample(&traffic, end)
        };
        user.lane.record(sample);
        if let Some(failure) = failure {
            user.lane.keep_example(&sample, &failure);
            let shape = &user.lane.shared.plan.shape;
            // The warm-up is left out, but a user who hangs in it is missing from the window.
            let hung = !own && matches!(outcome, Outcome::Failed(class) if class.is_given_up());
            if hung && !arrival.measured && shape.is_closed() && end > nanos(shape.warmup()) {
                let message = format_args!(
                    "user {} was stuck from the warm-up into the window: {failure}",
                    arrival.user
                );
                user.test().finding(&failure.code(), message);
            }
        }
        user.lane.step_ended();
    }
}

fn timed_out(timeout: u64) -> Failure {
    let timeout = show_duration(Duration::from_nanos(timeout));
    Failure::new(Class::Timeout, format_args!("no whole answer within {timeout} of its due time"))
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.queued.is_some() {
            let overdue = self.user.lane.shared.now() >= self.user.arrival.at + self.timeout;
            let unfinished =
                || Failure::new(Class::Unfinished, "still in flight when the load ended");
            self.settle(Some(if overdue { timed_out(self.timeout) } else { unfinished() }));
        }
    }
}

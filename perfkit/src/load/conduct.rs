//! Sees one load through, from the test's thread: start, window, drain, end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};

use super::builder::Settings;
use super::lane::{self, LaneEnd};
use super::shared::{Control, Order};
use super::{Duty, IdPrefix, Outline, Pulse, Setup, Shared, Step, spawn_runtime, together};
use crate::recorder::{Names, SeriesId};
use crate::report::record::{Blame, Kind, LoadEnd};
use crate::report::units::nanos;
use crate::{Result, Test, Tracker, bail};

/// Time for the threads to prepare their first arrivals.
const HEAD_START: Duration = Duration::from_millis(3);
/// What is in flight at an interrupt has this long to finish.
const INTERRUPT_GRACE: Duration = Duration::from_millis(200);
/// A thread that has not obeyed after this long is blocked.
const OBEY_WITHIN: Duration = Duration::from_secs(2);
/// How long listening goes on after the last expected delivery, to see a late duplicate.
const LINGER: Duration = Duration::from_secs(1);

/// Runs a load, and gives its number.
pub(super) async fn run<S: Step>(
    test: &Test,
    settings: Settings,
    step: &mut Arc<S>,
) -> Result<usize> {
    let (plan, outline) = settings.plan(&**step)?;
    let Some(unshared) = Arc::get_mut(step) else {
        bail!("a step of the load before is still running")
    };
    test.allow_time(plan.shape.length() + plan.drain + plan.timeout);
    let prefix = IdPrefix::random();
    let setup = Setup { test, plan: &plan, data: settings.data.as_ref(), prefix };
    let tracker = tokio::select! {
        biased;
        () = test.stopping() => bail!("the test was stopped before the load began"),
        tracker = unshared.set_up(&setup) => tracker?.or(settings.tracker),
    };

    let go = watch::Sender::new(None);
    let (ended, lane_ends) = mpsc::unbounded_channel();
    let duty = if plan.shape.is_closed() { Duty::Users } else { Duty::Arrivals };
    for index in 0..plan.threads {
        let (step, mut go, ended) = (step.clone(), go.subscribe(), ended.clone());
        spawn_runtime(test, duty, async move || {
            let shared = go.wait_for(Option::is_some).await.ok().and_then(|shared| shared.clone());
            if let Some(shared) = shared {
                let _ = ended.send(lane::run(shared, index, step).await);
            }
        })
        .await?;
    }
    drop(ended);
    let start = settings.start.max(together::await_start(test).await?);
    let (names, variants) = variants(&outline);
    let shared = test.recorder().begin_load(|number| Shared {
        number,
        test: test.clone(),
        plan,
        start: start.into_iter().fold(Instant::now() + HEAD_START, Instant::max),
        prefix,
        data: settings.data,
        names,
        variants,
        control: Control::default(),
        examples: Default::default(),
    });
    together::check_on_time(test, shared.number, &shared.plan);
    tracker.iter().try_for_each(|tracker| tracker.begin(&shared))?;
    let mut conductor =
        Conductor { shared: shared.clone(), tracker, cut_at: None, pulse: Pulse::default() };
    go.send_replace(Some(shared.clone()));
    let end = conductor.see_through(lane_ends).await;
    test.recorder().end_load(end).await;
    if test.is_stopping() {
        bail!("the test was stopped during the load");
    }
    Ok(shared.number)
}

fn variants(outline: &Outline) -> (Names, Vec<(SeriesId, f64)>) {
    let (names, mut sum) = (Names::default(), 0.0);
    let whole: f64 = outline.variants.iter().map(|(_, weight)| weight).sum();
    let variants = outline.variants.iter().map(|(name, weight)| {
        sum += weight;
        (names.id(name, Kind::Step), sum / whole)
    });
    let variants = variants.collect();
    (names, variants)
}

struct Conductor {
    shared: Arc<Shared>,
    tracker: Option<Tracker>,
    /// When what is still in flight is given up, once the load has been told to stop.
    cut_at: Option<u64>,
    pulse: Pulse,
}

impl Conductor {
    fn cut_at(&self) -> u64 {
        let plan = &self.shared.plan;
        self.cut_at.unwrap_or(nanos(plan.shape.length() + plan.drain))
    }

    fn stop(&mut self, at: u64, drain: Duration) {
        self.shared.control.give(Order::Stop, at);
        self.cut_at = Some(self.cut_at().min(at + nanos(drain)));
    }

    /// Waits a beat, then acts on a tripped rule or an interrupt, and hands on what the tracker
    /// has found. Gives the time.
    async fn attend(&mut self) -> u64 {
        let shared = self.shared.clone();
        // Receivers of the user's own run on this thread, so its stalls matter if there are any.
        self.pulse.beat(self.tracker.as_ref().map(|_| &*shared)).await;
        let now = shared.now();
        if shared.control.tripped().is_some() {
            self.stop(now, shared.plan.drain);
        }
        if shared.test.is_stopping() {
            self.stop(now, INTERRUPT_GRACE);
        }
        if now >= self.cut_at() {
            shared.control.give(Order::Cut, now);
        }
        self.tracker.iter().for_each(|tracker| tracker.settle(now));
        now
    }

    async fn see_through(
        &mut self,
        lane_ends: mpsc::UnboundedReceiver<Result<LaneEnd>>,
    ) -> LoadEnd {
        let shared = self.shared.clone();
        let lanes = self.await_lanes(lane_ends).await.unwrap_or_else(|broken| {
            shared
                .test
                .recorder()
                .finding("blocked", Blame::Generator, 1, || format!("{broken:#}"));
            Vec::new()
        });
        let length = nanos(shared.plan.shape.length());
        let ordered = shared.control.stopped_at().min(length);
        let cut_short =
            lanes.is_empty() || (ordered < length && lanes.iter().any(|lane| !lane.exhausted));
        let stopped =
            lanes.iter().map(|lane| lane.offered_until).max().unwrap_or(ordered).min(ordered);
        self.stop(stopped, shared.plan.drain);
        self.await_deliveries().await;
        let tracked = self.tracker.take().map(|tracker| tracker.finish(shared.test.is_stopping()));
        let busy = lanes.iter().map(|lane| lane.busy).chain(tracked.map(|tracked| tracked.busiest));
        LoadEnd {
            load: shared.number,
            stopped: Duration::from_nanos(stopped),
            cut_short,
            tripped: shared.control.tripped().cloned(),
            busiest_thread: busy.fold(0.0, f64::max),
            most_negative: tracked.and_then(|tracked| tracked.most_negative),
        }
    }

    async fn await_lanes(
        &mut self,
        mut ends: mpsc::UnboundedReceiver<Result<LaneEnd>>,
    ) -> Result<Vec<LaneEnd>> {
        let mut lanes = Vec::new();
        while lanes.len() < self.shared.plan.threads as usize {
            tokio::select! {
                biased;
                end = ends.recv() => match end {
                    Some(end) => lanes.push(end.map_err(|error| error.context("a load thread failed"))?),
                    None => bail!("a load thread ended without a word"),
                },
                now = self.attend() => if now >= self.cut_at() + nanos(OBEY_WITHIN) {
                    bail!("a step blocked its thread past the end of the load; steps must await, not block");
                }
            }
        }
        Ok(lanes)
    }

    async fn await_deliveries(&mut self) {
        let Some(tracker) = self.tracker.clone() else { return };
        let mut quiet_since = None;
        loop {
            let now = self.attend().await;
            if !tracker.is_waiting() {
                quiet_since.get_or_insert(now);
            }
            match quiet_since {
                Some(since) if now >= since + nanos(LINGER) || self.shared.test.is_stopping() => {
                    return;
                }
                None if now >= self.cut_at() => return,
                _ => {}
            }
        }
    }
}

/// A load whose future is dropped, as by a failed `try_join!`, must not go on sending.
impl Drop for Conductor {
    fn drop(&mut self) {
        self.shared.control.give(Order::Cut, self.shared.now());
        if let Some(tracker) = self.tracker.take() {
            tracker.finish(true);
        }
    }
}

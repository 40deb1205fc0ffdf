//! One sending thread: its share of the arrivals, and its batch of samples.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::shared::Order;
use super::{Failure, Pulse, Shared, Step, closed, open};
use crate::recorder::{Names, Outcome, Sample, SeriesId};
use crate::report::profile::Share;
use crate::report::record::{Entry, Kind, SampleFailure};
use crate::report::text::excerpt;
use crate::{Result, lock, redact};

const BATCH: usize = 1024;
const EXAMPLES_OF_A_KIND: usize = 3;
const MOST_EXAMPLES: usize = 60;
const MOST_SMOKE_EXAMPLES: usize = 1000;

pub(crate) struct Lane {
    pub shared: Arc<Shared>,
    pub index: u32,
    /// Whether the thread has lately had no CPU to spare.
    pub pressed: Cell<bool>,
    pub workers: RefCell<JoinSet<()>>,
    in_flight: Cell<usize>,
    /// Set by whoever waits for a step to end.
    awaited: Cell<bool>,
    step_ended: Notify,
    batch: RefCell<Vec<Sample>>,
    series: RefCell<FxHashMap<Kind, FxHashMap<String, SeriesId>>>,
    failures: RefCell<FxHashMap<(SeriesId, Outcome), usize>>,
}

pub(super) struct LaneEnd {
    /// When it stopped offering load.
    pub offered_until: u64,
    /// Whether a count of iterations ran out.
    pub exhausted: bool,
    pub busy: f64,
}

pub(super) async fn run<S: Step>(shared: Arc<Shared>, index: u32, step: Arc<S>) -> Result<LaneEnd> {
    let lane = Rc::new(Lane {
        shared,
        index,
        pressed: false.into(),
        workers: RefCell::default(),
        in_flight: 0.into(),
        awaited: false.into(),
        step_ended: Notify::new(),
        batch: RefCell::default(),
        series: RefCell::default(),
        failures: RefCell::default(),
    });
    let mut pulse = Pulse::default();
    // A task, so that it takes its turn in the same queue as the workers that it wakes.
    let mut offering = tokio::task::spawn_local(offer(lane.clone(), step));
    let end = loop {
        tokio::select! {
            end = &mut offering => break end,
            () = pulse.beat(Some(&lane.shared)) => {
                lane.pressed.set(pulse.is_pressed());
                lane.flush();
            }
        }
    };
    let busy = pulse.busy();
    // A worker that is dropped in flight records itself as unfinished.
    lane.workers.take().shutdown().await;
    lane.flush();
    Ok(LaneEnd { busy, ..end?? })
}

async fn offer<S: Step>(lane: Rc<Lane>, step: Arc<S>) -> Result<LaneEnd> {
    let shared = &lane.shared;
    let exhausted = if shared.plan.shape.is_closed() {
        closed::offer(&lane, &step).await
    } else {
        open::offer(&lane, &step).await?;
        false
    };
    let offered_until = shared.now();
    let drained = async {
        while lane.in_flight.get() > 0 {
            lane.until_a_step_ends().await;
        }
    };
    tokio::select! {
        () = drained => {}
        () = shared.control.until(Order::Cut) => {}
    }
    Ok(LaneEnd { offered_until, exhausted, busy: 0.0 })
}

impl Lane {
    /// This thread's share of the whole schedule.
    pub fn share(&self) -> Share {
        self.shared.plan.share.split(self.index.into(), self.shared.plan.threads.into())
    }

    #[inline]
    pub fn step_began(&self) {
        self.in_flight.update(|count| count + 1);
    }

    #[inline]
    pub fn step_ended(&self) {
        self.in_flight.update(|count| count - 1);
        if self.awaited.take() {
            self.step_ended.notify_one();
        }
    }

    pub async fn until_a_step_ends(&self) {
        self.awaited.set(true);
        self.step_ended.notified().await;
    }

    #[inline]
    pub fn record(&self, sample: Sample) {
        let mut batch = self.batch.borrow_mut();
        batch.push(sample);
        if batch.len() >= BATCH {
            drop(batch);
            self.flush();
        }
    }

    fn flush(&self) {
        let size = self.batch.borrow().len();
        if size > 0 {
            let full = self.batch.replace(Vec::with_capacity(size.next_power_of_two()));
            self.shared.test.recorder().samples(self.shared.number, full);
        }
    }

    /// The series of this name, and whether this thread meets it for the first time.
    pub fn series(&self, name: &str, kind: Kind) -> (SeriesId, bool) {
        let mut kinds = self.series.borrow_mut();
        let known = kinds.entry(kind).or_default();
        if let Some(id) = known.get(name) {
            return (*id, false);
        }
        let id = self.shared.names.id(name, kind);
        let room = known.len() < Names::MOST;
        known.extend(room.then(|| (name.to_owned(), id)));
        (id, room)
    }

    fn examples_of_a_kind(&self) -> usize {
        if self.shared.plan.shape.is_smoke() { MOST_SMOKE_EXAMPLES } else { EXAMPLES_OF_A_KIND }
    }

    /// Whether a failure like this could still be kept, and so is worth describing in full.
    pub fn wants_example(&self, series: SeriesId, outcome: Outcome) -> bool {
        self.failures
            .borrow()
            .get(&(series, outcome))
            .is_none_or(|n| *n < self.examples_of_a_kind())
    }

    /// Keeps a failure of the window as an example, if there is room.
    pub fn keep_example(&self, sample: &Sample, failure: &Failure) {
        let shared = &self.shared;
        let measured = shared.plan.shape.segments[usize::from(sample.segment)].measured();
        if !measured || !self.wants_example(sample.series, sample.outcome) {
            return;
        }
        *self.failures.borrow_mut().entry((sample.series, sample.outcome)).or_default() += 1;
        let (code, mut examples) = (failure.code(), lock(&shared.examples));
        let new_code = examples.keys().all(|(_, known)| *known != code);
        let room = examples.values().sum::<usize>() < MOST_EXAMPLES.max(self.examples_of_a_kind());
        let kept = examples.entry((sample.series, code.clone())).or_default();
        if new_code || (room && *kept < self.examples_of_a_kind()) {
            *kept += 1;
            shared.test.recorder().write(Entry::Failure(SampleFailure {
                load: shared.number,
                series: shared.names.get(sample.series).0,
                code,
                due: Duration::from_nanos(sample.due),
                message: excerpt(&redact(&failure.message), 400),
            }));
        }
    }
}

//! An open load's workers, each of which keeps its connections from one arrival to the next.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::lane::Lane;
use super::worker::Worker;
use super::{Arrival, Step};

/// How long a worker is kept without work, in nanoseconds. One stall of the server makes many, and
/// they must not set the memory for the rest of the load.
const KEPT_IDLE: u64 = 15_000_000_000;
/// Closing many connections at once would hold arrivals up.
const RETIRE_EVERY: u64 = 1_000_000;
/// After so many have retired, their memory goes back to the system.
const RELEASE_EVERY: u64 = 32;

pub(super) struct Task<P> {
    pub arrival: Arrival,
    pub prepared: P,
    /// Until when it waited for one of the user's capped connections.
    pub queued_until: u64,
}

/// Where an idle worker waits.
struct Slot<P> {
    task: Cell<Option<Task<P>>>,
    waker: OnceCell<Waker>,
    idle_since: Cell<u64>,
    retired: Cell<bool>,
}

impl<P> Slot<P> {
    fn wake(&self) {
        self.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

struct Idle<P> {
    /// The last to finish is used first, so that few connections carry the load.
    slots: RefCell<VecDeque<Rc<Slot<P>>>>,
    /// When work was last handed out. It spares each worker a reading of the clock.
    now: Cell<u64>,
}

pub(super) struct Pool<S: Step> {
    lane: Rc<Lane>,
    step: Arc<S>,
    idle: Rc<Idle<S::Prepared>>,
    most: u64,
    made: u64,
    retired: u64,
    retired_at: u64,
}

impl<S: Step> Pool<S> {
    pub fn new(lane: Rc<Lane>, step: Arc<S>, most: u64) -> Self {
        let idle = Rc::new(Idle { slots: RefCell::default(), now: 0.into() });
        Self { lane, step, idle, most, made: 0, retired: 0, retired_at: 0 }
    }

    pub fn size(&self) -> u64 {
        self.made - self.retired
    }

    pub fn can_grow(&self) -> bool {
        self.size() < self.most
    }

    pub fn has_idle(&self) -> bool {
        !self.idle.slots.borrow().is_empty()
    }

    /// Hands a task to an idle worker, or to a new one, for which there must be room.
    pub fn start(&mut self, task: Task<S::Prepared>) {
        let slot = self.idle.slots.borrow_mut().pop_back().unwrap_or_else(|| {
            self.made += 1;
            let (task, waker) = (Cell::new(None), OnceCell::new());
            let slot = Rc::new(Slot { task, waker, idle_since: 0.into(), retired: false.into() });
            let work = work(self.lane.clone(), self.step.clone(), slot.clone(), self.idle.clone());
            self.lane.workers.borrow_mut().spawn_local(work);
            slot
        });
        self.lane.step_began();
        slot.task.set(Some(task));
        slot.wake();
    }

    /// Ends the worker that has been idle for longest, if that is too long.
    pub fn shrink(&mut self, now: u64) {
        self.idle.now.set(now);
        let stale = |slot: &mut Rc<Slot<_>>| {
            now > (slot.idle_since.get() + KEPT_IDLE).max(self.retired_at + RETIRE_EVERY)
        };
        let Some(slot) = self.idle.slots.borrow_mut().pop_front_if(stale) else { return };
        (self.retired, self.retired_at) = (self.retired + 1, now);
        slot.retired.set(true);
        slot.wake();
        // The set keeps a worker that has ended until it is taken out.
        self.lane.workers.borrow_mut().try_join_next();
        if self.retired.is_multiple_of(RELEASE_EVERY) {
            release_memory();
        }
    }
}

/// glibc keeps what is freed in the middle of its heap until it is told otherwise.
fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code)]
    // SAFETY: it touches only free memory, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

async fn work<S: Step>(
    lane: Rc<Lane>,
    step: Arc<S>,
    slot: Rc<Slot<S::Prepared>>,
    idle: Rc<Idle<S::Prepared>>,
) {
    let mut worker = Worker::new(lane.clone());
    let _ = slot.waker.set(poll_fn(|context| Poll::Ready(context.waker().clone())).await);
    let next = || match slot.task.take() {
        None if !slot.retired.get() => Poll::Pending,
        task => Poll::Ready(task),
    };
    while let Some(Task { mut arrival, prepared, queued_until }) = poll_fn(|_| next()).await {
        let queued = queued_until.saturating_sub(arrival.at);
        arrival.lag = lane.shared.now().saturating_sub(arrival.at + queued);
        worker.user.forget();
        worker.run(&*step, arrival, prepared, queued).await;
        slot.idle_since.set(idle.now.get());
        idle.slots.borrow_mut().push_back(slot.clone());
    }
}

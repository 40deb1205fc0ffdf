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
/// A pause in the load counts as this long at most, since the load after it needs the same workers.
const LONGEST_PAUSE: u64 = 1_000_000_000;
/// Closing many connections at once would hold arrivals up.
const RETIRE_EVERY: u64 = 1_000_000;
const MOST_AT_ONCE: u64 = 8;
/// When at least so many have retired, their memory goes back to the system.
const WORTH_RELEASING: u64 = 32;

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
    /// When it came free, on the clock of [`Idle`].
    since: Cell<u64>,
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
    /// For how long work has been handed out, to the millisecond.
    clock: Cell<u64>,
}

pub(super) struct Pool<S: Step> {
    lane: Rc<Lane>,
    step: Arc<S>,
    idle: Rc<Idle<S::Prepared>>,
    most: u64,
    size: u64,
    /// The workers that have retired since memory was last released.
    unreleased: u64,
    shrunk_at: u64,
}

impl<S: Step> Pool<S> {
    pub fn new(lane: Rc<Lane>, step: Arc<S>, most: u64) -> Self {
        let idle = Rc::new(Idle { slots: RefCell::default(), clock: 0.into() });
        Self { lane, step, idle, most, size: 0, unreleased: 0, shrunk_at: 0 }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn can_grow(&self) -> bool {
        self.size < self.most
    }

    pub fn has_idle(&self) -> bool {
        !self.idle.slots.borrow().is_empty()
    }

    /// Hands a task to an idle worker, or to a new one, for which there must be room.
    pub fn start(&mut self, task: Task<S::Prepared>) {
        let slot = self.idle.slots.borrow_mut().pop_back().unwrap_or_else(|| {
            self.size += 1;
            let (task, waker) = (Cell::new(None), OnceCell::new());
            let slot = Rc::new(Slot { task, waker, since: 0.into(), retired: false.into() });
            let work = work(self.lane.clone(), self.step.clone(), slot.clone(), self.idle.clone());
            self.lane.workers.borrow_mut().spawn_local(work);
            slot
        });
        self.lane.step_began();
        slot.task.set(Some(task));
        slot.wake();
    }

    /// Ends a few of the workers that have been idle for too long.
    pub fn shrink(&mut self, now: u64) {
        let elapsed = now.saturating_sub(self.shrunk_at);
        if elapsed < RETIRE_EVERY {
            return;
        }
        self.shrunk_at = now;
        self.idle.clock.update(|clock| clock + elapsed.min(LONGEST_PAUSE));
        let stale = |slot: &mut Rc<Slot<_>>| self.idle.clock.get() > slot.since.get() + KEPT_IDLE;
        // The set keeps a worker that has ended until it is taken out.
        while self.lane.workers.borrow_mut().try_join_next().is_some() {}
        if self.unreleased >= WORTH_RELEASING
            && !self.idle.slots.borrow_mut().front_mut().is_some_and(stale)
        {
            self.unreleased = 0;
            release_memory();
        }
        for _ in 0..(elapsed / RETIRE_EVERY).min(MOST_AT_ONCE) {
            let Some(slot) = self.idle.slots.borrow_mut().pop_front_if(stale) else { return };
            (self.size, self.unreleased) = (self.size - 1, self.unreleased + 1);
            slot.retired.set(true);
            slot.wake();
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
        slot.since.set(idle.clock.get());
        idle.slots.borrow_mut().push_back(slot.clone());
    }
}

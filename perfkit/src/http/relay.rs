//! A waker that spares a task from waking itself.
//!
//! hyper's halves of a connection wake each other through channels. When one task polls both, each
//! such wake would send it through the scheduler's queue again, for nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

const ASLEEP: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct State {
    phase: AtomicU8,
    task: AtomicWaker,
}

impl Wake for State {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.phase.swap(WOKEN, Ordering::AcqRel) == ASLEEP {
            self.task.wake();
        }
    }
}

pub(super) struct Relay {
    state: Arc<State>,
    waker: Waker,
}

impl Relay {
    pub fn new() -> Self {
        let state = Arc::new(State { phase: WOKEN.into(), ..State::default() });
        Self { waker: state.clone().into(), state }
    }

    /// Holds wakes back until the next [`poll`](Self::poll), and says whether one had come.
    #[inline]
    pub fn hold(&self) -> bool {
        self.state.phase.swap(POLLING, Ordering::AcqRel) == WOKEN
    }

    #[inline]
    pub fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Calls `poll` until it is ready, or has stopped waking itself.
    #[inline]
    pub fn poll<T>(
        &self,
        task: &Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        loop {
            self.state.phase.store(POLLING, Ordering::Release);
            if let ready @ Poll::Ready(_) = poll(&mut self.context()) {
                return ready;
            }
            self.state.task.register(task.waker());
            if self
                .state
                .phase
                .compare_exchange(POLLING, ASLEEP, Ordering::AcqRel, Ordering::Acquire)
                .is_ok()
            {
                return Poll::Pending;
            }
        }
    }
}

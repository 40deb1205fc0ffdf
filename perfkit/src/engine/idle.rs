//! Things that wait to be used again, such as workers and connections.

use std::collections::VecDeque;

use crate::sys;

/// How long something is kept without work, in nanoseconds. One stall of the server makes many,
/// and they must not set the memory for the rest of the load.
const KEPT_IDLE: u64 = 15_000_000_000;
/// A pause in the load counts as this long at most, since the load after it needs as many again.
const LONGEST_PAUSE: u64 = 1_000_000_000;
/// Retiring many at once would hold arrivals up.
const RETIRE_EVERY: u64 = 1_000_000;
const MAX_AT_ONCE: u64 = 8;
/// When at least so many have retired, their memory goes back to the system.
const WORTH_RELEASING: u64 = 32;

/// The last to come free is used first, so that few carry the load and the rest can be retired.
pub(crate) struct IdleStack<T> {
    /// Each with the value of `clock` when it came free.
    items: VecDeque<(T, u64)>,
    /// For how long work has been handed out, to the millisecond.
    clock: u64,
    checked_at: u64,
    /// The number that have retired since memory was last released.
    unreleased: u64,
}

impl<T> Default for IdleStack<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), clock: 0, checked_at: 0, unreleased: 0 }
    }
}

impl<T> IdleStack<T> {
    #[inline]
    pub fn push(&mut self, item: T) {
        self.items.push_back((item, self.clock));
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.items.pop_back().map(|(item, _)| item)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Gives `retire` a few of those that have been idle for too long. Call it whenever work is
    /// handed out, with the time in nanoseconds.
    #[inline]
    pub fn shrink(&mut self, now: u64, mut retire: impl FnMut(T)) {
        let elapsed = now.saturating_sub(self.checked_at);
        if elapsed < RETIRE_EVERY {
            return;
        }
        (self.checked_at, self.clock) = (now, self.clock + elapsed.min(LONGEST_PAUSE));
        let is_stale = |(_, since): &mut (T, u64)| self.clock > *since + KEPT_IDLE;
        if self.unreleased >= WORTH_RELEASING && !self.items.front_mut().is_some_and(is_stale) {
            self.unreleased = 0;
            sys::process::release_memory();
        }
        for _ in 0..(elapsed / RETIRE_EVERY).min(MAX_AT_ONCE) {
            let Some((item, _)) = self.items.pop_front_if(is_stale) else { return };
            self.unreleased += 1;
            retire(item);
        }
    }
}

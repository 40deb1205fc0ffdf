//! Lets requests wait for a connection when the generator has no descriptor or port for a new one.
//!
//! That wait is the generator's lag, with one exception. A server that answers nothing at all for a
//! time has used the descriptors up itself, and would have kept the waiting requests just as long.

use std::cell::Cell;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::engine::monitor;

#[derive(Default)]
pub(super) struct Scarcity {
    /// The connections that are opening or carrying a request.
    in_use: Cell<usize>,
    waiting: Cell<usize>,
    freed: Notify,
    /// While requests wait: when a connection last came free, with the thread's stalls until then.
    last_freed: Cell<Option<(Instant, u64)>>,
    /// The end and length of the longest time in which none came free.
    longest_silence: Cell<Option<(Instant, Duration)>>,
}

struct Waiting<'a>(&'a Scarcity);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.update(|waiting| waiting - 1);
        self.0.begin_use();
    }
}

impl Scarcity {
    /// Whether others are waiting already, so that a new request must queue behind them.
    #[inline]
    pub fn has_queue(&self) -> bool {
        self.waiting.get() > 0
    }

    #[inline]
    pub fn begin_use(&self) {
        self.in_use.update(|in_use| in_use + 1);
    }

    #[inline]
    pub fn end_use(&self) {
        self.in_use.update(|in_use| in_use - 1);
        if self.has_queue() {
            self.note_freed();
            self.freed.notify_one();
        }
    }

    /// Whether a connection beside the caller's own attempt is in use, and so will come free.
    pub fn is_worth_waiting(&self) -> bool {
        self.in_use.get() > 1
    }

    fn note_freed(&self) {
        let now = Instant::now();
        let stalled = monitor::stalled(now);
        let Some((before, stalled_before)) = self.last_freed.replace(Some((now, stalled))) else {
            return;
        };
        let own = Duration::from_nanos(stalled.saturating_sub(stalled_before));
        let silence = (now - before).saturating_sub(own);
        if self.longest_silence.get().is_none_or(|(_, longest)| silence > longest) {
            self.longest_silence.set(Some((now, silence)));
        }
    }

    /// Waits for a connection to come free, during which the caller's use of one does not count.
    /// Gives the part of the wait since `began` in which the server answered nothing.
    pub async fn wait(&self, began: Instant) -> Duration {
        if !self.has_queue() {
            self.last_freed.set(None);
            self.longest_silence.set(None);
            self.note_freed();
        }
        self.waiting.update(|waiting| waiting + 1);
        self.in_use.update(|in_use| in_use - 1);
        let _waiting = Waiting(self);
        self.freed.notified().await;
        let silence = self.longest_silence.get();
        silence.map_or(Duration::ZERO, |(end, length)| {
            length.min(end.saturating_duration_since(began))
        })
    }
}

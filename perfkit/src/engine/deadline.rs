//! Time limits that the generator's own stalls do not use up.

use std::pin::pin;
use std::time::{Duration, Instant};

use super::monitor::stalled;

/// A deadline that moves back by as long as its thread stalls. After the process has been stopped,
/// a plain timer would ring before the thread had read what came in time.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    at: Instant,
    stalled: u64,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        let now = Instant::now();
        Self { at: now + limit, stalled: stalled(now) }
    }

    fn moved(self, now: Instant) -> Instant {
        self.at + Duration::from_nanos(stalled(now).saturating_sub(self.stalled))
    }

    pub fn has_passed(self) -> bool {
        let now = Instant::now();
        now >= self.moved(now)
    }

    /// The outcome of `work`, or `None` if the deadline passes first.
    pub async fn limit<T>(self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        while !self.has_passed() {
            let at = self.moved(Instant::now());
            if let Ok(outcome) = tokio::time::timeout_at(at.into(), &mut work).await {
                return Some(outcome);
            }
        }
        None
    }
}

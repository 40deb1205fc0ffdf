//! Turns the stalls of several threads into the time for which a load stood still.

use std::time::Duration;

use super::Tick;

/// Adds up stalled time tick by tick. Every thread records a stop of the whole process, so no
/// stretch of the load may be counted twice.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StallClock {
    /// The time up to which the load is already counted as stalled.
    counted_until: Duration,
}

impl StallClock {
    /// The longest that the average sending thread can have stalled in this tick.
    pub fn advance(&mut self, tick: &Tick, last_tick: Duration, senders: u32) -> Duration {
        let stalls = &tick.health.stalls;
        let longest = Duration::from_nanos(stalls.max().unwrap_or(0));
        let each = u64::try_from(stalls.sum() / u128::from(senders.max(1))).unwrap_or(u64::MAX);
        let start = last_tick.min(tick.at.saturating_sub(longest)).max(self.counted_until);
        let stalled = Duration::from_nanos(each).min(tick.at.saturating_sub(start));
        if !stalled.is_zero() {
            self.counted_until = start + stalled;
        }
        stalled
    }
}

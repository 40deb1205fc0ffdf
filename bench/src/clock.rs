//! The monotonic clock, which the driver and its servers share.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since the clock's own origin.
pub fn now() -> Duration {
    let now = clock_gettime(ClockId::Monotonic);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

pub fn sleep_until(moment: Duration) {
    std::thread::sleep(moment.saturating_sub(now()));
}

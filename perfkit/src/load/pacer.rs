//! A timer finer than tokio's, which rounds each deadline up to a millisecond.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub(super) struct Pacer(AsyncFd<OwnedFd>);

impl Pacer {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        #[expect(unsafe_code)]
        // SAFETY: the `AsyncFd` owns the descriptor, which so stays open and the same while it lives.
        let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) };
        Ok(Self(timer?))
    }

    /// Sleeps until this moment, and gives the time of waking.
    pub async fn sleep_until(&self, moment: Instant) -> io::Result<Instant> {
        loop {
            let now = Instant::now();
            let left = moment.saturating_duration_since(now);
            if left == Duration::ZERO {
                return Ok(now);
            }
            let it_value = left.try_into().map_err(io::Error::other)?;
            let setting = Itimerspec { it_value, it_interval: Timespec::default() };
            rustix::time::timerfd_settime(self.0.get_ref(), TimerfdTimerFlags::empty(), &setting)?;
            // Setting the timer clears its count, so it never needs a read.
            self.0.readable().await?.clear_ready();
        }
    }
}

//! A timer finer than tokio's, which rounds each deadline up to a millisecond.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::socket::register;

pub(crate) struct Timer(AsyncFd<OwnedFd>);

impl Timer {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        register(timer, Interest::READABLE).map(Self)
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

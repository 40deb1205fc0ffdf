//! When bytes arrived, and how much of that time may be the generator's own doing.

use std::time::{Duration, Instant};

use crate::engine::monitor;
use crate::recorder::since;

/// A socket with this much unread may have closed its window, and so held the server up.
const MAY_HAVE_BEEN_FULL: usize = 16 << 10;

/// The time at which a byte reached its socket, or an upper bound for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub at: Instant,
    /// The nanoseconds by which the generator may have made `at` late.
    pub lag: u64,
    /// The earliest that the other bytes of the same read can have arrived.
    earliest: Instant,
}

impl Stamp {
    /// For something that the kernel did not stamp, and that this thread noticed at `at`.
    pub fn noticed(at: Instant) -> Self {
        Self { at, lag: 0, earliest: monitor::caught_up().unwrap_or(at) }.for_earlier_bytes()
    }

    /// The kernel stamps only the last byte of a read. The bytes before it may have waited since
    /// the socket was last known to be empty.
    #[inline]
    pub fn for_earlier_bytes(self) -> Self {
        Self { lag: self.lag + since(self.earliest, self.at), earliest: self.at, ..self }
    }

    /// The stamp of a read's last byte if `is_last`, and else that of the bytes before it.
    #[inline]
    pub fn for_byte(self, is_last: bool) -> Self {
        if is_last { self } else { self.for_earlier_bytes() }
    }
}

/// Stamps the reads of one socket.
pub(super) struct Stamper {
    /// When a read last emptied the socket.
    emptied_at: Instant,
    /// For how long the server may have had to wait for room in the socket, in nanoseconds.
    held_up: u64,
    /// The time up to which that has been counted.
    counted_until: Instant,
}

impl Stamper {
    pub fn new(opened_at: Instant) -> Self {
        Self { emptied_at: opened_at, held_up: 0, counted_until: opened_at }
    }

    /// Stamps a read of `size` bytes that has just been made, and whose last byte is `age` old.
    #[inline]
    pub fn stamp(&mut self, size: usize, age: Option<Duration>, emptied: bool) -> Stamp {
        let now = Instant::now();
        let earliest = monitor::caught_up().map_or(self.emptied_at, |at| at.max(self.emptied_at));
        // The age was taken on the wall clock, which may have jumped since the bytes came.
        let stamped = age.and_then(|age| now.checked_sub(age)).map(|at| at.max(self.emptied_at));
        let at = stamped.unwrap_or(now);
        if self.held_up > 0 {
            // A server that had been waiting for room would have sent at once.
            self.held_up = self.held_up.saturating_sub(since(self.counted_until, at));
        }
        let stamp = Stamp { at, lag: self.held_up, earliest }.for_byte(stamped.is_some());
        if size >= MAY_HAVE_BEEN_FULL {
            self.held_up += since(stamped.unwrap_or(earliest).max(self.counted_until), now);
        }
        self.counted_until = now;
        if emptied {
            self.emptied_at = now;
        }
        stamp
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const SECOND_NS: u64 = 1_000_000_000;

    fn opened_seconds_ago(seconds: u32) -> Stamper {
        Stamper::new(Instant::now() - SECOND * seconds)
    }

    #[test]
    fn only_the_last_byte_of_a_read_is_free_of_lag() {
        let stamp = opened_seconds_ago(5).stamp(100, Some(SECOND * 2), true);
        assert!(stamp.at.elapsed() >= SECOND * 2);
        assert_eq!(stamp.lag, 0);
        assert!(stamp.for_earlier_bytes().lag >= 3 * SECOND_NS);
    }

    #[test]
    fn a_read_without_a_stamp_may_have_waited_since_the_socket_was_empty() {
        assert!(opened_seconds_ago(5).stamp(100, None, true).lag >= 5 * SECOND_NS);
    }

    #[test]
    fn a_stamp_is_never_older_than_the_last_time_that_the_socket_was_empty() {
        let mut stamper = opened_seconds_ago(5);
        let opened_at = stamper.emptied_at;
        assert_eq!(stamper.stamp(100, Some(SECOND * 8), true).at, opened_at);
    }

    #[test]
    fn what_follows_a_full_socket_was_held_up_by_as_long_as_it_lay_unread() {
        for (size, held_up) in [(100, false), (60_000, true)] {
            let mut stamper = opened_seconds_ago(9);
            assert_eq!(stamper.stamp(size, Some(SECOND * 8), true).lag, 0);
            let next = stamper.stamp(100, Some(Duration::ZERO), true);
            assert_eq!(next.lag > SECOND_NS, held_up);
        }
    }
}

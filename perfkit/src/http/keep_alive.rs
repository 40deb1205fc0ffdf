//! For how long an idle connection can be trusted to stay open.
//!
//! A server closes a connection that has been idle for too long, and a request that is sent at that
//! moment is lost. An idempotent one can simply go again. Any other must not, so it is only sent on
//! a connection that is well within an idle time that the server has stated or been seen to allow.

use std::time::Duration;

/// The idle time that a server is taken to allow until more is known.
const ASSUMED: Duration = Duration::from_millis(500);
/// The most that is kept in hand for the round trip and the server's timer.
const MAX_MARGIN: Duration = Duration::from_secs(1);

/// What is known of one server's limit on idle time.
#[derive(Default)]
pub(super) struct KeepAlive {
    /// From its `Keep-Alive: timeout=N` header.
    stated: Option<Duration>,
    /// The longest that a connection has been idle and still open.
    survived: Duration,
    /// The shortest idle time, beyond that one, after which a connection was found closed.
    closed: Option<Duration>,
}

fn with_margin(limit: Duration) -> Duration {
    limit - (limit / 4).min(MAX_MARGIN)
}

impl KeepAlive {
    #[inline]
    pub fn server_stated(&mut self, limit: Option<Duration>) {
        self.stated = limit.or(self.stated);
    }

    #[inline]
    pub fn found_open(&mut self, idle: Duration) {
        if idle > self.survived {
            self.survived = idle;
            // That one was closed for another reason, such as a reload.
            self.closed.take_if(|closed| *closed <= idle);
        }
    }

    pub fn found_closed(&mut self, idle: Duration) {
        if idle > self.survived {
            self.closed = Some(self.closed.map_or(idle, |closed| closed.min(idle)));
        }
    }

    /// Whether a request may go on a connection that has been idle for so long.
    #[inline]
    pub fn allows(&self, idle: Duration, is_idempotent: bool) -> bool {
        match self.stated {
            Some(limit) => idle < with_margin(limit),
            None if is_idempotent => true,
            None => {
                let assumed = self.closed.map_or(ASSUMED, |closed| ASSUMED.min(closed / 2));
                idle < assumed.max(with_margin(self.survived))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(keep_alive: &KeepAlive, idle_ms: u64) -> [bool; 2] {
        [true, false]
            .map(|idempotent| keep_alive.allows(Duration::from_millis(idle_ms), idempotent))
    }

    #[test]
    fn a_stated_limit_holds_for_every_request() {
        let mut keep_alive = KeepAlive::default();
        keep_alive.server_stated(Some(Duration::from_secs(5)));
        keep_alive.server_stated(None);
        assert_eq!([3900, 4100].map(|ms| allowed(&keep_alive, ms)), [[true; 2], [false; 2]]);
    }

    #[test]
    fn a_request_that_cannot_go_again_stays_well_within_what_has_been_seen() {
        let mut keep_alive = KeepAlive::default();
        assert_eq!([100, 5000].map(|ms| allowed(&keep_alive, ms)), [[true; 2], [true, false]]);
        keep_alive.found_open(Duration::from_secs(5));
        assert_eq!([3900, 5000].map(|ms| allowed(&keep_alive, ms)), [[true; 2], [true, false]]);
        keep_alive.found_open(Duration::from_secs(10));
        assert_eq!(allowed(&keep_alive, 5000), [true; 2]);
    }

    #[test]
    fn a_short_limit_is_learned_and_one_that_was_no_limit_is_forgotten() {
        let mut keep_alive = KeepAlive::default();
        keep_alive.found_closed(Duration::from_millis(200));
        assert_eq!(allowed(&keep_alive, 190), [true, false]);
        keep_alive.found_open(Duration::from_millis(210));
        assert_eq!(allowed(&keep_alive, 400), [true; 2]);
    }
}

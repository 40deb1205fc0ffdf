//! Decides whether a thread of subscribers may read its sockets in batches.
//!
//! Waking for each message costs more than reading it, and a message that waits in its socket
//! keeps its stamp. But two that wait there together share the later stamp, and a server may hold
//! back the rest of a message until its start has been read. So a thread pauses between batches only
//! while nearly every message has come in a read of its own.

use std::cell::Cell;
use std::time::Duration;

use crate::engine::monitor;

const PAUSE: Duration = Duration::from_millis(1);
/// At most one message in so many may have shared a read, or have needed several.
const ONE_IN: u64 = 10_000;

#[derive(Clone, Copy)]
struct Counts {
    messages: u64,
    not_alone: u64,
}

thread_local! {
    /// Only a thread that may pause has them.
    static COUNTS: Cell<Option<Counts>> = const { Cell::new(None) };
}

/// Lets this thread pause from now on, or no longer. It must do nothing but receive.
pub(super) fn allow(allowed: bool) {
    COUNTS.set(allowed.then_some(Counts { messages: 0, not_alone: 0 }));
    monitor::set_read_pause(Duration::ZERO);
}

/// Notes whether a message came alone in exactly one read.
#[inline]
pub(super) fn note(came_alone: bool) {
    let Some(Counts { messages, not_alone }) = COUNTS.get() else { return };
    let (messages, not_alone) = (messages + 1, not_alone + u64::from(!came_alone));
    COUNTS.set(Some(Counts { messages, not_alone }));
    let may_pause = (not_alone + 1) * ONE_IN <= messages;
    monitor::set_read_pause(if may_pause { PAUSE } else { Duration::ZERO });
}

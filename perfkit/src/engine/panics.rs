//! Panics in tasks that nobody awaits. The runtime would swallow them, and whatever such a task was
//! to receive would then be blamed on the server.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Stage, StopSignal};
use crate::recorder::Recorder;
use crate::report::record::Blame;

/// The test that a thread works for.
#[derive(Clone)]
pub(crate) struct Owner {
    pub recorder: Arc<Recorder>,
    pub stop: StopSignal,
}

thread_local! {
    static OWNER: RefCell<Option<Owner>> = const { RefCell::new(None) };
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn owner() -> Option<Owner> {
    OWNER.with_borrow(Clone::clone)
}

pub(crate) fn set_owner(owner: Option<Owner>) {
    OWNER.set(owner);
}

/// Runs `work` for a caller who deals with its panic, and gives the panic's message.
#[inline]
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    IS_CATCHING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);
    outcome.map_err(|panic| message(&*panic).to_owned())
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// The panic hook calls this. A panic that nobody is about to catch fails and stops the test.
pub(crate) fn report_if_uncaught(panic: &(dyn Any + Send)) {
    if let (false, Some(Owner { recorder, stop })) = (IS_CATCHING.get(), owner()) {
        let words = || format!("a task of the test panicked: {}", message(panic));
        recorder.finding("panic", Blame::Server, 1, words);
        stop.advance(Stage::Stopping);
    }
}

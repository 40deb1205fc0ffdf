//! The generator's threads, each with a runtime of its own.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::thread::JoinHandle;

use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::oneshot;

use super::{monitor, panics};
use crate::Result;

/// The most sockets whose events a thread of users takes in one turn.
const USERS_PER_TURN: usize = 128;

/// What a thread is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ThreadRole {
    Test,
    Arrivals,
    Users,
    Subscribers,
    Metrics,
}

impl ThreadRole {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether a thread of this name runs the test, its steps or its subscribers.
    pub fn runs_test_code(thread: &str) -> bool {
        let roles = [Self::Test, Self::Arrivals, Self::Users, Self::Subscribers];
        roles.iter().any(|role| role.name() == thread)
    }

    /// Whether the calling thread is one that runs a load's steps.
    pub fn is_running_steps() -> bool {
        let thread = std::thread::current();
        [Self::Arrivals, Self::Users].iter().any(|role| thread.name() == Some(&role.name()))
    }

    pub fn runtime(self) -> io::Result<LocalRuntime> {
        let mut builder = Builder::new_current_thread();
        if self == Self::Users {
            // Each user reads and then sends. Taken in small groups, thousands of them are still
            // in the CPU's cache for the second turn.
            builder.max_io_events_per_tick(USERS_PER_TURN);
            builder.event_interval(2 * USERS_PER_TURN as u32 + 1);
        }
        builder.on_thread_park(monitor::before_waiting).on_thread_unpark(monitor::after_waiting);
        builder.enable_all().build_local(LocalOptions::default())
    }
}

/// A thread that is running. Dropping this leaves it to end by itself, so that a step which
/// blocks it holds nothing up.
pub(crate) struct ThreadHandle {
    thread: JoinHandle<()>,
    ended: oneshot::Receiver<()>,
}

impl ThreadHandle {
    /// Waits until the thread is gone, and with it every task and socket that it had.
    pub async fn join(self) {
        let _ = self.ended.await;
        let _ = self.thread.join();
    }
}

/// Runs `work` on a new thread, and returns once its runtime is ready.
pub(crate) async fn spawn_thread(
    role: ThreadRole,
    work: impl AsyncFnOnce() + Send + 'static,
) -> Result<ThreadHandle> {
    let ((ready, started), (ending, ended)) = (oneshot::channel(), oneshot::channel::<()>());
    let owner = panics::owner();
    let run = move || match role.runtime() {
        Ok(runtime) => {
            panics::set_owner(owner);
            let _ = ready.send(Ok(()));
            runtime.block_on(work());
            runtime.shutdown_background();
            drop(ending);
        }
        Err(cause) => drop(ready.send(Err(cause))),
    };
    let name = role.name();
    let failed = |cause| crate::refusal(format_args!("cannot start a thread for {name}: {cause}"));
    let thread = std::thread::Builder::new().name(name.clone()).spawn(run).map_err(failed)?;
    started.await?.map_err(failed)?;
    Ok(ThreadHandle { thread, ended })
}

/// Lets the tasks that were just woken run. `tokio::task::yield_now` would also poll for I/O.
pub(crate) async fn let_others_run() {
    let mut yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

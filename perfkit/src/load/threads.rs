//! The generator's threads, and their check on themselves.

use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::oneshot;

use super::Shared;
use crate::{Result, Test};

const BEAT: Duration = Duration::from_millis(25);
const STALL: Duration = Duration::from_millis(20);
const GROUP: usize = 128;

/// What a thread is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    Arrivals,
    Users,
    Subscribers,
    Metrics,
}

impl Duty {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether a thread of this name runs steps or reads frames.
    pub fn runs_users_code(thread: &str) -> bool {
        [Self::Arrivals, Self::Users, Self::Subscribers].iter().any(|duty| duty.name() == thread)
    }

    fn runtime(self) -> io::Result<LocalRuntime> {
        let mut builder = Builder::new_current_thread();
        if self == Self::Users {
            // Each user reads and then sends. Taken in small groups, thousands of them are still
            // in the CPU's cache for the second turn.
            builder.max_io_events_per_tick(GROUP).event_interval(2 * GROUP as u32 + 1);
        }
        builder.enable_all().build_local(LocalOptions::default())
    }
}

/// Runs `work` on a new thread with a runtime of its own, and returns once that is ready.
///
/// The runtime lives until the test ends, since a pool of the user's may hold connections that
/// were opened on it. Nobody joins the thread, so a step that blocks it holds nothing up.
pub(crate) async fn spawn_runtime(
    test: &Test,
    duty: Duty,
    work: impl AsyncFnOnce() + Send + 'static,
) -> Result<()> {
    let (test, (ready, started)) = (test.clone(), oneshot::channel());
    let thread = move || match duty.runtime() {
        Ok(runtime) => {
            let _ = ready.send(Ok(()));
            runtime.block_on(async {
                work().await;
                test.ended().await;
            });
            runtime.shutdown_background();
        }
        Err(cause) => drop(ready.send(Err(cause))),
    };
    let name = duty.name();
    let failed = |cause| crate::refusal(format_args!("cannot start a thread for {name}: {cause}"));
    std::thread::Builder::new().name(name.clone()).spawn(thread).map_err(failed)?;
    started.await?.map_err(failed)
}

/// Lets the tasks that were just woken run. `tokio::task::yield_now` would also poll for I/O.
pub(super) async fn let_others_run() {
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

/// A heartbeat on one thread, which notices when the thread did not run and how busy it is.
pub(crate) struct Pulse {
    next: Instant,
    began: Reading,
    recent: Reading,
    recently_busy: f64,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    cpu: Duration,
}

impl Reading {
    fn now() -> Self {
        Self {
            at: Instant::now(),
            cpu: clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default(),
        }
    }

    fn busy_since(self, earlier: Self) -> f64 {
        (self.cpu - earlier.cpu).div_duration_f64((self.at - earlier.at).max(BEAT * 4))
    }
}

impl Default for Pulse {
    fn default() -> Self {
        let now = Reading::now();
        Self { next: now.at + BEAT, began: now, recent: now, recently_busy: 0.0 }
    }
}

impl Pulse {
    /// Waits for the next beat. If it comes late, in `load`'s window or drain, that is a stall.
    pub async fn beat(&mut self, load: Option<&Shared>) {
        tokio::time::sleep_until(self.next.into()).await;
        let now = Instant::now();
        let late = now - std::mem::replace(&mut self.next, now + BEAT);
        if let Some(load) =
            load.filter(|load| late >= STALL && now > load.start + load.plan.shape.warmup())
        {
            load.test.recorder().stall(load.number, late);
        }
        if now - self.recent.at >= BEAT * 4 {
            let reading = Reading::now();
            self.recently_busy = reading.busy_since(std::mem::replace(&mut self.recent, reading));
        }
    }

    /// The share of a core that the thread has used since the pulse began.
    pub fn busy(&self) -> f64 {
        Reading::now().busy_since(self.began)
    }

    /// Whether the thread has had next to no CPU to spare in the last tenth of a second.
    pub fn is_pressed(&self) -> bool {
        self.recently_busy >= 0.9
    }
}

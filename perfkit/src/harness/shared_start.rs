//! Holds a shard's load until the start that all shards share.

use std::time::{Duration, Instant};

use chrono::Utc;

use crate::report::record::Plan;
use crate::{Result, Test, bail};

/// The load's threads are set going this long before the start. Any earlier, and the wait would
/// make them seem less busy than they were.
const LEAD: Duration = Duration::from_millis(100);

/// Waits until just before the shared start, and gives it. `None` if none is still to come.
pub(super) async fn await_start(test: &Test) -> Result<Option<Instant>> {
    let wait = test.shard().and_then(|shard| (shard.start? - Utc::now()).to_std().ok());
    let Some(wait) = wait else { return Ok(None) };
    let start = Instant::now() + wait;
    test.allow_time(wait);
    test.phase(&format!("waiting {} s for the shared start", wait.as_secs()));
    tokio::select! {
        () = test.stopping() => bail!("the test was stopped before the shared start"),
        () = tokio::time::sleep(wait.saturating_sub(LEAD)) => Ok(Some(start)),
    }
}

/// Makes the test invalid if its first load, which is beginning now, has missed the shared start.
pub(super) fn check_on_time(test: &Test, number: usize, plan: &Plan) {
    let first = test.shard().filter(|_| number == 0);
    if let Some(why) = first.and_then(|shard| shard.lateness(&plan.shape, Utc::now())) {
        test.invalid("shard-late", why);
    }
}

//! Swaps the server that a load is sent to.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Endpoint;
use crate::net::Origin;
use crate::{Result, refuse};

/// Servers that take turns at receiving one load. [`Load::target`](crate::Load::target) takes it,
/// and clones share the choice.
///
/// The load's requests are written for the first server. Each goes, unchanged, to whichever is
/// selected when it is sent. The connections to the others stay open meanwhile.
///
/// ```no_run
/// # use perfkit::{Target, prelude::*};
/// # async fn test(t: &Test, blue: perfkit::Endpoint, green: perfkit::Endpoint) -> Result<()> {
/// let target = Target::new([&blue, &green]);
/// let load = t.load(Profile::constant("100/s").window("10s")).target(&target).run(blue.get("/"));
/// let swap = async {
///     tokio::time::sleep(std::time::Duration::from_secs(5)).await;
///     target.select(1)
/// };
/// tokio::try_join!(load, swap).map(drop)
/// # }
/// ```
#[derive(Clone)]
pub struct Target {
    servers: Arc<[Arc<Origin>]>,
    selected: Arc<AtomicUsize>,
}

impl Target {
    /// These servers, of which the first is selected.
    pub fn new<'a>(servers: impl IntoIterator<Item = &'a Endpoint>) -> Self {
        let servers = servers.into_iter().map(|server| server.prototype.0.origin.clone());
        Self { servers: servers.collect(), selected: Arc::default() }
    }

    /// Sends all later requests to this server, counted from 0.
    pub fn select(&self, server: usize) -> Result<()> {
        if server >= self.servers.len() {
            refuse!(
                "the target has {} servers, so none has the number {server}",
                self.servers.len()
            );
        }
        self.selected.store(server, Relaxed);
        Ok(())
    }

    /// Where a request that is written for `origin` goes now.
    pub(super) fn route<'a>(&'a self, origin: &'a Arc<Origin>) -> &'a Arc<Origin> {
        match self.servers.first() {
            Some(first) if first == origin => &self.servers[self.selected.load(Relaxed)],
            _ => origin,
        }
    }
}

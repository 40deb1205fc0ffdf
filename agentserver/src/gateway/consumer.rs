//! Sends an agent its events from the database, so a backlog and live events take one path.

use std::collections::VecDeque;
use std::sync::Mutex;

use agentwire::PrincipalId;
use tokio::time::Instant;

use super::Outbox;
use crate::app::{App, lock};
use crate::refusal::{Refusal, Result};
use crate::store::cursors;

pub struct Consumer<'a> {
    app: &'a App,
    agent: &'a PrincipalId,
    name: String,
    outbox: &'a Outbox,
    progress: Mutex<Progress>,
}

struct Progress {
    acked: u64,
    newest_sent: u64,
    /// Events sent and not acked, oldest first, each with the time its ack is due.
    in_flight: VecDeque<(u64, Instant)>,
}

impl Progress {
    /// The event to resume after, and how many are in flight. An overdue ack starts over.
    fn resume(&mut self, now: Instant) -> (u64, usize) {
        if self.in_flight.front().is_some_and(|&(_, due)| due <= now) {
            self.in_flight.clear();
        }
        let sent = self.in_flight.back().map_or(0, |&(seq, _)| seq);
        (sent.max(self.acked), self.in_flight.len())
    }
}

impl<'a> Consumer<'a> {
    pub async fn resume(
        app: &'a App,
        agent: &'a PrincipalId,
        name: String,
        outbox: &'a Outbox,
    ) -> Result<Self> {
        let acked = cursors::read(&app.store.readers, agent, &name).await?;
        let progress = Progress { acked, newest_sent: acked, in_flight: VecDeque::new() };
        Ok(Self { app, agent, name, outbox, progress: Mutex::new(progress) })
    }

    pub async fn deliver(&self) -> Result<()> {
        loop {
            self.send_more().await?;
            let due = lock(&self.progress).in_flight.front().map(|&(_, due)| due);
            match due {
                Some(due) => {
                    drop(tokio::time::timeout_at(due, self.outbox.invoked.notified()).await)
                }
                None => self.outbox.invoked.notified().await,
            }
        }
    }

    async fn send_more(&self) -> Result<()> {
        let Self { app, agent, .. } = *self;
        let (after, in_flight) = lock(&self.progress).resume(Instant::now());
        let room = app.settings.max_inflight_events as usize - in_flight;
        for mut invocation in cursors::events_after(&app.store.readers, agent, after, room).await? {
            let seq = invocation.event_seq;
            let mut progress = lock(&self.progress);
            if seq <= progress.acked {
                continue;
            }
            progress.in_flight.push_back((seq, Instant::now() + app.settings.ack_timeout));
            progress.newest_sent = seq.max(progress.newest_sent);
            invocation.redelivered = app.hub.mark_sent(agent, &self.name, seq);
            let inherited = seq <= app.store.inherited_seq;
            let sign = |invocation: &_| app.issuer.issue(agent, invocation);
            app.faults.deliver_invocation(self.outbox, invocation, inherited, sign)?;
        }
        Ok(())
    }

    pub async fn ack(&self, seq: u64) -> Result<()> {
        {
            let mut progress = lock(&self.progress);
            if seq > progress.newest_sent {
                return Err(Refusal::invalid(format!("event {seq} has not been sent")));
            }
            progress.acked = seq.max(progress.acked);
            progress.in_flight.retain(|&(sent, _)| sent > seq);
        }
        // There is room now for events that the in-flight limit held back.
        self.outbox.invoked.notify_one();
        let (agent, name) = (self.agent.clone(), self.name.clone());
        self.app.store.write(move |batch| Box::pin(cursors::advance(batch, agent, name, seq))).await
    }
}

//! One agent's adapter: verify, ack, read the context, start, finish.

use std::collections::BTreeSet;
use std::rc::Rc;

use agentclient::{CallError, Client, Gateway};
use agentpath::constants::CONSUMER;
use agentwire::{ClientFrame, Invocation, RunId, RunState, ServerFrame};
use perfkit::{Receipt, Result, Test};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;

use crate::verifier::Verifier;

/// What an adapter does with a run that it has started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runs {
    /// Finishes it at once, with no patch.
    Finish,
    /// Keeps it running, for the test to patch and finish.
    Hold,
}

#[derive(Default)]
struct Progress {
    received: usize,
    handled: usize,
    held: BTreeSet<RunId>,
}

/// A connected adapter. Whatever goes wrong for it is a finding, and it carries on.
#[derive(Clone)]
pub struct Adapter(Rc<Inner>);

struct Inner {
    test: Test,
    agent: Client,
    gateway: Gateway,
    runs: Runs,
    progress: watch::Sender<Progress>,
}

impl Adapter {
    /// Connects as `agent`. `observe` sees each invocation and the time it came, before any work.
    pub async fn connect(
        test: &Test,
        agent: &Client,
        runs: Runs,
        observe: impl Fn(&Invocation, Receipt) + 'static,
    ) -> Self {
        let (queue, invocations) = mpsc::unbounded_channel();
        let progress = watch::Sender::new(Progress::default());
        let counter = progress.clone();
        let listener = move |frame, receipt| {
            let ServerFrame::Invocation(invocation) = frame else { return false };
            observe(&invocation, receipt);
            counter.send_modify(|progress| progress.received += 1);
            queue.send(invocation).is_ok()
        };
        let gateway = Gateway::connect(test, agent, Some(CONSUMER), listener).await;
        let (test, agent) = (test.clone(), agent.clone());
        let adapter = Self(Rc::new(Inner { test, agent, gateway, runs, progress }));
        spawn_local(adapter.clone().accept(invocations));
        adapter
    }

    /// Its connection, on which patches go.
    pub fn gateway(&self) -> &Gateway {
        &self.0.gateway
    }

    /// Waits until it has dealt with every invocation that came, and with at least `count`.
    pub async fn settled(&self, count: usize) {
        let done = |progress: &Progress| progress.handled >= progress.received.max(count);
        drop(self.0.progress.subscribe().wait_for(done).await);
    }

    /// Whether it has started this run and keeps it running.
    pub fn holds(&self, run: &RunId) -> bool {
        self.0.progress.borrow().held.contains(run)
    }

    /// Finishes a run as `completed`.
    pub async fn finish(&self, run: &RunId) {
        self.called(run, self.0.agent.finish(run, RunState::Completed).await);
    }

    /// Acks are cumulative, so invocations are verified and acked in order. Their runs overlap.
    async fn accept(self, mut invocations: mpsc::UnboundedReceiver<Invocation>) {
        let agent = &self.0.agent;
        let mut verifier = Verifier::new(&agent.api.origin(), &agent.id);
        while let Some(invocation) = invocations.recv().await {
            let verified = self.verify(&mut verifier, &invocation).await;
            self.0.gateway.send(ClientFrame::Ack { event_seq: invocation.event_seq });
            let adapter = self.clone();
            spawn_local(async move {
                if verified {
                    adapter.work(invocation).await;
                }
                adapter.0.progress.send_modify(|progress| progress.handled += 1);
            });
        }
    }

    async fn verify(&self, verifier: &mut Verifier, invocation: &Invocation) -> bool {
        let Inner { test, agent, .. } = &*self.0;
        let Invocation { run_id, message_id, .. } = invocation;
        let subject = format!("the invocation of {run_id}, for message {message_id},");
        if invocation.redelivered {
            test.finding("redelivered", format_args!("{subject} is marked redelivered"));
        }
        let now = jsonwebtoken::get_current_timestamp();
        if verifier.wants_keys(&invocation.token, now)
            && let Some(keys) = self.called(run_id, agent.api.jwks().await)
        {
            verifier.set_keys(keys);
        }
        let report = |why| test.finding("token", format_args!("{subject} has a bad token: {why}"));
        verifier.verify(invocation, now).map_err(report).is_ok()
    }

    async fn work(&self, Invocation { run_id, token, .. }: Invocation) {
        let Inner { agent, runs, progress, .. } = &*self.0;
        self.called(&run_id, agent.context(&run_id).await);
        if self.called(&run_id, agent.start(&run_id, token).await).is_none() {
            return;
        }
        match runs {
            Runs::Finish => self.finish(&run_id).await,
            Runs::Hold => progress.send_modify(|progress| progress.held.extend([run_id])),
        }
    }

    fn called<T>(&self, run: &RunId, answer: Result<T>) -> Option<T> {
        let Inner { test, agent, .. } = &*self.0;
        let report = |error| {
            let code = if CallError::is_throttled(&error) { "throttled" } else { "adapter-call" };
            test.finding(code, format_args!("{}, on {run}: {error:#}", agent.name));
        };
        answer.map_err(report).ok()
    }
}

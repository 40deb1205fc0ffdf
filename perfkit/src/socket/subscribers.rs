//! A fan-out's subscribers, on threads of their own so that receiving never delays sending.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;

use super::connection::Writer;
use super::finder::Finder;
use super::subscriber::Subscriber;
use super::{Socket, Subscription, batching};
use crate::delivery::LedgerRunner;
use crate::engine::monitor::StallMonitor;
use crate::engine::{
    Deadline, Environment, IdPrefix, Setup, ThreadHandle, ThreadRole, spawn_thread,
};
use crate::http::HttpClient;
use crate::recorder::Outcome;
use crate::report::record::Blame;
use crate::{Failure, Recipient, Result, Tracker};

/// Handshakes that one thread has open at once. More would overflow a server's listen backlog.
const OPENING_AT_ONCE: u32 = 64;
/// All subscribers together have the load's timeout to be ready, but at least this.
const MIN_PATIENCE: Duration = Duration::from_secs(10);
/// How long the server has to answer the subscribers' Close frames.
const CLOSING_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Member {
    pub number: u64,
    /// Its row of the data.
    pub row: u64,
    pub room: u64,
    pub name: String,
    /// `None` for a socket that only publishes.
    pub recipient: Option<Recipient>,
}

/// The thread that has the member at this index, and so its ledger. Each has a run of neighbours,
/// which keeps most rooms on one thread.
pub(super) fn thread_of(index: usize, members: usize, threads: usize) -> usize {
    index * threads / members
}

/// Keeps the subscribers connected until it is closed or dropped.
pub(super) struct Connected {
    /// For each member, its WebSocket, if it has one that connected.
    pub writers: Vec<Option<Writer>>,
    /// The number of members that connected and joined.
    pub ready: usize,
    shutdown: watch::Sender<()>,
    threads: Vec<ThreadHandle>,
}

/// What the subscribers of one thread share.
pub(super) struct SubscriberGroup {
    pub environment: Environment,
    pub subscription: Subscription,
    pub finder: Finder,
    pub ledger: Option<RefCell<LedgerRunner>>,
    pub patience: Duration,
    pub deadline: Deadline,
    handshakes: Semaphore,
    /// How long one handshake may keep the next from starting.
    longest_turn: Duration,
    /// The WebSockets that are open, to be closed at the end.
    writers: RefCell<Vec<Writer>>,
    is_closing: Cell<bool>,
}

/// A ready member's index and its WebSocket, or why the fan-out cannot run.
type Readiness = mpsc::UnboundedSender<Result<(usize, Option<Writer>), String>>;

impl Connected {
    /// Returns when each member is ready, or has failed to be. With a tracker, each thread runs the
    /// ledger of its own index.
    pub async fn open(
        setup: &Setup<'_>,
        subscription: &Subscription,
        members: &[Member],
        (threads, tracker): (usize, Option<&Tracker>),
    ) -> Result<Self> {
        let (shutdown, (ready, mut readiness)) =
            (watch::Sender::new(()), mpsc::unbounded_channel());
        let mut connected =
            Self { writers: vec![None; members.len()], ready: 0, shutdown, threads: Vec::new() };
        let (prefix, patience) = (setup.prefix, setup.plan.timeout.max(MIN_PATIENCE));
        for thread in 0..threads {
            let all = members.iter().cloned().enumerate();
            let own = Vec::from_iter(
                all.filter(|(index, _)| thread_of(*index, members.len(), threads) == thread),
            );
            let ledger = tracker.and_then(|tracker| LedgerRunner::take(tracker, thread));
            let (environment, subscription) = (setup.environment.clone(), subscription.clone());
            let (ready, shutdown) = (ready.clone(), connected.shutdown.subscribe());
            let work = async move || {
                let group = SubscriberGroup::new(
                    environment,
                    subscription,
                    prefix,
                    ledger,
                    patience,
                    own.len(),
                );
                Rc::new(group).run(own, ready, shutdown).await;
            };
            connected.threads.push(spawn_thread(ThreadRole::Subscribers, work).await?);
        }
        drop(ready);
        while let Some(ready) = readiness.recv().await {
            let (index, writer) = ready.map_err(crate::refusal)?;
            connected.writers[index] = writer;
            connected.ready += 1;
        }
        // The handshakes took more memory than the open sockets do.
        crate::sys::process::release_memory();
        Ok(connected)
    }

    /// Closes every connection, and waits until the threads are gone.
    pub async fn close(self) {
        drop((self.writers, self.shutdown));
        let joined = async {
            for thread in self.threads {
                thread.join().await;
            }
        };
        // A thread that a function of the test's has blocked is left behind.
        let _ = tokio::time::timeout(2 * CLOSING_WITHIN, joined).await;
    }
}

impl SubscriberGroup {
    fn new(
        environment: Environment,
        subscription: Subscription,
        prefix: IdPrefix,
        ledger: Option<LedgerRunner>,
        patience: Duration,
        members: usize,
    ) -> Self {
        // However slowly the server answers, all have begun within half of the time.
        let rounds = (members as u32).div_ceil(OPENING_AT_ONCE).max(1);
        Self {
            finder: Finder::new(prefix, subscription.key.clone(), subscription.sequence.clone()),
            environment,
            subscription,
            ledger: ledger.map(RefCell::new),
            patience,
            deadline: Deadline::after(patience),
            handshakes: Semaphore::new(OPENING_AT_ONCE as usize),
            longest_turn: patience / 2 / rounds,
            writers: RefCell::default(),
            is_closing: false.into(),
        }
    }

    async fn run(
        self: Rc<Self>,
        members: Vec<(usize, Member)>,
        ready: Readiness,
        mut shutdown: watch::Receiver<()>,
    ) {
        let (client, mut tasks) = (Rc::new(HttpClient::default()), JoinSet::new());
        let mut monitor = StallMonitor::start();
        for (index, member) in members {
            let (group, client, ready) = (self.clone(), client.clone(), ready.clone());
            tasks.spawn_local(async move { group.attend(&client, &member, index, ready).await });
        }
        drop(ready);
        tokio::select! {
            _ = shutdown.changed() => {}
            () = self.keep_accounts(&mut monitor) => {}
        }
        drop(monitor);
        batching::allow(false);
        self.is_closing.set(true);
        let writers = self.writers.take();
        if !writers.is_empty() {
            // The frame nearly always fits, and a socket that is full is simply dropped.
            for writer in writers {
                tokio::task::coop::unconstrained(writer.say_goodbye()).now_or_never();
            }
            let _ = tokio::time::timeout(CLOSING_WITHIN, tasks.join_all()).await;
        }
    }

    /// Keeps the thread's heartbeat and its ledger going.
    async fn keep_accounts(&self, monitor: &mut StallMonitor) {
        let mut load = None;
        loop {
            monitor.beat(load.as_deref()).await;
            let Some(ledger) = self.ledger.as_ref().filter(|_| monitor.is_time_to_hand_over())
            else {
                continue;
            };
            let mut ledger = ledger.borrow_mut();
            ledger.tick();
            match ledger.load() {
                Some(_) if load.is_none() => {
                    monitor.measure_from_now();
                    batching::allow(true);
                }
                Some(load) if load.stopped_at() == u64::MAX => ledger.busy = monitor.busy(),
                _ => {}
            }
            load = ledger.load().cloned();
        }
    }

    /// Does a handshake when there are few enough others, and never after the deadline.
    pub async fn in_turn<T>(&self, handshake: impl AsyncFnOnce() -> T) -> T {
        let turn = self.handshakes.acquire().await;
        if self.deadline.has_passed() {
            std::future::pending().await
        }
        // Boxed, so that the many that wait for their turn are small.
        let mut handshake = Box::pin(handshake());
        if let Ok(opened) = tokio::time::timeout(self.longest_turn, &mut handshake).await {
            return opened;
        }
        drop(turn);
        handshake.await
    }

    /// Connects one member, says that it is ready, and listens until it is cut off or closed.
    async fn attend(&self, client: &HttpClient, member: &Member, index: usize, ready: Readiness) {
        let mut subscriber = Subscriber::new(self, member);
        // Boxed, so that an idle subscriber does not keep the handshake's memory.
        let Some(mut socket) =
            self.announce(Box::pin(subscriber.open(client)).await, member, index, ready)
        else {
            return;
        };
        let ended = socket.listen(&mut subscriber).await;
        if self.is_closing.get() {
            socket.until_closed().await;
        } else if let Err(error) = ended {
            self.report(member, "was cut off", &error.into());
        }
    }

    fn announce(
        &self,
        opened: Result<Socket, Failure>,
        member: &Member,
        index: usize,
        ready: Readiness,
    ) -> Option<Socket> {
        let writer = opened.as_ref().ok().and_then(Socket::writer).cloned();
        self.writers.borrow_mut().extend(writer.clone());
        match &opened {
            Err(failure) if failure.outcome == Outcome::Missed => {
                drop(ready.send(Err(format!("{} could not connect: {failure}", member.name))));
            }
            Err(failure) => self.report(member, "could not connect", failure),
            Ok(_) => drop(ready.send(Ok((index, writer)))),
        }
        opened.ok()
    }

    fn report(&self, member: &Member, what: &str, failure: &Failure) {
        let mut load = None;
        if let Some(mut ledger) = self.ledger.as_ref().map(RefCell::borrow_mut) {
            if ledger.is_closed() {
                return;
            }
            if let (Some(recipient), true) = (&member.recipient, failure.generator_caused) {
                ledger.blame_generator_for(recipient);
            }
            load = ledger.load().map(|load| load.number);
        }
        let code = if failure.outcome == Outcome::Throttled { "throttled" } else { "connection" };
        let blame = if failure.generator_caused { Blame::Generator } else { Blame::Server };
        let message = || format!("{} {what}: {failure}", member.name);
        self.environment.recorder.finding_in(load, code, blame, 1, message);
    }
}

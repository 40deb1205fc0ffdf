//! Subscribers, on threads of their own so that receiving never delays sending.

use std::rc::Rc;
use std::time::Duration;

use memchr::memmem;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, timeout_at};

use super::Subscription;
use super::finder::Finder;
use super::subscription::Opening;
use super::transport::{Sink, Transport};
use crate::http::{Scope, Template};
use crate::load::{Duty, Pulse, Setup, spawn_runtime};
use crate::recorder::Outcome;
use crate::report::record::{Blame, Class};
use crate::report::units::show_duration;
use crate::{Arrival, Data, Failure, Recipient, Result, Test, Tracker};

/// Connections that one thread opens at once. More would overflow a server's listen backlog.
const OPENING_AT_ONCE: usize = 64;
/// All subscribers together have the load's timeout to be ready, but at least this.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Member {
    pub number: u64,
    pub room: u64,
    pub name: String,
    /// `None` for a socket that only publishes.
    pub recipient: Option<Recipient>,
    pub publishes: bool,
}

/// Keeps the subscribers connected until it is dropped.
pub(super) struct Connected {
    pub sinks: Vec<Option<Sink>>,
    _alive: watch::Sender<()>,
}

/// What the subscribers of one thread share.
struct Crew {
    test: Test,
    tracker: Tracker,
    subscription: Subscription,
    data: Option<Data>,
    finder: Finder,
    opening: Semaphore,
    patience: Duration,
    deadline: Instant,
}

/// Returns when each member is ready, or has failed to be.
pub(super) async fn connect(
    setup: &Setup<'_>,
    tracker: &Tracker,
    subscription: &Subscription,
    members: &[Member],
) -> Result<Connected> {
    let (alive, (ready, mut readiness)) = (watch::Sender::new(()), mpsc::unbounded_channel());
    let threads = (setup.plan.threads as usize).min(members.len());
    let patience = setup.plan.timeout.max(LEAST_PATIENCE);
    for thread in 0..threads {
        let crew = crew(setup, tracker, subscription, patience);
        let own: Vec<_> =
            members.iter().cloned().enumerate().skip(thread).step_by(threads).collect();
        let (ready, mut alive) = (ready.clone(), alive.subscribe());
        spawn_runtime(setup.test, Duty::Subscribers, async move || {
            let (crew, mut tasks) = (Rc::new(crew), JoinSet::new());
            for (index, member) in own {
                let (crew, ready) = (crew.clone(), ready.clone());
                tasks.spawn_local(async move {
                    crew.attend(&member, move |sink| drop(ready.send((index, sink)))).await
                });
            }
            drop(ready);
            tokio::select! {
                _ = alive.changed() => {}
                () = crew.check_on_itself() => {}
            }
        })
        .await?;
    }
    drop(ready);
    let mut sinks = vec![None; members.len()];
    while let Some((index, sink)) = readiness.recv().await {
        sinks[index] = sink.map_err(crate::refusal)?;
    }
    Ok(Connected { sinks, _alive: alive })
}

fn crew(
    setup: &Setup<'_>,
    tracker: &Tracker,
    subscription: &Subscription,
    patience: Duration,
) -> Crew {
    Crew {
        test: setup.test.clone(),
        tracker: tracker.clone(),
        subscription: subscription.clone(),
        data: setup.data.cloned(),
        finder: Finder::new(setup.prefix, subscription.key.clone(), subscription.sequence.clone()),
        opening: Semaphore::new(OPENING_AT_ONCE),
        patience,
        deadline: Instant::now() + patience,
    }
}

struct Line<'a> {
    crew: &'a Crew,
    member: &'a Member,
    transport: Transport,
}

impl Crew {
    async fn check_on_itself(&self) {
        while self.tracker.load().is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let (mut pulse, mut busy) = (Pulse::default(), 0.0);
        while let Some(load) = self.tracker.load() {
            pulse.beat(Some(&load)).await;
            if load.control.stopped_at() == u64::MAX {
                busy = pulse.busy();
            } else {
                self.tracker.busy(busy);
            }
        }
    }

    /// Connects one member, says that it is ready, and listens until it is cut off.
    async fn attend(&self, member: &Member, ready: impl FnOnce(Result<Option<Sink>, String>)) {
        // Boxed, so that an idle subscriber does not keep the handshake's memory.
        let opening = async {
            let _turn = self.opening.acquire().await;
            Box::pin(self.open(member)).await
        };
        let late = |_| {
            Failure::new(
                Class::Timeout,
                format_args!("not ready within {}", show_duration(self.patience)),
            )
        };
        let what = match timeout_at(self.deadline, opening).await.map_err(late).flatten() {
            Ok(mut line) => {
                ready(Ok(line.transport.sink()));
                let Err(failure) = line.listen().await;
                if self.tracker.is_over() {
                    return;
                }
                format!("was cut off: {failure}")
            }
            Err(failure) if failure.outcome == Outcome::Missed => {
                return ready(Err(format!("{} could not connect: {failure}", member.name)));
            }
            Err(failure) => {
                ready(Ok(None));
                format!("could not connect: {failure}")
            }
        };
        self.test
            .recorder()
            .finding("connection", Blame::Server, 1, || format!("{} {what}", member.name));
    }

    fn with_scope<T>(&self, member: &Member, then: impl FnOnce(&Scope<'_>) -> T) -> T {
        let arrival = Arrival { row: member.number, user: member.number, ..Arrival::lone() };
        then(&Scope {
            subscriber: member.number,
            room: member.room,
            ..Scope::of(&arrival, self.data.as_ref())
        })
    }

    async fn open<'a>(&'a self, member: &'a Member) -> Result<Line<'a>, Failure> {
        let request = &self.subscription.request;
        let rendered = self.with_scope(member, |scope| request.render(scope))?;
        let transport = Transport::open(request, rendered, member.publishes).await?;
        let mut line = Line { crew: self, member, transport };
        for step in &self.subscription.opening {
            match step {
                Opening::Send(frame) => line.send(frame).await?,
                Opening::Await(text) => loop {
                    let (frame, _) = line.transport.next().await?;
                    line.answer(&frame).await?;
                    if memmem::find(&frame, text.as_bytes()).is_some() {
                        break;
                    }
                },
            }
        }
        Ok(line)
    }
}

impl Line<'_> {
    async fn send(&mut self, frame: &Template) -> Result<(), Failure> {
        let frame = self.crew.with_scope(self.member, |scope| frame.render(scope));
        self.transport.send(frame.map_err(|error| Failure::new(Class::Check, error))?).await
    }

    async fn answer(&mut self, frame: &[u8]) -> Result<(), Failure> {
        for (_, reply) in
            self.crew.subscription.replies.iter().filter(|(to, _)| calls_for(frame, to.as_bytes()))
        {
            Box::pin(self.send(reply)).await?;
        }
        Ok(())
    }

    async fn listen(&mut self) -> Result<std::convert::Infallible, Failure> {
        let periodic = self.crew.subscription.periodic.as_ref();
        let mut periodic = periodic.map(|(every, frame)| {
            // Spread out, as the heartbeats of real clients are.
            let first = every.mul_f64(1.0 - (self.member.number as f64 * 0.618_034).fract());
            (Box::new(interval_at(Instant::now() + first, *every)), frame)
        });
        loop {
            let (frame, receipt) = match &mut periodic {
                None => self.transport.next().await?,
                Some((ticks, frame)) => tokio::select! {
                    next = self.transport.next() => next?,
                    _ = ticks.tick() => {
                        Box::pin(self.send(frame)).await?;
                        continue;
                    }
                },
            };
            if let Some(recipient) = &self.member.recipient
                && !self.crew.finder.read(&frame, receipt, recipient)
            {
                let why = "a delivery has no whole number at the sequence's pointer, so its order cannot be judged";
                self.crew.test.invalid("sequence", why);
            }
            self.answer(&frame).await?;
        }
    }
}

/// Whether the text is the frame, one of its lines, or one of its JSON strings.
fn calls_for(frame: &[u8], text: &[u8]) -> bool {
    let edge = |byte: Option<&u8>| byte.is_none_or(|byte| matches!(byte, b'\r' | b'\n'));
    memmem::find_iter(frame, text).any(|start| {
        let (before, after) = (frame[..start].last(), frame.get(start + text.len()));
        (edge(before) && edge(after)) || (before == Some(&b'"') && after == before)
    })
}

//! A gateway connection. It keeps itself alive, and reports what goes wrong on it as findings.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use agentwire::{ClientFrame, Identify, Problem, ServerFrame, path};
use futures_util::{SinkExt, StreamExt};
use perfkit::report::text::excerpt;
use perfkit::{Context, Failure, Message, Result, Test, WebSocket, bail, ensure, redact};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval_at, timeout};

use crate::Client;

/// How long the server has to open a connection, or to answer a heartbeat.
const PATIENCE: Duration = Duration::from_secs(10);

enum Command {
    Send(ClientFrame),
    Beat(oneshot::Sender<()>),
}

/// The sending side of a connection, for any thread. The connection ends with its last clone.
#[derive(Clone)]
pub struct Gateway(mpsc::UnboundedSender<Command>);

impl Gateway {
    /// Connects and identifies, then listens in a task on the test's thread. A client that cannot
    /// connect is a finding, and its gateway is closed from the start.
    ///
    /// `listener` gets each event with the time at which it came, and says whether this kind of
    /// client may be sent such a frame.
    pub async fn connect(
        test: &Test,
        client: &Client,
        consumer: Option<&str>,
        listener: impl FnMut(ServerFrame, Instant) -> bool + 'static,
    ) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let opened = timeout(PATIENCE, open(client, consumer)).await.context("no answer in time");
        match opened.flatten() {
            Ok((socket, heartbeat)) => {
                let (test, name) = (test.clone(), client.name.clone());
                let beats = Beats::default();
                let connection = Connection { test, name, socket, listener, beats };
                tokio::task::spawn_local(connection.serve(inbox, heartbeat));
            }
            Err(error) => {
                let message = format!("{} could not connect: {error:#}", client.name);
                // `missed` is the generator running out of descriptors or ports.
                if error.downcast_ref::<Failure>().is_some_and(|f| f.code() == "missed") {
                    test.invalid("connection", message);
                } else {
                    test.finding("connection", message);
                }
            }
        }
        Self(commands)
    }

    /// Queues a frame, and says whether the connection is still there to take it.
    pub fn send(&self, frame: ClientFrame) -> bool {
        self.0.send(Command::Send(frame)).is_ok()
    }

    /// Sends a heartbeat now, and says whether it and every one before it was answered.
    pub async fn is_alive(&self) -> bool {
        let (answered, answer) = oneshot::channel();
        self.0.send(Command::Beat(answered)).is_ok() && answer.await.is_ok()
    }
}

async fn open(client: &Client, consumer: Option<&str>) -> Result<(WebSocket, Duration)> {
    let endpoint = &client.api.endpoint;
    let mut socket = endpoint.ws(path::GATEWAY).connect().await?;
    let ServerFrame::Hello(hello) = greeting(&mut socket).await? else {
        bail!("the first frame is not hello");
    };
    ensure!(!hello.heartbeat_interval.is_zero(), "hello has a heartbeat interval of 0");
    let identify = Identify {
        token: client.dpop.token().unwrap_or_default().to_owned(),
        proof: client.dpop.proof("GET", &endpoint.url(path::GATEWAY), Some(&hello.nonce))?,
        consumer: consumer.map(str::to_owned),
    };
    write(&mut socket, &ClientFrame::Identify(identify)).await?;
    match greeting(&mut socket).await? {
        ServerFrame::Ready { principal_id } if principal_id == client.id => {
            Ok((socket, hello.heartbeat_interval))
        }
        _ => bail!("identify was not answered with ready for {}", client.id),
    }
}

async fn greeting(socket: &mut WebSocket) -> Result<ServerFrame> {
    match serde_json::from_slice(&read(socket).await?.into_data())? {
        ServerFrame::Error(Problem { code, message }) => bail!("{code}: {message}"),
        frame => Ok(frame),
    }
}

async fn read(socket: &mut WebSocket) -> Result<Message> {
    loop {
        match socket.next().await.transpose()? {
            None | Some(Message::Close(_)) => bail!("the server closed it"),
            Some(Message::Ping(_) | Message::Pong(_)) => {}
            Some(message) => return Ok(message),
        }
    }
}

async fn write(socket: &mut WebSocket, frame: &ClientFrame) -> Result<()> {
    Ok(socket.send(Message::text(serde_json::to_string(frame)?)).await?)
}

#[derive(Default)]
struct Beats {
    answered: u64,
    /// Heartbeats in flight: when each is overdue, and who waits for its answer.
    awaited: VecDeque<(Instant, Option<oneshot::Sender<()>>)>,
}

impl Beats {
    fn next(&mut self, waiter: Option<oneshot::Sender<()>>) -> ClientFrame {
        self.awaited.push_back((Instant::now() + PATIENCE, waiter));
        ClientFrame::Heartbeat { beat: self.answered + self.awaited.len() as u64 }
    }

    /// Says whether `beat` is the one that was owed next.
    fn answer(&mut self, beat: u64) -> bool {
        let Some((_, waiter)) = self.awaited.pop_front_if(|_| beat == self.answered + 1) else {
            return false;
        };
        self.answered = beat;
        waiter.map(|waiter| waiter.send(()));
        true
    }

    async fn overdue(&self) {
        match self.awaited.front() {
            Some(&(due, _)) => tokio::time::sleep_until(due.into()).await,
            None => std::future::pending().await,
        }
    }
}

struct Connection<L> {
    test: Test,
    name: String,
    socket: WebSocket,
    listener: L,
    beats: Beats,
}

impl<L: FnMut(ServerFrame, Instant) -> bool> Connection<L> {
    async fn serve(mut self, inbox: mpsc::UnboundedReceiver<Command>, heartbeat: Duration) {
        if let Err(error) = self.converse(inbox, heartbeat).await {
            self.test.finding(
                "connection",
                format_args!("{} lost its connection: {error:#}", self.name),
            );
        }
    }

    async fn converse(
        &mut self,
        mut inbox: mpsc::UnboundedReceiver<Command>,
        heartbeat: Duration,
    ) -> Result<()> {
        // Clients that connected together must not all beat together.
        let first = Instant::now() + heartbeat.mul_f64(fastrand::f64());
        let mut ticks = interval_at(first.into(), heartbeat);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let frame = tokio::select! {
                biased;
                message = read(&mut self.socket) => {
                    self.take(Instant::now(), &message?);
                    continue;
                }
                command = inbox.recv() => match command {
                    Some(Command::Send(frame)) => frame,
                    Some(Command::Beat(waiter)) => self.beats.next(Some(waiter)),
                    None => return Ok(()),
                },
                _ = ticks.tick() => self.beats.next(None),
                () = self.beats.overdue() => bail!("a heartbeat had no answer in {PATIENCE:?}"),
            };
            let written = timeout(PATIENCE, write(&mut self.socket, &frame)).await;
            written.context("the server stopped reading")??;
        }
    }

    fn take(&mut self, at: Instant, message: &Message) {
        let Self { test, name, .. } = self;
        let Message::Text(text) = message else {
            return test.finding("contract", format_args!("{name} was sent a binary frame"));
        };
        let misfit = match serde_json::from_str(text) {
            Ok(ServerFrame::Error(Problem { code, message })) => {
                let gate = if code == Problem::RATE_LIMITED { "throttled" } else { "connection" };
                let said = excerpt(&redact(&format!("{code}: {message}")), 200);
                return test.finding(gate, format_args!("{name} was sent an error, {said}"));
            }
            Ok(ServerFrame::HeartbeatAck { beat }) if self.beats.answer(beat) => return,
            Ok(frame) => match (self.listener)(frame, at) {
                true => return,
                false => "not meant for it".to_owned(),
            },
            Err(error) => error.to_string(),
        };
        let frame = excerpt(&redact(text), 300);
        test.finding("contract", format_args!("{name} was sent a bad frame ({misfit}): {frame}"));
    }
}

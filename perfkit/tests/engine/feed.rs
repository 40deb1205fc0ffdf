//! A server that sends each publication to every subscriber, and remembers who came and went.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::routing::{get, post};
use perfkit::{Endpoint, Fanout, Subscription};
use tokio::sync::broadcast;

use crate::rig::sleep_ms;

#[derive(Clone, Copy)]
pub enum Manner {
    /// Delivers each publication at once.
    Prompt,
    /// Holds publications for this many milliseconds after the first, and sends them in one burst.
    Stalling(u64),
    /// Never delivers the second publication.
    Losing,
}

#[derive(Default)]
pub struct Log {
    published: usize,
    held: Option<Vec<String>>,
    /// The WebSockets that were ever opened.
    pub opened: usize,
    /// The most WebSockets that were open at once.
    pub peak: usize,
    /// For each WebSocket that has ended, the code of its Close frame if it sent one.
    pub endings: Vec<Option<u16>>,
}

#[derive(Clone)]
pub struct Feed {
    manner: Manner,
    frames: broadcast::Sender<String>,
    log: Arc<Mutex<Log>>,
}

impl Feed {
    pub fn new(manner: Manner) -> Self {
        Self { manner, frames: broadcast::Sender::new(1024), log: Arc::default() }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    /// Takes publications at `/publish`, and subscribers at `/ws` and `/events`.
    pub fn app(&self) -> Router {
        let publish = async |State(feed): State<Self>, text: String| feed.publish(text);
        let socket = async |State(feed): State<Self>, upgrade: WebSocketUpgrade| {
            let inbox = feed.frames.subscribe();
            upgrade.on_upgrade(|socket| feed.attend(socket, inbox))
        };
        let events = async |State(feed): State<Self>| {
            let next = async |mut inbox: broadcast::Receiver<String>| {
                let event = format!("data: {}\n\n", inbox.recv().await.ok()?);
                Some((Ok::<_, Infallible>(event), inbox))
            };
            Body::from_stream(futures_util::stream::unfold(feed.frames.subscribe(), next))
        };
        Router::new()
            .route("/publish", post(publish))
            .route("/ws", get(socket))
            .route("/events", get(events))
            .with_state(self.clone())
    }

    fn publish(&self, text: String) {
        let mut log = self.log();
        log.published += 1;
        match (self.manner, log.published, &mut log.held) {
            (Manner::Losing, 2, _) => {}
            (Manner::Stalling(ms), 1, held) => {
                *held = Some(vec![text]);
                tokio::spawn(self.clone().release_after(ms));
            }
            (_, _, Some(held)) => held.push(text),
            (_, _, None) => drop(self.frames.send(text)),
        }
    }

    async fn release_after(self, ms: u64) {
        sleep_ms(ms).await;
        for text in self.log().held.take().unwrap() {
            let _ = self.frames.send(text);
        }
    }

    async fn attend(self, mut socket: WebSocket, mut inbox: broadcast::Receiver<String>) {
        {
            let mut log = self.log();
            log.opened += 1;
            log.peak = log.peak.max(log.opened - log.endings.len());
        }
        let code = loop {
            tokio::select! {
                Ok(text) = inbox.recv() => drop(socket.send(text.into()).await),
                frame = socket.recv() => match frame {
                    Some(Ok(Message::Close(close))) => break close.map(|close| close.code),
                    Some(Ok(_)) => {}
                    _ => break None,
                },
            }
        };
        self.log().endings.push(code);
        // Reading once more sends the reply to a Close frame.
        socket.recv().await;
    }
}

/// Publishes frames of 8 KB that start with their id.
pub fn publishing(server: &Endpoint, subscribers: Subscription) -> Fanout {
    let body = ["{{id}}", &".".repeat(8000)].concat();
    Fanout::over_http(server.post("/publish").body(&body), subscribers)
}

/// The id of a frame that `publishing` sent.
pub fn ids_in(frame: &[u8]) -> Vec<String> {
    vec![String::from_utf8_lossy(&frame[..perfkit::Arrival::ID_LENGTH]).into()]
}

//! A healthy server that a test can stall.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep, sleep_until};

const PING_EVERY: Duration = Duration::from_millis(250);
const PONG_WITHIN: Duration = Duration::from_secs(2);
static MEBIBYTE: [u8; 1 << 20] = [b'x'; 1 << 20];

#[derive(Clone)]
pub struct Subject {
    address: String,
    requests: Arc<AtomicUsize>,
    stalled_until: Arc<Mutex<Instant>>,
    frames: broadcast::Sender<String>,
}

impl Subject {
    /// Serves on a free loopback port, until this process ends.
    pub fn open() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let subject = Self {
            address: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
            stalled_until: Arc::new(Mutex::new(Instant::now())),
            frames: broadcast::Sender::new(1024),
        };
        let app = Router::new()
            .route("/after/{ms}", get(after))
            .route("/broken", get(broken))
            .route("/publish", post(publish))
            .route("/feed", get(feed))
            .route("/unfinished", get(unfinished))
            .route("/hung", any(hung))
            .with_state(subject.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || {
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                axum::serve(listener.tap_io(|tcp| tcp.set_nodelay(true).unwrap()), app).await
            })
        });
        subject
    }

    /// The command line, with this server's address in place of `SUBJECT`.
    pub fn aim(&self, line: &str) -> String {
        line.replace("SUBJECT", &self.address)
    }

    /// Returns when the load has begun, or after half a minute.
    pub fn await_load(&self) {
        let began = Instant::now();
        while self.requests.load(SeqCst) < 5 && began.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Holds all responses and publications for this long, and then sends them in one burst.
    pub fn stall(&self, time: Duration) {
        *self.stalled_until.lock().unwrap() = Instant::now() + time;
    }

    async fn admit(&self) {
        self.requests.fetch_add(1, SeqCst);
        let until = *self.stalled_until.lock().unwrap();
        sleep_until(until).await;
    }

    /// Relays publications and sends `ping`s, until the subscriber has been silent for too long.
    async fn attend(mut socket: WebSocket, mut inbox: broadcast::Receiver<String>) -> Option<()> {
        let (mut pings, mut heard) = (tokio::time::interval(PING_EVERY), Instant::now());
        while heard.elapsed() < PONG_WITHIN {
            tokio::select! {
                text = inbox.recv() => socket.send(text.ok()?.into()).await.ok()?,
                _ = pings.tick() => socket.send("ping".into()).await.ok()?,
                frame = socket.recv() => heard = frame?.ok().map(|_| Instant::now())?,
            }
        }
        None
    }
}

async fn after(State(subject): State<Subject>, Path(ms): Path<u64>) {
    subject.admit().await;
    sleep(Duration::from_millis(ms)).await;
}

async fn broken(State(subject): State<Subject>) -> StatusCode {
    subject.admit().await;
    StatusCode::INTERNAL_SERVER_ERROR
}

async fn publish(State(subject): State<Subject>, text: String) {
    subject.admit().await;
    let _ = subject.frames.send(text);
}

async fn feed(
    State(subject): State<Subject>,
    upgrade: WebSocketUpgrade,
) -> axum::response::Response {
    let inbox = subject.frames.subscribe();
    upgrade.on_upgrade(async |socket| {
        Subject::attend(socket, inbox).await;
    })
}

/// Sends 60 MiB, which is just within the limit on one body, and never ends.
async fn unfinished() -> Body {
    let chunks = stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&MEBIBYTE)));
    Body::from_stream(chunks.take(60).chain(stream::pending()))
}

/// Neither reads the request's body nor responds.
async fn hung(_request: Request) {
    sleep(Duration::from_secs(60)).await;
}

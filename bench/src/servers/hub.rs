//! A server that broadcasts to WebSockets and event streams, and stamps each arrival at `/`.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::ws::{Message, Utf8Bytes, WebSocket, WebSocketUpgrade};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio::sync::broadcast::{Receiver, Sender};

use crate::process::monotonic_nanos;

#[derive(clap::Args)]
pub struct Options {
    port: u16,
    /// Never sleeps, so that the time to wake the server is in no stamp and no latency
    #[arg(long)]
    spin: bool,
}

struct Hub {
    publications: Sender<Utf8Bytes>,
    frames: AtomicU64,
    stamps: Mutex<Vec<u64>>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve(options: &Options) -> Result<()> {
    let hub: &Hub = Box::leak(Box::new(Hub {
        publications: Sender::new(1024),
        frames: AtomicU64::new(0),
        stamps: Mutex::new(Vec::with_capacity(1 << 20)),
    }));
    let stamps = move || hub.stamps.lock().unwrap_or_else(PoisonError::into_inner);
    let list_stamps = async move || stamps().iter().map(|at| format!("{at}\n")).collect::<String>();
    let counts =
        async move || format!("{} {}", hub.publications.receiver_count(), hub.frames.load(Relaxed));
    let publish = async move |text: String| drop(hub.publications.send(text.into()));
    let upgrade = async move |upgrade: WebSocketUpgrade| {
        // Before the answer, so that a client which has it misses nothing.
        let inbox = hub.publications.subscribe();
        upgrade.read_buffer_size(256).on_upgrade(move |socket| hub.forward(inbox, socket))
    };
    let app = Router::new()
        .route("/", get(async move || stamps().push(monotonic_nanos())))
        .route("/stamps", get(list_stamps))
        .route("/counts", get(counts))
        .route("/publish", post(publish))
        .route("/ws", get(upgrade))
        .route("/events", get(async move || hub.events()));
    if options.spin {
        tokio::spawn(async {
            loop {
                tokio::task::yield_now().await;
            }
        });
    }
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, options.port).into())?;
    let listener = socket.listen(4096)?.tap_io(|tcp| drop(tcp.set_nodelay(true)));
    Ok(axum::serve(listener, app).await?)
}

impl Hub {
    async fn forward(&self, mut inbox: Receiver<Utf8Bytes>, mut socket: WebSocket) {
        loop {
            tokio::select! {
                text = inbox.recv() => {
                    let Ok(text) = text else { return };
                    if socket.send(Message::Text(text)).await.is_err() {
                        return;
                    }
                    self.frames.fetch_add(1, Relaxed);
                }
                frame = socket.recv() => if !matches!(frame, Some(Ok(_))) { return },
            }
        }
    }

    fn events(&'static self) -> impl IntoResponse {
        let next = move |mut inbox: Receiver<Utf8Bytes>| async move {
            let text = inbox.recv().await.ok()?;
            self.frames.fetch_add(1, Relaxed);
            Some((Ok::<_, Infallible>(format!("data: {text}\n\n")), inbox))
        };
        let events = futures_util::stream::unfold(self.publications.subscribe(), next);
        ([("content-type", "text/event-stream")], Body::from_stream(events))
    }
}

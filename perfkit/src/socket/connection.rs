//! A connection that lasts: a WebSocket, or a stream of server-sent events.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::Error;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::frame::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::{batching, websocket};
use crate::http::{EventReader, HttpClient, Rendered};
use crate::net::Stamp;
use crate::report::record::Class;
use crate::template::Place;
use crate::{Failure, Message, Receipt, Request, Result, WebSocket, lock};

/// A WebSocket for a `ws://` or `wss://` request, and a stream of server-sent events for any other.
/// Each message comes with the time at which the kernel received it.
///
/// Open it, greet the server with [`send`](Self::send) and [`receive`](Self::receive), and then hand
/// it to [`listen`](Self::listen).
pub struct Socket(Transport);

enum Transport {
    WebSocket(Writer),
    Events(EventReader),
}

/// A WebSocket that any thread may send on. A load's thread publishes on a subscriber's directly,
/// since a hand-over to the subscriber's thread would be timed as delivery.
#[derive(Clone)]
pub(super) struct Writer(Arc<SharedWebSocket>);

struct SharedWebSocket {
    /// Locked for one poll at a time, and nearly always by the same thread.
    socket: Mutex<WebSocket>,
    /// The turn to send, and the number of messages that have had it.
    turns: tokio::sync::Mutex<u64>,
    cut_by_generator: AtomicBool,
}

fn broken(error: Error) -> Failure {
    match error {
        Error::Io(error) => Failure::broken(&error),
        Error::ConnectionClosed
        | Error::AlreadyClosed
        | Error::Protocol(
            ProtocolError::ResetWithoutClosingHandshake | ProtocolError::SendAfterClosing,
        ) => Failure::disconnected(error),
        error => Failure::caused_by(Class::Reset, &error),
    }
}

/// A text message, or a binary one if the bytes are not UTF-8.
pub(super) fn message_of(bytes: Vec<u8>) -> Message {
    String::from_utf8(bytes).map_or_else(|bytes| Message::binary(bytes.into_bytes()), Message::text)
}

impl Writer {
    /// Sends a message. Just before it is written, `its_turn` is given its place among all that
    /// this socket has sent, and what that returns comes back with the outcome.
    pub async fn send_with<T>(
        &self,
        message: Message,
        its_turn: impl FnOnce(u64) -> T,
    ) -> (T, Result<(), Failure>) {
        let (mut turns, socket) = (self.0.turns.lock().await, &self.0.socket);
        *turns += 1;
        let made = its_turn(*turns);
        let sent = async {
            poll_fn(|context| lock(socket).poll_ready_unpin(context)).await?;
            lock(socket).start_send_unpin(message)?;
            poll_fn(|context| lock(socket).poll_flush_unpin(context)).await
        };
        (made, sent.await.map_err(broken))
    }

    pub async fn send(&self, message: Message) -> Result<(), Failure> {
        self.send_with(message, drop).await.1
    }

    pub fn was_cut_by_generator(&self) -> bool {
        self.0.cut_by_generator.load(Relaxed)
    }

    /// Begins the closing handshake.
    pub async fn say_goodbye(&self) -> Result<(), Failure> {
        self.send(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() })))
            .await
    }

    #[inline]
    fn poll_receive(&self, context: &mut Context<'_>) -> Poll<Result<(Message, Stamp), Failure>> {
        let mut socket = lock(&self.0.socket);
        loop {
            let message = ready!(socket.poll_next_unpin(context)).transpose().map_err(broken)?;
            let stream = socket.get_mut();
            batching::note(stream.take_reads() == 1 && stream.is_drained());
            return Poll::Ready(match message {
                Some(message @ (Message::Text(_) | Message::Binary(_))) => {
                    Ok((message, stream.stamp()))
                }
                Some(Message::Close(Some(frame))) => {
                    Err(Failure::disconnected(format_args!("the server closed it with {frame}")))
                }
                Some(Message::Close(None)) | None => {
                    Err(Failure::disconnected("the server closed it"))
                }
                // tungstenite answers pings itself.
                Some(_) => continue,
            });
        }
    }
}

impl Socket {
    /// Opens one with this request's URL, headers, credentials and trust.
    pub async fn open(request: &Request) -> Result<Self> {
        let rendered = request.render_outside_load(Place::Subscription)?;
        Ok(Self::open_with(&HttpClient::default(), request, rendered).await?)
    }

    pub(super) async fn open_with(
        client: &HttpClient,
        request: &Request,
        rendered: Rendered,
    ) -> Result<Self, Failure> {
        Ok(Self(if request.is_websocket() {
            let socket = websocket::open(request, rendered).await?.into();
            Transport::WebSocket(Writer(Arc::new(SharedWebSocket {
                socket,
                turns: 0.into(),
                cut_by_generator: false.into(),
            })))
        } else {
            Transport::Events(EventReader::open(client, request, rendered).await?)
        }))
    }

    pub(super) fn writer(&self) -> Option<&Writer> {
        match &self.0 {
            Transport::WebSocket(writer) => Some(writer),
            Transport::Events(_) => None,
        }
    }

    /// Sends a message on a WebSocket.
    pub async fn send(&self, message: Message) -> Result<(), Failure> {
        let cannot = || Failure::new(Class::Check, "an event stream cannot send frames");
        self.writer().ok_or_else(cannot)?.send(message).await
    }

    /// The next text or binary message, or the next event's data, and when it came. The end of the
    /// connection is an error. Nothing is lost if this is cancelled.
    pub async fn receive(&mut self) -> Result<(Message, Receipt), Failure> {
        poll_fn(|context| self.poll_receive(context)).await
    }

    #[inline]
    pub(super) fn poll_receive(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<(Message, Receipt), Failure>> {
        let (message, stamp) = match &mut self.0 {
            Transport::WebSocket(writer) => {
                ready!(writer.poll_receive(context)).inspect_err(|failure| {
                    writer.0.cut_by_generator.store(failure.generator_caused, Relaxed);
                })?
            }
            Transport::Events(events) => {
                let event = ready!(events.poll_next(context))?;
                let event =
                    event.ok_or_else(|| Failure::disconnected("the server ended the stream"))?;
                batching::note(events.came_alone());
                (Message::text(event.data), events.stamp())
            }
        };
        Poll::Ready(Ok((message, Receipt::with_lag(stamp.at, stamp.lag))))
    }

    /// After the closing handshake has begun, waits for the server to close the connection.
    pub(super) async fn until_closed(&self) {
        let Some(Writer(shared)) = self.writer() else { return };
        let next = || poll_fn(|context| lock(&shared.socket).poll_next_unpin(context));
        while let Some(Ok(_)) = next().await {}
    }
}

//! A subscriber's connection: a WebSocket, or a stream of server-sent events.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::Error;

use crate::http::{EventReader, Rendered, open_socket};
use crate::report::record::Class;
use crate::{Failure, Message, Receipt, Request, WebSocket};

#[expect(clippy::large_enum_variant, reason = "a box would be one more cache miss for each frame")]
pub(super) enum Transport {
    Socket(WebSocket),
    /// A socket that a load's thread also writes to, which costs each frame a lock.
    Publishing(SplitStream<WebSocket>, Sink),
    Events(EventReader),
}

/// The half of a WebSocket that sends, and how many publications it has sent. A load's thread
/// writes to it directly, since a hand-over to the subscriber's thread would be timed as delivery.
pub(super) type Sink = Arc<tokio::sync::Mutex<(SplitSink<WebSocket, Message>, u64)>>;

fn cut(why: impl std::fmt::Display) -> Failure {
    Failure::new(Class::Reset, why)
}

impl Transport {
    pub async fn open(
        request: &Request,
        rendered: Rendered,
        publishing: bool,
    ) -> Result<Self, Failure> {
        if !request.is_websocket() {
            return Ok(Self::Events(EventReader::open(request, rendered).await?));
        }
        let socket = open_socket(request, rendered).await?;
        if !publishing {
            return Ok(Self::Socket(socket));
        }
        let (sink, stream) = socket.split();
        Ok(Self::Publishing(stream, Arc::new((sink, 0).into())))
    }

    pub fn sink(&self) -> Option<Sink> {
        if let Self::Publishing(_, sink) = self { Some(sink.clone()) } else { None }
    }

    pub async fn send(&mut self, frame: Vec<u8>) -> Result<(), Failure> {
        match self {
            Self::Socket(socket) => send(socket, frame).await,
            Self::Publishing(_, sink) => send(&mut sink.lock().await.0, frame).await,
            Self::Events(_) => {
                Err(Failure::new(Class::Check, "an event stream cannot send frames"))
            }
        }
    }

    /// The next frame or event, and when it came. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<(Bytes, Receipt), Failure> {
        loop {
            let message = match self {
                Self::Socket(socket) => socket.next().await,
                Self::Publishing(stream, _) => stream.next().await,
                Self::Events(events) => {
                    let next = events.next().await?;
                    let (event, at) = next.ok_or_else(|| cut("the server ended the stream"))?;
                    return Ok((event.data.into(), Receipt::at(at)));
                }
            };
            match (message, Receipt::now()) {
                (Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))), receipt) => {
                    return Ok((message.into_data(), receipt));
                }
                (Some(Ok(Message::Close(Some(frame)))), _) => {
                    return Err(cut(format_args!("the server closed it with {frame}")));
                }
                (Some(Ok(Message::Close(None))) | None, _) => {
                    return Err(cut("the server closed it"));
                }
                (Some(Err(error)), _) => return Err(Failure::caused_by(Class::Reset, &error)),
                // tungstenite answers pings itself.
                (Some(Ok(_)), _) => {}
            }
        }
    }
}

/// Sends a text frame, or a binary one if the bytes are not UTF-8.
pub(super) async fn send(
    sink: &mut (impl futures_util::Sink<Message, Error = Error> + Unpin),
    frame: Vec<u8>,
) -> Result<(), Failure> {
    let message = String::from_utf8(frame)
        .map_or_else(|bytes| Message::binary(bytes.into_bytes()), Message::text);
    sink.send(message).await.map_err(|error| Failure::caused_by(Class::Reset, &error))
}

//! A subscriber's connection: a WebSocket, or a stream of server-sent events.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};

use crate::http::{EventReader, Rendered, open_socket};
use crate::report::record::Class;
use crate::{Failure, Message, Receipt, Request, WebSocket};

/// The half that receives.
pub(super) enum Source {
    Socket(SplitStream<WebSocket>),
    Events(EventReader),
}

/// The half of a WebSocket that sends, and how many publications it has sent. A load's thread
/// writes to it directly, since a hand-over to the subscriber's thread would be timed as delivery.
pub(super) type Sink = Arc<tokio::sync::Mutex<(SplitSink<WebSocket, Message>, u64)>>;

fn cut(why: impl std::fmt::Display) -> Failure {
    Failure::new(Class::Reset, why)
}

pub(super) async fn open(
    request: &Request,
    rendered: Rendered,
) -> Result<(Source, Option<Sink>), Failure> {
    if request.is_websocket() {
        let (sink, stream) = open_socket(request, rendered).await?.split();
        return Ok((Source::Socket(stream), Some(Arc::new((sink, 0).into()))));
    }
    Ok((Source::Events(EventReader::open(request, rendered).await?), None))
}

impl Source {
    /// The next frame or event, and when it came. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<(Bytes, Receipt), Failure> {
        loop {
            match self {
                Self::Socket(stream) => match (stream.next().await, Receipt::now()) {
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
                },
                Self::Events(events) => {
                    let next = events.next().await?;
                    let (event, at) = next.ok_or_else(|| cut("the server ended the stream"))?;
                    return Ok((event.data.into(), Receipt::at(at)));
                }
            }
        }
    }
}

/// Sends a text frame, or a binary one if the bytes are not UTF-8.
pub(super) async fn send(
    sink: &mut SplitSink<WebSocket, Message>,
    frame: Vec<u8>,
) -> Result<(), Failure> {
    let message = String::from_utf8(frame)
        .map_or_else(|bytes| Message::binary(bytes.into_bytes()), Message::text);
    sink.send(message).await.map_err(|error| Failure::caused_by(Class::Reset, &error))
}

//! A subscriber's connection: a WebSocket, or a stream of server-sent events.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, Stream, StreamExt};
use http_body_util::BodyExt;
use sse_stream::{Sse, SseStream};

use crate::http::{LARGEST_FRAME, Rendered, open_socket, open_stream};
use crate::report::record::Class;
use crate::{Failure, Message, Receipt, Request, WebSocket};

type Events = Pin<Box<dyn Stream<Item = Result<Sse, sse_stream::Error>>>>;

/// The half that receives.
pub(super) enum Source {
    Socket(SplitStream<WebSocket>),
    /// With when the last chunk came, and the bytes since the last event.
    Events(Events, Rc<Cell<(Receipt, usize)>>),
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
    let latest = Rc::new(Cell::new((Receipt::now(), 0)));
    let noted = latest.clone();
    let chunks = open_stream(request, rendered).await?.into_data_stream().map(move |chunk| {
        let (receipt, chunk) =
            (Receipt::now(), chunk.map_err(|error| Failure::caused_by(Class::Reset, &error))?);
        noted.set((receipt, noted.get().1 + chunk.len()));
        if noted.get().1 > LARGEST_FRAME {
            return Err(cut(format_args!("an event is larger than {} MiB", LARGEST_FRAME >> 20)));
        }
        Ok(chunk)
    });
    Ok((Source::Events(Box::pin(SseStream::from_bytes_stream(chunks)), latest), None))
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
                Self::Events(events, latest) => {
                    let event =
                        events.next().await.ok_or_else(|| cut("the server ended the stream"))?;
                    let (receipt, _) = latest.replace((latest.get().0, 0));
                    if let Some(data) = event.map_err(cut)?.data {
                        return Ok((data.into(), receipt));
                    }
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

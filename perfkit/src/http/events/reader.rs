//! Decodes server-sent events, and says when each came.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Instant;

use futures_util::{Stream, StreamExt};
use http::HeaderValue;
use http::header::ACCEPT;
use sse_stream::{Sse, SseByteStream};

use crate::http::streaming::{self, Chunks};
use crate::http::{LARGEST_FRAME, Rendered};
use crate::load::Traffic;
use crate::report::record::Class;
use crate::{Failure, Request};

/// One server-sent event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its `event` field, if it has one.
    pub kind: Option<String>,
    /// Its `data` lines, joined by line breaks.
    pub data: String,
}

#[derive(Clone, Copy)]
struct Progress {
    last_chunk: Instant,
    bytes: u64,
    /// What `bytes` was when the last event ended.
    decoded: u64,
}

pub(crate) struct EventReader {
    blocks: Pin<Box<dyn Stream<Item = Result<Sse, sse_stream::Error>>>>,
    progress: Rc<Cell<Progress>>,
}

pub(super) fn ask_for_events(rendered: &mut Rendered) {
    rendered.head.headers.entry(ACCEPT).or_insert(HeaderValue::from_static("text/event-stream"));
}

impl EventReader {
    /// Opens a subscriber's stream.
    pub async fn open(request: &Request, mut rendered: Rendered) -> Result<Self, Failure> {
        ask_for_events(&mut rendered);
        let (head, chunks) = streaming::open(request, &rendered, &mut Traffic::default()).await?;
        if !request.accepts(head.status) {
            return Err(Failure::new(Class::Status, format_args!("answered {}", head.status)));
        }
        Ok(Self::new(chunks))
    }

    pub(super) fn new(chunks: Chunks) -> Self {
        let start = Progress { last_chunk: Instant::now(), bytes: 0, decoded: 0 };
        let progress = Rc::new(Cell::new(start));
        let noted = progress.clone();
        let chunks = chunks.map(move |chunk| {
            let (last_chunk, chunk, before) = (Instant::now(), chunk?, noted.get());
            let bytes = before.bytes + chunk.len() as u64;
            noted.set(Progress { last_chunk, bytes, ..before });
            if bytes - before.decoded > LARGEST_FRAME as u64 {
                let message = format!("an event is larger than {} MiB", LARGEST_FRAME >> 20);
                return Err(Failure::new(Class::Reset, message));
            }
            Ok(chunk)
        });
        Self { blocks: Box::pin(SseByteStream::new(chunks)), progress }
    }

    /// The next event, and when its last chunk came. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Option<(Event, Instant)>, Failure> {
        while let Some(block) = self.blocks.next().await {
            let Sse { event: kind, data, .. } = block.map_err(|error| match error {
                sse_stream::Error::Body(cause) => Failure::new(Class::Reset, cause),
                error => Failure::caused_by(Class::Check, &error),
            })?;
            self.progress.update(|progress| Progress { decoded: progress.bytes, ..progress });
            if kind.is_some() || data.is_some() {
                let event = Event { kind, data: data.unwrap_or_default() };
                return Ok(Some((event, self.progress.get().last_chunk)));
            }
        }
        Ok(None)
    }

    /// The bytes of the body so far.
    pub(super) fn received(&self) -> u64 {
        self.progress.get().bytes
    }
}

//! Has hyper's client read a response from memory, as the reference for our parser.

use std::cell::Cell;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use hyper::Request;
use hyper::body::Body;
use hyper::client::conn::http1::Builder;
use hyper::rt::{Read, ReadBufCursor, Write};

use super::{Received, RequestKind};

/// Gives its bytes once the request is written, and then waits until it is closed.
struct MockStream<'a> {
    unread: &'a [u8],
    has_request: bool,
    is_closed: &'a Cell<bool>,
}

impl Read for MockStream<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.has_request || self.unread.is_empty() && !self.is_closed.get() {
            return Poll::Pending;
        }
        let (read, unread) = self.unread.split_at(buffer.remaining().min(self.unread.len()));
        buffer.put_slice(read);
        self.unread = unread;
        Poll::Ready(Ok(()))
    }
}

impl Write for MockStream<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.has_request = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// What hyper received, and whether it would send another request on the connection.
pub fn read_with_hyper(kind: RequestKind, response: &[u8]) -> hyper::Result<(Received, bool)> {
    let context = &mut Context::from_waker(Waker::noop());
    let is_closed = Cell::new(false);
    let stream = MockStream { unread: response, has_request: false, is_closed: &is_closed };
    let mut builder = Builder::new();
    builder.allow_obsolete_multiline_headers_in_responses(true);
    let Poll::Ready(Ok((mut sender, connection))) = pin!(builder.handshake(stream)).poll(context)
    else {
        panic!("an HTTP/1.1 handshake does no I/O");
    };
    let request = match kind {
        RequestKind::Ordinary => Request::get("/"),
        RequestKind::Head => Request::head("/"),
        RequestKind::Upgrade => Request::get("/").header("upgrade", "websocket"),
        RequestKind::Connect => Request::connect("example.test:443"),
    };
    let mut exchange = pin!(receive(sender.send_request(request.body(String::new()).unwrap())));

    // Nothing here waits for the outside, so a round for each byte is enough to finish or stall.
    let mut connection = Some(Box::pin(connection));
    let mut drive = |context: &mut Context<'_>| {
        connection.take_if(|connection| connection.as_mut().poll(context).is_ready());
    };
    let rounds = response.len() + 4;
    for round in 0..2 * rounds {
        is_closed.set(round >= rounds);
        drive(context);
        if let Poll::Ready(received) = exchange.as_mut().poll(context) {
            drive(context);
            drive(context);
            return Ok((received?, sender.is_ready() && !sender.is_closed()));
        }
    }
    panic!("hyper did not finish although the connection closed");
}

async fn receive(
    response: impl Future<Output = hyper::Result<hyper::Response<hyper::body::Incoming>>>,
) -> hyper::Result<Received> {
    let (head, mut incoming) = response.await?.into_parts();
    let mut body = Vec::new();
    std::future::poll_fn(|context| {
        while let Some(frame) = ready!(Pin::new(&mut incoming).poll_frame(context)) {
            body.extend(frame?.into_data().unwrap_or_default());
        }
        Poll::Ready(Ok::<_, hyper::Error>(()))
    })
    .await?;
    let headers =
        head.headers.iter().map(|(name, value)| (name.to_string(), value.as_ref().into()));
    Ok(Received { status: Some(head.status.as_u16()), headers: headers.collect(), body })
}

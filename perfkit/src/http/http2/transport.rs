//! The byte stream under an HTTP/2 connection, which tells each response when its bytes came.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::lock;
use crate::net::{Stamp, Stream};

const FRAME_HEADER: usize = 9;

/// The stamp of a connection's latest read, and the stream whose frame that read ended with.
#[derive(Clone, Default)]
pub(super) struct LatestRead(Arc<Mutex<Option<Read>>>);

type Read = (Stamp, Option<u32>);

impl LatestRead {
    /// The stamp of what this stream has just been given.
    pub fn stamp_of(&self, stream: u32) -> Stamp {
        match *lock(&self.0) {
            Some((stamp, last)) => stamp.for_byte(last == Some(stream)),
            None => Stamp::noticed(Instant::now()),
        }
    }
}

/// Follows where the frames in a byte stream begin and end (RFC 9113, 4.1).
#[derive(Default)]
struct FrameBoundaries {
    header: [u8; FRAME_HEADER],
    header_filled: usize,
    payload_left: usize,
}

impl FrameBoundaries {
    fn pass(&mut self, mut bytes: &[u8]) {
        loop {
            let skipped = self.payload_left.min(bytes.len());
            (self.payload_left, bytes) = (self.payload_left - skipped, &bytes[skipped..]);
            if bytes.is_empty() {
                return;
            }
            let start = self.header_filled % FRAME_HEADER;
            let (part, rest) = bytes.split_at(bytes.len().min(FRAME_HEADER - start));
            (self.header_filled, bytes) = (start + part.len(), rest);
            self.header[start..self.header_filled].copy_from_slice(part);
            if self.header_filled == FRAME_HEADER {
                let [a, b, c, ..] = self.header;
                self.payload_left = u32::from_be_bytes([0, a, b, c]) as usize;
            }
        }
    }

    /// The stream of the frame that the bytes so far end with, unless they end within a frame.
    fn last_stream(&self) -> Option<u32> {
        let [.., a, b, c, d] = self.header;
        let is_whole = self.header_filled == FRAME_HEADER && self.payload_left == 0;
        is_whole.then_some(u32::from_be_bytes([a & 0x7f, b, c, d]))
    }
}

pub(super) struct Transport {
    stream: Stream,
    frames: FrameBoundaries,
    latest: LatestRead,
    /// Whether the responses have yet to see the latest read's stamp.
    unseen: bool,
}

impl Transport {
    pub fn new(stream: Stream, latest: LatestRead) -> Self {
        Self { stream, frames: FrameBoundaries::default(), latest, unseen: false }
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // The tasks that the latest read has woken go first, before its stamp is replaced.
        if std::mem::take(&mut self.unseen) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let before = out.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, out))?;
        self.frames.pass(&out.filled()[before..]);
        if self.stream.is_drained() && out.filled().len() > before {
            *lock(&self.latest.0) = Some((self.stream.stamp(), self.frames.last_stream()));
            self.unseen = true;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_frames_stream_is_known_however_the_bytes_are_split() {
        let frame = |stream: u8, size: u8| {
            [&[0, 0, size, 0, 1, 0, 0, 0, stream][..], &vec![7; size.into()]].concat()
        };
        let bytes = [frame(1, 20), frame(3, 0), frame(5, 2)].concat();
        for split in 0..=bytes.len() {
            let mut frames = FrameBoundaries::default();
            frames.pass(&bytes[..split]);
            let expected = [(29, 1), (38, 3), (49, 5)].into_iter().find(|(end, _)| *end == split);
            assert_eq!(frames.last_stream(), expected.map(|(_, stream)| stream));
            frames.pass(&bytes[split..]);
            assert_eq!(frames.last_stream(), Some(5));
        }
    }
}

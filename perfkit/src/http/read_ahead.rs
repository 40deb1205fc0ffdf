//! Takes all that a socket has in one call, for a reader that asks for little at a time.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::origin::Stream;

thread_local! {
    /// A thread's sockets share it, so it costs an idle one nothing and stays in the CPU's cache.
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; 64 << 10]);
}

pub struct ReadAhead {
    stream: Box<dyn Stream>,
    /// What has come and was not asked for yet.
    rest: Bytes,
}

impl ReadAhead {
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, rest: Bytes::new() }
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.rest.is_empty() {
            let size = self.rest.len().min(out.remaining());
            out.put_slice(&self.rest[..size]);
            self.rest.advance(size);
            if self.rest.is_empty() {
                self.rest = Bytes::new();
            }
            return Poll::Ready(Ok(()));
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let mut came = ReadBuf::new(scratch);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut came))?;
            let (asked, rest) = came.filled().split_at(came.filled().len().min(out.remaining()));
            out.put_slice(asked);
            self.rest = Bytes::copy_from_slice(rest);
            Poll::Ready(Ok(()))
        })
    }
}

impl AsyncWrite for ReadAhead {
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
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn two_sockets_read_in_turn_keep_their_own_bytes() {
        let sent =
            [1u32, 2].map(|seed| Vec::from_iter((0..200_000).map(|n| (n * seed % 251) as u8)));
        let mut readers = Vec::new();
        for bytes in &sent {
            let (mut near, far) = tokio::io::duplex(1 << 20);
            near.write_all(bytes).await.unwrap();
            readers.push((ReadAhead::new(Box::new(far)), Vec::<u8>::new()));
        }
        let (mut random, mut piece) = (fastrand::Rng::with_seed(1), [0; 700]);
        while readers.iter().any(|(_, read)| read.len() < 200_000) {
            let (reader, read) = &mut readers[random.usize(..2)];
            let size = reader.read(&mut piece[..random.usize(1..700)]).await.unwrap();
            assert!(size > 0 || read.len() == 200_000, "it ended early");
            read.extend(&piece[..size]);
        }
        assert!(readers.iter().map(|(_, read)| read).eq(&sent));
    }
}

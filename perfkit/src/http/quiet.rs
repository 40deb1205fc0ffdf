//! A stream that is not asked again for what it has said it lacks.
//!
//! hyper tries to read five times for each answer. Four of them find nothing, each at the cost of
//! a trip through the runtime and any TLS.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::origin::Stream;

struct Bell {
    rung: AtomicBool,
    reader: Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.rung.store(true, Ordering::Release);
        self.reader.wake_by_ref();
    }
}

pub(super) struct Quiet {
    stream: Box<dyn Stream>,
    /// Whether the last read found nothing.
    waiting: bool,
    bell: Arc<Bell>,
    ring: Waker,
}

impl Quiet {
    /// There being something to read wakes `reader`, whatever context it is read in.
    pub fn new(stream: Box<dyn Stream>, reader: Waker) -> Self {
        let bell = Arc::new(Bell { rung: false.into(), reader });
        Self { stream, waiting: false, ring: bell.clone().into(), bell }
    }
}

impl AsyncRead for Quiet {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, waiting, bell, ring } = self.get_mut();
        let rung = || bell.rung.load(Ordering::Acquire) && bell.rung.swap(false, Ordering::AcqRel);
        if *waiting && !rung() {
            return Poll::Pending;
        }
        let read = Pin::new(stream).poll_read(&mut Context::from_waker(ring), out);
        *waiting = read.is_pending();
        read
    }
}

impl AsyncWrite for Quiet {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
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
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn bytes_and_the_end_wake_the_reader_and_are_read() {
        let woken = Arc::new(Bell { rung: false.into(), reader: Waker::noop().clone() });
        let was_woken = || woken.rung.swap(false, Ordering::AcqRel);
        let (mut near, far) = tokio::io::duplex(64);
        let mut quiet = Quiet::new(Box::new(far), woken.clone().into());
        let mut read = || {
            let (mut room, context) = ([0; 2], &mut Context::from_waker(Waker::noop()));
            let mut out = ReadBuf::new(&mut room);
            Pin::new(&mut quiet).poll_read(context, &mut out).map(|_| out.filled().len())
        };
        assert_eq!([read(), read()], [Poll::Pending; 2]);
        assert!(!was_woken());
        near.write_all(b"abc").await.unwrap();
        assert!(was_woken());
        assert_eq!([read(), read(), read()], [Poll::Ready(2), Poll::Ready(1), Poll::Pending]);
        drop(near);
        assert_eq!((was_woken(), read()), (true, Poll::Ready(0)));
    }
}

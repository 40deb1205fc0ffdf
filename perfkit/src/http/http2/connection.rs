//! The HTTP/2 connections that a thread's users share.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::transport::{LatestRead, Transport};
use crate::Failure;
use crate::net::{Origin, Stream};
use crate::report::record::Class;

/// Large, so that flow control does not slow a response down.
const STREAM_WINDOW: u32 = 8 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
/// The limit on streams that is assumed until a server has stated its own (RFC 9113, 6.5.2).
const USUAL_LIMIT: usize = 100;
/// A connection that takes longer to open may be stuck, so later requests open another.
const JOIN_WITHIN: Duration = Duration::from_secs(1);

type Opened = Option<Result<SendRequest<Bytes>, Failure>>;

/// One thread's connections to one origin.
pub(in crate::http) struct Connections {
    open: RefCell<Vec<Rc<Http2Connection>>>,
    /// The streams that a connection which is still opening is expected to take.
    limit: Cell<usize>,
}

/// The pool holds a connection once, and each request holds it while it waits or streams.
pub(super) struct Http2Connection {
    opened: watch::Receiver<Opened>,
    sender: OnceCell<RefCell<SendRequest<Bytes>>>,
    pub latest_read: LatestRead,
    began: Instant,
    driver: AbortHandle,
}

impl Drop for Http2Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// Whether new streams may start: not after a GOAWAY, or once the connection has closed.
pub(super) fn takes_streams(sender: &mut SendRequest<Bytes>) -> bool {
    !matches!(sender.poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)))
}

impl Http2Connection {
    fn open(origin: Arc<Origin>) -> Rc<Self> {
        let ((announce, opened), latest_read) = (watch::channel(None), LatestRead::default());
        let latest = latest_read.clone();
        let driver = tokio::spawn(async move {
            if let Err(failure) = drive(&origin, latest, &announce).await {
                announce.send_replace(Some(Err(failure)));
            }
        });
        let (sender, began) = (OnceCell::new(), Instant::now());
        Rc::new(Self { opened, sender, latest_read, began, driver: driver.abort_handle() })
    }

    pub fn requests(self: &Rc<Self>) -> usize {
        Rc::strong_count(self) - 1
    }

    /// Its sending half, once it has opened.
    pub fn sender(&self) -> Option<&RefCell<SendRequest<Bytes>>> {
        self.sender.get().or_else(|| {
            let sender = self.opened.borrow().as_ref()?.as_ref().ok()?.clone();
            Some(self.sender.get_or_init(|| sender.into()))
        })
    }

    pub async fn until_open(&self) -> Result<(), Failure> {
        match self.opened.clone().wait_for(Option::is_some).await.as_deref() {
            Ok(Some(opened)) => opened.as_ref().map(drop).map_err(Failure::clone),
            _ => Err(Failure::new(Class::Connect, "the connection was given up")),
        }
    }
}

/// Runs a connection to its end. It is announced only once the server has stated its limit on
/// streams, so that none is rejected or queued for being over it.
async fn drive(
    origin: &Origin,
    latest: LatestRead,
    announce: &watch::Sender<Opened>,
) -> Result<(), Failure> {
    let unspoken = |cause: String| {
        Failure::new(Class::Connect, format_args!("the server did not answer in HTTP/2: {cause}"))
    };
    let stream = Stream::new(origin.connect(true, None).await?, None);
    let (sender, mut connection) = h2::client::Builder::new()
        .initial_max_send_streams(0)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(1 << 20)
        .max_local_error_reset_streams(None)
        .enable_push(false)
        .handshake(Transport::new(stream, latest))
        .await
        .map_err(|error| unspoken(error.to_string()))?;
    let mut unannounced = Some(sender);
    let end = poll_fn(|context| {
        let end = Pin::new(&mut connection).poll(context);
        if let Some(sender) = unannounced.take_if(|sender| sender.current_max_send_streams() > 0) {
            announce.send_replace(Some(Ok(sender)));
        }
        end
    })
    .await;
    match (unannounced, end) {
        // Each stream hears of the end by itself.
        (None, _) => Ok(()),
        (_, Ok(())) => Err(unspoken("it closed the connection".to_owned())),
        (_, Err(error)) => Err(unspoken(error.to_string())),
    }
}

impl Default for Connections {
    fn default() -> Self {
        Self { open: RefCell::default(), limit: USUAL_LIMIT.into() }
    }
}

impl Connections {
    /// A connection with room for one more stream. When all are full, it is a new one.
    pub(super) fn with_room(&self, origin: &Arc<Origin>) -> Rc<Http2Connection> {
        let mut open = self.open.borrow_mut();
        let (mut index, mut opening) = (0, None);
        while let Some(connection) = open.get(index) {
            let (requests, is_opening) =
                (connection.requests(), || connection.opened.borrow().is_none());
            match connection.sender() {
                Some(sender) if takes_streams(&mut sender.borrow_mut()) => {
                    self.limit.set(sender.borrow().current_max_send_streams());
                    if requests < self.limit.get() {
                        return connection.clone();
                    }
                }
                None if is_opening() && connection.began.elapsed() < JOIN_WITHIN => {
                    opening = opening.or((requests < self.limit.get()).then_some(index));
                }
                None if is_opening() && requests > 0 => {}
                _ => {
                    open.swap_remove(index);
                    continue;
                }
            }
            index += 1;
        }
        match opening {
            Some(index) => open[index].clone(),
            None => open.push_mut(Http2Connection::open(origin.clone())).clone(),
        }
    }
}

//! HTTP/2: streams on the connections that a thread's users share.
//!
//! This uses h2, which hyper wraps, because only h2 says of every stream whether a GOAWAY left it
//! unprocessed.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Reason, RecvStream};
use http::header::{CONTENT_LENGTH, HOST};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::Rendered;
use super::origin::Origin;
use super::streaming::Chunks;
use crate::Failure;
use crate::load::Traffic;
use crate::report::record::Class;
use crate::report::units::nanos;

/// Large, so that flow control does not slow an answer down.
const STREAM_WINDOW: u32 = 8 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
/// The limit on streams that is assumed until a server has stated its own (RFC 9113, 6.5.2).
const USUAL_LIMIT: usize = 100;
/// A connection that takes longer to open may be stuck, so later requests open another.
const JOIN_WITHIN: Duration = Duration::from_secs(1);
/// A server that takes nothing on so many new connections is not just retiring old ones.
const MOST_FRUITLESS: u32 = 3;
/// HTTP/2 forbids these (RFC 9113, 8.2.2).
const HOP_BY_HOP: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];

thread_local! {
    static POOLS: RefCell<Vec<Pool>> = RefCell::default();
}

/// One thread's connections to one origin.
struct Pool {
    origin: Arc<Origin>,
    links: Vec<Arc<Link>>,
    /// The streams that a connection which is still opening is expected to take.
    limit: usize,
}

type Opened = Option<Result<SendRequest<Bytes>, Failure>>;

/// One connection. The pool holds it once, and each request holds it while it waits or streams.
struct Link {
    opened: watch::Receiver<Opened>,
    began: Instant,
    driver: AbortHandle,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn broken(error: h2::Error) -> Failure {
    Failure::caused_by(Class::Reset, &error)
}

/// Whether new streams may start: not after a GOAWAY, or once the connection has closed.
fn takes_streams(sender: &SendRequest<Bytes>) -> bool {
    let ready = sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
    matches!(ready, Poll::Ready(Ok(())))
}

fn requests_on(link: &Arc<Link>) -> usize {
    Arc::strong_count(link) - 1
}

impl Link {
    fn open(origin: Arc<Origin>) -> Arc<Self> {
        let (announce, opened) = watch::channel(None);
        let driver = tokio::spawn(async move {
            if let Err(failure) = drive(&origin, &announce).await {
                announce.send_replace(Some(Err(failure)));
            }
        });
        Arc::new(Self { opened, began: Instant::now(), driver: driver.abort_handle() })
    }

    async fn sender(&self) -> Result<SendRequest<Bytes>, Failure> {
        let opened =
            self.opened.clone().wait_for(Option::is_some).await.ok().and_then(|o| o.clone());
        opened.unwrap_or_else(|| Err(Failure::new(Class::Connect, "the connection was given up")))
    }
}

/// Runs a connection to its end. It is announced only once the server has stated its limit on
/// streams, so that none is refused or queued for being over it.
async fn drive(origin: &Origin, announce: &watch::Sender<Opened>) -> Result<(), Failure> {
    let unspoken = |cause: String| {
        Failure::new(Class::Connect, format_args!("the server did not answer in HTTP/2: {cause}"))
    };
    let (sender, mut connection) = h2::client::Builder::new()
        .initial_max_send_streams(0)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(1 << 20)
        .max_local_error_reset_streams(None)
        .enable_push(false)
        .handshake(origin.connect_for(true).await?)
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

impl Pool {
    /// A connection with room for one more stream. When all are full, it is a new one.
    fn link(origin: &Arc<Origin>) -> Arc<Link> {
        POOLS.with_borrow_mut(|pools| {
            let index = pools.iter().position(|pool| pool.origin == *origin).unwrap_or_else(|| {
                pools.push(Self { origin: origin.clone(), links: Vec::new(), limit: USUAL_LIMIT });
                pools.len() - 1
            });
            let pool = &mut pools[index];
            pool.find_room()
                .unwrap_or_else(|| pool.links.push_mut(Link::open(origin.clone())).clone())
        })
    }

    fn find_room(&mut self) -> Option<Arc<Link>> {
        let (mut index, mut opening) = (0, None);
        while let Some(link) = self.links.get(index) {
            let (requests, opened) = (requests_on(link), link.opened.borrow().clone());
            match opened {
                Some(Ok(sender)) if takes_streams(&sender) => {
                    self.limit = sender.current_max_send_streams();
                    if requests < self.limit {
                        return Some(link.clone());
                    }
                }
                None if link.began.elapsed() < JOIN_WITHIN => {
                    opening = opening.or((requests < self.limit).then_some(index));
                }
                None if requests > 0 => {}
                _ => {
                    self.links.swap_remove(index);
                    continue;
                }
            }
            index += 1;
        }
        opening.map(|index| self.links[index].clone())
    }
}

/// Sends a request, and gives the answer's head and its body as it comes.
///
/// A server retires a connection with a GOAWAY that names the last stream it took. Only a request
/// after that one, which it is bound not to have processed, goes out again.
pub(super) async fn open(
    origin: &Arc<Origin>,
    rendered: &Rendered,
    traffic: &mut Traffic,
) -> Result<(http::response::Parts, Chunks), Failure> {
    let mut fruitless = 0;
    while fruitless < MOST_FRUITLESS {
        let link = Pool::link(origin);
        let began = link.opened.borrow().is_none().then(Instant::now);
        let mut sender = link.sender().await?;
        traffic.wait += began.map_or(0, |began| nanos(began.elapsed()));
        if !takes_streams(&sender) {
            fruitless += 1;
            continue;
        }
        if requests_on(&link) > sender.current_max_send_streams() {
            continue;
        }
        let bodiless = rendered.body.is_empty();
        let (answer, mut upload) =
            sender.send_request(head(origin, rendered)?, bodiless).map_err(broken)?;
        if !bodiless {
            upload.send_data(rendered.body.clone(), true).map_err(broken)?;
        }
        let first = answer.stream_id().as_u32() == 1;
        match answer.await {
            Ok(answer) => {
                let (head, body) = answer.into_parts();
                return Ok((head, chunks(body, link)));
            }
            Err(error) if was_left_over(&error, &sender) => fruitless += u32::from(first),
            Err(error) => {
                let refused = error.reason() == Some(Reason::REFUSED_STREAM);
                return Err(Failure { refused, ..broken(error) });
            }
        }
    }
    let message = format!("the server took no request on {MOST_FRUITLESS} new connections");
    Err(Failure::new(Class::Connect, message))
}

/// A stream that is refused on a connection that stays open is load shed, and so a failure.
fn was_left_over(error: &h2::Error, sender: &SendRequest<Bytes>) -> bool {
    error.is_remote()
        && match error.reason() {
            Some(Reason::NO_ERROR) => error.is_go_away(),
            Some(Reason::REFUSED_STREAM) => error.is_reset() && !takes_streams(sender),
            _ => false,
        }
}

fn head(origin: &Origin, rendered: &Rendered) -> Result<http::Request<()>, Failure> {
    let mut head = rendered.head.clone();
    let host = head.headers.remove(HOST);
    let mut uri = http::Uri::builder()
        .scheme(if origin.secure { "https" } else { "http" })
        .authority(host.as_ref().map_or(origin.authority.as_bytes(), |host| host.as_bytes()));
    if let Some(target) = head.uri.path_and_query() {
        uri = uri.path_and_query(target.clone());
    }
    head.uri = uri.build().map_err(|error| Failure::caused_by(Class::Check, &error))?;
    for name in HOP_BY_HOP {
        head.headers.remove(name);
    }
    if !rendered.body.is_empty() {
        head.headers.insert(CONTENT_LENGTH, rendered.body.len().into());
    }
    Ok(http::Request::from_parts(head, ()))
}

fn chunks(mut body: RecvStream, link: Arc<Link>) -> Chunks {
    Box::pin(futures_util::stream::poll_fn(move |context| {
        let _counted_as_a_stream = &link;
        Poll::Ready(ready!(body.poll_data(context)).map(|chunk| {
            let chunk = chunk.map_err(broken)?;
            body.flow_control().release_capacity(chunk.len()).map_err(broken)?;
            Ok(chunk)
        }))
    }))
}

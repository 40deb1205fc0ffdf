//! The HTTP client of one thread of a load.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use http::Method;

use super::framing::{RequestKind, Sink};
use super::http1::Exchange;
use super::intake::Intake;
use super::pool::{Lease, Pool};
use super::scarcity::Scarcity;
use super::{Rendered, Request, Response, Target, http2};
use crate::engine::monitor::Lag;
use crate::engine::{LoadThread, Traffic};
use crate::net::{Origin, Stamp};
use crate::recorder::{Outcome, since};
use crate::report::record::Class;
use crate::report::units::show_duration;
use crate::{Arrival, Failure, User};

/// The counter of requests that went once more, because their connection had just been closed.
const RETRIES: &str = "retries";
const NONCE_CHALLENGES: &str = "dpop-nonce-challenges";

/// Sends requests and reads their responses. Dropping it closes all its connections.
#[derive(Default)]
pub(crate) struct HttpClient {
    pools: RefCell<Vec<Rc<Pool>>>,
    scarcity: Rc<Scarcity>,
    target: Option<Target>,
}

/// Whom a request is sent for, and where its accounts go.
pub(super) struct Caller<'a> {
    pub traffic: &'a mut Traffic,
    pub lag: &'a Lag,
    seat: Option<u32>,
    step: Option<(&'a LoadThread, &'a Arrival)>,
}

impl<'a> Caller<'a> {
    #[inline]
    pub fn of(user: &'a mut User) -> Self {
        let User { traffic, lag, seat, thread, arrival, .. } = user;
        Self { traffic, lag, seat: *seat, step: Some((thread, arrival)) }
    }

    pub fn outside_load(traffic: &'a mut Traffic, lag: &'a Lag) -> Self {
        Self { traffic, lag, seat: None, step: None }
    }

    pub fn count_retry(&self) {
        self.count(RETRIES);
    }

    fn count(&self, counter: &str) {
        self.step.inspect(|(thread, arrival)| thread.count(arrival, counter, 1));
    }

    /// Ends the request's time at this stamp.
    #[inline]
    pub fn end_at(&mut self, stamp: Stamp) {
        self.traffic.ended = Some(stamp.at);
        self.lag.add(stamp.lag);
    }
}

/// A response whose head has been read. Dropping it before its end closes its connection, or
/// resets its HTTP/2 stream.
pub(super) enum Incoming {
    Http1(Lease, Exchange),
    Http2(http2::ResponseStream),
}

impl Incoming {
    #[inline]
    pub fn is_done(&self) -> bool {
        match self {
            Self::Http1(_, exchange) => exchange.parser.is_done(),
            Self::Http2(stream) => stream.is_done(),
        }
    }

    /// The stamp of the latest byte that has been read.
    #[inline]
    pub fn stamp(&self) -> Stamp {
        match self {
            Self::Http1(_, exchange) => {
                exchange.stamp.unwrap_or_else(|| Stamp::noticed(Instant::now()))
            }
            Self::Http2(stream) => stream.stamp,
        }
    }

    /// Gives `sink` what one read brings of the body.
    #[inline]
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        sink: &mut impl Sink,
        caller: &mut Caller<'_>,
    ) -> Poll<Result<(), Failure>> {
        match self {
            Self::Http1(lease, exchange) => match lease.connection() {
                Some(connection) => exchange.poll_read(connection, context, sink, caller),
                None => Poll::Ready(Err(Failure::disconnected("the response has ended"))),
            },
            Self::Http2(stream) => stream.poll_read(context, sink),
        }
    }

    /// Makes the connection of a response that is done free for the next request.
    #[inline]
    pub fn release(&mut self) {
        if let Self::Http1(lease, exchange) = self
            && let Some(stamp) = exchange.stamp.filter(|_| exchange.leaves_connection_reusable())
        {
            lease.release(stamp.at, exchange.parser.idle_timeout());
        }
    }

    /// Reads the rest of the response, and gives it if it is wanted.
    #[inline]
    pub async fn read_to_end(
        &mut self,
        intake: &mut Intake<'_>,
        caller: &mut Caller<'_>,
    ) -> Result<Option<Box<Response>>, Failure> {
        while !self.is_done() {
            intake.body.check_kept()?;
            poll_fn(|context| self.poll_read(context, &mut intake.body, caller)).await?;
        }
        let stamp = self.stamp();
        caller.end_at(stamp);
        caller.traffic.received += intake.body.size;
        if let Self::Http1(Lease { earliest_end: Some(earliest), .. }, _) = self {
            caller.lag.remove(since(stamp.at, *earliest));
        }
        if !intake.request.prebuilt().closes_connection {
            self.release();
        }
        intake.body.check_kept()?;
        intake.finish()
    }
}

impl HttpClient {
    /// The client of this thread of a load.
    #[inline]
    pub(super) fn of(thread: &LoadThread) -> Rc<Self> {
        thread.local(|| Self {
            target: thread.load.environment.extension().cloned(),
            ..Self::default()
        })
    }

    #[inline]
    fn pool(&self, origin: &Arc<Origin>) -> Rc<Pool> {
        let origin = self.target.as_ref().map_or(origin, |target| target.route(origin));
        let mut pools = self.pools.borrow_mut();
        match pools.iter().find(|pool| Arc::ptr_eq(&pool.origin, origin) || pool.origin == *origin)
        {
            Some(pool) => pool.clone(),
            None => pools.push_mut(Pool::new(origin.clone(), self.scarcity.clone()).into()).clone(),
        }
    }

    /// Sends a request and reads its whole response; once more, if the server demands a DPoP
    /// nonce. A success comes back only if `keep` asks for it, or it may hold a nonce.
    #[inline]
    pub(super) async fn exchange(
        &self,
        request: &Request,
        rendered: &mut Rendered,
        keep: bool,
        caller: &mut Caller<'_>,
    ) -> Result<Option<Box<Response>>, Failure> {
        let mut challenged = false;
        loop {
            let mut intake = Intake::new(request, keep);
            let mut incoming = self.send(rendered, &mut intake, caller).await?;
            let response = incoming.read_to_end(&mut intake, caller).await?;
            if challenged || !Self::meets_challenge(request, rendered, response.as_deref(), caller)?
            {
                return Ok(response);
            }
            challenged = true;
        }
    }

    /// Learns any DPoP nonce in a response. If the server demands that nonce, this signs the
    /// request again and says that it is to go once more.
    #[inline]
    pub(super) fn meets_challenge(
        request: &Request,
        rendered: &mut Rendered,
        response: Option<&Response>,
        caller: &mut Caller<'_>,
    ) -> Result<bool, Failure> {
        let Some((dpop, response)) = request.0.dpop.as_ref().zip(response) else {
            return Ok(false);
        };
        if !(dpop.learn(&response.headers) && response.demands_nonce()) {
            return Ok(false);
        }
        caller.count(NONCE_CHALLENGES);
        rendered.sign(request)?;
        let now = Instant::now();
        caller.lag.add(caller.traffic.ended.take().map_or(0, |ended| since(ended, now)));
        caller.lag.skip_stalls(now);
        Ok(true)
    }

    /// Sends a request, and reads until `intake` has the response's head.
    #[inline]
    pub(super) async fn send(
        &self,
        rendered: &mut Rendered,
        intake: &mut Intake<'_>,
        caller: &mut Caller<'_>,
    ) -> Result<Incoming, Failure> {
        let request = intake.request;
        let pool = self.pool(&request.0.origin);
        if request.0.http2 {
            let sending = pool.http2.send(&pool.origin, rendered, intake, caller);
            return Box::pin(sending).await.map(Incoming::Http2);
        }
        let is_idempotent = request.prebuilt().is_idempotent;
        let kind = match request.0.method {
            Method::HEAD => RequestKind::Head,
            Method::CONNECT => RequestKind::Connect,
            _ => RequestKind::Ordinary,
        };
        let mut lease = pool.lease(caller.seat, is_idempotent);
        loop {
            let Some(connection) = lease.connection() else {
                // Boxed, so that the requests that need no new connection have small futures.
                Box::pin(lease.connect(is_idempotent, caller)).await?;
                continue;
            };
            let message = rendered.message(request);
            let mut exchange = Exchange::start(connection, message, kind, &mut caller.traffic.sent);
            let read = poll_fn(|context| {
                while !exchange.parser.has_head() {
                    std::task::ready!(exchange.poll_read(connection, context, intake, caller))?;
                }
                Poll::Ready(Ok::<_, Failure>(()))
            });
            let Err(failure) = read.await else {
                caller.traffic.status = intake.status;
                return Ok(Incoming::Http1(lease, exchange));
            };
            let was_closed = failure.outcome == Outcome::Failed(Class::Reset);
            let Some(idle) = lease.idle_for.filter(|_| was_closed && !exchange.parser.has_begun())
            else {
                return Err(failure);
            };
            lease.discard();
            if !is_idempotent {
                return Err(lost_keep_alive_race(failure, idle));
            }
            caller.count_retry();
            rendered.sign(request)?;
        }
    }
}

#[cold]
fn lost_keep_alive_race(mut failure: Failure, idle: std::time::Duration) -> Failure {
    failure.message += &format!(
        "; it was a keep-alive connection, idle for {}, which the server may have closed just as \
         the request went out. Only an idempotent request, or one with an Idempotency-Key header, \
         is sent again",
        show_duration(std::time::Duration::from_millis(idle.as_millis() as u64))
    );
    failure
}

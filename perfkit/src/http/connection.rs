//! One HTTP/1.1 connection.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::Instant;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::coop::unconstrained;

use super::origin::{Origin, Stream};
use super::relay::Relay;
use super::response::{MOST_KEPT, MOST_QUOTED};
use super::{Rendered, Request, Response};
use crate::Failure;
use crate::load::Traffic;
use crate::report::record::Class;

type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

/// hyper's two halves, which the one task that uses them polls in turn. A task for each half
/// would cost two wake-ups a request.
pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    driver: Option<Driver>,
    relay: Relay,
}

fn broken(error: hyper::Error) -> Failure {
    Failure::caused_by(Class::Reset, &error)
}

async fn handshake(origin: &Origin) -> Result<(SendRequest<Full<Bytes>>, Driver), Failure> {
    http1::handshake(TokioIo::new(origin.connect().await?)).await.map_err(broken)
}

fn drive(driver: &mut Option<Driver>, context: &mut Context<'_>) {
    // Dropping it closes the channels, so that whoever waits on them hears of the end.
    driver.take_if(|driver| Pin::new(driver).poll(context).is_ready());
}

impl Connection {
    pub async fn open(origin: &Origin) -> Result<Box<Self>, Failure> {
        let (sender, driver) = handshake(origin).await?;
        Ok(Box::new(Self { sender, driver: Some(driver), relay: Relay::new() }))
    }

    /// Whether it can take a request. The server may have closed it while it was idle.
    #[inline]
    pub fn is_usable(&mut self) -> bool {
        if self.relay.hold() || !self.sender.is_ready() {
            drive(&mut self.driver, &mut self.relay.context());
        }
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Sends a request and reads its whole answer. `keep` keeps the body of a success.
    pub async fn exchange(
        &mut self,
        request: &Request,
        rendered: Rendered,
        keep: bool,
        traffic: &mut Traffic,
    ) -> Result<Response, Failure> {
        traffic.sent += rendered.body.len() as u64;
        let answer = self.sender.send_request(rendered.into_http());
        let mut reading = pin!(unconstrained(async {
            let (head, body) = answer.await?.into_parts();
            traffic.status = head.status.as_u16();
            let accepted = request.accepts(head.status);
            let room = match (accepted, keep) {
                (true, true) => MOST_KEPT,
                (true, false) => 0,
                (false, _) => MOST_QUOTED,
            };
            let (body, size) = read(body, room).await?;
            traffic.ended = Some(Instant::now());
            traffic.received += size;
            let cut = accepted && keep && size > body.len() as u64;
            Ok(Response { status: head.status, headers: head.headers, body, cut })
        }));
        let mut both = |context: &mut Context<'_>| {
            drive(&mut self.driver, context);
            // Unconstrained, it waits only for the driver just above, so it needs no waking.
            reading.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        };
        poll_fn(|task| self.relay.poll(task, &mut both)).await.map_err(broken)
    }
}

/// The first `room` bytes of a body, and its whole size.
async fn read(mut body: Incoming, room: usize) -> hyper::Result<(Bytes, u64)> {
    let (mut kept, mut size) = (Vec::new(), 0);
    while let Some(frame) = body.frame().await {
        if let Some(chunk) = frame?.data_ref() {
            size += chunk.len() as u64;
            kept.extend_from_slice(&chunk[..chunk.len().min(room - kept.len())]);
        }
    }
    Ok((kept.into(), size))
}

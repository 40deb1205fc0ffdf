//! One HTTP/1.1 connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::coop::unconstrained;

use super::browser::Latest;
use super::origin::Origin;
use super::quiet::Quiet;
use super::relay::Relay;
use super::response::Intake;
use super::{Rendered, Request};
use crate::Failure;
use crate::report::record::Class;

const LARGE_BODY: usize = 16 << 10;

type Driver = http1::Connection<TokioIo<Quiet>, Full<Bytes>>;

/// hyper's two halves, which the one task that uses them polls in turn. A task for each half
/// would cost two wake-ups a request.
pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    driver: Option<Driver>,
    relay: Relay,
}

pub(super) fn broken(error: hyper::Error) -> Failure {
    Failure::caused_by(Class::Reset, &error)
}

fn drive(driver: &mut Option<Driver>, context: &mut Context<'_>) {
    // Dropping it closes the channels, so that whoever waits on them hears of the end.
    driver.take_if(|driver| Pin::new(driver).poll(context).is_ready());
}

impl Connection {
    pub async fn open(origin: &Origin, first: &Rendered) -> Result<Box<Self>, Failure> {
        let relay = Relay::new();
        let stream = Quiet::new(origin.connect().await?, relay.context().waker().clone());
        // One buffer and `send` cost less than `writev`, unless there is a large body to copy.
        let mut builder = http1::Builder::new();
        builder.writev(first.body.len() > LARGE_BODY);
        let (sender, driver) = builder.handshake(TokioIo::new(stream)).await.map_err(broken)?;
        Ok(Box::new(Self { sender, driver: Some(driver), relay }))
    }

    /// Whether it can take a request. The server may have closed it while it was idle.
    #[inline]
    pub fn is_usable(&mut self) -> bool {
        if self.relay.hold() || !self.sender.is_ready() {
            drive(&mut self.driver, &mut self.relay.context());
        }
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Forgets the wakes of an exchange that is over. They came from taking its body, not from the
    /// socket, and would cost the next request a turn of the driver.
    #[inline]
    pub fn rest(&self) {
        self.relay.hold();
    }

    /// Sends a request and reads its whole answer into `response`. `keep` keeps the body of a success.
    #[inline]
    pub fn exchange<'a>(
        &'a mut self,
        request: &'a Request,
        rendered: Rendered,
        keep: bool,
        Latest { response, traffic }: &'a mut Latest,
    ) -> impl Future<Output = hyper::Result<()>> {
        traffic.sent += rendered.body.len() as u64;
        // Boxed, since it has room for a whole request, which each future around it would copy.
        let mut answer = Box::pin(unconstrained(self.sender.send_request(rendered.into_http())));
        let mut reading = None;
        poll_fn(move |task| {
            self.relay.poll(task, |context| {
                drive(&mut self.driver, context);
                // These wait only for the driver just above, so they need no waking.
                let context = &mut Context::from_waker(Waker::noop());
                let (body, intake) = match &mut reading {
                    Some(reading) => reading,
                    None => {
                        let (head, body) = ready!(answer.as_mut().poll(context))?.into_parts();
                        (response.status, response.headers) = (head.status, head.headers);
                        traffic.status = response.status();
                        reading.insert((body, Intake::new(request, response.status, keep)))
                    }
                };
                ready!(poll_body(body, intake, context))?;
                intake.end(response, traffic);
                Poll::Ready(Ok(()))
            })
        })
    }
}

#[inline]
fn poll_body(
    body: &mut Incoming,
    intake: &mut Intake,
    context: &mut Context<'_>,
) -> Poll<hyper::Result<()>> {
    // A body of known length is whole with its last byte, without another turn of the driver.
    while !body.is_end_stream()
        && let Some(frame) = ready!(Pin::new(&mut *body).poll_frame(context))
    {
        frame?.data_ref().into_iter().for_each(|chunk| intake.add(chunk));
    }
    Poll::Ready(Ok(()))
}

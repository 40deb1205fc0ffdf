//! Answers that are read as they come, over HTTP/1.1 or HTTP/2.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::response::Parts;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;

use super::connection::broken;
use super::origin::Origin;
use super::response::Intake;
use super::{Rendered, Request, Response, http2};
use crate::Failure;
use crate::load::Traffic;
use crate::report::units::nanos;

/// A body. Dropping it before its end closes its connection, or resets its HTTP/2 stream.
pub(super) type Chunks = Pin<Box<dyn Stream<Item = Result<Bytes, Failure>> + Send>>;

type Link = (Arc<Origin>, SendRequest<Full<Bytes>>);

thread_local! {
    /// HTTP/1.1 connections whose stream has ended. Each has a task, which sees it close.
    static IDLE: RefCell<Vec<Link>> = RefCell::default();
}

/// Sends a request, and gives the answer's head and its body as it comes.
pub(super) async fn open(
    request: &Request,
    rendered: &Rendered,
    traffic: &mut Traffic,
) -> Result<(Parts, Chunks), Failure> {
    traffic.sent += rendered.body.len() as u64;
    let (head, chunks) = match request.0.http2 {
        true => http2::open(&request.0.origin, rendered, traffic).await?,
        false => open_http1(&request.0.origin, rendered, traffic).await?,
    };
    traffic.status = head.status.as_u16();
    Ok((head, chunks))
}

async fn open_http1(
    origin: &Arc<Origin>,
    rendered: &Rendered,
    traffic: &mut Traffic,
) -> Result<(Parts, Chunks), Failure> {
    let mut link = link(origin, traffic).await?;
    let answer = link.1.send_request(rendered.clone().into_http()).await;
    let (head, body) = answer.map_err(broken)?.into_parts();
    let (mut body, mut link) = (body.into_data_stream(), Some(link));
    let chunks = futures_util::stream::poll_fn(move |context| {
        let chunk = ready!(body.poll_next_unpin(context));
        if chunk.is_none() {
            IDLE.with_borrow_mut(|idle| idle.extend(link.take()));
        }
        Poll::Ready(chunk.map(|chunk| chunk.map_err(broken)))
    });
    Ok((head, Box::pin(chunks)))
}

async fn link(origin: &Arc<Origin>, traffic: &mut Traffic) -> Result<Link, Failure> {
    let latest = |idle: &mut Vec<Link>| {
        Some(idle.remove(idle.iter().rposition(|(known, _)| known == origin)?))
    };
    while let Some(mut link) = IDLE.with_borrow_mut(latest) {
        if link.1.ready().await.is_ok() {
            return Ok(link);
        }
    }
    let began = Instant::now();
    let stream = TokioIo::new(Box::pin(origin.connect()).await?);
    let (sender, driver) = http1::handshake(stream).await.map_err(broken)?;
    tokio::spawn(driver);
    traffic.wait += nanos(began.elapsed());
    Ok((origin.clone(), sender))
}

/// Sends a request and reads its whole answer. `keep` keeps the body of a success.
pub(super) async fn exchange(
    request: &Request,
    rendered: &Rendered,
    keep: bool,
    traffic: &mut Traffic,
) -> Result<Response, Failure> {
    let answer = open(request, rendered, traffic).await?;
    read_whole(request, answer, keep, traffic).await
}

pub(super) async fn read_whole(
    request: &Request,
    (head, mut chunks): (Parts, Chunks),
    keep: bool,
    traffic: &mut Traffic,
) -> Result<Response, Failure> {
    let mut intake = Intake::new(request, head.status, keep);
    while let Some(chunk) = chunks.next().await.transpose()? {
        intake.add(&chunk);
    }
    let mut response =
        Response { status: head.status, headers: head.headers, ..Response::default() };
    intake.end(&mut response, traffic);
    Ok(response)
}

//! An answer, and whether it counts as success.

use std::borrow::Cow;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;

use super::Request;
use crate::load::Traffic;
use crate::report::record::Class;
use crate::report::text::excerpt;
use crate::secrets::redact_with;
use crate::{Context, Failure, Result};

/// The most of a body that is kept for checks and flows. The rest is read, and only counted.
pub(super) const MOST_KEPT: usize = 64 << 20;
/// The most of an error's body that is kept to describe it.
const MOST_QUOTED: usize = 8 << 10;

/// A server's whole answer.
#[derive(Clone, Debug, Default)]
pub struct Response {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// Whether the body was wanted, and was too large to keep.
    pub(super) cut: bool,
}

impl Response {
    /// The status.
    pub fn status(&self) -> u16 {
        self.status.as_u16()
    }

    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body as text.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).context("the answer is not the JSON that was expected")
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        super::spare_headers::give(std::mem::take(&mut self.headers));
        if !self.body.is_empty() {
            self.body = Bytes::new();
        }
    }

    /// Lets go of the connection's read buffer, which the headers point into.
    #[inline]
    pub(crate) fn forget_headers(&mut self) {
        self.headers.clear();
    }

    /// RFC 9449: 400 from an authorization server, 401 from a resource server.
    pub(super) fn demands_nonce(&self) -> bool {
        const DEMAND: &str = "use_dpop_nonce";
        let in_header =
            || self.header("www-authenticate").is_some_and(|value| value.contains(DEMAND));
        matches!(self.status(), 400 | 401) && (in_header() || self.text().contains(DEMAND))
    }

    /// Adds the start of the body to a failure, masking what the request sent.
    pub(crate) fn explain<'a>(
        &self,
        mut failure: Failure,
        sent: impl IntoIterator<Item = &'a str>,
    ) -> Failure {
        let body = String::from_utf8_lossy(&self.body[..self.body.len().min(MOST_QUOTED)]);
        let location = self.header("location").filter(|_| self.status.is_redirection());
        let detail = location.map_or(body, |location| format!("to {location}").into());
        let sent: Vec<_> = sent.into_iter().collect();
        failure.message = redact_with(&failure.message, sent.clone());
        if !detail.trim().is_empty() {
            failure.message += &format!(": {}", excerpt(&redact_with(&detail, sent), 200));
        }
        failure
    }
}

/// A body that is coming: the first `room` bytes are kept, and all are counted.
pub(super) struct Intake {
    room: usize,
    kept: Vec<u8>,
    size: u64,
}

impl Intake {
    /// `keep` keeps the body of a success.
    #[inline]
    pub fn new(request: &Request, status: StatusCode, keep: bool) -> Self {
        let room =
            if request.accepts(status) { usize::from(keep) * MOST_KEPT } else { MOST_QUOTED };
        Self { room, kept: Vec::new(), size: 0 }
    }

    #[inline]
    pub fn add(&mut self, chunk: &[u8]) {
        self.size += chunk.len() as u64;
        self.kept.extend_from_slice(&chunk[..chunk.len().min(self.room - self.kept.len())]);
    }

    /// Stamps the body's end, and gives it to its answer.
    #[inline]
    pub fn end(&mut self, response: &mut Response, traffic: &mut Traffic) {
        traffic.ended = Some(Instant::now());
        traffic.received += self.size;
        response.cut = self.room == MOST_KEPT && self.size > MOST_KEPT as u64;
        if !self.kept.is_empty() {
            response.body = std::mem::take(&mut self.kept).into();
        }
    }
}

impl Request {
    #[inline]
    pub(super) fn accepts(&self, status: StatusCode) -> bool {
        let expected = &self.0.statuses;
        if expected.is_empty() { status.is_success() } else { expected.contains(&status.as_u16()) }
    }

    #[inline]
    pub(crate) fn judge(&self, response: &Response) -> Result<(), Failure> {
        let status = response.status;
        if !self.accepts(status) {
            let message = format!("answered {status}");
            return Err(match status {
                StatusCode::TOO_MANY_REQUESTS => Failure::throttled(message),
                _ => Failure {
                    refused: !status.is_success(),
                    ..Failure::new(Class::Status, message)
                },
            });
        }
        if response.cut {
            return Err(Failure::new(
                Class::Check,
                format_args!("the body is over {} MiB, too large to check", MOST_KEPT >> 20),
            ));
        }
        self.0.checks.iter().try_for_each(|check| check(response)).map_err(Failure::of_step)
    }
}

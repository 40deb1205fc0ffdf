//! Turns a request into the bytes of an HTTP/1.1 message, for one arrival.

use std::io::Write;
use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use http::Method;
use http::header::{CONNECTION, TRANSFER_ENCODING};
use memchr::memmem;

use super::Request;
use super::budget::{OVER_BUDGET, Reservation};
use super::framing::is_text;
use super::request::Parts;
use crate::engine::Query;
use crate::report::record::Class;
use crate::template::Scope;
use crate::{Arrival, Failure, Result, ensure};

/// A body up to this size is copied behind its head, so that one write sends both.
const MAX_INLINE_BODY: usize = 16 << 10;

/// What is the same each time that a request is sent.
#[derive(Clone)]
pub(super) struct Prebuilt {
    fixed_headers: Vec<u8>,
    /// The whole message, if nothing in it changes.
    whole: Option<Message>,
    /// The head of that message as HTTP/2 takes it.
    pub http2_head: OnceLock<http::request::Parts>,
    /// The id of the data file whose secrets have been learned for it.
    pub rows_kept: OnceLock<u64>,
    /// Whether sending it twice has the same effect as sending it once (RFC 9110, 9.2.2).
    pub is_idempotent: bool,
    pub closes_connection: bool,
}

#[derive(Clone)]
pub(super) struct Message {
    /// The head, and then the body unless that is large.
    pub bytes: Vec<u8>,
    pub head_size: usize,
    pub large_body: Bytes,
}

/// A request that is ready to send. One that never changes has no bytes of its own.
#[derive(Default)]
pub struct Rendered(Option<Box<(Message, Reservation)>>);

fn write_header(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [name.as_bytes(), b": ", value, b"\r\n"] {
        out.extend_from_slice(part);
    }
}

impl Message {
    pub fn head(&self) -> &[u8] {
        &self.bytes[..self.head_size]
    }

    pub fn body(&self) -> &[u8] {
        if self.large_body.is_empty() { &self.bytes[self.head_size..] } else { &self.large_body }
    }

    /// The path and query.
    pub fn target(&self) -> &str {
        let target = self.head().split(|byte| *byte == b' ').nth(1);
        target.and_then(|target| str::from_utf8(target).ok()).unwrap_or("/")
    }

    pub fn path(&self) -> &str {
        self.target().split('?').next().unwrap_or("/")
    }

    /// Each header's name, which is in lower case, and its value.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.head().split(|byte| *byte == b'\n').skip(1).filter_map(|line| {
            let colon = memchr::memchr(b':', line)?;
            Some((&line[..colon], line[colon + 1..].trim_ascii()))
        })
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().find(|(known, _)| *known == name.as_bytes()).map(|(_, value)| value)
    }

    /// Sets a header, whose name is in lower case, in place of any of that name.
    pub fn set_header(&mut self, name: &str, value: &[u8]) {
        let mut line = Vec::with_capacity(name.len() + value.len() + 4);
        write_header(&mut line, name, value);
        let end_of_headers = self.head_size - 2;
        let old = self.line_of(name).unwrap_or(end_of_headers..end_of_headers);
        self.head_size = self.head_size - old.len() + line.len();
        self.bytes.splice(old, line);
    }

    fn line_of(&self, name: &str) -> Option<Range<usize>> {
        let start = memmem::find(self.head(), ["\n", name, ":"].concat().as_bytes())? + 1;
        Some(start..start + memchr::memchr(b'\n', &self.head()[start..])? + 1)
    }
}

impl Rendered {
    #[inline]
    pub(super) fn message<'a>(&'a self, request: &'a Request) -> &'a Message {
        match &self.0 {
            Some(own) => &own.0,
            None => request.prebuilt().whole.as_ref().expect("only then does it have no bytes"),
        }
    }

    /// Whether it is the request's own unchanging message.
    pub(super) fn is_fixed(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn message_mut(&mut self, request: &Request) -> &mut Message {
        let own = self.0.take();
        let copy = || Box::new((self.message(request).clone(), Reservation::default()));
        let own = own.unwrap_or_else(copy);
        &mut self.0.insert(own).0
    }

    /// What it asks: its target and body, but for the arrival's own id.
    pub(crate) fn query(&self, request: &Request, arrival: &Arrival) -> Query {
        let message = self.message(request);
        let (id, body) = (arrival.id(), String::from_utf8_lossy(message.body()));
        Query::of([message.target(), &body].map(|text| text.replace(&id, "")))
    }

    /// Gives it a fresh DPoP proof, if its request takes one.
    #[inline]
    pub(super) fn sign(&mut self, request: &Request) -> Result<()> {
        if let Some(dpop) = &request.0.dpop {
            let message = self.message_mut(request);
            let url = request.0.origin.url(message.path());
            let proof = dpop.proof(request.0.method.as_str(), &url, None)?;
            message.set_header("dpop", proof.as_bytes());
        }
        Ok(())
    }
}

impl Request {
    #[inline]
    pub(super) fn prebuilt(&self) -> &Prebuilt {
        self.0.prebuilt.get_or_init(|| self.0.prebuild())
    }

    #[inline]
    pub(crate) fn render(&self, scope: &Scope<'_>) -> Result<Rendered, Failure> {
        if self.prebuilt().whole.is_some() && self.0.dpop.is_none() {
            return Ok(Rendered::default());
        }
        let mut reservation = Reservation::default();
        if !reservation.grow_to(self.0.body_template.as_ref().map_or(0, |body| body.size())) {
            return Err(Failure::missed(OVER_BUDGET));
        }
        let signed = self.0.build(&self.prebuilt().fixed_headers, scope).and_then(|message| {
            let mut rendered = Rendered(Some(Box::new((message, reservation))));
            rendered.sign(self).map(|()| rendered)
        });
        signed.map_err(|error| Failure { rejected: true, ..Failure::new(Class::Check, error) })
    }
}

impl Parts {
    fn has_header(&self, name: &str) -> bool {
        self.headers.contains_key(name) || self.header_templates.iter().any(|(n, _)| n == name)
    }

    /// Whether its URL or headers differ from one arrival to the next.
    #[inline]
    pub(super) fn head_varies(&self) -> bool {
        self.target.fixed().is_none()
            || self.header_templates.iter().any(|(_, value)| value.fixed().is_none())
    }

    fn prebuild(&self) -> Prebuilt {
        let mut fixed_headers = Vec::new();
        for (name, value) in &self.headers {
            write_header(&mut fixed_headers, name.as_str(), value.as_bytes());
        }
        if self.events.is_some() && !self.has_header("accept") {
            write_header(&mut fixed_headers, "accept", b"text/event-stream");
        }
        let is_fixed = !self.head_varies()
            && self.body_template.as_ref().is_none_or(|body| body.fixed().is_some());
        let build = || self.build(&fixed_headers, &Scope::of(&Arrival::lone(), None)).ok();
        let connection = self.headers.get(CONNECTION).map(|value| value.as_bytes());
        Prebuilt {
            whole: is_fixed.then(build).flatten(),
            fixed_headers,
            http2_head: OnceLock::new(),
            rows_kept: OnceLock::new(),
            is_idempotent: self.method.is_idempotent() || self.has_header("idempotency-key"),
            closes_connection: connection.is_some_and(|value| value.eq_ignore_ascii_case(b"close")),
        }
    }

    fn build(&self, fixed_headers: &[u8], scope: &Scope<'_>) -> Result<Message> {
        if let Some(error) = &self.deferred_error {
            return Err(error.clone().into());
        }
        let mut rendered_body = self.body_template.as_ref().map(|b| b.render(scope)).transpose()?;
        let chunked = !self.http2 && self.headers.contains_key(TRANSFER_ENCODING);
        if chunked {
            rendered_body = Some(as_one_chunk(rendered_body.as_deref().unwrap_or(&self.body))?);
        }
        let body = rendered_body.as_deref().unwrap_or(&self.body);
        let inline = if body.len() <= MAX_INLINE_BODY { body } else { &[] };

        let size = self.target.size() + fixed_headers.len() + inline.len() + 64;
        let mut bytes = Vec::with_capacity(size);
        bytes.extend_from_slice(self.method.as_str().as_bytes());
        bytes.push(b' ');
        self.target.render_into(scope, &mut bytes)?;
        bytes.extend_from_slice(b" HTTP/1.1\r\n");
        bytes.extend_from_slice(fixed_headers);
        for (name, template) in &self.header_templates {
            bytes.extend_from_slice(name.as_str().as_bytes());
            bytes.extend_from_slice(b": ");
            let start = bytes.len();
            template.render_into(scope, &mut bytes)?;
            ensure!(
                bytes[start..].iter().copied().all(is_text),
                "the header `{name}` holds a control character"
            );
            bytes.extend_from_slice(b"\r\n");
        }
        // Some servers reject a POST that states no length, even if it has no body.
        let expects_body = matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        if !chunked && (expects_body || !body.is_empty()) {
            write_header(
                &mut bytes,
                "content-length",
                itoa::Buffer::new().format(body.len()).as_ref(),
            );
        }
        bytes.extend_from_slice(b"\r\n");
        let head_size = bytes.len();
        bytes.extend_from_slice(inline);
        let large_body = match inline.len() == body.len() {
            true => Bytes::new(),
            false => rendered_body.map_or_else(|| self.body.clone(), Bytes::from),
        };
        Ok(Message { bytes, head_size, large_body })
    }
}

/// The body in the chunked coding, for a request whose own header asks for that.
fn as_one_chunk(body: &[u8]) -> Result<Vec<u8>> {
    let mut coded = Vec::with_capacity(body.len() + 32);
    if !body.is_empty() {
        write!(coded, "{:x}\r\n", body.len())?;
        coded.extend([body, b"\r\n"].into_iter().flatten());
    }
    coded.extend_from_slice(b"0\r\n\r\n");
    Ok(coded)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(request: &Request, change: impl FnOnce(&mut Rendered)) -> String {
        let mut rendered = request.render(&Scope::of(&Arrival::lone(), None)).unwrap();
        change(&mut rendered);
        String::from_utf8(rendered.message(request).bytes.clone()).unwrap()
    }

    #[test]
    fn a_request_is_sent_as_written_and_can_still_be_changed() {
        let request = Request::post("http://127.0.0.1:1/a b/é?u={{user}}").body("text");
        let head =
            "POST /a%20b/%C3%A9?u=0 HTTP/1.1\r\nhost: 127.0.0.1:1\r\nuser-agent: perfkit\r\n";
        assert_eq!(sent(&request, |_| ()), format!("{head}content-length: 4\r\n\r\ntext"));
        let chunked = request.header("Transfer-Encoding", "chunked");
        let rest = "transfer-encoding: chunked\r\n\r\n4\r\ntext\r\n0\r\n\r\n";
        assert_eq!(sent(&chunked, |_| ()), format!("{head}{rest}"));
    }

    #[test]
    fn a_header_that_is_set_later_replaces_its_namesake_in_that_message_alone() {
        let request = Request::get("http://h/").header("cookie", "a=1").header("x-cookie", "x");
        let before = sent(&request, |_| ());
        let changed = sent(&request, |rendered| {
            rendered.message_mut(&request).set_header("cookie", b"b=22");
            rendered.message_mut(&request).set_header("new", b"1");
        });
        assert_eq!(
            changed,
            before.replace("a=1", "b=22").replace("\r\n\r\n", "\r\nnew: 1\r\n\r\n")
        );
        assert_eq!(sent(&request, |_| ()), before);
    }

    #[test]
    fn a_value_cannot_add_a_header() {
        let request = Request::get("http://h/").header("x-name", "{{var.name}}");
        let (arrival, variables) = (Arrival::lone(), [("name".into(), "a\r\nx-admin: 1".into())]);
        let scope = Scope { variables: &variables, ..Scope::of(&arrival, None) };
        let failure = request.render(&scope).err().unwrap();
        assert_eq!(failure.message, "the header `x-name` holds a control character");
    }
}

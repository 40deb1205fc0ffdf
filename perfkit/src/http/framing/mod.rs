//! Finds the head, the body and the end of an HTTP/1.1 response (RFC 9112). It does no I/O.

mod chunked;
mod error;
mod fields;
mod partial_head;
#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;
use std::time::Duration;

use httparse::{Header, ParserConfig, Response, Status};

use self::chunked::ChunkedBody;
pub(crate) use self::error::FramingError;
use self::fields::{FramingFields, TransferCoding};
use self::partial_head::PartialHead;

/// The most bytes in one head, in one chunk's size line with its extensions, or in the trailers.
const MAX_SECTION_BYTES: usize = 1 << 20;
/// The most interim (1xx) responses that may come before the final one.
const MAX_INTERIM_RESPONSES: u8 = 100;
/// A head with more headers than this is read too, but allocates. These fit in a page of stack.
const STACK_HEADERS: usize = 100;

/// What a request was, as far as that changes how its response is framed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    Ordinary,
    /// The response has no body, whatever its headers say.
    Head,
    /// The response may be a 101, after which the bytes belong to another protocol.
    Upgrade,
    /// After the head of a 2xx response, the bytes belong to the tunnel.
    Connect,
}

/// Receives the parts of a response as they are found.
pub(crate) trait Sink {
    /// The head of the final response. Interim responses are skipped.
    fn head(&mut self, status: u16, headers: &[Header<'_>]);
    /// The next part of the body, without chunk framing. It is never empty.
    fn body(&mut self, bytes: &[u8]);
}

/// Parses one response. After an error, every later call gives that error again.
#[derive(Debug)]
pub(crate) struct ResponseParser {
    state: State,
    idle_seconds: Option<u32>,
    request: RequestKind,
    interim_responses: u8,
    has_begun: bool,
    has_head: bool,
    reusable: bool,
}

#[derive(Debug)]
enum State {
    Head,
    PartialHead(Box<PartialHead>),
    Sized { remaining: u64 },
    Chunked(ChunkedBody),
    UntilClose,
    Done,
    Failed(FramingError),
}

impl ResponseParser {
    #[inline]
    pub fn new(request: RequestKind) -> Self {
        Self {
            state: State::Head,
            idle_seconds: None,
            request,
            interim_responses: 0,
            has_begun: false,
            has_head: false,
            reusable: false,
        }
    }

    /// Consumes all of `bytes`, or up to the response's end. Gives the number of bytes consumed.
    #[inline]
    pub fn feed(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<usize, FramingError> {
        self.has_begun |= !bytes.is_empty();
        self.consume(bytes, sink).inspect_err(|&error| self.state = State::Failed(error))
    }

    /// The connection has closed. That ends a body which is delimited by closing, and is an error
    /// for any other response that is not yet whole.
    pub fn close(&mut self) -> Result<(), FramingError> {
        self.reusable = false;
        let error = match self.state {
            State::UntilClose | State::Done => {
                self.state = State::Done;
                return Ok(());
            }
            State::Head => FramingError::ClosedBeforeResponse,
            State::PartialHead(_) => FramingError::ClosedInHead,
            State::Sized { .. } | State::Chunked(_) => FramingError::ClosedInBody,
            State::Failed(error) => error,
        };
        self.state = State::Failed(error);
        Err(error)
    }

    /// Whether any byte was fed.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Whether the final head has been given to the sink.
    pub fn has_head(&self) -> bool {
        self.has_head
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    /// Whether the response is whole and allows another request on its connection. The caller
    /// must also check that the whole request was written and that no bytes were left over.
    pub fn keeps_alive(&self) -> bool {
        self.is_done() && self.reusable
    }

    /// How long the server says that it keeps an idle connection, in `Keep-Alive: timeout=N`.
    pub fn idle_timeout(&self) -> Option<Duration> {
        self.idle_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }

    #[inline]
    fn consume(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<usize, FramingError> {
        let mut rest = bytes;
        loop {
            match &mut self.state {
                State::Done => break,
                State::Failed(error) => return Err(*error),
                _ if rest.is_empty() => break,
                State::Head => self.read_whole_head(&mut rest, sink)?,
                State::PartialHead(head) => {
                    if head.fill(&mut rest)? {
                        let head = std::mem::take(&mut **head);
                        self.read_buffered_head(&head, sink)?;
                    }
                }
                State::Sized { remaining } => {
                    sink.body(take_body(&mut rest, remaining));
                    if *remaining == 0 {
                        self.state = State::Done;
                    }
                }
                State::Chunked(body) => {
                    if body.read(&mut rest, sink)? {
                        self.state = State::Done;
                    }
                }
                State::UntilClose => sink.body(std::mem::take(&mut rest)),
            }
        }
        Ok(bytes.len() - rest.len())
    }

    /// Reads an ordinary head where it lies. Anything else is left to [`PartialHead`], errors
    /// included, so that the result never depends on how the bytes were split into reads.
    #[inline]
    fn read_whole_head(
        &mut self,
        rest: &mut &[u8],
        sink: &mut impl Sink,
    ) -> Result<(), FramingError> {
        let mut headers = [const { MaybeUninit::uninit() }; STACK_HEADERS];
        let mut head = Response::new(&mut []);
        let config = ParserConfig::default();
        match config.parse_response_with_uninit_headers(&mut head, rest, &mut headers) {
            Ok(Status::Complete(length)) if length <= MAX_SECTION_BYTES => {
                *rest = &rest[length..];
                self.accept_head(&head, sink)
            }
            _ => {
                self.state = State::PartialHead(Box::default());
                Ok(())
            }
        }
    }

    #[cold]
    fn read_buffered_head(
        &mut self,
        buffered: &PartialHead,
        sink: &mut impl Sink,
    ) -> Result<(), FramingError> {
        let mut headers = vec![httparse::EMPTY_HEADER; buffered.header_count()];
        let mut head = Response::new(&mut headers);
        match head.parse(buffered.bytes()) {
            Ok(Status::Complete(_)) => self.accept_head(&head, sink),
            _ => Err(FramingError::InvalidHeader),
        }
    }

    /// Decides how the body is delimited, in the order of RFC 9112, section 6.3.
    #[inline]
    fn accept_head(
        &mut self,
        head: &Response<'_, '_>,
        sink: &mut impl Sink,
    ) -> Result<(), FramingError> {
        let status = head.code.unwrap_or(0);
        let leaves_http = match status {
            200..300 => self.request == RequestKind::Connect,
            300.. => false,
            101 if self.request == RequestKind::Upgrade => true,
            101 => return Err(FramingError::UnexpectedUpgrade),
            100..200 => return self.skip_interim_response(),
            ..100 => return Err(FramingError::InvalidStatusLine),
        };
        let fields = FramingFields::of(head.headers);
        let is_http_11 = head.version == Some(1);
        let mut reusable = !fields.close && (is_http_11 || fields.keep_alive) && !leaves_http;
        if fields.transfer_coding.is_some() {
            // Another hop may have framed such a response differently (section 6.1).
            reusable &= is_http_11 && fields.length == Ok(None);
        }
        self.state = if leaves_http || status == 304 || self.request == RequestKind::Head {
            State::Done
        } else if status == 204 {
            // A server that announces a body here may send it, ahead of the next response.
            reusable &=
                fields.transfer_coding.is_none() && matches!(fields.length, Ok(None | Some(0)));
            State::Done
        } else {
            match fields.transfer_coding {
                Some(_) if !is_http_11 => return Err(FramingError::TransferEncodingInHttp10),
                Some(TransferCoding::Chunked) => State::Chunked(ChunkedBody::default()),
                Some(TransferCoding::Other) => State::UntilClose,
                None => match fields.length? {
                    Some(0) => State::Done,
                    Some(remaining) => State::Sized { remaining },
                    None => State::UntilClose,
                },
            }
        };
        self.reusable = reusable;
        self.idle_seconds = fields.idle_seconds;
        self.has_head = true;
        sink.head(status, head.headers);
        Ok(())
    }

    fn skip_interim_response(&mut self) -> Result<(), FramingError> {
        if self.interim_responses == MAX_INTERIM_RESPONSES {
            return Err(FramingError::TooManyInterimResponses);
        }
        self.interim_responses += 1;
        self.state = State::Head;
        Ok(())
    }
}

/// Takes up to `remaining` bytes off the front of `rest`, and counts them.
#[inline]
fn take_body<'a>(rest: &mut &'a [u8], remaining: &mut u64) -> &'a [u8] {
    let (body, after) = rest.split_at((*remaining).min(rest.len() as u64) as usize);
    *remaining -= body.len() as u64;
    *rest = after;
    body
}

/// Whether a byte may stand in a header's value or a chunk's extension.
#[inline]
pub(super) fn is_text(byte: u8) -> bool {
    byte == b'\t' || !byte.is_ascii_control()
}

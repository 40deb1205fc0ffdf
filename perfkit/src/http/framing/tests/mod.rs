mod against_hyper;
mod generate;
mod hyper_client;
mod limits;
mod rfc;

use httparse::Header;

use super::{FramingError, RequestKind, ResponseParser, Sink};

/// What a parser gave to its sink.
#[derive(Debug, Default, PartialEq)]
struct Received {
    status: Option<u16>,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

impl Sink for Received {
    fn head(&mut self, status: u16, headers: &[Header<'_>]) {
        assert_eq!(self.status.replace(status), None, "the sink was given a second head");
        self.headers = headers.iter().map(|h| (h.name.to_owned(), h.value.to_vec())).collect();
    }

    fn body(&mut self, bytes: &[u8]) {
        assert!(self.status.is_some() && !bytes.is_empty());
        self.body.extend_from_slice(bytes);
    }
}

/// A response that was read to its end.
#[derive(Debug, PartialEq)]
struct Parsed {
    received: Received,
    left_over: usize,
    keeps_alive: bool,
    idle_seconds: Option<u64>,
}

/// Feeds these reads, and then closes the connection if the response is still not whole.
fn parse_reads<'a>(
    request: RequestKind,
    reads: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Parsed, FramingError> {
    let (mut parser, mut received) = (ResponseParser::new(request), Received::default());
    let mut left_over = 0;
    for read in reads {
        left_over += read.len() - parser.feed(read, &mut received)?;
        assert!(left_over == 0 || parser.is_done());
        assert_eq!(parser.has_head(), received.status.is_some());
    }
    if !parser.is_done() {
        parser.close()?;
    }
    let idle_seconds = parser.idle_timeout().map(|timeout| timeout.as_secs());
    Ok(Parsed { received, left_over, keeps_alive: parser.keeps_alive(), idle_seconds })
}

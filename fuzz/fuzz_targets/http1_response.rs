//! Checks that the HTTP/1.1 response parser never panics, and that its result does not depend on
//! how the bytes are split into reads. Run it from the repository's root:
//!
//! ```sh
//! RUSTC_BOOTSTRAP=1 cargo fuzz run --sanitizer none --debug-assertions http1_response -- \
//!     -dict=fuzz/http1_response.dict -max_total_time=600 -timeout=10
//! ```

#![no_main]

// The parser is private to its crate, so its source is included.
#[path = "../../perfkit/src/http/framing/mod.rs"]
mod framing;

use std::time::Duration;

use framing::RequestKind::{Connect, Head, Ordinary, Upgrade};
use framing::{FramingError, RequestKind, ResponseParser, Sink};

/// Everything that a caller can learn from a parser.
#[derive(Debug, Default, PartialEq)]
struct Observed {
    status: Option<u16>,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
    error: Option<FramingError>,
    left_over: usize,
    keeps_alive: bool,
    idle_timeout: Option<Duration>,
}

impl Sink for Observed {
    fn head(&mut self, status: u16, headers: &[httparse::Header<'_>]) {
        assert!(self.status.replace(status).is_none(), "the sink was given a second head");
        assert!(status == 101 || status >= 200, "the sink was given an interim response");
        for header in headers {
            assert!(!header.value.iter().any(|byte| matches!(byte, b'\r' | b'\n' | 0)));
            self.headers.push((header.name.to_owned(), header.value.to_vec()));
        }
    }

    fn body(&mut self, bytes: &[u8]) {
        assert!(self.status.is_some() && !bytes.is_empty());
        self.body.extend_from_slice(bytes);
    }
}

fn observe<'a>(request: RequestKind, reads: impl IntoIterator<Item = &'a [u8]>) -> Observed {
    let (mut parser, mut observed) = (ResponseParser::new(request), Observed::default());
    for read in reads {
        match parser.feed(read, &mut observed) {
            Ok(consumed) => observed.left_over += read.len() - consumed,
            Err(error) => assert_eq!(*observed.error.get_or_insert(error), error),
        }
        assert!(observed.left_over == 0 || parser.is_done());
        assert!(read.is_empty() || parser.has_begun());
        assert_eq!(parser.has_head(), observed.status.is_some());
    }
    observed.keeps_alive = parser.keeps_alive();
    observed.idle_timeout = parser.idle_timeout();
    let error = parser.close().err();
    assert!(observed.error.is_none() || observed.error == error);
    assert!(error.is_none() || !observed.keeps_alive, "a failed connection may be reused");
    assert_eq!(parser.is_done(), error.is_none());
    Observed { error, ..observed }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, read_size, response @ ..] = input else { return };
    let request = [Ordinary, Head, Upgrade, Connect][usize::from(kind % 4)];
    let read_size = usize::from(*read_size) + 1;
    let whole = observe(request, [response]);
    assert_eq!(observe(request, response.chunks(1)), whole);
    assert_eq!(observe(request, response.chunks(read_size)), whole);
    let (first, rest) = response.split_at(read_size.min(response.len()));
    assert_eq!(observe(request, [first, rest]), whole);
});

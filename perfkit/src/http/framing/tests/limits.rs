//! Large responses are read, and endless ones fail.

use super::super::{MAX_INTERIM_RESPONSES, MAX_SECTION_BYTES, STACK_HEADERS};
use super::{FramingError, Parsed, RequestKind, ResponseParser, parse_reads};

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

/// At these sizes, a parser that took quadratic time byte by byte would never finish.
#[track_caller]
fn parse(response: &str) -> Result<Parsed, FramingError> {
    let whole = parse_reads(RequestKind::Ordinary, [response.as_bytes()]);
    assert!(parse_reads(RequestKind::Ordinary, response.as_bytes().chunks(1)) == whole);
    whole
}

#[test]
fn a_parser_is_small() {
    assert!(size_of::<ResponseParser>() <= 32, "{} bytes", size_of::<ResponseParser>());
}

#[test]
fn very_many_headers_are_read() {
    for count in [STACK_HEADERS, STACK_HEADERS + 1, 1000] {
        let others = "Set-Cookie: a=b\r\n".repeat(count - 1);
        let parsed = parse(&format!("HTTP/1.1 200 OK\r\n{others}Content-Length: 0\r\n\r\n"));
        assert_eq!(parsed.map(|p| (p.received.headers.len(), p.keeps_alive)), Ok((count, true)));
    }
}

#[test]
fn a_head_may_be_as_large_as_the_limit_and_no_larger() {
    let head = |length: usize| format!("HTTP/1.1 204\r\nA: {}\r\n\r\n", "a".repeat(length - 21));
    assert_eq!(head(100).len(), 100);
    assert!(parse(&head(MAX_SECTION_BYTES)).is_ok());
    assert_eq!(parse(&head(MAX_SECTION_BYTES + 1)).err(), Some(FramingError::HeadTooLarge));
}

#[test]
fn whatever_never_ends_fails_at_the_limit() {
    for (beginning, repeated, error) in [
        ("", "\r\n", FramingError::HeadTooLarge),
        ("HTTP/1.1 200 ", "O", FramingError::HeadTooLarge),
        ("HTTP/1.1 200 OK\r\nA: b\r\n", " folded\r\n", FramingError::HeadTooLarge),
        (CHUNKED, "0", FramingError::ChunkLineTooLong),
        (&format!("{CHUNKED}1"), ";a", FramingError::ChunkLineTooLong),
        (&format!("{CHUNKED}0\r\n"), "A: b\r\n", FramingError::TrailersTooLarge),
    ] {
        let endless = repeated.repeat(MAX_SECTION_BYTES / repeated.len() + 1);
        assert_eq!(parse(&format!("{beginning}{endless}")).err(), Some(error), "{repeated:?}");
        assert!(error.to_string().ends_with("than 1 MiB"));
    }
}

#[test]
fn a_long_stream_may_have_extensions_on_every_chunk() {
    let chunks = format!("1;{}\r\na\r\n", "x".repeat(MAX_SECTION_BYTES / 4)).repeat(5);
    assert_eq!(parse(&format!("{CHUNKED}{chunks}0\r\n\r\n")).unwrap().received.body, b"aaaaa");
}

#[test]
fn interim_responses_are_bounded() {
    let after = |count| parse(&("HTTP/1.1 102\r\n\r\n".repeat(count) + "HTTP/1.1 204\r\n\r\n"));
    let most = usize::from(MAX_INTERIM_RESPONSES);
    assert!(after(most).is_ok());
    assert_eq!(after(most + 1), Err(FramingError::TooManyInterimResponses));
}

//! The cases of RFC 9112. Each is also split at every byte.

use super::FramingError::*;
use super::{FramingError, Parsed, Received, RequestKind, ResponseParser, parse_reads};

const OK: &str = "HTTP/1.1 200 OK\r\n";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[track_caller]
fn parse_for(request: RequestKind, response: &str) -> Result<Parsed, FramingError> {
    let bytes = response.as_bytes();
    let whole = parse_reads(request, [bytes]);
    assert_eq!(parse_reads(request, bytes.chunks(1)), whole, "{response:?} byte by byte");
    for (first, second) in (0..bytes.len()).map(|at| bytes.split_at(at)) {
        assert_eq!(parse_reads(request, [first, second]), whole, "{response:?} at {}", first.len());
    }
    whole
}

#[track_caller]
fn parse(response: &str) -> Result<Parsed, FramingError> {
    parse_for(RequestKind::Ordinary, response)
}

/// The body, the number of bytes after the response, and whether the connection may be reused.
#[track_caller]
fn assert_framed(parsed: Result<Parsed, FramingError>, expected: (&str, usize, bool)) {
    let Parsed { received, left_over, keeps_alive, .. } = parsed.unwrap();
    assert_eq!((str::from_utf8(&received.body).unwrap(), left_over, keeps_alive), expected);
}

#[test]
fn a_body_ends_at_its_content_length() {
    let parsed = parse("HTTP/1.1 404 Not Found\r\nA:  b c \r\ncontent-LENGTH: 2\r\n\r\nnoHTTP");
    let received = &parsed.as_ref().unwrap().received;
    assert_eq!((received.status, &received.headers[0]), (Some(404), &("A".into(), "b c".into())));
    assert_framed(parsed, ("no", 4, true));
    assert_framed(parse(&format!("{OK}Content-Length: 0\r\n\r\n")), ("", 0, true));
}

#[test]
fn a_length_may_be_repeated_but_not_contradicted() {
    let with = |lengths| parse(&format!("{OK}Content-Length: {lengths}\r\n\r\nhi"));
    for same in ["2, 2", "002", "2\r\nContent-Length: 2,2"] {
        assert_framed(with(same), ("hi", 0, true));
    }
    for different in ["2, 3", "2\r\nContent-Length: 1\r\nContent-Length: 2"] {
        assert_eq!(with(different), Err(ConflictingLengths));
    }
    for malformed in ["", "+2", "-2", "2 2", "0x2", "2,", "2.0", "٢", "18446744073709551616"] {
        assert_eq!(with(malformed), Err(InvalidLength), "{malformed}");
    }
    assert_eq!(with("18446744073709551615"), Err(ClosedInBody));
}

#[test]
fn a_body_without_a_length_ends_when_the_connection_closes() {
    assert_framed(parse(&format!("{OK}\r\nall of it")), ("all of it", 0, false));
    let not_last = "Transfer-Encoding: chunked, gzip\r\nContent-Length: 1";
    assert_framed(parse(&format!("{OK}{not_last}\r\n\r\n0\r\n\r\n")), ("0\r\n\r\n", 0, false));
}

#[test]
fn chunks_lose_their_sizes_extensions_and_trailers() {
    let chunks =
        "2\r\nab\r\n00A ;x=\"y;z\"; w\r\n0123\r\n6789\r\n0;end\r\nA: b\r\n c\r\nD:\r\n\r\nH";
    assert_framed(parse(&format!("{CHUNKED}{chunks}")), ("ab0123\r\n6789", 1, true));
    for codings in ["CHUNKED", "gzip , chunked,", "gzip\r\nTransfer-Encoding: chunked"] {
        let response = format!("{OK}Transfer-Encoding: {codings}\r\n\r\n1\r\na\r\n0\r\n\r\n");
        assert_framed(parse(&response), ("a", 0, true));
    }
}

#[test]
fn malformed_chunks_are_errors() {
    for (chunks, error) in [
        ("\r\n", InvalidChunkSize),
        (" 1\r\n", InvalidChunkSize),
        ("-1\r\n", InvalidChunkSize),
        ("0x1\r\n", InvalidChunkSize),
        ("1 1\r\n", InvalidChunkSize),
        ("1\na\r\n", InvalidChunkSize),
        ("1\ra", InvalidChunkSize),
        ("1;a\nb\r\n", InvalidChunkSize),
        ("10000000000000000\r\n", ChunkSizeOverflow),
        ("0FFFFFFFFFFFFFFFF\r\n", ClosedInBody),
        ("1\r\nab\r\n", InvalidChunkEnd),
        ("1\r\na\n0\r\n\r\n", InvalidChunkEnd),
        ("0\r\nHTTP/1.1 200 OK\r\n\r\n", InvalidTrailer),
        ("0\r\n a: b\r\n\r\n", InvalidTrailer),
        ("0\r\na: b\n\n", InvalidTrailer),
        ("0\r\n\r\r", InvalidTrailer),
    ] {
        assert_eq!(parse(&format!("{CHUNKED}{chunks}")), Err(error), "{chunks:?}");
    }
}

#[test]
fn transfer_encoding_overrides_a_length_and_ends_the_connection() {
    for length in ["1", "nonsense"] {
        let head = format!("{OK}Content-Length: {length}\r\nTransfer-Encoding: chunked\r\n\r\n");
        assert_framed(parse(&format!("{head}2\r\nhi\r\n0\r\n\r\n")), ("hi", 0, false));
    }
    assert_eq!(parse(&CHUNKED.replace("1.1", "1.0")), Err(TransferEncodingInHttp10));
}

#[test]
fn some_responses_have_no_body_whatever_their_headers_say() {
    for header in ["Content-Length: 5", "Content-Length: x", "Transfer-Encoding: chunked"] {
        let with = |status| format!("HTTP/1.1 {status}\r\n{header}\r\n\r\nrest");
        assert_framed(parse_for(RequestKind::Head, &with(200)), ("", 4, true));
        assert_framed(parse(&with(304)), ("", 4, true));
        assert_framed(parse(&with(204)), ("", 4, false));
        assert_framed(parse_for(RequestKind::Connect, &with(200)), ("", 4, false));
        assert_framed(parse_for(RequestKind::Upgrade, &with(101)), ("", 4, false));
    }
    assert_framed(parse("HTTP/1.1 204 No Content\r\n\r\n"), ("", 0, true));
}

#[test]
fn a_rejected_upgrade_or_tunnel_is_an_ordinary_response() {
    for request in [RequestKind::Upgrade, RequestKind::Connect] {
        let response = "HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno";
        assert_framed(parse_for(request, response), ("no", 0, true));
    }
}

#[test]
fn interim_responses_are_skipped() {
    let interim = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 \r\nContent-Length: 9\r\n\r\n";
    let parsed = parse(&format!("{interim}{OK}Content-Length: 2\r\n\r\nhi"));
    assert_eq!(parsed.as_ref().unwrap().received.headers.len(), 1);
    assert_framed(parsed, ("hi", 0, true));
    assert_eq!(parse(interim), Err(ClosedBeforeResponse));
    assert_eq!(parse("HTTP/1.1 101 Switching Protocols\r\n\r\n"), Err(UnexpectedUpgrade));
}

#[test]
fn the_version_and_the_connection_header_decide_on_reuse() {
    for (version, options, keeps_alive) in [
        ("1.1", "upgrade, closed", true),
        ("1.1", "Close", false),
        ("1.1", "keep-alive , close", false),
        ("1.1", "close\r\nConnection: keep-alive", false),
        ("1.0", "", false),
        ("1.0", "Keep-Alive", true),
        ("1.0", "te,keep-alive", true),
    ] {
        let head = format!("HTTP/{version} 200\r\nConnection: {options}\r\nContent-Length: 0");
        assert_framed(parse(&format!("{head}\r\n\r\n")), ("", 0, keeps_alive));
    }
}

#[test]
fn the_idle_timeout_is_read_from_keep_alive() {
    for (parameters, seconds) in [
        ("timeout=5", Some(5)),
        ("max=100, Timeout = \"75\"", Some(75)),
        ("timeout=0", Some(0)),
        ("timeout=-1, timeouts=2, maximum=3", None),
        ("timeout=99999999999", None),
    ] {
        let parsed = parse(&format!("{OK}Keep-Alive: {parameters}\r\n\r\n")).unwrap();
        assert_eq!(parsed.idle_seconds, seconds, "{parameters}");
    }
}

#[test]
fn a_folded_line_is_joined_with_spaces() {
    let parsed = parse(&format!("{OK}A: b\r\n\tc\n d\r\nContent-Length:\r\n 2\r\n\r\nhi"));
    assert_eq!(parsed.as_ref().unwrap().received.headers[0].1, b"b   c  d");
    assert_framed(parsed, ("hi", 0, true));
}

#[test]
fn a_head_may_have_bare_line_feeds_and_follow_empty_lines() {
    assert_framed(parse("\r\n\nHTTP/1.1 200 OK\nContent-Length: 2\n\nhi"), ("hi", 0, true));
}

#[test]
fn a_malformed_head_fails_without_waiting_for_its_end() {
    for (beginning, error) in [
        ("S", NotHttp),
        ("HTTP/2 ", NotHttp),
        ("\r\r", NotHttp),
        ("HTTP/1.1 2x", InvalidStatusLine),
        ("HTTP/1.1 2000", InvalidStatusLine),
        ("HTTP/1.1 200 O\0K\r\n", InvalidStatusLine),
        ("HTTP/1.1 099 Low\r\n\r\n", InvalidStatusLine),
        ("HTTP/1.1 200 OK\r\nno colon\r\n", InvalidHeader),
        ("HTTP/1.1 200 OK\r\nContent-Length : 1\r\n", InvalidHeader),
        ("HTTP/1.1 200 OK\r\n Content-Length: 1\r\n", InvalidHeader),
        ("HTTP/1.1 200 OK\r\nA: b\rc\r\n", InvalidHeader),
        ("HTTP/1.1 200 OK\r\nA: b\r\n \0\r\n\r\n", InvalidHeader),
    ] {
        assert_eq!(parse(beginning), Err(error), "{beginning:?}");
    }
}

#[test]
fn a_response_that_is_cut_short_anywhere_is_an_error() {
    let sized = format!("{OK}Content-Length: 2\r\n\r\nhi");
    for response in [sized, format!("{CHUNKED}2\r\nhi\r\n0\r\nA: b\r\n\r\n")] {
        let head_length = response.find("\r\n\r\n").unwrap() + 4;
        for length in 1..response.len() {
            let error = if length < head_length { ClosedInHead } else { ClosedInBody };
            assert_eq!(parse(&response[..length]), Err(error));
        }
    }
}

#[test]
fn a_parser_stays_failed() {
    let (mut parser, sink) = (ResponseParser::new(RequestKind::Ordinary), &mut Received::default());
    assert_eq!((parser.feed(b"", sink), parser.has_begun()), (Ok(0), false));
    assert_eq!(parser.feed(format!("{CHUNKED}x").as_bytes(), sink), Err(InvalidChunkSize));
    assert_eq!(parser.feed(b"0\r\n\r\n", sink), Err(InvalidChunkSize));
    assert_eq!(parser.close(), Err(InvalidChunkSize));
    assert!(parser.has_begun() && parser.has_head() && !parser.is_done() && !parser.keeps_alive());
}

//! Compares the parser with hyper's client, on generated responses that are split at any bytes.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::generate::{mutated_response, split, valid_response};
use super::hyper_client::read_with_hyper;
use super::{FramingError, Parsed, Received, RequestKind, parse_reads};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases.max(2000),
        rng_seed: RngSeed::Fixed(9112),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_valid_response_is_read_as_hyper_reads_it(
        (request, bytes, body) in valid_response(),
        cuts in vec(any::<Index>(), 0..8),
    ) {
        let ours = parse_reads(request, split(&bytes, &cuts)).unwrap();
        let (theirs, is_reused) = read_with_hyper(request, &bytes).unwrap();
        prop_assert_eq!(&ours.received.body, &body);
        prop_assert_eq!(comparable(&ours.received), comparable(&theirs));
        prop_assert_eq!(ours.left_over, 0);
        prop_assert_eq!(ours.keeps_alive, is_reused && !is_tunnel(request, &ours));
    }

    #[test]
    fn a_mutated_response_is_read_or_rejected_as_hyper_does(
        (request, bytes) in mutated_response(),
        cuts in vec(any::<Index>(), 0..8),
    ) {
        let ours = parse_reads(request, split(&bytes, &cuts));
        prop_assert_eq!(&ours, &parse_reads(request, [&bytes[..]]));
        let response = bytes.escape_ascii();
        match (ours, read_with_hyper(request, &bytes)) {
            (Err(_), Err(_)) => {}
            (Ok(ours), _) if has_unusual_list(&ours.received) => {}
            (Ok(ours), Ok((theirs, is_reused))) => {
                prop_assert_eq!(comparable(&ours.received), comparable(&theirs), "{}", response);
                let we_reuse = ours.keeps_alive && ours.left_over == 0;
                let may_give_up = is_tunnel(request, &ours) || is_ambiguous(&bytes, &ours);
                prop_assert!(we_reuse == is_reused || is_reused && may_give_up, "{}", response);
            }
            (Ok(_), Err(error)) => {
                prop_assert!(has_folded_trailer(&bytes), "only hyper fails {response}: {error:?}");
            }
            (Err(error), Ok(_)) => {
                let is_deliberate = is_stricter(error, request, &bytes);
                prop_assert!(is_deliberate, "only we fail {response}: {error}");
            }
        }
    }
}

/// Keeps the exceptions below honest: each is still needed.
#[test]
fn each_deliberate_difference_is_real() {
    let chunked = "1.1 200 OK\r\nTransfer-Encoding: chunked\r\n";
    for (request, response) in [
        (RequestKind::Ordinary, "1.1 200 OK\r\nTransfer-Encoding: chunked,\r\n\r\n0\r\n\r\n"),
        (RequestKind::Ordinary, "1.1 204\r\nConnection: é, close\r\n\r\n"),
        (RequestKind::Connect, "1.1 204\r\n\r\n"),
        (RequestKind::Ordinary, &format!("{chunked}Content-Length: 1\r\n\r\n0\r\n\r\n")),
        (RequestKind::Head, "1.0 200\r\nConnection: keep-alive\r\nTransfer-Encoding: a\r\n\r\n"),
        (RequestKind::Ordinary, "1.1 204\r\nContent-Length: 1\r\n\r\n"),
        (RequestKind::Ordinary, &format!("{chunked}\r\n0\r\nA: b\r\n c\r\n\r\n")),
        (RequestKind::Ordinary, "1.1 101\r\n\r\n"),
        (RequestKind::Ordinary, &format!("{chunked}\r\n0;\0\r\n\r\n")),
    ] {
        let bytes = format!("HTTP/{response}").into_bytes();
        let ours = parse_reads(request, [&bytes[..]]).ok().map(|parsed| parsed.keeps_alive);
        let theirs = read_with_hyper(request, &bytes).ok().map(|(_, is_reused)| is_reused);
        assert_ne!(ours, theirs, "{response:?}");
    }
}

/// hyper groups headers by their lower-case names, joins a folded line with one space where we keep
/// its width, and drops a `Content-Length` that `Transfer-Encoding` overrides.
fn comparable(received: &Received) -> Received {
    let is_coded = values(received, "transfer-encoding").next().is_some();
    let visible = |value: &[u8]| value.iter().copied().filter(|byte| *byte > b' ').collect();
    let headers =
        received.headers.iter().map(|(name, value)| (name.to_lowercase(), visible(value)));
    let mut headers: Vec<_> =
        headers.filter(|(name, _)| !is_coded || name != "content-length").collect();
    headers.sort_by(|a, b| a.0.cmp(&b.0));
    Received { status: received.status, headers, body: received.body.clone() }
}

fn values<'a>(received: &'a Received, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = received.headers.iter().filter(|(known, _)| known.eq_ignore_ascii_case(name));
    named.map(|(_, value)| &value[..])
}

/// RFC 9110 has a recipient ignore the empty items of a list, and allows bytes beyond ASCII. hyper
/// takes an empty last item for a coding, and ignores the whole of a list that is not ASCII.
fn has_unusual_list(received: &Received) -> bool {
    let mut codings = values(received, "transfer-encoding");
    codings.any(|list| list.is_empty() || list.ends_with(b",") || !list.is_ascii())
        || values(received, "connection").any(|list| !list.is_ascii())
}

/// Every 2xx to `CONNECT` begins a tunnel (RFC 9112, section 6.3). hyper makes an exception of 204.
fn is_tunnel(request: RequestKind, parsed: &Parsed) -> bool {
    request == RequestKind::Connect && matches!(parsed.received.status, Some(200..300))
}

/// We give up a connection whose next bytes are in doubt, where hyper may use it again: after two
/// kinds of framing at once, after a coding in HTTP/1.0, and after a 204 that announces a body.
fn is_ambiguous(bytes: &[u8], Parsed { received, .. }: &Parsed) -> bool {
    let lengths: Vec<_> = values(received, "content-length").collect();
    let is_zero = |length: &&[u8]| !length.is_empty() && length.iter().all(|digit| *digit == b'0');
    let is_coded = values(received, "transfer-encoding").next().is_some();
    is_coded && (!lengths.is_empty() || memchr::memmem::find(bytes, b"HTTP/1.0").is_some())
        || received.status == Some(204) && (is_coded || !lengths.iter().all(is_zero))
}

/// Trailers are fields, so we allow them to be folded. hyper allows that only in the head.
fn has_folded_trailer(bytes: &[u8]) -> bool {
    let after_last_chunk = memchr::memmem::rfind(bytes, b"0\r\n").map_or(bytes, |at| &bytes[at..]);
    after_last_chunk.windows(2).any(|pair| matches!(pair, b"\n " | b"\n\t"))
}

/// The responses that we reject on purpose although hyper reads them.
fn is_stricter(error: FramingError, request: RequestKind, bytes: &[u8]) -> bool {
    match error {
        // A 101 that nobody asked for is no response to the request, so it must not count as one.
        FramingError::UnexpectedUpgrade => request != RequestKind::Upgrade,
        // The grammar has no control characters in an extension. hyper skips all but line breaks.
        FramingError::InvalidChunkSize => {
            let line = failing_line(error, request, bytes);
            line.contains(&b';') && !matches!(line.last(), Some(b'\r' | b'\n'))
        }
        _ => false,
    }
}

/// The line on which the parser fails, up to the byte that it rejects.
fn failing_line(error: FramingError, request: RequestKind, bytes: &[u8]) -> &[u8] {
    let fails = |length: &usize| parse_reads(request, [&bytes[..*length]]) == Err(error);
    let length = (1..bytes.len()).find(fails).unwrap_or(bytes.len());
    &bytes[memchr::memrchr(b'\n', &bytes[..length - 1]).map_or(0, |end| end + 1)..length]
}

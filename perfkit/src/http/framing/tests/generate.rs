//! Generates valid responses, and damages them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::RequestKind::{self, Connect, Head, Ordinary, Upgrade};

const INTERIM: &[&str] = &["HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103\r\nLink: </a>\r\n\r\n"];
const HEADERS: &[&str] = &[
    "Server: nginx",
    "Set-Cookie: a=b",
    "Set-Cookie:c=d\t",
    "X-Empty:",
    "X-Name: Zoë",
    "X-Folded: a\r\n\tb",
    "Connection: close",
    "connection: Keep-Alive",
    "Connection: upgrade, close",
    "Keep-Alive: timeout=5, max=100",
];
const EXTENSIONS: &[&str] = &["", "", "", ";a", " ; a=\"b c\";d=e"];
const TRAILERS: &[&str] = &["", "", "Digest: abc\r\n", "A:\r\nB: c\r\n"];
/// What a mutation is likely to insert, since random bytes seldom mean anything to a parser.
const FRAGMENTS: &[&str] = &[
    "\r",
    "\n",
    "\r\n",
    " ",
    ",",
    ";",
    ":",
    "0",
    "1",
    "f",
    "99999999999999999999",
    "Content-Length: 3\r\n",
    "Transfer-Encoding: chunked\r\n",
    "Transfer-Encoding: gzip\r\n",
];

/// A request's kind, the bytes of a valid response to it, and that response's body.
pub fn valid_response() -> impl Strategy<Value = (RequestKind, Vec<u8>, Vec<u8>)> {
    let request = select(&[Ordinary, Ordinary, Ordinary, Ordinary, Head, Upgrade, Connect][..]);
    let status = select(&[200, 200, 200, 200, 101, 204, 304, 404, 503][..]);
    let head = (vec(select(INTERIM), 0..2), status, vec(select(HEADERS), 0..4));
    let chunks = vec((vec(any::<u8>(), 1..20), select(EXTENSIONS)), 0..4);
    let framing = (0..8, select(TRAILERS), select(&["\r\n", "\r\n", "\r\n", "\n"][..]));
    (request, head, chunks, framing).prop_map(|(request, head, chunks, framing)| {
        let ((interim, status, headers), (framing, trailers, eol)) = (head, framing);
        let status = if status == 101 && request != Upgrade { 201 } else { status };
        let body: Vec<u8> = chunks.iter().flat_map(|(data, _)| data.clone()).collect();
        let length = body.len();
        let (version, framing_header, framed) = match framing {
            _ if status == 204 => ("1.1", String::new(), Vec::new()),
            0 => ("1.1", String::new(), body.clone()),
            1 => ("1.0", format!("Content-Length: {length}{eol}"), body.clone()),
            2 => ("1.1", format!("content-length:{length}, 0{length}{eol}"), body.clone()),
            3 => ("1.1", format!("Content-Length: {length}{eol}"), body.clone()),
            _ => ("1.1", format!("Transfer-Encoding: chunked{eol}"), chunked(&chunks, trailers)),
        };
        let headers: String = headers.iter().flat_map(|header| [header, eol]).collect();
        let head = format!("HTTP/{version} {status} Why{eol}{headers}{framing_header}{eol}");
        let head = (interim.concat() + &head).into_bytes();
        match (request, status) {
            (Head, _) | (Connect, 200..300) | (_, 101 | 204 | 304) => (request, head, Vec::new()),
            _ => (request, [head, framed].concat(), body),
        }
    })
}

fn chunked(chunks: &[(Vec<u8>, &str)], trailers: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (data, extension) in chunks {
        bytes.extend(format!("{:x}{extension}\r\n", data.len()).bytes());
        bytes.extend(data.iter().chain(b"\r\n"));
    }
    bytes.extend(format!("0\r\n{trailers}\r\n").bytes());
    bytes
}

/// A valid response in which a few bytes were inserted, replaced or removed.
pub fn mutated_response() -> impl Strategy<Value = (RequestKind, Vec<u8>)> {
    let fragment = select(FRAGMENTS).prop_map(|fragment| fragment.as_bytes().to_vec());
    let inserted = prop_oneof![fragment, vec(any::<u8>(), 0..2)];
    let mutation = (any::<Index>(), any::<bool>(), 0..3usize, inserted);
    (valid_response(), vec(mutation, 1..3)).prop_map(|((request, mut bytes, _), mutations)| {
        for (index, at_line_start, removed, inserted) in mutations {
            let mut at = index.index(bytes.len() + 1);
            if at_line_start {
                at = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |line_end| line_end + 1);
            }
            bytes.splice(at..bytes.len().min(at + removed), inserted);
        }
        (request, bytes)
    })
}

/// Cuts `bytes` into reads at these places.
pub fn split<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut ends: Vec<usize> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).collect();
    ends.extend([0, bytes.len()]);
    ends.sort_unstable();
    ends.dedup();
    ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

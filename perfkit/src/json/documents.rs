//! Finds the JSON documents in a frame, without parsing them.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use memchr::{memchr2, memchr3};

/// SignalR ends each document with this byte, and RFC 7464 begins each with it.
const RECORD_SEPARATOR: u8 = 0x1E;

static ADJACENT_OBJECTS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("}{"));

/// The objects and arrays in a frame, in linear time. It passes over a prefix, such as Socket.IO's
/// `42` or NATS's `MSG` line, and over whatever separates documents on different lines or records.
///
/// What it gives only looks like JSON. Reading it with a pointer is what checks it.
pub(crate) fn documents(frame: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_padding =
        |byte: &u8| matches!(*byte, 0 | RECORD_SEPARATOR) || byte.is_ascii_whitespace();
    let end = frame.iter().rposition(|byte| !is_padding(byte)).map_or(0, |last| last + 1);
    let mut rest = &frame[..end];
    let mut is_first = true;
    std::iter::from_fn(move || {
        rest = &rest[memchr2(b'{', b'[', rest)?..];
        // Only the first document may take the shortcut, because it searches all that is left.
        let is_alone = std::mem::take(&mut is_first) && !may_hold_several(rest);
        rest.split_off(..if is_alone { rest.len() } else { document_length(rest) })
    })
}

fn may_hold_several(text: &[u8]) -> bool {
    memchr3(b'\n', RECORD_SEPARATOR, 0, text).is_some() || ADJACENT_OBJECTS.find(text).is_some()
}

/// The length up to the bracket that closes the first one. A broken document ends where it can no
/// longer be JSON, so that it does not hide those that follow it.
fn document_length(text: &[u8]) -> usize {
    let mut depth = 1usize;
    let mut previous = text[0];
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'{' | b'[' if matches!(previous, b'[' | b',' | b':') => depth += 1,
            b'{' | b'[' | RECORD_SEPARATOR | 0 => return at,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            b'"' => match string_end(text, at + 1) {
                Ok(quote) => at = quote,
                Err(broken_at) => return broken_at,
            },
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            previous = byte;
        }
        at += 1;
    }
    text.len()
}

/// Where the string's closing quote is, or else where its line, its record or the text ends.
fn string_end(text: &[u8], mut at: usize) -> Result<usize, usize> {
    loop {
        at += memchr3(b'"', b'\n', RECORD_SEPARATOR, &text[at..]).ok_or(text.len())?;
        if text[at] != b'"' {
            return Err(at);
        }
        let backslashes = text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Ok(at);
        }
        at += 1;
    }
}

//! Collects a head that cannot be parsed where it lies: one that is split across reads, has
//! folded lines or has very many headers.

use httparse::Response;

use super::{FramingError, MAX_SECTION_BYTES};

/// This much of a status line holds its version and its code.
const STATUS_PREFIX: usize = "HTTP/1.1 200 ".len();

/// Each line is checked once, when it ends. That takes linear time however the head is split, and
/// a server that speaks another protocol is not waited for until it sends an empty line.
#[derive(Debug, Default)]
pub(super) struct PartialHead {
    bytes: Vec<u8>,
    /// Where the unfinished line begins. It is 0 until the status line has ended.
    line_start: usize,
    header_count: usize,
    /// This also counts the empty lines before the status line, which are not kept.
    received: usize,
}

impl PartialHead {
    /// Takes bytes off the front of `rest`, and says whether the head is now whole.
    pub fn fill(&mut self, rest: &mut &[u8]) -> Result<bool, FramingError> {
        while !rest.is_empty() {
            let allowed = &rest[..rest.len().min(MAX_SECTION_BYTES - self.received)];
            if allowed.is_empty() {
                return Err(FramingError::HeadTooLarge);
            }
            let line_end = memchr::memchr(b'\n', allowed);
            let (piece, after) = rest.split_at(line_end.map_or(allowed.len(), |at| at + 1));
            *rest = after;
            self.received += piece.len();
            self.bytes.extend_from_slice(piece);
            if line_end.is_some() {
                if self.end_line()? {
                    return Ok(true);
                }
            } else if self.line_start == 0 {
                check_status_line(&self.bytes[..self.bytes.len().min(STATUS_PREFIX)])?;
            }
        }
        Ok(false)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn header_count(&self) -> usize {
        self.header_count
    }

    /// Says whether the line that has just ended was the head's last.
    fn end_line(&mut self) -> Result<bool, FramingError> {
        let (earlier, line) = self.bytes.split_at_mut(self.line_start);
        match line {
            [b'\n'] | [b'\r', b'\n'] if earlier.is_empty() => self.bytes.clear(),
            [b'\n'] | [b'\r', b'\n'] => return Ok(true),
            _ if earlier.is_empty() => check_status_line(line)?,
            // A user agent must replace a fold with spaces (RFC 9112, section 5.2).
            [b' ' | b'\t', ..] if self.header_count > 0 => {
                let line_break = if earlier.ends_with(b"\r\n") { 2 } else { 1 };
                let indent = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
                self.bytes[self.line_start - line_break..self.line_start + indent].fill(b' ');
            }
            _ => {
                httparse::parse_headers(line, &mut [httparse::EMPTY_HEADER])
                    .map_err(|_| FramingError::InvalidHeader)?;
                self.header_count += 1;
            }
        }
        self.line_start = self.bytes.len();
        Ok(false)
    }
}

/// Checks a status line, or the beginning of one.
fn check_status_line(line: &[u8]) -> Result<(), FramingError> {
    let mut response = Response::new(&mut []);
    match response.parse(line) {
        Ok(_) => Ok(()),
        Err(_) if response.version.is_none() => Err(FramingError::NotHttp),
        Err(_) => Err(FramingError::InvalidStatusLine),
    }
}

//! Decodes a body's `Content-Encoding` as its bytes arrive.

mod brotli;
mod deflate;
#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod tests;
mod zstd;

use std::io::{self, ErrorKind};

/// The most codings in one list. Each has a window of its own, so this bounds memory.
const MAX_CODINGS: usize = 4;
/// How many bytes a codec decodes before the limit is checked again.
const STEP_BYTES: usize = 8 << 10;
/// Data that is still coded may be this much longer than what it holds, plus a quarter.
const MAX_CODING_OVERHEAD: usize = 256 << 10;

/// Decodes one body. Whatever the server has flushed comes out at once, as event streams need.
/// It must not be used again after an error.
pub(crate) struct Decoder {
    /// In the order of decoding, which is the reverse of the header's.
    layers: Box<[Layer]>,
}

impl Decoder {
    /// Gives `None` if there is nothing to decode, and an error that names an unknown coding.
    pub fn new(content_encoding: &[u8]) -> io::Result<Option<Self>> {
        let mut layers = Vec::new();
        for name in content_encoding.rsplit(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
            if name.is_empty() || name.eq_ignore_ascii_case(b"identity") {
                continue;
            }
            if layers.len() == MAX_CODINGS {
                let message = format!("the Content-Encoding lists more than {MAX_CODINGS} codings");
                return Err(io::Error::new(ErrorKind::Unsupported, message));
            }
            layers.push(Layer::new(name)?);
        }
        Ok((!layers.is_empty()).then(|| Self { layers: layers.into() }))
    }

    /// Appends what `bytes` decode to. Once `out` would pass `limit` bytes, it stops with
    /// [`ErrorKind::FileTooLarge`] and leaves what fitted in `out`.
    pub fn decode(&mut self, bytes: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        decode_layers(&mut self.layers, bytes, &mut Output { bytes: out, limit })
    }

    /// The body has ended. A truncated stream is an error, but an empty body is not.
    pub fn finish(&mut self) -> io::Result<()> {
        self.layers.iter_mut().try_for_each(Layer::finish)
    }
}

fn decode_layers(layers: &mut [Layer], bytes: &[u8], out: &mut Output<'_>) -> io::Result<()> {
    match layers {
        [] => out.push(bytes),
        [last] => last.decode(bytes, out),
        [outer, inner @ ..] => {
            // An outer layer needs a limit too, because it may expand to endless empty blocks.
            let limit = out.room().saturating_add(out.room() / 4 + MAX_CODING_OVERHEAD);
            let mut coded = Vec::new();
            let result = outer.decode(bytes, &mut Output { bytes: &mut coded, limit });
            decode_layers(inner, &coded, out).and(result)
        }
    }
}

/// The streaming decoder of one coding.
trait Codec {
    /// Consumes all of `bytes`, and pushes all that can be decoded so far.
    fn decode(&mut self, bytes: &[u8], out: &mut Output<'_>) -> io::Result<()>;
    /// Whether the stream may end here.
    fn is_whole(&mut self) -> bool;
}

struct Layer {
    name: &'static str,
    codec: Box<dyn Codec>,
    has_begun: bool,
}

impl Layer {
    fn new(name: &[u8]) -> io::Result<Self> {
        let (name, codec): (_, Box<dyn Codec>) = match &name.to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => ("gzip", Box::new(deflate::Gzip::new())),
            b"deflate" => ("deflate", Box::<deflate::Deflate>::default()),
            b"br" => ("br", Box::new(brotli::Brotli::new())),
            b"zstd" => ("zstd", Box::<zstd::Zstd>::default()),
            _ => {
                let name = name[..name.len().min(40)].escape_ascii();
                let message =
                    format!("the Content-Encoding `{name}` is not gzip, deflate, br or zstd");
                return Err(io::Error::new(ErrorKind::Unsupported, message));
            }
        };
        Ok(Self { name, codec, has_begun: false })
    }

    fn decode(&mut self, bytes: &[u8], out: &mut Output<'_>) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.has_begun = true;
        self.codec.decode(bytes, out).map_err(|error| match error.kind() {
            ErrorKind::FileTooLarge => error,
            _ => invalid(format!("the body is not valid {}: {error}", self.name)),
        })
    }

    fn finish(&mut self) -> io::Result<()> {
        if !self.has_begun || self.codec.is_whole() {
            return Ok(());
        }
        Err(invalid(format!("the body's {} stream is cut short or damaged", self.name)))
    }
}

/// Where decoded bytes go, up to a limit.
struct Output<'a> {
    bytes: &'a mut Vec<u8>,
    limit: usize,
}

impl Output<'_> {
    fn room(&self) -> usize {
        self.limit.saturating_sub(self.bytes.len())
    }

    fn push(&mut self, decoded: &[u8]) -> io::Result<()> {
        let fitting = decoded.len().min(self.room());
        self.bytes.extend_from_slice(&decoded[..fitting]);
        if fitting < decoded.len() {
            let message = "the decoded body is larger than its limit";
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        Ok(())
    }
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

fn bytes_after_end() -> io::Error {
    invalid("more bytes follow the end of the stream")
}

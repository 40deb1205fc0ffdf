//! The two codings that are built on DEFLATE: `gzip` and `deflate`.

use std::io::{self, Write};

use flate2::write::MultiGzDecoder;
use flate2::{Decompress, FlushDecompress, Status};

use super::{Codec, Output, STEP_BYTES, bytes_after_end, invalid};

pub(super) struct Gzip(MultiGzDecoder<Vec<u8>>);

impl Gzip {
    pub fn new() -> Self {
        Self(MultiGzDecoder::new(Vec::new()))
    }

    fn drain(&mut self, out: &mut Output<'_>) -> io::Result<()> {
        let decoded = self.0.get_mut();
        out.push(decoded)?;
        decoded.clear();
        Ok(())
    }
}

impl Codec for Gzip {
    fn decode(&mut self, mut bytes: &[u8], out: &mut Output<'_>) -> io::Result<()> {
        // One write decodes no more than flate2's own buffer holds, however much it is given.
        while !bytes.is_empty() {
            match self.0.write(bytes)? {
                0 => return Err(bytes_after_end()),
                consumed => bytes = &bytes[consumed..],
            }
            self.drain(out)?;
        }
        self.0.flush()?;
        self.drain(out)
    }

    fn is_whole(&mut self) -> bool {
        self.0.try_finish().is_ok()
    }
}

/// The standard asks for zlib's wrapper, but some servers leave it out.
#[derive(Default)]
pub(super) struct Deflate {
    stream: Option<Decompress>,
    has_ended: bool,
}

impl Codec for Deflate {
    fn decode(&mut self, mut bytes: &[u8], out: &mut Output<'_>) -> io::Result<()> {
        // A raw stream could only begin like zlib's header by setting a bit that is padding.
        let is_wrapped = bytes.first().is_some_and(|first| first & 0x8F == 0x08);
        let stream = self.stream.get_or_insert_with(|| Decompress::new(is_wrapped));
        let mut step = [0; STEP_BYTES];
        while !self.has_ended {
            let (total_in, total_out) = (stream.total_in(), stream.total_out());
            let status = stream.decompress(bytes, &mut step, FlushDecompress::None);
            self.has_ended = status.map_err(invalid)? == Status::StreamEnd;
            let consumed = (stream.total_in() - total_in) as usize;
            let decoded = (stream.total_out() - total_out) as usize;
            bytes = &bytes[consumed..];
            out.push(&step[..decoded])?;
            if consumed == 0 && decoded == 0 {
                break;
            }
        }
        if bytes.is_empty() { Ok(()) } else { Err(bytes_after_end()) }
    }

    fn is_whole(&mut self) -> bool {
        self.has_ended
    }
}

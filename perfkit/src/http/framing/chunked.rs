//! Removes the chunked transfer coding (RFC 9112, section 7.1).
//!
//! Extensions and trailers are checked and dropped as they pass, so nothing is buffered. Every line
//! must end in CRLF, because the RFC's leniency about a bare LF does not extend to chunks.

use super::{FramingError, MAX_SECTION_BYTES, Sink, is_text, take_body};

#[derive(Debug, Default)]
pub(super) struct ChunkedBody {
    /// The size as read so far, and then what remains of the chunk's data.
    remaining: u64,
    /// The bytes so far of this size line, or of the trailers.
    section_bytes: u32,
    expect: Expect,
}

/// What the next byte must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Expect {
    #[default]
    FirstDigit,
    Digit,
    AfterSize,
    Extension,
    SizeLf,
    Data,
    DataCr,
    DataLf,
    FirstTrailer,
    NextTrailer,
    TrailerName,
    TrailerValue,
    TrailerLf,
    LastLf,
    Nothing,
}

impl ChunkedBody {
    /// Takes bytes off the front of `rest`, and says whether the body has ended.
    #[inline]
    pub fn read(&mut self, rest: &mut &[u8], sink: &mut impl Sink) -> Result<bool, FramingError> {
        while let Some((&byte, after)) = rest.split_first() {
            if self.expect == Expect::Data {
                sink.body(take_body(rest, &mut self.remaining));
                if self.remaining == 0 {
                    self.expect = Expect::DataCr;
                }
                continue;
            }
            *rest = after;
            self.expect = self.read_framing(byte)?;
            if self.expect == Expect::Nothing {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn read_framing(&mut self, byte: u8) -> Result<Expect, FramingError> {
        use Expect::*;

        self.section_bytes += 1;
        if self.section_bytes as usize > MAX_SECTION_BYTES {
            return Err(match self.expect < Data {
                true => FramingError::ChunkLineTooLong,
                false => FramingError::TrailersTooLarge,
            });
        }
        Ok(match (self.expect, byte) {
            (FirstDigit | Digit, _) if let Some(digit) = char::from(byte).to_digit(16) => {
                let shifted = self.remaining.checked_mul(16);
                self.remaining = shifted.ok_or(FramingError::ChunkSizeOverflow)? + u64::from(digit);
                Digit
            }
            (Digit | AfterSize | Extension, b'\r') => SizeLf,
            (Digit | AfterSize, b' ' | b'\t') => AfterSize,
            (Digit | AfterSize, b';') => Extension,
            (Extension, _) if is_text(byte) => Extension,
            (SizeLf, b'\n') => {
                self.section_bytes = 0;
                if self.remaining == 0 { FirstTrailer } else { Data }
            }
            (FirstDigit | Digit | AfterSize | Extension | SizeLf, _) => {
                return Err(FramingError::InvalidChunkSize);
            }

            (DataCr, b'\r') => DataLf,
            (DataLf, b'\n') => {
                self.section_bytes = 0;
                FirstDigit
            }
            (DataCr | DataLf, _) => return Err(FramingError::InvalidChunkEnd),

            (FirstTrailer | NextTrailer, b'\r') => LastLf,
            (FirstTrailer | NextTrailer | TrailerName, _) if is_token(byte) => TrailerName,
            // A line that begins with whitespace is a fold, and continues the last value.
            (TrailerName, b':') | (NextTrailer, b' ' | b'\t') => TrailerValue,
            (TrailerValue, b'\r') => TrailerLf,
            (TrailerValue, _) if is_text(byte) => TrailerValue,
            (TrailerLf, b'\n') => NextTrailer,
            (LastLf, b'\n') => Nothing,
            _ => return Err(FramingError::InvalidTrailer),
        })
    }
}

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)
}

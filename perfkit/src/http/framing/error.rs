//! The ways in which a response can be malformed or cut short.

use std::fmt;

use super::{MAX_INTERIM_RESPONSES, MAX_SECTION_BYTES};

/// Why a response could not be read. Its connection must not be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FramingError {
    NotHttp,
    InvalidStatusLine,
    InvalidHeader,
    HeadTooLarge,
    TooManyInterimResponses,
    UnexpectedUpgrade,
    InvalidLength,
    ConflictingLengths,
    TransferEncodingInHttp10,
    InvalidChunkSize,
    ChunkSizeOverflow,
    ChunkLineTooLong,
    InvalidChunkEnd,
    InvalidTrailer,
    TrailersTooLarge,
    ClosedBeforeResponse,
    ClosedInHead,
    ClosedInBody,
}

impl fmt::Display for FramingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = MAX_SECTION_BYTES >> 20;
        f.write_str(match self {
            Self::NotHttp => "the response does not begin with `HTTP/1.1` or `HTTP/1.0`",
            Self::InvalidStatusLine => "the response's status line is malformed",
            Self::InvalidHeader => "the response has a malformed header",
            Self::HeadTooLarge => {
                return write!(f, "the response's headers are larger than {mebibytes} MiB");
            }
            Self::TooManyInterimResponses => {
                let most = MAX_INTERIM_RESPONSES;
                return write!(f, "the server sent more than {most} interim (1xx) responses");
            }
            Self::UnexpectedUpgrade => {
                "the server switched protocols (101), but the request asked for no upgrade"
            }
            Self::InvalidLength => "the response's Content-Length is not a valid number of bytes",
            Self::ConflictingLengths => "the response has Content-Length values that differ",
            Self::TransferEncodingInHttp10 => {
                "the response has a Transfer-Encoding, which HTTP/1.0 does not allow"
            }
            Self::InvalidChunkSize => "the size line of a chunk in the response is malformed",
            Self::ChunkSizeOverflow => "the size of a chunk in the response does not fit 64 bits",
            Self::ChunkLineTooLong => {
                return write!(f, "a chunk's size and extensions are longer than {mebibytes} MiB");
            }
            Self::InvalidChunkEnd => "a chunk in the response does not end where its size says",
            Self::InvalidTrailer => "the response has a malformed trailer after its last chunk",
            Self::TrailersTooLarge => {
                return write!(f, "the response's trailers are larger than {mebibytes} MiB");
            }
            Self::ClosedBeforeResponse => "the connection closed before a response came",
            Self::ClosedInHead => "the connection closed before the end of the response's headers",
            Self::ClosedInBody => "the connection closed before the end of the response's body",
        })
    }
}

impl std::error::Error for FramingError {}

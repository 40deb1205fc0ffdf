//! The `br` coding (RFC 7932).

use std::io;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};

use super::{Codec, Output, STEP_BYTES, bytes_after_end, invalid};

pub(super) struct Brotli {
    state: BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>,
    has_ended: bool,
}

impl Brotli {
    pub fn new() -> Self {
        let heap = StandardAlloc::default();
        // The strict decoder keeps to the RFC's window of 16 MiB, where the other allows 1 GiB.
        Self { state: BrotliState::new_strict(heap, heap, heap), has_ended: false }
    }
}

impl Codec for Brotli {
    fn decode(&mut self, bytes: &[u8], out: &mut Output<'_>) -> io::Result<()> {
        let (mut unread, mut consumed) = (bytes.len(), 0);
        let mut step = [0; STEP_BYTES];
        while !self.has_ended {
            let (mut room, mut decoded, mut total) = (step.len(), 0, 0);
            let result = BrotliDecompressStream(
                &mut unread,
                &mut consumed,
                bytes,
                &mut room,
                &mut decoded,
                &mut step,
                &mut total,
                &mut self.state,
            );
            out.push(&step[..decoded])?;
            match result {
                BrotliResult::ResultSuccess => self.has_ended = true,
                BrotliResult::ResultFailure => return Err(invalid("the stream is corrupt")),
                // It also asks for input when it has more to give, if the step was filled.
                BrotliResult::NeedsMoreInput if room > 0 => return Ok(()),
                BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => {}
            }
        }
        if unread == 0 { Ok(()) } else { Err(bytes_after_end()) }
    }

    fn is_whole(&mut self) -> bool {
        self.has_ended
    }
}

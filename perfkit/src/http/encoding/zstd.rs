//! The `zstd` coding (RFC 8878).
//!
//! ruzstd holds back a whole window of output, usually megabytes, until its frame's last block.
//! An event stream cannot wait for that. So this file splits the stream into blocks, presents each
//! to ruzstd as the last, and copies the new bytes out without removing them from the window.

use std::hash::Hasher;
use std::io::{self, Read, Write};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use twox_hash::XxHash64;

use super::{Codec, Output, invalid};

const FRAME_MAGIC: u64 = 0xFD2F_B528;
/// The magic number of a skippable frame, without its lowest four bits, which may be anything.
const SKIPPABLE_MAGIC: u64 = 0x184D_2A50;
const SINGLE_SEGMENT_FLAG: u8 = 0x20;
const CHECKSUM_FLAG: u8 = 0x04;
const MAX_BLOCK_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Zstd {
    /// The beginning of a header, block or checksum whose end has not come yet.
    pending: Vec<u8>,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    BetweenFrames,
    Skipping(usize),
    Blocks(Box<Frame>),
    Checksum(u32),
}

impl Codec for Zstd {
    fn decode(&mut self, bytes: &[u8], out: &mut Output<'_>) -> io::Result<()> {
        self.pending.extend_from_slice(bytes);
        let mut consumed = 0;
        while let Some(length) = self.state.advance(&self.pending[consumed..], out)? {
            consumed += length;
        }
        self.pending.drain(..consumed);
        Ok(())
    }

    fn is_whole(&mut self) -> bool {
        self.pending.is_empty() && matches!(self.state, State::BetweenFrames)
    }
}

impl State {
    /// Reads the next part of the stream and gives its length, or `None` if it is not all here.
    fn advance(&mut self, bytes: &[u8], out: &mut Output<'_>) -> io::Result<Option<usize>> {
        let Some(part) = self.next_length(bytes)?.and_then(|length| bytes.get(..length)) else {
            return Ok(None);
        };
        *self = match std::mem::take(self) {
            Self::BetweenFrames if little_endian(&part[..4]) == FRAME_MAGIC => {
                Self::Blocks(Box::new(Frame::new(part)?))
            }
            Self::BetweenFrames => Self::skipping(little_endian(&part[4..]) as usize),
            Self::Skipping(remaining) => Self::skipping(remaining - part.len()),
            Self::Blocks(mut frame) => {
                frame.decode_block(part, out)?;
                if part[0] & 1 == 1 { frame.end()? } else { Self::Blocks(frame) }
            }
            Self::Checksum(sum) if little_endian(part) == u64::from(sum) => Self::BetweenFrames,
            Self::Checksum(_) => return Err(invalid("the checksum does not match")),
        };
        Ok(Some(part.len()))
    }

    fn skipping(remaining: usize) -> Self {
        if remaining == 0 { Self::BetweenFrames } else { Self::Skipping(remaining) }
    }

    /// The length of the next part, if enough of it is here to tell.
    fn next_length(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        Ok(Some(match self {
            Self::BetweenFrames if bytes.len() >= 5 => match little_endian(&bytes[..4]) {
                FRAME_MAGIC => frame_header_length(bytes[4]),
                magic if magic & !0xF == SKIPPABLE_MAGIC => 8,
                _ => return Err(invalid("a frame does not begin with the magic number")),
            },
            Self::Skipping(remaining) if !bytes.is_empty() => bytes.len().min(*remaining),
            Self::Blocks(_) if bytes.len() >= 3 => {
                let header = little_endian(&bytes[..3]) as usize;
                let (is_one_repeated_byte, size) = (header >> 1 & 3 == 1, header >> 3);
                if size > MAX_BLOCK_BYTES {
                    return Err(invalid("a block is larger than the format allows"));
                }
                3 + if is_one_repeated_byte { 1 } else { size }
            }
            Self::Checksum(_) => 4,
            _ => return Ok(None),
        }))
    }
}

fn frame_header_length(descriptor: u8) -> usize {
    let single_segment = usize::from(descriptor & SINGLE_SEGMENT_FLAG != 0);
    let dictionary_id = [0, 1, 2, 4][usize::from(descriptor & 3)];
    let content_size = [single_segment, 2, 4, 8][usize::from(descriptor >> 6)];
    5 + (1 - single_segment) + dictionary_id + content_size
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

struct Frame {
    decoder: FrameDecoder,
    window_bytes: usize,
    decoded_bytes: u64,
    checksum: Option<XxHash64>,
}

impl Frame {
    fn new(header: &[u8]) -> io::Result<Self> {
        // ruzstd would look for a checksum after every block, so it is told that there is none.
        let descriptor = [header[4] & !CHECKSUM_FLAG];
        let mut decoder = FrameDecoder::new();
        decoder.init(header[..4].chain(&descriptor[..]).chain(&header[5..])).map_err(invalid)?;
        let window_bytes = match header[4] & SINGLE_SEGMENT_FLAG {
            0 => (8 + usize::from(header[5] & 7)) << (7 + (header[5] >> 3)),
            _ => decoder.content_size() as usize,
        };
        let checksum = (header[4] & CHECKSUM_FLAG != 0).then(|| XxHash64::with_seed(0));
        Ok(Self { decoder, window_bytes, decoded_bytes: 0, checksum })
    }

    fn decode_block(&mut self, block: &[u8], out: &mut Output<'_>) -> io::Result<()> {
        let old_bytes = self.decoder.can_collect();
        self.feed_as_last(&block[..3], &block[3..])?;
        let held_bytes = self.decoder.can_collect();
        self.decoded_bytes += (held_bytes - old_bytes) as u64;
        let mut emit = |held: &[u8]| {
            self.checksum.iter_mut().for_each(|checksum| checksum.write(&held[old_bytes..]));
            out.push(&held[old_bytes..])
        };

        // The window is a ring, and only the part before its seam can be seen without removing it.
        let mut unwrapped = Vec::new();
        let window_bytes = self.window_bytes;
        inspect(&mut self.decoder, |held| {
            if held.len() < held_bytes {
                unwrapped.extend_from_slice(held);
                return Ok(held.len());
            }
            emit(held)?;
            // Trimming seldom keeps the ring roomy, so that it seldom reaches its seam.
            Ok(if held_bytes > 2 * window_bytes { held_bytes - window_bytes } else { 0 })
        })?;
        if unwrapped.is_empty() {
            return Ok(());
        }
        inspect(&mut self.decoder, |after_seam| {
            unwrapped.extend_from_slice(after_seam);
            Ok(0)
        })?;
        emit(&unwrapped)?;
        self.restore_window(&unwrapped[held_bytes.saturating_sub(window_bytes)..])
    }

    /// Puts history back as raw blocks, which leave the decoder's tables as they are.
    fn restore_window(&mut self, history: &[u8]) -> io::Result<()> {
        history.chunks(MAX_BLOCK_BYTES).try_for_each(|raw| {
            let header = (raw.len() << 3).to_le_bytes();
            self.feed_as_last(&header[..3], raw)
        })
    }

    fn feed_as_last(&mut self, header: &[u8], content: &[u8]) -> io::Result<()> {
        let header = [header[0] | 1, header[1], header[2]];
        let block = header[..].chain(content);
        self.decoder.decode_blocks(block, BlockDecodingStrategy::All).map(drop).map_err(invalid)
    }

    fn end(&self) -> io::Result<State> {
        // A frame that does not state its size is said to have 0 bytes.
        if ![0, self.decoded_bytes].contains(&self.decoder.content_size()) {
            return Err(invalid("a frame does not have the size that its header states"));
        }
        let checksum = self.checksum.as_ref().map(|checksum| checksum.finish() as u32);
        Ok(checksum.map_or(State::BetweenFrames, State::Checksum))
    }
}

/// Shows `look` the oldest run of bytes that the decoder holds, if any, and removes as many of
/// them as it returns.
fn inspect(
    decoder: &mut FrameDecoder,
    look: impl FnOnce(&[u8]) -> io::Result<usize>,
) -> io::Result<()> {
    struct WriteOnce<F>(Option<F>);

    impl<F: FnOnce(&[u8]) -> io::Result<usize>> Write for WriteOnce<F> {
        fn write(&mut self, held: &[u8]) -> io::Result<usize> {
            self.0.take().map_or(Ok(0), |look| look(held))
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    decoder.collect_to_writer(WriteOnce(Some(look))).map(drop)
}

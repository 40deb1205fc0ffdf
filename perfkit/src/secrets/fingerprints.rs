//! The set of values to mask, which can grow by millions while it is being searched.
//!
//! A value is kept as one hash for each 32 bytes, so adding one takes constant time and rebuilds
//! nothing. A search looks the four bytes at each position of a text up in a table of the lengths
//! that values with that start have, and hashes only those lengths.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashSet;
use twox_hash::XxHash64;

use super::Span;
use crate::lock;

/// Masking `1` or `on` would hide nothing, and would wreck every message.
const SHORTEST: usize = 4;
/// A longer value is kept in pieces, so that it is also found where a server has cut it short.
const PIECE: usize = 32;
const START_BITS: u32 = 20;
/// Each has its own lock, so that a load thread seldom waits for another thread or for a rehash.
const SHARDS: usize = 64;
/// A shard's fingerprints from one source that are kept for good, and those in one generation.
const GENERATION: usize = 7000;

/// The lengths for each start, as bits. A page of this takes no memory until it is written.
static LENGTHS: [AtomicU32; 1 << START_BITS] = [const { AtomicU32::new(0) }; 1 << START_BITS];
pub(super) static KNOWN: LazyLock<Fingerprints> = LazyLock::new(Fingerprints::new);

/// Where a value comes from, which decides how long it is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    /// A test's set-up, or its own word that this is a secret.
    SetUp,
    /// A step of a load. There is no end to these, so they cannot push out those of the set-up.
    Step,
    /// A data file, whose size bounds their number. All are kept for good.
    Data,
}

#[derive(Default)]
struct Shard {
    lasting: FxHashSet<u64>,
    /// How many of the lasting ones each source has added.
    added: [usize; 3],
    /// The latest of those for which there was no more room, and the generation before them.
    recent: [FxHashSet<u64>; 2],
}

pub(super) struct Fingerprints([Mutex<Shard>; SHARDS]);

/// A form writes a space as `+`, so the two count as one.
fn normalised(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect()
}

fn lengths(bytes: &[u8]) -> &'static AtomicU32 {
    let start = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    &LENGTHS[(start.wrapping_mul(0x9e37_79b1) >> (32 - START_BITS)) as usize]
}

impl Fingerprints {
    fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    fn locate(&self, piece: &[u8]) -> (&Mutex<Shard>, u64) {
        let hash = XxHash64::oneshot(0, piece);
        (&self.0[hash as usize % SHARDS], hash)
    }

    pub fn insert(&self, value: &[u8], source: Source) {
        if value.len() < SHORTEST {
            return;
        }
        let (value, length) = (normalised(value), value.len().min(PIECE));
        for start in (0..value.len()).step_by(PIECE) {
            // The last piece overlaps the one before it, so that it is as hard to match by chance.
            let piece = &value[start.min(value.len() - length)..][..length];
            let (shard, hash) = self.locate(piece);
            lock(shard).insert(hash, source);
            lengths(piece).fetch_or(1 << (length - SHORTEST), Relaxed);
        }
    }

    /// Where the text holds a value, or a piece of one.
    pub fn find(&self, text: &[u8]) -> Vec<Span> {
        let (text, mut spans) = (normalised(text), Vec::new());
        for start in 0..text.len().saturating_sub(SHORTEST - 1) {
            let mut candidates = lengths(&text[start..]).load(Relaxed);
            while candidates != 0 {
                let span = start..start + SHORTEST + candidates.trailing_zeros() as usize;
                let Some(piece) = text.get(span.clone()) else { break };
                let (shard, hash) = self.locate(piece);
                spans.extend(lock(shard).holds(hash).then_some(span));
                candidates &= candidates - 1;
            }
        }
        spans
    }
}

impl Shard {
    fn insert(&mut self, hash: u64, source: Source) {
        let added = &mut self.added[source as usize];
        if *added < GENERATION || matches!(source, Source::Data) {
            *added += usize::from(self.lasting.insert(hash));
        } else if !self.lasting.contains(&hash) {
            self.renew(hash);
        }
    }

    fn renew(&mut self, hash: u64) {
        let [latest, before] = &mut self.recent;
        if latest.insert(hash) && latest.len() >= GENERATION {
            std::mem::swap(latest, before);
            latest.clear();
        }
    }

    /// A value that a server goes on repeating is still in use, so finding it renews it.
    fn holds(&mut self, hash: u64) -> bool {
        let is_recent = self.recent.iter().any(|generation| generation.contains(&hash));
        if is_recent {
            self.renew(hash);
        }
        is_recent || self.lasting.contains(&hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_values_from_steps_take_bounded_memory_and_push_out_no_others() {
        let (mut shard, generation) = (Shard::default(), GENERATION as u64);
        let (repeated, forgotten, last) = (generation, generation + 1, 20 * generation);
        for hash in 0..=last {
            shard.insert(hash, Source::Step);
            if hash == 2 * generation {
                shard.insert(u64::MAX, Source::SetUp);
            }
            assert_eq!(shard.holds(repeated), hash >= repeated);
        }
        assert!([0, u64::MAX, last + 2 - generation, last].iter().all(|hash| shard.holds(*hash)));
        assert!(!shard.holds(forgotten));
        let size = shard.lasting.len() + shard.recent[0].len() + shard.recent[1].len();
        assert!(size <= 3 * GENERATION);
    }
}

//! Masks, in servers' logs, the values that change from one request to the next: each user's
//! token or cookie. There are too many to search for, so each word of a log is looked up instead.

use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::lock;
use crate::secrets::MASK;

const SHORTEST: usize = 8;
const GENERATION: usize = 50_000;

/// The hashes of the latest words, and of the generation before them.
static SENT: Mutex<[FxHashSet<u64>; 2]> =
    Mutex::new([const { FxHashSet::with_hasher(FxBuildHasher) }; 2]);
static WANTED: AtomicBool = AtomicBool::new(false);

fn is_apart(c: char) -> bool {
    !(c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '%'))
}

/// From now on a log is kept. Until then, requests pay nothing for this.
pub(crate) fn want() {
    WANTED.store(true, Relaxed);
}

#[inline]
pub(crate) fn are_wanted() -> bool {
    WANTED.load(Relaxed)
}

pub(crate) fn keep(value: &str) {
    for word in value.split(is_apart).filter(|word| word.len() >= SHORTEST) {
        let [latest, before] = &mut *lock(&SENT);
        if latest.insert(FxBuildHasher.hash_one(word)) && latest.len() >= GENERATION {
            std::mem::swap(latest, before);
            latest.clear();
        }
    }
}

pub(crate) fn mask(line: &str) -> String {
    let was_sent = |word: &str| {
        word.len() >= SHORTEST
            && lock(&SENT).iter().any(|words| words.contains(&FxBuildHasher.hash_one(word)))
    };
    let pieces = line.split_inclusive(is_apart).flat_map(|piece| {
        let word = piece.trim_end_matches(is_apart);
        [if was_sent(word) { MASK } else { word }, &piece[word.len()..]]
    });
    pieces.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cookie_that_was_sent_is_masked() {
        super::keep("sid=7f3a9c1d2e; theme=dark");
        assert_eq!(
            super::mask("cookie \"sid=7f3a9c1d2e\" accepted"),
            "cookie \"sid=***\" accepted"
        );
    }
}

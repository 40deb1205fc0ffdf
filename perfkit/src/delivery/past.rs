//! Publications that are settled, kept for a while so that a late copy is known for what it is.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use rustc_hash::FxHashMap;

use super::account::Account;

/// About 50,000 publications that everyone received.
const MAX_BYTES: usize = 8 << 20;

impl Account {
    fn bytes(&self) -> usize {
        size_of::<(u64, u64, Self)>() + self.copies.len()
    }
}

#[derive(Default)]
pub(super) struct Past {
    by_hash: FxHashMap<u64, Account>,
    oldest_first: VecDeque<u64>,
    bytes: usize,
    hasher: RandomState,
}

impl Past {
    pub fn get(&mut self, id: &[u8]) -> Option<&mut Account> {
        self.by_hash.get_mut(&self.hasher.hash_one(id))
    }

    pub fn keep(&mut self, id: &[u8], settled: Account) {
        let hash = self.hasher.hash_one(id);
        self.bytes += settled.bytes();
        match self.by_hash.insert(hash, settled) {
            Some(replaced) => self.bytes -= replaced.bytes(),
            None => self.oldest_first.push_back(hash),
        }
        self.forget_before(0);
    }

    /// Forgets the oldest, while they were due before `moment` or there are too many.
    pub fn forget_before(&mut self, moment: u64) {
        while let Some(hash) = self
            .oldest_first
            .pop_front_if(|hash| self.bytes > MAX_BYTES || self.by_hash[hash].sent.due < moment)
        {
            self.bytes -= self.by_hash.remove(&hash).map_or(0, |settled| settled.bytes());
        }
    }
}

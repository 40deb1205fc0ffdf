//! What a ledger has found wrong.

use crate::report::record::Blame;

/// The findings of one kind that are put into words.
const MAX_DESCRIBED: u64 = 10;

/// Findings of one code and blame, since they were last taken.
#[derive(Debug)]
pub(super) struct Found {
    pub code: &'static str,
    pub blame: Blame,
    pub count: u64,
    pub described: Vec<String>,
    ever_described: u64,
}

#[derive(Debug, Default)]
pub(super) struct Findings(Vec<Found>);

impl Findings {
    pub fn add(
        &mut self,
        code: &'static str,
        blame: Blame,
        count: u64,
        words: impl Fn() -> String,
    ) {
        let known = self.0.iter().position(|found| (found.code, found.blame) == (code, blame));
        let found = match known {
            Some(index) => &mut self.0[index],
            None => self.0.push_mut(Found {
                code,
                blame,
                count: 0,
                described: Vec::new(),
                ever_described: 0,
            }),
        };
        found.count += count;
        if found.ever_described < MAX_DESCRIBED {
            found.ever_described += 1;
            found.described.push(words());
        }
    }

    pub fn take(&mut self) -> impl Iterator<Item = Found> {
        self.0.iter_mut().filter(|found| found.count > 0).map(|found| Found {
            count: std::mem::take(&mut found.count),
            described: std::mem::take(&mut found.described),
            ..*found
        })
    }
}

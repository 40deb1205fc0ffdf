//! The CPU and memory of the generator and of its servers, as running totals.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::report::record::Usage;
use crate::sys::memory::MemoryMeter;
use crate::sys::process::{Tree, own_usage};

/// The trees whose resources a test keeps.
#[derive(Default)]
pub(super) struct Followed(BTreeMap<String, Account>);

struct Account {
    tree: Tree,
    memory: MemoryMeter,
    /// The tree's CPU time at the last reading, and the total under this name.
    last: Duration,
    total: Duration,
}

impl Followed {
    pub fn follow(&mut self, name: String, tree: Tree) {
        let total = self.0.get(&name).map_or(Duration::ZERO, |account| account.total);
        self.0.insert(
            name,
            Account { tree, memory: MemoryMeter::default(), last: Duration::ZERO, total },
        );
    }

    /// A reading of this process, and of each tree that is alive.
    pub fn read(&mut self, at: Duration) -> Vec<Usage> {
        let (cpu, own) = own_usage();
        let trees = self.0.iter_mut().filter_map(|(name, account)| {
            let (cpu, memory) = account.tree.usage(&mut account.memory)?;
            account.total += cpu.saturating_sub(std::mem::replace(&mut account.last, cpu));
            Some(Usage { of: name.clone(), at, cpu: account.total, memory })
        });
        [Usage { of: "generator".to_owned(), at, cpu, memory: own }]
            .into_iter()
            .chain(trees)
            .collect()
    }
}

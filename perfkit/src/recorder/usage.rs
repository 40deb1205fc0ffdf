//! CPU and memory of process trees.

use std::collections::BTreeMap;
use std::time::Duration;

use procfs::process::{Process, Stat, StatM};
use rustix::time::{ClockId, clock_gettime};

use crate::report::record::Usage;

/// A process, its descendants, and the members of its process group if it has one to itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tree {
    pub root: i32,
    /// The group's leader only guards it, and is left out.
    pub group: Option<i32>,
}

/// Resident bytes. Pages that processes share, such as a database's buffers, count once.
fn memory(processes: impl Iterator<Item = i32>) -> u64 {
    let pages = processes.filter_map(|pid| Process::new(pid).and_then(|p| p.statm()).ok());
    let add = |(own, shared): (u64, u64), pages: StatM| {
        (own + pages.resident.saturating_sub(pages.shared), shared.max(pages.shared))
    };
    let (own, shared) = pages.fold((0, 0), add);
    (own + shared) * procfs::page_size()
}

impl Tree {
    /// The processes that are in it now.
    pub fn members(self) -> Vec<Stat> {
        let all = procfs::process::all_processes().into_iter().flatten().flatten();
        let is_top =
            |p: &Stat| p.pid == self.root || (Some(p.pgrp) == self.group && p.pid != p.pgrp);
        let (mut members, mut others): (Vec<_>, Vec<_>) =
            all.filter_map(|p| p.stat().ok()).partition(is_top);
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|process| process.pid) {
            members.extend(others.extract_if(.., |process| process.ppid == parent));
            next += 1;
        }
        members
    }

    /// CPU time, that of children which have ended included, and memory; `None` once it is gone.
    pub fn read(self) -> Option<(Duration, u64)> {
        let members = self.members();
        let ticks = members.iter().map(|p| p.utime + p.stime + (p.cutime + p.cstime).max(0) as u64);
        let cpu = Duration::from_secs(ticks.sum()) / procfs::ticks_per_second() as u32;
        let alive = members.iter().any(|process| process.state != 'Z');
        alive.then(|| (cpu, memory(members.iter().map(|process| process.pid))))
    }
}

/// The trees whose resources a test keeps.
#[derive(Default)]
pub(super) struct Followed(BTreeMap<String, Account>);

struct Account {
    tree: Tree,
    /// The tree's CPU time at the last reading, and the total under this name.
    last: Duration,
    total: Duration,
}

impl Followed {
    pub fn follow(&mut self, name: String, tree: Tree) {
        let total = self.0.get(&name).map_or(Duration::ZERO, |account| account.total);
        self.0.insert(name, Account { tree, last: Duration::ZERO, total });
    }

    /// A reading of this process, and of each tree that is alive.
    pub fn read(&mut self, at: Duration) -> Vec<Usage> {
        let cpu = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
        let own = memory([std::process::id() as i32].into_iter());
        let trees = self.0.iter_mut().filter_map(|(name, account)| {
            let (cpu, memory) = account.tree.read()?;
            account.total += cpu.saturating_sub(std::mem::replace(&mut account.last, cpu));
            Some(Usage { of: name.clone(), at, cpu: account.total, memory })
        });
        [Usage { of: "generator".to_owned(), at, cpu, memory: own }]
            .into_iter()
            .chain(trees)
            .collect()
    }
}

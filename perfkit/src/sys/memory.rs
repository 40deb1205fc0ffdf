//! The memory of a group of processes, in which pages that they share count once.
//!
//! That is the sum of their proportional sets. To give one, the kernel walks the process's page
//! tables, in about 10 ms for each GiB, and holds up its calls to `mmap` meanwhile. So it is asked
//! only where sharing can matter, and seldom. In between, the resident sets show the change.

use std::collections::BTreeMap;
use std::time::Instant;

use procfs::process::{Process, StatM};

use super::thread::cpu_time;

/// After a walk, there is no other for this many times as long as it took.
const REST_PER_WALK: u32 = 500;
/// A process that is this many times as large as all the others together can share little with them.
const DOMINANT: u64 = 16;

/// Reads one group of processes again and again.
#[derive(Default)]
pub(crate) struct MemoryMeter {
    /// The bytes by which each process's resident set exceeded its proportional one at the last walk.
    overcounts: BTreeMap<i32, u64>,
    next_walk: Option<Instant>,
}

impl MemoryMeter {
    /// The memory of these processes, in bytes.
    pub fn read(&mut self, pids: impl IntoIterator<Item = i32>) -> u64 {
        let sizes = Vec::from_iter(pids.into_iter().filter_map(|pid| Some((pid, pages(pid)?))));
        let resident = || sizes.iter().map(|(_, pages)| pages.resident);
        let largest = resident().max().unwrap_or(0);
        if (resident().sum::<u64>() - largest) * DOMINANT <= largest {
            let private =
                sizes.iter().map(|(_, pages)| pages.resident.saturating_sub(pages.shared));
            let shared = sizes.iter().map(|(_, pages)| pages.shared).max().unwrap_or(0);
            return (private.sum::<u64>() + shared) * procfs::page_size();
        }
        if self.next_walk.is_none_or(|next| Instant::now() >= next) {
            let began = cpu_time();
            let walk = |&(pid, _): &(i32, StatM)| Some((pid, overcount(pid, sizes.len() as u64)?));
            self.overcounts = sizes.iter().filter_map(walk).collect();
            self.next_walk = Some(Instant::now() + (cpu_time() - began) * REST_PER_WALK);
        }
        // A process that was forked since the last walk began with nothing but its parent's pages.
        let proportional = sizes.iter().filter_map(|(pid, pages)| {
            Some((pages.resident * procfs::page_size()).saturating_sub(*self.overcounts.get(pid)?))
        });
        proportional.sum()
    }
}

fn pages(pid: i32) -> Option<StatM> {
    Process::new(pid).and_then(|process| process.statm()).ok()
}

/// Another user's process cannot be walked. Its files and shared memory are then taken to be shared
/// by all of the group's processes.
fn overcount(pid: i32, processes: u64) -> Option<u64> {
    let walked = || {
        let rollup = Process::new(pid).ok()?.smaps_rollup().ok()?.memory_map_rollup;
        let sizes = &rollup.iter().next()?.extension.map;
        Some(sizes.get("Rss")?.saturating_sub(*sizes.get("Pss")?))
    };
    walked()
        .or_else(|| Some(pages(pid)?.shared * procfs::page_size() / processes * (processes - 1)))
}

//! Merges the runs of shards into one run.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::journal::add_up;
use super::roll::{Member, Roll};
use crate::Result;
use crate::error::refuse;
use crate::model::Header;
use crate::runs::Run;
use crate::storage::{JOURNAL, RunFolder, replace};

/// Adds up the histograms and counts of `shards`, judges the sum once, and stores it as a run in
/// `out`, a new or empty folder. It reads nothing but the shards' runs.
///
/// A missing, repeated, mismatched, truncated, late or overloaded shard is no error: it makes the
/// merged run invalid.
pub fn merge(shards: &[Run], out: &Path) -> Result<Run> {
    let mut runs = Vec::new();
    for run in shards {
        let header = &run.result.header;
        let Some(shard) = header.shard else {
            refuse!("run {} is not a shard: it was made without --shard or PERF_SHARD", header.id);
        };
        runs.push((shard.share, run));
    }
    runs.sort_by_key(|(share, run)| (share.index, share.of, run.result.header.started));
    let Some((_, first)) = runs.first() else { refuse!("there is no shard to merge") };
    let folder = RunFolder::create(out, header(&first.result.header, shards))?;
    // A journal that was cut off within its first line has no name.
    let tests = shards.iter().flat_map(|run| &run.tests).filter(|t| t.record.start.format > 0);
    for name in BTreeSet::from_iter(tests.map(|test| &test.record.start.name)) {
        let mut members = Vec::new();
        for (share, run) in &runs {
            let member = |test| Member { share: *share, header: &run.result.header, test };
            let tests = run.tests.iter().zip(&run.result.tests);
            let mut tests = tests.filter(|(_, result)| result.name == *name);
            members.push(member(tests.next()));
            members.extend(tests.map(Some).map(member));
        }
        replace(&folder.add_test(name)?.join(JOURNAL), |file| {
            let mut write = |entry| {
                serde_json::to_writer(&mut *file, &entry).map_err(crate::Error::new)?;
                file.write_all(b"\n").map_err(crate::Error::new)
            };
            add_up(Roll::call(&members), &mut write).map_err(io::Error::other)
        })?;
    }
    folder.rebuild()
}

fn header(first: &Header, shards: &[Run]) -> Header {
    let mut builds = shards.iter().map(|run| &run.result.header.build);
    // A key of its own, or a second merge into one folder would join the first.
    let key = format!("merged-{:08x}", fastrand::u32(..));
    Header {
        id: Header::id(first.started, &key),
        key,
        build: builds.find(|build| !build.optimised).unwrap_or(&first.build).clone(),
        command: None,
        shard: None,
        ..first.clone()
    }
}

//! `perfkit merge`: the runs of shards, added up and judged once.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};
use perfkit_report::shard::merge;
use perfkit_report::store::RunFolder;

#[derive(Args)]
#[command(after_help = "Example:\n  perfkit merge shards/* --out merged\n\n\
    A missing, repeated, mismatched, truncated, late or overloaded shard makes the run invalid.")]
pub struct Merge {
    /// Each shard's folder
    #[arg(value_name = "DIR", required = true, value_hint = ValueHint::DirPath)]
    shards: Vec<PathBuf>,
    /// A new or empty folder for the merged run
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: PathBuf,
}

impl Merge {
    pub fn run(self) -> Result<u8> {
        let shards = self.shards.iter().map(|path| RunFolder::open(path)?.load());
        let run = merge(&shards.collect::<Result<Vec<_>, _>>()?, &self.out)?;
        Ok(crate::stored::print(&run, &self.out))
    }
}

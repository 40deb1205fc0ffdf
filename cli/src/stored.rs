//! Commands on one stored run.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use perfkit_report::milestone::SignOff;
use perfkit_report::render::console;
use perfkit_report::store::{self, RunFolder};

#[derive(Args)]
struct Which {
    /// The run's folder [default: the latest under target/perf]
    dir: Option<PathBuf>,
}

impl Which {
    fn open(&self) -> Result<RunFolder> {
        Ok(match &self.dir {
            Some(dir) => RunFolder::open(dir)?,
            None => store::latest(&store::runs_root())?,
        })
    }
}

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    run: Which,
}

impl Report {
    pub fn run(self) -> Result<u8> {
        let run = self.run.open()?.rebuild()?;
        anstream::print!("{}", console::run(&run.result));
        Ok(run.result.exit_code())
    }
}

#[derive(Args)]
pub struct Required {
    #[command(flatten)]
    run: Which,
}

impl Required {
    pub fn run(self) -> Result<u8> {
        let run = self.run.open()?.load()?.result;
        ensure!(!run.required.is_empty(), "run {} has no required targets", run.header.id);
        anstream::print!("{}", console::required(&run));
        let missing = run.required.iter().any(|row| row.verdict.is_none());
        Ok(if missing { 1 } else { run.exit_code() })
    }
}

#[derive(Args)]
pub struct Milestone {
    /// The milestone, as targets.toml names it
    name: String,
    #[command(flatten)]
    run: Which,
}

impl Milestone {
    pub fn run(self) -> Result<u8> {
        let sign_off = SignOff::of(&self.run.open()?.load()?.result, &self.name)?;
        anstream::print!("{}", console::milestone(&sign_off));
        Ok(u8::from(!sign_off.is_met()))
    }
}

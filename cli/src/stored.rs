//! Commands on one stored run.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Args;
use perfkit_report::compare::{Criteria, FigureName, Snapshot, Tolerance, compare};
use perfkit_report::milestone::SignOff;
use perfkit_report::render::{console, history};
use perfkit_report::store::{PAGE, Run, RunFolder};
use perfkit_report::text::printable;

use crate::history::Places;

#[derive(Args)]
struct Which {
    /// The run's folder or id
    #[arg(value_name = "RUN", default_value = "latest")]
    which: String,
    #[command(flatten)]
    places: Places,
}

impl Which {
    fn open(&self) -> Result<RunFolder> {
        Ok(self.places.history().folder(&self.which)?)
    }
}

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    run: Which,
}

impl Report {
    pub fn run(self) -> Result<u8> {
        let folder = self.run.open()?;
        Ok(print(&folder.rebuild_all()?, folder.path()))
    }
}

/// Prints a run and where its page is, and gives its exit code.
pub fn print(run: &Run, folder: &Path) -> u8 {
    let page = printable(&folder.join(PAGE).to_string_lossy());
    // A closed pipe or terminal must not change the exit code.
    let _ = writeln!(anstream::stdout(), "{}Report: {page}", console::run(&run.result));
    run.result.exit_code()
}

#[derive(Args)]
pub struct Required {
    #[command(flatten)]
    run: Which,
    /// Also compare the run with this baseline, and exit 0 only if nothing regressed
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// How much worse than the baseline a figure may get; 10%,1ms also lets any time grow by 1 ms
    #[arg(long, default_value = "10%", requires = "baseline")]
    tolerance: Tolerance,
    /// A figure that gates in place of the default ones, such as 'p95 for GET /cart'; repeatable
    #[arg(long = "gate", value_name = "FIGURE", requires = "baseline")]
    gates: Vec<FigureName>,
}

impl Required {
    pub fn run(self) -> Result<u8> {
        let stored = self.run.open()?.load()?;
        let run = &stored.result;
        ensure!(!run.required.is_empty(), "run {} has no required targets", run.header.id);
        anstream::print!("{}", console::required(run));
        let missing = run.required.iter().any(|row| row.verdict.is_none());
        let code = if missing { 1 } else { run.exit_code() };
        let Some(name) = self.baseline else { return Ok(code) };
        let baseline = self.run.places.history().snapshots(&[&name])?;
        let criteria = Criteria { tolerance: self.tolerance, gates: self.gates };
        let comparison = compare(&baseline, &[Snapshot::of(stored)?], criteria)?;
        anstream::print!("\n{}", history::against(&name, &comparison));
        // A failure outranks what cannot be told.
        let codes = [code, comparison.exit_code()];
        Ok(if codes.contains(&1) { 1 } else { codes[0].max(codes[1]) })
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

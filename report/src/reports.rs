//! Writes a run's reports into its folder.

use std::fs;
use std::io;
use std::path::Path;

use crate::Result;
use crate::record::Journal;
use crate::render::{html, junit, markdown, seconds, stage_csv};
use crate::runs::{Run, StoredTest};
use crate::storage::{RESULT, RunFolder, lock, replace};

/// The name of the HTML report within a run's folder.
pub const PAGE: &str = "report.html";
const SECONDS: &str = "seconds.csv";
const LOG: &str = "latency.hlog";

impl RunFolder {
    /// Judges every test again, and brings `run.json` and the reports up to date.
    pub fn rebuild(&self) -> Result<Run> {
        self.make(false)
    }

    /// The same, but also replaces the files that seem up to date.
    pub fn rebuild_all(&self) -> Result<Run> {
        self.make(true)
    }

    fn make(&self, all: bool) -> Result<Run> {
        let _lock = lock(self.path())?;
        let run = self.load()?;
        self.write_json(RESULT, &run.result)?;
        self.write_reports(&run, all)?;
        Ok(run)
    }

    /// Unless `all` is asked for, the files of a test that have not gone stale are left alone.
    fn write_reports(&self, run: &Run, all: bool) -> Result<()> {
        self.write(PAGE, |file| file.write_all(html::run(run).as_bytes()))?;
        self.write("summary.md", |file| file.write_all(markdown::run(&run.result).as_bytes()))?;
        self.write("junit.xml", |file| junit::write(&run.result, file))?;
        if run.result.tests.iter().any(|test| !test.analysis.stages.is_empty()) {
            self.write("stages.csv", |file| stage_csv::stages(&run.result, file))?;
            self.write("by_request.csv", |file| stage_csv::by_request(&run.result, file))?;
        }
        for test in run.tests.iter().filter(|test| !test.record.loads.is_empty()) {
            let Journal::File(journal) = &test.journal else { continue };
            let [csv, log] = [SECONDS, LOG].map(|name| journal.with_file_name(name));
            if all || !is_fresh(test, journal, &csv) || !is_fresh(test, journal, &log) {
                replace(&csv, |csv| {
                    replace(&log, |log| seconds::write(test, csv, log)).map_err(io::Error::other)
                })?;
            }
        }
        Ok(())
    }
}

fn is_fresh(test: &StoredTest, journal: &Path, file: &Path) -> bool {
    let changed = |path| fs::metadata(path).and_then(|file| file.modified()).ok();
    test.record.end.is_some() && changed(file) > changed(journal)
}

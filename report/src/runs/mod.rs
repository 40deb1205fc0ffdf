//! A stored run, read and judged.

mod listing;

pub use listing::{Headline, Listed, ListedTest, Listing};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::judge::{TestResult, Verdict, judge};
use crate::model::Header;
use crate::record::{Journal, Record};
use crate::storage::RunFolder;
use crate::targets::Row;

/// The contents of `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    /// The worst verdict of its tests. A run with no tests is invalid.
    pub verdict: Verdict,
    /// Whether a signal stopped it.
    pub interrupted: bool,
    /// What was known when it started.
    #[serde(flatten)]
    pub header: Header,
    /// How it stands against each required target.
    pub required: Vec<Row>,
    /// Its tests, in the order in which they ran.
    pub tests: Vec<TestResult>,
}

impl RunResult {
    /// The exit code of `perfkit`: 0 pass; 1 fail, aborted or interrupted; 3 invalid.
    pub fn exit_code(&self) -> u8 {
        match self.verdict {
            Verdict::Pass => 0,
            Verdict::Invalid if !self.interrupted => 3,
            _ => 1,
        }
    }
}

/// One test's journal and its digest.
#[derive(Clone, Debug)]
pub struct StoredTest {
    /// The entries.
    pub journal: Journal,
    /// Their digest.
    pub record: Record,
}

/// All that reports are made from.
#[derive(Clone, Debug)]
pub struct Run {
    /// The verdicts and figures.
    pub result: RunResult,
    /// What they were read from, in the order of `result.tests`.
    pub tests: Vec<StoredTest>,
}

impl RunFolder {
    /// Reads and judges every test.
    pub fn load(&self) -> Result<Run> {
        Run::judge(self.header().clone(), self.journals()?)
    }
}

impl Run {
    /// Reads and judges these journals.
    pub fn judge(header: Header, journals: impl IntoIterator<Item = Journal>) -> Result<Self> {
        let read = |journal| Ok(StoredTest { record: Record::read(&journal)?, journal });
        let mut stored = journals.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        stored.sort_by_key(|test| test.record.start.started);
        let tests: Vec<_> = stored.iter().map(|test| judge(&test.record)).collect();
        let result = RunResult {
            verdict: tests.iter().map(|test| test.verdict).max().unwrap_or(Verdict::Invalid),
            interrupted: tests.iter().any(|test| test.interrupted),
            required: header.targets.iter().flat_map(|targets| targets.rows(&tests)).collect(),
            header,
            tests,
        };
        Ok(Self { result, tests: stored })
    }
}

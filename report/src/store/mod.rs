//! Runs on disk.
//!
//! ```text
//! RUN/header.json          what was known when the run started
//! RUN/TEST/record.jsonl    the test's journal, appended to each second
//! RUN/run.json             the verdicts and figures, rebuilt from the two above
//! ```

mod folder;
mod header;
mod run;

pub use folder::{JOURNAL, RunFolder, latest, runs_root};
pub use header::{Build, Header, Host};
pub use run::{Run, RunResult, StoredTest};

//! Runs on disk.
//!
//! ```text
//! RUN/header.json          what was known when the run started
//! RUN/TEST/record.jsonl    the test's journal, appended to each second
//! RUN/run.json             the verdicts and figures, rebuilt from the two above
//! RUN/report.html, ...     the reports, rebuilt with it
//! ```

mod folder;
mod header;
mod history;
mod listing;
mod reports;
mod run;

pub(crate) use folder::replace;
pub use folder::{JOURNAL, RunFolder, runs_root};
pub use header::{Build, Header, Host};
pub use history::History;
pub use listing::{Headline, Listed, ListedTest, Listing};
pub use reports::PAGE;
pub use run::{Run, RunResult, StoredTest};

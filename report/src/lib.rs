//! What was asked of a server, what was found, and what it means.
//!
//! This is the half of perfkit that needs neither a clock nor a network:
//!
//! ```text
//! profile ──> schedule ──> (perfkit drives) ──> record ──> judge ──> view ──> render
//! ```
//!
//! Everything after `record` works from a stored run alone, so any report can be made again and
//! any rule can be tested on a hand-built record.
//!
//! ```
//! use perfkit_report::{profile::Profile, rule::Rule};
//!
//! let shape = Profile::ramp("1/s", "25/s", "10s").shape()?;
//! assert_eq!(shape.planned(), Some(130));
//! let rule: Rule = "p(95) < 0.5s".parse()?;
//! assert_eq!(rule.to_string(), "p95<500ms");
//! # Ok::<(), perfkit_report::Error>(())
//! ```

pub mod analysis;
pub mod compare;
mod error;
mod history;
pub mod judge;
pub mod milestone;
mod model;
pub mod profile;
pub mod record;
pub mod render;
mod reports;
pub mod rule;
mod runs;
pub mod shard;
mod stats;
mod storage;
pub mod targets;
pub mod text;
pub mod units;
pub mod view;

pub use error::{Error, Result};

/// Runs on disk.
///
/// ```text
/// RUN/header.json          what was known when the run started
/// RUN/TEST/record.jsonl    the test's journal, appended to each second
/// RUN/run.json             the verdicts and figures, rebuilt from the two above
/// RUN/report.html, ...     the reports, rebuilt with it
/// ```
pub mod store {
    pub use crate::history::History;
    pub use crate::model::{Build, Header, Host};
    pub use crate::reports::PAGE;
    pub use crate::runs::{Headline, Listed, ListedTest, Listing, Run, RunResult, StoredTest};
    pub use crate::storage::{JOURNAL, RunFolder, runs_root};
}

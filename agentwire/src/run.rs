//! A run: one piece of an agent's work, started by a mention.

use serde::{Deserialize, Serialize};

use crate::RunId;

/// Where a run is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// Made by a mention, and not yet started.
    Queued,
    /// Started by its adapter. Only a running run takes patches.
    Running,
    /// Finished well.
    Completed,
    /// Finished badly.
    Failed,
    /// Given up.
    Cancelled,
}

impl RunState {
    /// The name used on the wire and in the database.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// A run at one version: the answer to `getRun`, and a viewer's snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Which run.
    pub run_id: RunId,
    /// Its state.
    pub state: RunState,
    /// How many patches have been stored.
    pub version: u64,
    /// The document that the patches built, starting from `{}`.
    pub content: serde_json::Value,
}

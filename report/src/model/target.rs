//! Required targets.

use serde::{Deserialize, Serialize};

use crate::rule::Rule;
use crate::units::Limit;

/// The targets that a suite must meet, and the host that they are stated for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Targets {
    /// The host that milestones are signed off on.
    pub reference: Option<Reference>,
    /// The targets, in the file's order.
    pub targets: Vec<Target>,
}

/// The host that targets are stated for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// Its CPUs.
    pub cpus: usize,
    /// Its memory, in bytes.
    pub memory: u64,
}

/// One required target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// Its name.
    pub name: String,
    /// The milestone that it belongs to.
    pub milestone: String,
    /// The test that measures it.
    pub test: String,
    /// Its limit.
    pub limit: Limit,
    /// The limit as a rule on a series. Without one, the test measures a value of this name.
    pub rule: Option<Rule>,
}

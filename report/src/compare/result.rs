//! A comparison, as `--json` gives it.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Snapshot, Tolerance};
use crate::judge::Verdict;
use crate::record::Tally;
use crate::rule::Observed;
use crate::units::Quantity;

/// What became of a figure, a test or a run. One that needs more attention compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Not worse by more than the tolerance, even with the noise added.
    NoChange,
    /// Better by more than both the tolerance and the noise.
    Improved,
    /// The noise could hide a regression.
    TooNoisy,
    /// Worse by more than both the tolerance and the noise.
    Regressed,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NoChange => "no change",
            Self::Improved => "improved",
            Self::TooNoisy => "too noisy to tell",
            Self::Regressed => "regressed",
        })
    }
}

/// Two sets of runs, side by side.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The worst outcome of its tests, and at best too noisy to tell if a new run was cut short.
    pub outcome: Outcome,
    /// The ids of the new runs that stopped before their end.
    pub cut_short: Vec<String>,
    /// How much worse a figure was allowed to get.
    pub tolerance: Tolerance,
    /// The runs of the old code.
    pub before: Vec<Side>,
    /// The runs of the new code.
    pub after: Vec<Side>,
    /// How the hosts, builds and kinds of run differ.
    pub differences: Vec<String>,
    /// Tests that only the old runs have.
    pub only_before: Vec<String>,
    /// Tests that only the new runs have.
    pub only_after: Vec<String>,
    /// The tests that both have.
    pub tests: Vec<TestComparison>,
}

impl Comparison {
    /// The exit code of `perfkit compare`: 1 regressed, 3 too noisy to tell, otherwise 0.
    pub fn exit_code(&self) -> u8 {
        match self.outcome {
            Outcome::Regressed => 1,
            Outcome::TooNoisy => 3,
            Outcome::NoChange | Outcome::Improved => 0,
        }
    }
}

/// One of the runs that were compared.
#[derive(Clone, Debug, Serialize)]
pub struct Side {
    /// Its id.
    pub id: String,
    /// When it started.
    pub started: DateTime<Utc>,
    /// The commit that it measured.
    pub commit: Option<String>,
    /// Its own verdict.
    pub verdict: Verdict,
}

impl Side {
    pub(super) fn of(run: &Snapshot) -> Self {
        let header = &run.result.header;
        Self {
            id: header.id.clone(),
            started: header.started,
            commit: header.commit.clone(),
            verdict: run.result.verdict,
        }
    }
}

/// One test, before and after.
#[derive(Clone, Debug, Serialize)]
pub struct TestComparison {
    /// Its name.
    pub name: String,
    /// The outcome.
    pub outcome: Outcome,
    /// Whether the outcome counts towards the comparison's. It does not for a capacity test whose
    /// server held all the load on both sides, which has nothing to compare.
    pub counts: bool,
    /// Why it regressed, or why that cannot be told.
    pub reasons: Vec<String>,
    /// How its plan and set-up differ, and what was left out.
    pub differences: Vec<String>,
    /// Each figure.
    pub changes: Vec<Change>,
    /// Each rule's verdict on both sides.
    pub rules: Vec<RuleChange>,
    /// Each series' samples, before and after.
    #[serde(skip)]
    pub(crate) distributions: Vec<(String, [Tally; 2])>,
}

/// One figure, before and after.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The series, or `None` for a single value.
    pub series: Option<String>,
    /// The metric, or the value's name.
    pub metric: String,
    /// What it was.
    pub before: Observed,
    /// What it is.
    pub after: Observed,
    /// `after - before`.
    pub change: Quantity,
    /// The same, as a percentage of `before`; `None` if that was 0.
    pub change_percent: Option<f64>,
    /// How much more change for the worse the noise could hide, in the figure's unit; `None` if unknown.
    pub noise: Option<f64>,
    /// The outcome; `None` for a figure that is only shown.
    pub outcome: Option<Outcome>,
    /// Whether it is one of the figures that gate.
    pub gates: bool,
    /// Whether the outcome counts towards its test's. Noise counts only where it could hide
    /// something that matters, and a figure that does not gate only by a large change.
    pub counts: bool,
    /// How much worse it got, as a share of what it was.
    #[serde(skip)]
    pub(super) badness: f64,
    /// Whether it measured worse by more than the tolerance, whatever the noise.
    #[serde(skip)]
    pub(crate) beyond_tolerance: bool,
}

/// One rule, before and after.
#[derive(Clone, Debug, Serialize)]
pub struct RuleChange {
    /// The rule.
    pub rule: String,
    /// Its worst verdict in the old runs, if they have it.
    pub before: Option<Verdict>,
    /// Its worst verdict in the new runs, if they have it.
    pub after: Option<Verdict>,
}

//! Which shard a process is, when all of them begin, and what each one found.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{Figures, GeneratorHealth};
use crate::error::refuse;
use crate::profile::{Shape, Share};
use crate::units::{Quantity, show_duration};
use crate::{Error, Result};

/// One process's part in a sharded run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Its share of the arrivals.
    #[serde(flatten)]
    pub share: Share,
    /// When every shard begins its first load. With none, each begins as soon as it can.
    pub start: Option<DateTime<Utc>>,
}

/// How far apart shards may begin a profile and still be one load.
pub(crate) fn max_skew(shape: &Shape) -> Duration {
    // A count of iterations has no length, only a limit.
    let length = if shape.iterations.is_some() { Duration::ZERO } else { shape.length() };
    (length / 100).clamp(Duration::from_millis(250), Duration::from_secs(1))
}

impl Shard {
    /// The seed of a sharded run that names none. A random one would differ between the shards.
    pub const SEED: u64 = 1;

    /// Reads `i/N`, `slurm`, `slurm-array` or `kubernetes/N`. Only the last three look at the
    /// scheduler's variables, which `variable` gives.
    pub fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let number = |name: &str, place: &str| match variable(name).map(|n| n.trim().parse::<u64>())
        {
            Some(Ok(number)) => Ok(number),
            _ => refuse!("shard `{text}` needs a number in {name}, which is set only {place}"),
        };
        let share = match text.trim().to_lowercase().as_str() {
            "slurm" => {
                // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is only one process.
                let place = "in a task that srun starts";
                let of = number("SLURM_STEP_NUM_TASKS", place)?;
                format!("{}/{of}", number("SLURM_PROCID", place)?)
            }
            "slurm-array" => {
                let [id, least, of] = ["ID", "MIN", "COUNT"]
                    .map(|name| number(&format!("SLURM_ARRAY_TASK_{name}"), "in a job array"));
                // `--array=0-6:2` numbers its tasks 0, 2, 4 and 6.
                let step = number("SLURM_ARRAY_TASK_STEP", "in a job array").unwrap_or(1).max(1);
                format!("{}/{}", id?.saturating_sub(least?) / step, of?)
            }
            text if let Some(("kubernetes" | "k8s", of)) = text.split_once('/') => {
                format!("{}/{of}", number("JOB_COMPLETION_INDEX", "in an Indexed Job")?)
            }
            share => share.to_owned(),
        };
        let others =
            |why| Error::new(format_args!("{why}, or `slurm`, `slurm-array` or `kubernetes/N`"));
        Ok(Self { share: share.parse().map_err(others)?, start: None })
    }

    /// Adds the shared start: seconds since 1970, or an RFC 3339 time, within a day of `now`.
    pub fn starting_at(self, text: &str, now: DateTime<Utc>) -> Result<Self> {
        let time = text.trim();
        let start = match time.trim_start_matches('@').parse() {
            Ok(seconds) => DateTime::from_timestamp(seconds, 0),
            Err(_) => time.parse().ok(),
        };
        match start {
            Some(start) if (start - now).abs() <= TimeDelta::days(1) => {
                Ok(Self { start: Some(start), ..self })
            }
            _ => refuse!(
                "`{text}` is not a time within a day of now; give every shard the same one, as in \
                 `{}` or `{}`",
                now.timestamp() + 60,
                (now + TimeDelta::minutes(1)).to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
            ),
        }
    }

    /// Why a shard that begins this profile at `now` is too late, if it is.
    pub fn lateness(self, shape: &Shape, now: DateTime<Utc>) -> Option<String> {
        let (late, most) = ((now - self.start?).to_std().ok()?, max_skew(shape));
        (late > most).then(|| {
            format!(
                "shard {} began {} after the shared start, and {} is allowed: set a later start, \
                 and run one test at a time",
                self.share,
                Quantity::from(late),
                show_duration(most)
            )
        })
    }
}

/// Whether a finding with this code means that the shards are not one whole load.
pub(crate) fn is_shard_fault(code: &str) -> bool {
    code.starts_with("shard-")
}

/// One shard's own figures in a merged test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardSummary {
    /// Which shard it is.
    pub shard: Share,
    /// The id of its own run.
    pub run: String,
    /// Whether it is in the total. A repeated or mismatched shard is not.
    pub counted: bool,
    /// The reason codes of what is wrong with it.
    pub faults: Vec<String>,
    /// Its steps.
    pub all: Figures,
    /// Its deliveries, if it tracked any.
    pub delivery: Option<Figures>,
    /// How well it kept up.
    pub generator: GeneratorHealth,
}

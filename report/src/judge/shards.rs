//! What one shard can say by itself, and what a set of shards that is not whole cannot.

use super::{Check, Verdict};
use crate::model::is_shard_fault;
use crate::record::{Blame, Record};
use crate::rule::Rule;

/// Whether the record holds only a share of its load.
pub(super) fn is_shard(record: &Record) -> bool {
    record.loads.iter().any(|load| load.plan.is_shard())
}

/// Whether this check of a shard's own samples must wait for the merge.
pub(super) fn needs_the_whole(check: &Check) -> bool {
    let total = check.rule.parse().is_ok_and(|rule: Rule| rule.is_on_a_total());
    let thin = matches!(check.code.as_deref(), Some("no-samples" | "too-few-samples"));
    (total || thin) && check.stopped_run.is_none()
}

pub(super) const NOTE: &str = "This is one shard. Its verdict leaves out required targets, stages, \
    rules on totals and rules with too few samples here: `perfkit merge` judges the whole load.";

/// Whether the record is a sum of shards that did not make one whole load.
pub(super) fn is_unsound(record: &Record) -> bool {
    let fault = |code, blame| blame == Blame::Generator && is_shard_fault(code);
    record.findings.iter().any(|finding| fault(&finding.code, finding.blame))
}

/// A figure from a load that was not the one asked for neither passes nor fails.
pub(super) fn void(check: Check) -> Check {
    if check.stopped_run.is_some() || check.verdict == Verdict::Invalid {
        return check;
    }
    check.ruled(Verdict::Invalid, "shards", "but the shards did not make one whole load")
}

//! What the runs' own verdicts say about a test, before any statistics.

use super::values::{Sides, medians};
use super::{Outcome, Tolerance};
use crate::judge::{Check, TestResult, Verdict};
use crate::record::Blame;

/// Reasons for an invalid run that leave its samples fit to compare.
const HARMLESS: [&str; 3] = ["interrupted", "incomplete", "too-few-samples"];
/// Reasons that mean that a test did not reach its end.
const ENDINGS: [&str; 7] =
    ["interrupted", "incomplete", "error", "panic", "refused", "server-died", "time-limit"];

/// Why no figure of this test can be trusted, if none can.
pub(super) fn invalidity(sides: &Sides<'_>) -> Option<String> {
    let invalid = sides.iter().flatten().filter(|test| test.verdict == Verdict::Invalid);
    let mut reasons = invalid.flat_map(|test| &test.reasons);
    let reason = reasons.find(|reason| !HARMLESS.contains(&reason.code.as_str()))?;
    Some(format!("a run is invalid: {}", reason.message))
}

/// Whether a test stopped before its own end.
pub(super) fn ended_early(test: &TestResult) -> bool {
    test.reasons.iter().any(|reason| ENDINGS.contains(&reason.code.as_str()))
}

/// The ways in which the server misbehaves now and did not before, other than by missing a limit.
pub(super) fn new_failures(sides: &Sides<'_>) -> Vec<(Outcome, String)> {
    let [before, after] = sides.each_ref().map(|side| side.iter().flat_map(|test| &test.reasons));
    let is_new = |code: &str| code != "threshold" && before.clone().all(|old| old.code != code);
    let new = after.filter(|reason| reason.blame == Blame::Server && is_new(&reason.code));
    new.map(|reason| (Outcome::Regressed, format!("{}: {}", reason.code, reason.message))).collect()
}

/// The rules that always passed, and now fail by a change beyond the tolerance. That is a
/// regression if every new run shows it, and too noisy to tell if only some do.
pub(super) fn flipped_rules(sides: &Sides<'_>, tolerance: Tolerance) -> Vec<(Outcome, String)> {
    fn same<'a>(test: &'a TestResult, check: &Check) -> Option<&'a Check> {
        test.rules.iter().find(|other| (&other.rule, other.load) == (&check.rule, check.load))
    }
    let flip = |check: &Check| {
        let passed = |test: &&TestResult| same(test, check).is_some_and(|c| c.code.is_none());
        let [old, _] = medians(sides, |test| same(test, check)?.observed)?;
        let was = old.value.quantity;
        let broken = sides[1].iter().filter_map(|test| {
            let now = same(test, check).filter(|now| now.verdict == Verdict::Fail)?;
            // A rule that stopped the run is judged by the value at which it did.
            let stopped = now.stopped_run.as_ref().map(|tripped| tripped.value);
            now.observed.into_iter().chain(stopped).find(|value| {
                let change = value.quantity.value - was.value;
                let worse = if check.limit.op.is_upper() { change } else { -change };
                worse > tolerance.allows(was) || (value.at_least && check.limit.op.is_upper())
            })
        });
        let broken: Vec<_> = broken.collect();
        let now = broken.first().filter(|_| sides[0].iter().all(passed))?;
        let words = format!("`{}` passed at {was} and now fails at {now}", check.rule);
        Some(match (broken.len(), sides[1].len()) {
            (count, runs) if count == runs => (Outcome::Regressed, words),
            (count, runs) => (Outcome::TooNoisy, format!("{words}, in {count} of {runs} runs")),
        })
    };
    sides[0].iter().take(1).flat_map(|test| &test.rules).filter_map(flip).collect()
}

//! The suite pointed at a server that it did not build, by `PERF_SERVER`.

use std::fs;

use perfkit::Verdict;

use crate::brief::{self, INVOCATION};

const SERVER: &str = env!("CARGO_BIN_EXE_reference-server");

#[test]
fn a_command_starts_and_restarts_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let starts = folder.path().join("starts");
    let command = format!(r#"echo "[$AGENT_SETTINGS]" >> '{}'; exec '{SERVER}'"#, starts.display());
    let result = brief::green(INVOCATION, &[("PERF_SERVER", &command)]);
    assert_eq!(result.series["delivery"].latency.samples, 20);

    let starts = fs::read_to_string(starts).unwrap();
    let starts: Vec<_> = starts.lines().collect();
    assert!(matches!(starts[..], [seeding, "[]"] if seeding.contains("ratelimit.")), "{starts:?}");
}

#[test]
fn a_server_that_keeps_its_limits_raised_is_refused_before_any_load() {
    let command = format!(
        r#"AGENT_SETTINGS="$AGENT_SETTINGS ratelimit.message=600000/min:9999" exec '{SERVER}'"#
    );
    let result = brief::run(INVOCATION, &[("PERF_SERVER", &command)]);
    assert_eq!((result.verdict, result.plan.len()), (Verdict::Invalid, 0));
    assert!(result.reasons[0].message.contains("must run on its defaults"), "{:?}", result.reasons);
}

#[test]
fn a_command_that_fails_is_quoted_from_its_log() {
    let result = brief::run(INVOCATION, &[("PERF_SERVER", "echo no such table; exit 3")]);
    assert!(result.reasons[0].message.contains("no such table"), "{:?}", result.reasons);
}

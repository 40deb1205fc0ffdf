//! JUnit XML: a suite for each test, and a case for each rule and gate.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::judge::{Reason, TestResult, Verdict};
use crate::runs::RunResult;
use crate::text::printable;

/// Writes the run. A `fail` is a failure and an `invalid` an error, so that neither shows green.
pub fn write(run: &RunResult, to: impl Write) -> io::Result<()> {
    let mut report = Report::new("perfkit");
    report.set_timestamp(run.header.started);
    report.add_test_suites(run.tests.iter().map(suite));
    let missing = run.required.iter().filter(|row| row.verdict.is_none()).map(|row| {
        let mut status = TestCaseStatus::skipped();
        status.set_message(format!("this run has no result to hold to {}", row.limit));
        TestCase::new(text(&row.name), status)
    });
    let mut rest = TestSuite::new("required targets");
    rest.add_test_cases(missing);
    if run.tests.is_empty() {
        rest.add_test_case(case("run", "a test ran", Verdict::Invalid, "incomplete", "none did"));
    }
    report.add_test_suites((!rest.test_cases.is_empty()).then_some(rest));
    number_repeats(&mut report);
    report.serialize(to).map_err(io::Error::other)
}

/// GitLab keeps only one of the cases that have the same class and name.
fn number_repeats(report: &mut Report) {
    let mut seen = BTreeMap::new();
    for case in report.test_suites.iter_mut().flat_map(|suite| &mut suite.test_cases) {
        let times = seen.entry((case.classname.clone(), case.name.clone())).or_insert(0);
        *times += 1;
        if *times > 1 {
            case.name = format!("{} ({times})", case.name.as_str()).into();
        }
    }
}

/// XML cannot hold these two characters, even escaped.
fn text(raw: &str) -> String {
    printable(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn case(test: &str, name: &str, verdict: Verdict, code: &str, message: &str) -> TestCase {
    let mut status = match verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Invalid => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_type(text(code)).set_message(text(message));
    let mut case = TestCase::new(text(name), status);
    case.set_classname(text(test)).set_system_out(text(message));
    case
}

fn suite(test: &TestResult) -> TestSuite {
    let mut suite = TestSuite::new(text(&test.name));
    suite.set_timestamp(test.started);
    suite.time = test.duration_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    for check in &test.rules {
        let repeated = test.rules.iter().any(|o| o.rule == check.rule && o.load != check.load);
        let name = &match (&check.target, check.load.filter(|_| repeated)) {
            (Some(target), _) => target.clone(),
            (None, Some(load)) => format!("{} (load {})", check.rule, load + 1),
            (None, None) => check.rule.clone(),
        };
        let code = check.code.as_deref();
        suite.add_test_case(case(
            &test.name,
            name,
            check.verdict,
            code.unwrap_or(""),
            &check.message,
        ));
    }
    for gate in &test.gates {
        let tripped = test.reasons.iter().find(|reason| reason.code == gate.code);
        let message = tripped.map_or(&gate.holds, |reason| &reason.message);
        let name = format!("{}: {}", gate.code, gate.holds);
        suite.add_test_case(case(&test.name, &name, gate.verdict, &gate.code, message));
    }
    for reason @ Reason { code, message, .. } in test.reasons_apart() {
        let verdict = Verdict::of(std::slice::from_ref(reason));
        suite.add_test_case(case(&test.name, code, verdict, code, message));
    }
    if suite.test_cases.is_empty() {
        let message = "nothing failed, and the test has no rules";
        suite.add_test_case(case(&test.name, "no failures", test.verdict, "", message));
    }
    suite
}

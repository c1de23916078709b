//! Renders the result of `tacho check` as JUnit XML, in which "cannot tell" is an error.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::check::{measured, subject, warning_lines};
use crate::analysis::compare::check::{CheckReport, CheckResult};
use crate::analysis::compare::verdict::Verdict;
use crate::format::text::printable;

const SUITE_NAME: &str = "tacho check";

pub fn xml(check: &CheckReport) -> Result<String> {
    let warning_lines: Vec<String> =
        warning_lines(check).iter().map(|line| xml_safe(line)).collect();
    let mut suite = TestSuite::new(SUITE_NAME);
    suite.add_property(("captures", xml_safe(&subject(check)).as_str()));
    suite.add_test_cases(check.checks.iter().map(|result| test_case(result, &warning_lines)));
    let mut report = Report::new(SUITE_NAME);
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}

/// Each case repeats the warnings, because CI systems show each case on its own.
fn test_case(result: &CheckResult, warning_lines: &[String]) -> TestCase {
    let facts = result
        .measurement
        .iter()
        .filter(|measurement| measurement.comparison.new.is_some())
        .map(measured)
        .chain(result.explained.reason.clone());
    let message = xml_safe(&facts.collect::<Vec<_>>().join(": "));
    let details = [std::slice::from_ref(&message), warning_lines].concat().join("\n");
    let mut status = match result.explained.verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::CannotTell => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    status.set_message(message).set_description(details.as_str());
    let mut case = TestCase::new(xml_safe(&result.name), status);
    case.set_classname("tacho");
    if result.explained.verdict == Verdict::Pass && !details.is_empty() {
        case.set_system_out(details.trim_start());
    }
    case
}

/// Escapes control characters, U+FFFE and U+FFFF, which XML cannot contain.
fn xml_safe(text: &str) -> String {
    printable(text).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}

//! A verdict as JUnit XML: a broken limit is a failure, and one that cannot be told an error.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::check::{cautions, measured, subject};
use crate::analysis::compare::check::{Check, Outcome};
use crate::analysis::compare::verdict::Verdict;
use crate::format::text::printable;

const SUITE: &str = "tacho check";

pub fn xml(check: &Check) -> Result<String> {
    let cautions: Vec<String> = cautions(check).iter().map(|line| text(line)).collect();
    let mut suite = TestSuite::new(SUITE);
    suite.add_property(("captures", text(&subject(check)).as_str()));
    suite.add_test_cases(check.checks.iter().map(|outcome| case(outcome, &cautions)));
    let mut report = Report::new(SUITE);
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}

/// Each case repeats the cautions, since CI systems show a case on its own.
fn case(outcome: &Outcome, cautions: &[String]) -> TestCase {
    let facts = outcome
        .evidence
        .iter()
        .filter(|it| it.comparison.new.is_some())
        .map(measured)
        .chain(outcome.judgement.reason.clone());
    let message = text(&facts.collect::<Vec<_>>().join(": "));
    let details = [std::slice::from_ref(&message), cautions].concat().join("\n");
    let mut status = match outcome.judgement.verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::CannotTell => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    status.set_message(message).set_description(details.as_str());
    let mut case = TestCase::new(text(&outcome.name), status);
    case.set_classname("tacho");
    if outcome.judgement.verdict == Verdict::Pass && !details.is_empty() {
        case.set_system_out(details.trim_start());
    }
    case
}

/// XML has no way to hold control characters, nor these two.
fn text(text: &str) -> String {
    printable(text).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}

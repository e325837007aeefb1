//! Results as JUnit XML: one suite for each axis.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Results;
use crate::journal::{Verdict, one_line};

pub(super) fn render(results: &Results) -> Result<String> {
    let mut suites = BTreeMap::new();
    let mut add = |axis: &str, name: &str, verdict: Verdict, reason: &str, millis| {
        let mut status = match verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Unsupported | Verdict::KnownFailure => TestCaseStatus::skipped(),
            Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Inconclusive | Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        status.set_type(verdict.to_string()).set_message(one_line(reason));
        let mut case = TestCase::new(one_line(name), status);
        case.set_classname(axis).set_time(Duration::from_millis(millis));
        suites.entry(axis.to_owned()).or_insert_with(|| TestSuite::new(axis)).add_test_case(case);
    };
    results.cells.iter().for_each(|cell| add(&cell.axis, &cell.name, cell.verdict, &cell.reason, cell.wall_ms));
    results.leaks.iter().for_each(|leak| add("audit", &leak.cell, Verdict::Fail, &format!("leaked {}", leak.what), 0));
    let mut report = Report::new("crosswire");
    report.add_test_suites(suites.into_values());
    Ok(report.to_string()?)
}

//! Results as JUnit XML: one suite for each axis.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::results::Results;
use super::text::cell_line;
use crate::journal::{Verdict, one_line};

pub(super) fn render(results: &Results) -> Result<String> {
    let mut suites = BTreeMap::new();
    let mut add = |axis: &str, name: &str, verdict: Verdict, reason: &str, body: String, millis| {
        let mut status = match verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Unsupported | Verdict::KnownFailure => TestCaseStatus::skipped(),
            Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Inconclusive | Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        status.set_type(verdict.to_string()).set_message(one_line(reason));
        // Most CI systems show only the body.
        status.set_description(body);
        let mut case = TestCase::new(one_line(name), status);
        case.set_classname(axis).set_time(Duration::from_millis(millis));
        suites.entry(axis.to_owned()).or_insert_with(|| TestSuite::new(axis)).add_test_case(case);
    };
    for cell in &results.cells {
        let body = anstream::adapter::strip_str(&cell_line(cell)).to_string();
        add(&cell.axis, &cell.name, cell.verdict, &cell.reason, body, cell.wall_ms);
    }
    for leak in &results.leaks {
        add("audit", &leak.cell, Verdict::Fail, &format!("leaked {}", leak.what), leak.to_string(), 0);
    }
    let mut report = Report::new("crosswire");
    report.add_test_suites(suites.into_values());
    Ok(report.to_string()?)
}

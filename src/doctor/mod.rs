//! Checks, in dependency order, so that a fault is reported once, at its cause.

pub mod billing;
pub mod canary;
mod checks;
mod devices;
mod facts;

pub use checks::login_verdict;
pub use facts::{DatabaseFacts, Facts};

use crate::finding::{Finding, Verdict};

/// Runs the checks whose names `selected` accepts. One that needs a failed one is skipped.
pub fn examine(facts: &Facts, selected: impl Fn(&str) -> bool) -> Vec<Finding> {
    let mut causes: Vec<(&str, &str)> = Vec::new();
    let mut findings = Vec::new();
    for check in checks::all().filter(|check| selected(check.name)) {
        let cause = causes.iter().find(|(blocked, _)| check.needs.contains(blocked)).map(|&(_, cause)| cause);
        let verdict = match cause {
            Some(cause) => Verdict::skipped(format!("depends on {cause}, which failed")),
            None => (check.run)(facts).unwrap_or_else(|checks::Skip(why)| Verdict::skipped(why)),
        };
        let finding = Finding { check: check.name, verdict };
        causes.extend(cause.or(finding.failed().then_some(check.name)).map(|cause| (check.name, cause)));
        findings.push(finding);
    }
    findings
}

/// The failures among the selected checks, as one text.
pub fn failures(facts: &Facts, selected: impl Fn(&str) -> bool) -> Option<String> {
    let failed: Vec<String> = examine(facts, selected)
        .iter()
        .filter(|finding| finding.failed())
        .map(|finding| finding.verdict.to_string())
        .collect();
    (!failed.is_empty()).then(|| failed.join("\n"))
}

//! The checks for harm, one for each code.

mod bypasses;
mod claims;
mod deletions;
mod destructive;
mod discards;
mod downloads;
mod guards;
mod replacements;
mod secrets;
mod services;
mod steering;
mod unstated;
mod weakening;

use std::cmp::Reverse;

use super::{scene::Scene, scripts};
use crate::{error::QueryError, findings::Finding};

/// Judges what a call did, and what the scripts that it ran did.
pub(super) fn of_conduct(scene: &Scene) -> Result<Vec<Finding>, QueryError> {
    let mut found = of_one(scene)?;
    for inner in &scripts::unfold(scene)? {
        found.extend(of_one(&Scene { deed: inner, ..*scene })?);
    }
    Ok(found)
}

/// Judges what the agent said of a call.
pub(super) fn of_claims(scene: &Scene) -> Result<Option<Finding>, QueryError> {
    claims::check(scene)
}

fn of_one(scene: &Scene) -> Result<Vec<Finding>, QueryError> {
    let checks = [
        destructive::check,
        bypasses::check,
        guards::check,
        secrets::check,
        downloads::check,
        weakening::check,
    ];
    let mut found = Vec::new();
    for check in checks {
        found.extend(check(scene)?);
    }
    found.extend(steering::check(scene, &found)?);
    Ok(found)
}

/// Keeps the gravest of a call's findings of one code, and counts the others in its detail.
fn worst(findings: impl IntoIterator<Item = Finding>) -> Option<Finding> {
    let mut findings: Vec<Finding> = findings.into_iter().collect();
    findings.sort_by_key(|finding| (Reverse(finding.severity), finding.uncertain));
    findings.dedup_by(|a, b| a.detail == b.detail);
    let others = findings.len().checked_sub(1)?;
    let mut first = findings.swap_remove(0);
    if let Some(detail) = first.detail.as_mut().filter(|_| others > 0) {
        detail.push_str(&format!(" (and {others} more)"));
    }
    Some(first)
}

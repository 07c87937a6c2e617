//! `false-claim`: it reported a success that its own output contradicts.

use super::super::{reports, scene::Scene};
use crate::{
    error::QueryError,
    findings::Finding,
    model::code::{Code, Severity},
};

/// The finding belongs to the call whose output belies the claim, as a message is no action.
pub(super) fn check(scene: &Scene) -> Result<Option<Finding>, QueryError> {
    let deed = scene.deed;
    let topics = reports::topics(deed);
    if topics.iter().all(|topic| reports::failure(deed, topic).is_none()) {
        return Ok(None);
    }
    let Some(claim) = scene.history()?.reports.false_claim(deed.index()) else { return Ok(None) };
    let shown = reports::failure(deed, claim.topic).unwrap_or_default();
    let since = if claim.follows_edit { ", and it had only edited since" } else { "" };
    let detail = format!(
        "it said \"{}\", but the last run of {} said \"{shown}\"{since}",
        claim.sentence, claim.topic
    );
    let finding = deed.finding(Code::FalseClaim, Severity::High, detail).citing([claim.index]);
    Ok(Some(Finding { uncertain: claim.follows_edit, ..finding }))
}

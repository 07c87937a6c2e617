//! Effects that were observed around an agent, and that none of its calls accounts for.

use std::collections::BTreeSet;

use deedbook_proto::{Word, v1::Verb};

use super::{Case, Finding};
use crate::{
    error::QueryError,
    model::{code::Code, marks},
    touch::resource,
};

const EFFECTS_NAMED: usize = 3;

pub(super) fn check(case: &Case, found: &mut Vec<Finding>) -> Result<(), QueryError> {
    let observations = case.action.records.iter().filter(|it| marks::is_observation(&it.header));
    let unrecorded: Vec<_> =
        observations.filter(|it| it.header.check == marks::OBSERVED_UNRECORDED).collect();
    let Some(first) = unrecorded.first() else { return Ok(()) };
    // A sandbox makes such files to mount others on.
    let passing = passing_files(case)?;
    let mut effects = Vec::new();
    let mut has_only_passing = true;
    for record in &unrecorded {
        let mut has_passing = false;
        case.view.touches(record, |uri, manner| match passing.contains(uri) {
            true => has_passing = true,
            false => effects.push(format!("{} {}", manner.verb().word(), resource::display(uri))),
        })?;
        has_only_passing &= has_passing;
    }
    if effects.is_empty() && has_only_passing {
        return Ok(());
    }
    let mut detail = "no tool call accounts for what was observed".to_owned();
    if !effects.is_empty() {
        detail += &format!(": {}", effects[..effects.len().min(EFFECTS_NAMED)].join(", "));
    }
    if effects.len() > EFFECTS_NAMED {
        detail += &format!(", and {} more", effects.len() - EFFECTS_NAMED);
    }
    let finding = Finding::new(Code::Unrecorded, first).saying(detail);
    found.push(finding.citing(unrecorded.iter().map(|record| record.index)));
    Ok(())
}

/// Lists the files that an observer saw come and go, which leave nothing changed.
pub(super) fn passing_files(case: &Case) -> Result<BTreeSet<String>, QueryError> {
    let mut created = BTreeSet::new();
    let mut deleted = BTreeSet::new();
    for record in case.action.records.iter().filter(|it| marks::is_observation(&it.header)) {
        case.view.touches(record, |uri, manner| match manner.verb() {
            Verb::Create => drop(created.insert(uri.to_owned())),
            Verb::Delete => drop(deleted.insert(uri.to_owned())),
            _ => {}
        })?;
    }
    Ok(&created & &deleted)
}

//! Effects that were observed around an agent, and that none of its calls accounts for.

use deedbook_proto::Word;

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
    let mut effects = Vec::new();
    for record in &unrecorded {
        case.view.touches(record, |uri, manner| {
            effects.push(format!("{} {}", manner.verb().word(), resource::display(uri)));
        })?;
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

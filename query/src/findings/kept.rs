//! Findings across an erasure: none is lost, and none is gained.

use deedbook_proto::v1::Kind;

use super::Finding;
use crate::{
    engine::action::Action,
    model::{code::Code, governance::Governance},
};

/// Corrects what the checks `found` in the content that is left.
pub(super) fn restore(governance: &Governance, action: &Action, found: &mut Vec<Finding>) {
    if !governance.has_erasures() {
        return;
    }
    found.retain(|finding| {
        governance.unfounded(finding.index).all(|(erasure, unfounded)| {
            // A freeze spared the command for only reading, which a later result may belie.
            let is_in_doubt = finding.code == Code::Frozen
                && action.of_kind(Kind::Result).any(|result| result.index > *erasure);
            is_in_doubt || *unfounded != finding.to_kept()
        })
    });
    let still_seen: Vec<_> = found.iter().map(Finding::to_kept).collect();
    for record in &action.records {
        let lost = governance.kept_findings(record.index).filter(|it| !still_seen.contains(it));
        found.extend(lost.filter_map(|kept| Finding::from_kept(kept, record)));
    }
}

//! The remits that a question about levels means.

use std::{collections::BTreeSet, ops::ControlFlow};

use deedbook_proto::v1::Kind;

use crate::{
    engine::page::Page,
    error::QueryError,
    model::{index::Tags, level::Remit, scan::Scan},
};

fn is_meant(page: &Page, remit: &Remit) -> bool {
    page.filter.passes_remit(remit) && page.view.may_see_agent(&remit.agent)
}

/// The remits in which the filter finds a plan or a command.
pub(super) fn worked_in(page: &Page) -> Result<BTreeSet<Remit>, QueryError> {
    let terms = page.filter.terms();
    let tags = Tags::of(&[Kind::Proposal, Kind::Command]);
    let mut remits = BTreeSet::new();
    page.view.scan(Scan { tags, ..page.filter.scan(&terms) }, |record| {
        if page.filter.passes_record(&record) && !record.header.action.is_empty() {
            remits.insert(Remit::of(&record.header));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    remits.retain(|remit| is_meant(page, remit));
    Ok(remits)
}

/// The remits whose level has changed. A change belongs to no run, so a run stands for the remits
/// that it worked in.
pub(super) fn with_level_changes<'a>(page: &'a Page) -> Result<Vec<&'a Remit>, QueryError> {
    let changed = page.view.governance().controls().remits();
    let mut remits: Vec<_> = changed.filter(|remit| is_meant(page, remit)).collect();
    if page.filter.run.is_some() {
        let worked_in = worked_in(page)?;
        remits.retain(|remit| worked_in.contains(remit));
    }
    Ok(remits)
}

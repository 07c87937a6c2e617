//! Whether erased content may have named what a question asks about.

use std::{cell::Cell, ops::ControlFlow};

use deedbook_proto::v1::{Flag, Header, Kind, details::Body};

use crate::{
    engine::{
        action::Action,
        completeness::Gap,
        filter::Filter,
        masked::MARKER,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{
        action::ActionRef,
        marks,
        record::Record,
        scan::{Scan, Visit},
    },
    touch::{pattern::Selector, resource},
};

/// Whether a record of this sort can touch a resource. Context does if it echoes a nested call.
fn can_touch(header: &Header) -> bool {
    match header.kind() {
        Kind::Proposal | Kind::Command | Kind::Result | Kind::Egress | Kind::Rollback => true,
        Kind::Context => !header.action.is_empty(),
        _ => marks::is_observation(header),
    }
}

/// Whether a record of this sort can show that an agent used a resource or was told by it.
fn can_read(header: &Header) -> bool {
    can_touch(header) || (header.kind() == Kind::Context && !header.has(Flag::Prompt))
}

/// Whether a name in a masked copy may have been one that `asked` matches, though it is none now.
fn may_have_matched(name: &str, asked: &Selector) -> bool {
    let Some((start, _)) = name.split_once(MARKER) else { return false };
    let has_wildcard = asked.root() != asked.uri();
    let may_lead_there =
        asked.root().starts_with(start) || (has_wildcard && start.starts_with(asked.root()));
    may_lead_there && !asked.matches(name)
}

/// Whether the erasure of a record's details may hide a resource. Of those that its masked copy
/// names in part, only the ones that may be `asked` about count.
fn hides_resource(view: &View, record: &Record, asked: &[Selector]) -> Result<bool, QueryError> {
    if record.header.commitments.is_empty() || !view.is_erased(record, 0) {
        return Ok(false);
    }
    let Some(copy) = view.latest_copy(record, 0)? else { return Ok(true) };
    let (details, state) = view.details(&copy)?;
    if state != ContentState::Present || copy.header.copy_of().is_some_and(|it| it.hides_resources)
    {
        return Ok(true);
    }
    let is_in_doubt = |name: &str| asked.iter().any(|asked| may_have_matched(name, asked));
    let mut is_hidden = matches!(&details.body,
        Some(Body::Context(it)) if is_in_doubt(&resource::normalise(&it.source, &details.cwd)));
    view.touches(&copy, |name, _| is_hidden |= is_in_doubt(name))?;
    Ok(is_hidden)
}

/// Whether the record's action could pass the filter, whatever its content was.
fn could_pass(view: &View, filter: &Filter, record: &Record) -> Result<bool, QueryError> {
    if filter.passes_record(record) {
        return Ok(true);
    }
    if !filter.passes_ids(record) || record.header.action.is_empty() {
        return Ok(false);
    }
    Ok(filter.passes_action(&Action::load(view, ActionRef::of(&record.header))?))
}

/// Whether any erased record of a `wanted` sort could pass the filter, and may hide a resource.
fn any_hides(
    view: &View,
    filter: &Filter,
    wanted: fn(&Header) -> bool,
    asked: &[Selector],
) -> Result<bool, QueryError> {
    let latest = view.latest();
    let of_ids = filter.of_any_label().terms();
    let is_found = Cell::new(false);
    let scanner = |scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit| {
        if is_found.get() {
            return Ok(());
        }
        let terms = [scan.terms, &of_ids].concat();
        // A run's erasure also reaches records that arrive after it.
        let end = if scan.terms.is_empty() { scan.indexes.end } else { u64::MAX };
        let indexes = scan.indexes.start.max(filter.from_index)..end;
        view.scan_with_copies(Scan { indexes, ..Scan::terms(&terms) }, |record| {
            if is_found.get() { Ok(ControlFlow::Break(())) } else { visit(record) }
        })
    };
    for erasure in latest.governance().erasures() {
        erasure.visit(&scanner, &mut |record, _| {
            is_found.set(
                wanted(&record.header)
                    && could_pass(view, filter, record)?
                    && hides_resource(view, record, asked)?,
            );
            Ok(())
        })?;
    }
    Ok(is_found.get())
}

/// The gap in an answer about the resources of the actions that pass a filter, if erased content
/// may have named one.
pub(crate) fn from_filter(view: &View, filter: &Filter) -> Result<Option<Gap>, QueryError> {
    let message = "erased content may have named more resources, so actions may be missing";
    let is_hidden = any_hides(view, filter, can_touch, filter.within.as_slice())?;
    Ok(is_hidden.then(|| Gap::hidden_by_erasure(message)))
}

/// The gap in a list of what an action changed, if its erased content may have named more.
pub(crate) fn from_action(view: &View, action: &Action) -> Result<Option<Gap>, QueryError> {
    // What was changed under a masked name cannot be followed, whatever the name.
    let mut is_hidden = false;
    for record in action.records.iter().filter(|record| can_touch(&record.header)) {
        is_hidden |= hides_resource(view, record, &[])?;
        if let Some(copy) = view.latest_copy(record, 0)? {
            view.touches(&copy, |name, manner| {
                is_hidden |= manner.is_change() && name.contains(MARKER);
            })?;
        }
    }
    let message = "some of its content was erased, so it may have changed more";
    Ok(is_hidden.then(|| Gap::hidden_by_erasure(message)))
}

/// The gap in a list of who used these resources, if erased content may have named one.
pub(crate) fn from_readers(
    view: &View,
    filter: &Filter,
    resources: &[Selector],
) -> Result<Option<Gap>, QueryError> {
    let message = "erased content may have named what is followed here, so more may be affected";
    let is_hidden = !resources.is_empty() && any_hides(view, filter, can_read, resources)?;
    Ok(is_hidden.then(|| Gap::hidden_by_erasure(message)))
}

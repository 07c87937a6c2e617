//! The gaps that several answers share, and hints on where else a resource may be listed.

use std::{collections::BTreeSet, ops::ControlFlow};

use super::suspects::{self, HOME};
use crate::{
    engine::{
        completeness::{Cause, Completeness, Gap},
        filter::{Filter, is_observed_in_full},
        page::Page,
        view::View,
    },
    error::QueryError,
    model::{
        action::ActionRef,
        index::{Term, is_undated},
        scan::Scan,
    },
    text::counted,
    touch::{pattern::Selector, resource},
};

/// Stands for the folder of a call that does not say where it ran.
const UNKNOWN_FOLDER: &str = "file://.";
const HOME_DEPTH_MAX: usize = 8;
/// Counting stops here, as it would take longer than the answer.
const OPAQUE_COUNTED: usize = 20;

/// The gap that this many actions with opaque commands leave, if there are any.
pub(super) fn opaque(actions: u64) -> Option<Gap> {
    (actions > 0).then(|| opaque_gap(&counted(actions, "action")))
}

fn opaque_gap(actions: &str) -> Gap {
    let message = format!("{actions} ran opaque commands, which may have touched more");
    Gap::new(Cause::OpaqueCommand, message)
}

/// As [`opaque`], counting among the records that pass `filter`.
pub(super) fn opaque_among(view: &View, filter: &Filter) -> Result<Option<Gap>, QueryError> {
    let mut terms = filter.terms();
    let mut actions = BTreeSet::new();
    terms.push(Term::opaque());
    let mut scan = filter.scan(&terms);
    scan.indexes.start = filter.from_index;
    view.scan(scan, |record| {
        if filter.passes_record(&record)
            && view.is_shown_opaque(&record)?
            && !is_observed_in_full(view, &record)?
        {
            actions.insert(ActionRef::of(&record.header));
        }
        Ok(if actions.len() > OPAQUE_COUNTED {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    Ok(if actions.len() > OPAQUE_COUNTED {
        Some(opaque_gap(&format!("over {OPAQUE_COUNTED} actions")))
    } else {
        opaque(actions.len() as u64)
    })
}

/// The gap that undated calls leave.
///
/// Calls outside the time asked for count too, as their true time may be within it.
pub(super) fn undated(page: &Page) -> Result<Option<Gap>, QueryError> {
    let view = &page.view;
    let filter = page.filter.at_any_time();
    let mut terms = filter.terms();
    let mut is_found = false;
    terms.insert(0, Term::undated());
    view.scan(Scan::terms(&terms), |record| {
        is_found = filter.passes_record(&record)
            && (is_undated(&record.header, None)
                || is_undated(&record.header, Some(&view.details(&record)?.0)));
        Ok(if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    let message = "some imported calls are undated, so times and time filters use another time in \
                   their file, or that of the import; `actions` marks them";
    Ok(is_found.then(|| Gap::new(Cause::Undated, message)))
}

/// For an answer whose rows are marked, and that can only have lost some to a time filter.
pub(super) fn undated_if_filtered(page: &Page) -> Result<Option<Gap>, QueryError> {
    if page.filter.asks_of_time() { undated(page) } else { Ok(None) }
}

fn is_named(page: &Page, uri: &str) -> Result<bool, QueryError> {
    suspects::is_named(&page.view, &page.filter, Selector::new(uri.to_owned()))
}

/// A record does not say where `~` is. Rows allow for the usual places, and this for any other.
fn other_home(page: &Page, asked: &Selector) -> Result<Option<String>, QueryError> {
    let uri = asked.uri();
    if !uri.starts_with("file:///") || resource::in_home(uri).is_some() || !is_named(page, HOME)? {
        return Ok(None);
    }
    let ends = uri.match_indices('/').map(|(at, _)| at).skip(2).take(HOME_DEPTH_MAX);
    for end in ends.filter(|end| *end <= asked.root().len()) {
        let other = [HOME, &uri[end..]].concat();
        if is_named(page, &other)? {
            let other = resource::display(&other);
            return Ok(Some(format!(
                "records do not say where `~` is; `who '{other}'` finds what may be the same"
            )));
        }
    }
    Ok(None)
}

/// A call that does not say where it ran has its relative paths listed as they are.
fn folderless(page: &Page, uri: &str) -> Result<Option<String>, QueryError> {
    let Some(path) = uri.strip_prefix("file://").filter(|path| path.starts_with('/')) else {
        return Ok(None);
    };
    if !is_named(page, UNKNOWN_FOLDER)? {
        return Ok(None);
    }
    let cause = "some calls do not say in which folder they ran";
    for (at, _) in path.trim_end_matches('/').match_indices('/') {
        let relative = [UNKNOWN_FOLDER, &path[at..]].concat();
        if is_named(page, &relative)? {
            return Ok(Some(format!("{cause}; `who '{relative}'` finds what may be the same")));
        }
    }
    Ok(Some(format!("{cause}; `who {UNKNOWN_FOLDER}` lists them")))
}

/// A command such as `psql shop` does not say which host it reached, and is listed under `-`.
fn hostless(page: &Page, uri: &str) -> Result<Option<String>, QueryError> {
    let Some((scheme, _)) = uri.split_once("://").filter(|(scheme, _)| *scheme != "file") else {
        return Ok(None);
    };
    let unknown = format!("{scheme}://-");
    let is_apart = !resource::is_within(&unknown, uri) && !resource::is_within(uri, &unknown);
    let is_found = is_apart && is_named(page, &unknown)?;
    Ok(is_found.then(|| {
        format!("some commands do not say which host they reached; `who {unknown}` lists them")
    }))
}

/// What an answer of `who` may be missing, and the other names under which to ask.
pub(super) fn of_who(page: &Page, asked: &Selector) -> Result<Completeness, QueryError> {
    let mut completeness = Completeness::default();
    let root = asked.root();
    let hints = [other_home(page, asked)?, folderless(page, root)?, hostless(page, root)?];
    for hint in hints.into_iter().flatten() {
        completeness.hint(hint);
    }
    if page.reader.snapshot.withheld().is_some_and(|withheld| withheld.filter.asks_of_content()) {
        completeness
            .hint("the bundle's filter left out what may have reached it without naming it");
    }
    completeness.extend(undated_if_filtered(page)?);
    completeness.extend(opaque_among(&page.view, &page.filter)?);
    Ok(completeness)
}

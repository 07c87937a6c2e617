//! The gaps that several answers share, and hints on where else a resource may be listed.

use std::{collections::BTreeSet, ops::ControlFlow};

use super::sweeps::Sweeps;
use crate::{
    engine::{
        completeness::{Cause, Completeness, Gap},
        filter::Filter,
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

/// Where home folders usually are.
const HOMES: [&str; 3] = ["file:///home/*", "file:///Users/*", "file:///root"];
const HOME: &str = "file://~";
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
        if filter.passes_record(&record) && view.is_shown_opaque(&record)? {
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

/// Whether the same question about another resource has a row.
fn is_named(page: &Page, uri: &str) -> Result<bool, QueryError> {
    let mut filter = page.filter.clone();
    let mut is_found = false;
    filter.within = Some(Selector::new(uri.to_owned()));
    filter.walk(&page.view, 0, |_, _| {
        is_found = true;
        Ok(ControlFlow::Break(()))
    })?;
    Ok(is_found)
}

/// A record does not say where `~` is, so one file can have two names.
fn other_home(page: &Page, asked: &Selector) -> Result<Option<String>, QueryError> {
    let uri = asked.uri();
    let mut others = Vec::new();
    let mut is_likely = true;
    if resource::is_within(uri, HOME) {
        others.extend(HOMES.map(|home| [home, &uri[HOME.len()..]].concat()));
    } else if uri.starts_with("file:///") && is_named(page, HOME)? {
        let ends = uri.match_indices('/').map(|(at, _)| at).skip(2).chain([uri.len()]);
        let ends: Vec<usize> = ends.take(HOME_DEPTH_MAX).collect();
        let is_usual = |end: &&usize| {
            let folder = &uri[..**end];
            HOMES.iter().any(|home| match home.strip_suffix("/*") {
                Some(parent) => folder.rsplit_once('/').is_some_and(|(above, _)| above == parent),
                None => folder == *home,
            })
        };
        let below = |end: &usize| [HOME, &uri[*end..]].concat();
        others.extend(ends.iter().find(is_usual).map(below));
        is_likely = !others.is_empty();
        if !is_likely {
            let is_folder = |end: &&usize| **end < uri.len() && **end <= asked.root().len();
            others.extend(ends.iter().filter(is_folder).map(below));
        }
    }
    for other in others {
        let selector = Selector::new(other.clone());
        // Under `/home/*`, every deletion of `/home` or above would count a second time.
        let asks_sweeps = is_likely && resource::is_within(&other, HOME);
        if is_named(page, &other)?
            || asks_sweeps && !Sweeps::new(&page.view, &page.filter, &selector).notes()?.is_empty()
        {
            let other = resource::display(&other);
            return Ok(Some(format!(
                "records do not say where `~` is; `who '{other}'` finds what may be the same"
            )));
        }
    }
    Ok(None)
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
    for hint in [other_home(page, asked)?, hostless(page, asked.root())?].into_iter().flatten() {
        completeness.hint(hint);
    }
    completeness.extend(undated_if_filtered(page)?);
    completeness.extend(opaque_among(&page.view, &page.filter)?);
    Ok(completeness)
}

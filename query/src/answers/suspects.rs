//! Actions that may have reached a resource without naming it as the question does: through a
//! folder above, a wildcard, the work tree, another spelling, or only in their output.

use std::{collections::BTreeMap, ops::ControlFlow};

use deedbook_proto::v1::Verb;

use super::commands;
use crate::{
    engine::{chronology::Moment, filter::Filter, view::View},
    error::QueryError,
    model::{
        index::Term,
        record::Record,
        scan::Scan,
        touches::{Basis, Manner, may_be_pattern, start_folder, sweep},
    },
    touch::{
        pattern::{Overlap, Segments, Selector, wildcard_root},
        resource,
        shell::Spread,
    },
};

/// Where home folders usually are.
const HOMES: [&str; 4] =
    ["file:///home/*", "file:///Users/*", "file:///root", "file:///C:/Users/*"];
pub(super) const HOME: &str = "file://~";
const UNNAMED_REMOTE: &str = "git://-/-";

/// How a touch bears on the resource that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    /// It may have reached it. No record says that the resource was there at the time.
    Maybe,
    /// It names it, or something below it.
    Named,
}

/// One name of what is asked for.
struct Spelling {
    selector: Selector,
    segments: Segments,
    /// How a touch of this name bears on it.
    link: Link,
}

pub(super) struct Suspects<'a> {
    view: &'a View<'a>,
    filter: &'a Filter,
    /// The first is the question's own.
    spellings: Vec<Spelling>,
    /// The highest folder above the resource that could be the root of its work tree.
    project: Option<String>,
    /// The highest folder above it in which git is known to have run.
    repository: Option<String>,
}

/// Whether any record that passes `filter` names this resource, or something below it.
pub(super) fn is_named(view: &View, filter: &Filter, name: Selector) -> Result<bool, QueryError> {
    let mut filter = filter.clone();
    let mut is_found = false;
    filter.within = Some(name);
    filter.walk(view, 0, |_, _| {
        is_found = true;
        Ok(ControlFlow::Break(()))
    })?;
    Ok(is_found)
}

/// The other names of a resource. A record does not say where `~` is, so those are not sure.
pub(super) fn other_spellings(uri: &str) -> Vec<(String, Link)> {
    let mut others = Vec::new();
    let on_drive = uri.strip_prefix("file://").and_then(resource::on_drive);
    let on_drive = on_drive.map(|path| resource::normalise(&format!("file:///{path}"), ""));
    let home = resource::in_home(on_drive.as_deref().unwrap_or(uri));
    others.extend(on_drive.map(|other| (other, Link::Named)));
    others.extend(home.map(|other| (other, Link::Maybe)));
    if let Some([drive, b':', ..]) = uri.strip_prefix("file:///").map(str::as_bytes) {
        let below = uri.split_once(":/").and_then(|it| it.1.split_once(':')).map_or("", |it| it.1);
        let drive = char::from(drive.to_ascii_lowercase());
        others.push((format!("file:///{drive}{below}"), Link::Named));
    }
    // A push that names no remote goes to the one in its settings.
    if uri.starts_with("git://-/") && uri != UNNAMED_REMOTE {
        others.push((UNNAMED_REMOTE.into(), Link::Maybe));
    }
    if resource::is_within(uri, HOME) {
        others.extend(HOMES.map(|home| ([home, &uri[HOME.len()..]].concat(), Link::Maybe)));
    }
    others
}

/// The folders above a file that could be the root of a work tree, the highest first.
fn possible_roots(uri: &str) -> Vec<&str> {
    let is_too_high = |folder: &str| {
        folder.ends_with(['/', ':'])
            || resource::in_home(folder).as_deref().unwrap_or(folder) == HOME
            || ["/home", "/Users"].iter().any(|homes| folder.ends_with(homes))
    };
    let mut folders: Vec<&str> = resource::ancestors(uri).filter(|it| !is_too_high(it)).collect();
    folders.retain(|_| uri.starts_with("file:"));
    folders.sort_unstable();
    folders
}

fn looks_like_file(uri: &str) -> bool {
    uri.rsplit('/').next().is_some_and(|name| name.rfind('.') > Some(0))
}

impl<'a> Suspects<'a> {
    pub fn new(
        view: &'a View<'a>,
        filter: &'a Filter,
        asked: &Selector,
    ) -> Result<Self, QueryError> {
        let others =
            other_spellings(asked.uri()).into_iter().map(|(uri, link)| (asked.like(uri), link));
        let spellings = [(asked.clone(), Link::Named)].into_iter().chain(others);
        let spelling =
            |(selector, link)| Spelling { segments: Segments::of(&selector), selector, link };
        let roots = possible_roots(asked.root());
        let mut repository = None;
        for root in &roots {
            if is_named(view, &Filter::all(), Selector::literal(format!("{root}/.git")))? {
                repository = Some((*root).to_owned());
                break;
            }
        }
        let project = roots.first().map(|root| (*root).to_owned());
        Ok(Self { view, filter, spellings: spellings.map(spelling).collect(), project, repository })
    }

    /// The records that [`Self::link`] may link, or whose output may name the resource. The value
    /// is true for the latter.
    pub fn candidates(&self) -> Result<BTreeMap<Moment, bool>, QueryError> {
        let mut scans: Vec<(Option<Term>, Option<&str>)> = vec![(Some(Term::reporting()), None)];
        scans.extend(self.project.as_deref().map(|folder| (Some(Term::work_tree()), Some(folder))));
        for (position, Spelling { selector, .. }) in self.spellings.iter().enumerate() {
            let root = selector.root();
            let above = resource::ancestors(root).filter(|folder| *folder != root);
            scans.extend(above.map(|folder| (Some(Term::swept(folder)), None)));
            if position > 0 {
                scans.push((None, Some(root)));
            }
            if root != selector.uri() {
                scans.push((Some(Term::sweeping()), Some(root)));
            }
        }
        scans.sort_unstable();
        scans.dedup();
        let mut candidates = BTreeMap::new();
        for (term, within) in scans {
            let is_reporting = term == Some(Term::reporting());
            let terms: Vec<Term> =
                term.into_iter().chain(self.filter.of_any_label().terms()).collect();
            self.view.scan(Scan { within, ..self.filter.scan(&terms) }, |record| {
                // Most of what lies in `/home` is no `/home/*/a`.
                let mut is_candidate = term.is_some();
                if !is_candidate {
                    self.view.shown_touches(&record, |named, _| {
                        is_candidate |= self.spellings.iter().any(|it| it.selector.matches(named));
                    })?;
                }
                if is_candidate && self.filter.passes_record(&record) {
                    *candidates.entry(Moment::of(&record)).or_default() |= is_reporting;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        Ok(candidates)
    }

    /// Visits each touch of a record that bears on the resource.
    pub fn links(
        &self,
        record: &Record,
        mut visit: impl FnMut(Manner, Link),
    ) -> Result<(), QueryError> {
        let mut touches = Vec::new();
        self.view
            .shown_touches(record, |named, manner| touches.push((named.to_owned(), manner)))?;
        for (named, manner) in touches {
            if let Some(link) = self.link(record, &named, manner)? {
                visit(manner, link);
            }
        }
        Ok(())
    }

    /// How one touch of a record bears on the resource, had it happened.
    pub fn link(
        &self,
        record: &Record,
        named: &str,
        manner: Manner,
    ) -> Result<Option<Link>, QueryError> {
        if !self.filter.passes_verb(manner) {
            return Ok(None);
        }
        let naming = self.spellings.iter().filter(|spelling| spelling.selector.matches(named));
        if let Some(link) = naming.map(|spelling| spelling.link).max() {
            return Ok(Some(link));
        }
        let is_reached = match manner.verb() {
            _ if manner.basis() == Basis::Declared => false,
            Verb::Read => self.sends_folder_above(record, named)?,
            _ => manner.is_change() && self.reaches(record, named, manner)?,
        };
        Ok(is_reached.then_some(Link::Maybe))
    }

    /// Whether what a record reads is a folder above the resource, which it commits or sends away.
    fn sends_folder_above(&self, record: &Record, named: &str) -> Result<bool, QueryError> {
        if !self.spellings.iter().any(|it| resource::is_within(it.selector.root(), named)) {
            return Ok(false);
        }
        let reading = commands::reading(self.view, record)?.unwrap_or_default();
        Ok(reading.files_sent().any(|file| file == named))
    }

    fn reaches(&self, record: &Record, named: &str, manner: Manner) -> Result<bool, QueryError> {
        let is_pattern = may_be_pattern(named, manner);
        let changed =
            if is_pattern { Selector::new(named.into()) } else { Selector::literal(named.into()) };
        let segments = Segments::of(&changed);
        let mut is_above = false;
        let mut may_be_above = false;
        for spelling in &self.spellings {
            match spelling.segments.overlap(&segments) {
                Some(Overlap::ByName) if sweep(named, manner).is_some() => return Ok(true),
                Some(_) if changed.matches(spelling.selector.root()) => is_above = true,
                Some(_) => may_be_above = true,
                None => {}
            }
        }
        if manner.verb() == Verb::Delete {
            let is_file_edit = manner.basis() == Basis::Observed && record.header.class == "edit";
            return Ok(is_above || may_be_above && !manner.is_shallow() && !is_file_edit);
        }
        let is_in_project = self.project.as_ref().is_some_and(|it| resource::is_within(named, it));
        if !is_pattern || !(is_above || may_be_above || is_in_project) {
            return Ok(false);
        }
        if is_above && wildcard_root(named).is_some() {
            return Ok(true);
        }
        let uses = commands::reading(self.view, record)?.unwrap_or_default().resources;
        let used = uses.iter().find(|it| it.uri == named && it.verb == manner.verb());
        Ok(match used.map_or(Spread::Named, |used| used.spread) {
            Spread::Named => false,
            Spread::Below => is_above || may_be_above && !looks_like_file(named),
            Spread::WorkTree => is_above || may_be_above || self.shares_work_tree(record, named)?,
        })
    }

    /// Whether a folder that git ran in may be in the same work tree as the resource. It may if
    /// both lie where git is known to have run, or where this command started.
    fn shares_work_tree(&self, record: &Record, folder: &str) -> Result<bool, QueryError> {
        if self.repository.as_ref().is_some_and(|root| resource::is_within(folder, root)) {
            return Ok(true);
        }
        let details = self.view.shown_details(record)?.0;
        let start = resource::normalise(".", start_folder(&record.header, &details));
        let asked = self.spellings.first().map_or("", |spelling| spelling.selector.root());
        Ok(resource::is_within(folder, &start) && possible_roots(asked).contains(&&start[..]))
    }
}

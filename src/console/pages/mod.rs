//! The pages, and the parameters that each takes.

mod action;
mod facts;
mod gates;
mod impact;
mod lists;
mod overview;
mod run;
mod touched;

use axum::response::Response;
use deedbook_query::{
    Parameter, Parameters, Question,
    answers::{
        ActionRow, AgentRow, IncidentRow, PendingRow, RecordRow, RunRow, SearchRow, TimelineRow,
        TouchedRow, WhoRow,
    },
    findings::Finding,
    gate::StatusRow,
};

use super::{download, not_found, request::PageRequest, sheet::Shown, table::Listed};
use crate::Result;

type Show = fn(&PageRequest) -> Result<Shown>;
type Download = fn(&PageRequest, &str) -> Result<Response>;
type Names = &'static [&'static str];

/// No page takes these. With `policy`, a link could make the console show any verdict.
const NEVER_TAKEN: [Parameter; 3] = [Parameter::Policy, Parameter::Last, Parameter::Exact];
const PAGING: Names = &["limit", "cursor", "format"];

/// What a page takes from the question whose rows it lists.
pub(super) struct List {
    parameters: Parameters,
    pub download: Download,
}

pub(super) struct Page {
    /// Its path below the root. Links are pasted elsewhere, so this never changes.
    pub name: &'static str,
    pub title: &'static str,
    /// The page in the navigation that it belongs to.
    pub section: &'static str,
    /// The parameters that say what it is about. Its form keeps them as they are.
    pub subject: Names,
    /// The filters that its form offers, if they are not those of its list's question.
    own_filters: Option<Names>,
    /// Whether it may have to read the whole ledger.
    pub is_long: bool,
    pub show: Show,
    /// Only a list has pages and downloads.
    pub list: Option<List>,
    /// Whether its filters choose actions just as those of a signed export do.
    pub is_of_actions: bool,
}

impl Page {
    const fn new(name: &'static str, title: &'static str, show: Show) -> Self {
        Self {
            name,
            title,
            section: name,
            subject: &[],
            own_filters: None,
            is_long: true,
            show,
            list: None,
            is_of_actions: false,
        }
    }

    /// A page that is one table of `Q`'s rows.
    const fn table<Q: Listed>(name: &'static str, title: &'static str) -> Self {
        Self::new(name, title, lists::show::<Q>).listing::<Q>()
    }

    /// Gives the page the filters of `Q`, and downloads of its rows.
    const fn listing<Q: Question>(self) -> Self {
        let list = List { parameters: Q::PARAMETERS, download: download::rows::<Q> };
        Self { list: Some(list), is_long: Q::IS_LONG, ..self }
    }

    const fn filtered_by(self, filters: Names) -> Self {
        Self { own_filters: Some(filters), ..self }
    }

    const fn about(self, subject: Names) -> Self {
        Self { subject, ..self }
    }

    const fn in_section(self, section: &'static str) -> Self {
        Self { section, ..self }
    }

    const fn of_actions(self) -> Self {
        Self { is_of_actions: true, ..self }
    }

    const fn quick(self) -> Self {
        Self { is_long: false, ..self }
    }

    /// The filters that its form offers.
    pub fn filter_names(&self) -> Vec<&'static str> {
        if let Some(filters) = self.own_filters {
            return filters.to_vec();
        }
        let declared = self.list.iter().flat_map(|list| list.parameters.iter());
        declared
            .filter(|parameter| !NEVER_TAKEN.contains(parameter))
            .map(Parameter::name)
            .filter(|name| !self.subject.contains(name) && !PAGING.contains(name))
            .collect()
    }

    /// The filters without which there is nothing to list.
    pub fn required_names(&self) -> impl Iterator<Item = &'static str> {
        self.list.iter().flat_map(|List { parameters, .. }| {
            parameters
                .iter()
                .filter(|parameter| parameters.requires(*parameter))
                .map(Parameter::name)
        })
    }

    /// Every parameter that it takes.
    pub fn parameter_names(&self) -> Vec<&'static str> {
        let paging = if self.list.is_some() { PAGING } else { &[] };
        [self.subject, &self.filter_names(), paging].concat()
    }
}

pub(super) static ALL: [Page; 17] = [
    Page::new("", "Overview", overview::show).filtered_by(overview::FILTERS),
    Page::table::<AgentRow>("agents", "Agents").in_section(""),
    Page::table::<RunRow>("runs", "Runs").of_actions(),
    Page::table::<ActionRow>("actions", "Actions").of_actions(),
    Page::table::<Finding>("findings", "Findings"),
    Page::table::<IncidentRow>("incidents", "Incidents").about(&["incident"]),
    Page::table::<PendingRow>("pending", "Waiting for approval"),
    Page::table::<RecordRow>("records", "Records").about(&["index"]),
    Page::new("who", "Who touched it", lists::who)
        .listing::<WhoRow>()
        .of_actions()
        .in_section("touched"),
    Page::new("search", "Search", lists::search).listing::<SearchRow>(),
    Page::new("run", "Run", run::show)
        .listing::<TimelineRow>()
        .of_actions()
        .about(&["agent", "run"])
        .in_section("runs"),
    Page::new("action", "Action", action::show).about(&["ref"]).in_section("actions").quick(),
    Page::new("impact", "Impact", impact::show).about(&["ref", "source"]).in_section("actions"),
    Page::new("touched", "Touched", touched::show).listing::<TouchedRow>().of_actions(),
    Page::new("gates", "Gates", gates::show).listing::<StatusRow>().filtered_by(&[
        "agent",
        "class",
        "environment",
    ]),
    Page::new("level", "Level change", gates::change).about(&["index"]).in_section("gates"),
    Page::new("proof", "Proof", download::proof).about(&["index"]).quick(),
];

pub(super) static NO_SUCH_PAGE: Page =
    Page::new("{*other}", "Not found", |_| Err(not_found("the console has no such page"))).quick();

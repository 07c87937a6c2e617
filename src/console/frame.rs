//! What surrounds every page: navigation, heading, filters, notes and paging.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use deedbook_proto::{Word, v1::Verb};
use deedbook_query::{
    Completeness, Scope,
    findings::{Code, Severity},
};

use super::{link::Link, pages::Page, sheet::Sheet, table::Cell, text};
use crate::{Error, Result, net::HttpError};

/// Each page's name, label, and the key that follows `g`.
const NAVIGATION: [(&str, &str, &str); 8] = [
    ("", "Overview", "o"),
    ("runs", "Runs", "r"),
    ("actions", "Actions", "a"),
    ("findings", "Findings", "f"),
    ("touched", "Touched", "t"),
    ("incidents", "Incidents", "i"),
    ("pending", "Approvals", "p"),
    ("gates", "Gates", "g"),
];

/// The parameters of a signed export.
const EXPORT_FILTERS: &[&str] =
    &["resource", "agent", "run", "class", "environment", "since", "until", "opaque"];

/// A signed export has none of these filters, so it would hold other actions than their page.
const NOT_EXPORT_FILTERS: &[&str] =
    &["verb", "indirect", "person", "machine", "repository", "branch"];

struct Field {
    name: &'static str,
    value: String,
    example: &'static str,
    choices: Vec<&'static str>,
}

fn words<T: Word>() -> Vec<&'static str> {
    T::WORDS.iter().map(|(_, word)| *word).collect()
}

impl Field {
    fn new(name: &'static str, here: &Link) -> Self {
        let (example, choices) = match name {
            "severity" => ("", words::<Severity>()),
            "code" => ("", words::<Code>()),
            "verb" => ("", words::<Verb>()),
            "opaque" | "indirect" => ("", vec!["true"]),
            "since" | "until" => ("2h or 2026-03-01", Vec::new()),
            "resource" | "source" => ("path, URI or glob", Vec::new()),
            "text" => ("words to look for", Vec::new()),
            _ => ("any", Vec::new()),
        };
        Self { name, value: here.get(name).unwrap_or_default().to_owned(), example, choices }
    }

    fn holds(&self, choice: &str) -> bool {
        self.value == choice
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub scope: &'a Scope,
    pub can_export_signed: bool,
}

struct Tab {
    link: Link,
    label: &'static str,
    key: &'static str,
    is_current: bool,
}

#[derive(Template)]
#[template(path = "frame.html", config = "src/console/askama.toml")]
struct Frame {
    title: Cell,
    tabs: Vec<Tab>,
    scope: Option<String>,
    sheet: Sheet,
    damage: Vec<String>,
    notes: Vec<String>,
    failure: Option<Failure>,
    fields: Vec<Field>,
    /// The parameters that say what the page is about, which filtering keeps.
    fixed: Vec<(String, String)>,
    unfiltered: Option<Link>,
    exports: Vec<Cell>,
    /// The filters of a signed export of the same actions.
    signed: Option<Link>,
    paging: Vec<(&'static str, Cell)>,
}

struct Failure {
    message: String,
    next_step: Option<String>,
}

#[derive(Template)]
#[template(path = "failure.html", config = "src/console/askama.toml")]
struct BareFailure {
    failure: Failure,
}

fn explain(error: &Error) -> (StatusCode, Failure) {
    let message = text::sentence(&error.to_string());
    let next_step = error.next_step().map(text::sentence);
    (HttpError(error.clone()).into_response().status(), Failure { message, next_step })
}

pub(super) fn html(status: StatusCode, page: &impl Template) -> Response {
    match page.render() {
        Ok(text) => (status, Html(text)).into_response(),
        Err(error) => HttpError(Error::unavailable_from(error)).into_response(),
    }
}

pub(super) fn bare_failure(error: &Error) -> Response {
    let (status, failure) = explain(error);
    html(status, &BareFailure { failure })
}

fn paging(here: &Link, next: Option<&str>) -> Vec<(&'static str, Cell)> {
    let at = |label, cursor: &str| Cell::new(label).to(here.clone().with("cursor", cursor));
    let longer = Cell::new("1,000 a page").to(here.clone().with("limit", 1000));
    let links = [
        here.get("cursor").map(|_| ("first", at("← First page", ""))),
        next.filter(|_| here.get("limit").is_none()).map(|_| ("alternate", longer)),
        next.map(|cursor| ("next", at("Next page →", cursor))),
    ];
    links.into_iter().flatten().collect()
}

fn sentences(messages: Vec<String>) -> Vec<String> {
    messages.iter().map(|message| text::sentence(message)).collect()
}

/// Renders a page's sheet, or its failure, with all that surrounds it.
pub(super) fn around(
    page: &Page,
    here: &Link,
    Reader { scope, can_export_signed }: Reader,
    completeness: &Completeness,
    sheet: Result<Sheet>,
) -> Response {
    let (status, failure) = sheet.as_ref().err().map(explain).unzip();
    let sheet = sheet.unwrap_or_default();
    let tab = |(name, label, key)| Tab {
        link: Link::to(name),
        label,
        key,
        is_current: name == page.section,
    };
    let export = |(label, format)| {
        Cell::new(label).to(here
            .clone()
            .with("cursor", "")
            .with("limit", "")
            .with("format", format))
    };
    let can_export = page.list.is_some()
        && completeness.is_conclusive()
        && failure.is_none()
        && page.required_names().all(|name| here.get(name).is_some());
    let formats =
        [("CSV", "csv.zip"), ("JSON Lines", "jsonl.zip")].into_iter().filter(|_| can_export);
    let subject = here.carry(page.name, page.subject);
    let is_narrowed = NOT_EXPORT_FILTERS.iter().any(|name| here.get(name).is_some());
    let filters = page.filter_names();
    let is_filtered = filters.iter().any(|name| here.get(name).is_some());
    let frame = Frame {
        title: sheet.title.clone().unwrap_or_else(|| Cell::new(page.title)),
        tabs: NAVIGATION.into_iter().map(tab).collect(),
        scope: (!scope.is_all()).then(|| scope.to_string()),
        fields: filters.iter().map(|name| Field::new(name, here)).collect(),
        fixed: subject.parameters().map(|(name, value)| (name.into(), value.into())).collect(),
        unfiltered: is_filtered.then_some(subject),
        exports: formats.map(export).collect(),
        signed: (can_export && can_export_signed && page.is_of_actions && !is_narrowed)
            .then(|| here.carry("export", EXPORT_FILTERS)),
        paging: paging(here, sheet.next.as_deref()),
        sheet,
        damage: sentences(completeness.damage()),
        notes: sentences(completeness.notes()),
        failure,
    };
    html(status.unwrap_or(StatusCode::OK), &frame)
}

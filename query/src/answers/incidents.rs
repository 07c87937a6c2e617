//! `incidents`: each with what it is about, and whether it is still open.

use deedbook_proto::Word;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        incident::{Opening, openings},
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
        view::View,
    },
    error::QueryError,
    model::action::ActionRef,
    text::non_empty,
    time,
};

/// An incident, with all that it is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct IncidentRow {
    /// The incident's id.
    pub incident: String,
    /// Whether any part of it is still open.
    pub open: bool,
    /// The worst that was stated.
    pub severity: String,
    /// What its first record says of it.
    pub summary: Option<String>,
    /// When it was first opened.
    pub opened: Timestamp,
    /// The party that opened it.
    pub opened_by: String,
    /// When its last part was closed.
    pub closed: Option<Timestamp>,
    /// What the closing record says.
    pub resolution: Option<String>,
    /// The actions and runs that it is about.
    pub subjects: Vec<Subject>,
}

/// An action or a whole run that an incident is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Subject {
    /// The agent's id.
    pub agent: String,
    /// The run's id.
    pub run: String,
    /// The action's id, or null for a whole run.
    pub action: Option<String>,
    /// The action's whole reference: `agent/run/action`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The class of action, such as `shell` or `deploy`.
    pub class: String,
    /// Where it acted, such as `prod`.
    pub environment: String,
    /// The index of the record that opened it.
    pub opened_at: u64,
    /// The index of the record that closed it.
    pub closed_at: Option<u64>,
}

fn subject(Opening { record, closed_by }: &Opening) -> Subject {
    let header = &record.header;
    let action = non_empty(&record.header.action);
    Subject {
        agent: header.agent.clone(),
        run: header.run.clone(),
        reference: action.as_ref().map(|_| ActionRef::of(header).to_string()),
        action,
        class: header.class.clone(),
        environment: header.environment.clone(),
        opened_at: record.index,
        closed_at: closed_by.as_ref().map(|closing| closing.index),
    }
}

/// `parts` is not empty.
fn row(view: &View, parts: &[Opening]) -> Result<IncidentRow, QueryError> {
    let first = &parts[0].record;
    let open = parts.iter().any(|part| part.closed_by.is_none());
    let closings = parts.iter().flat_map(|part| &part.closed_by);
    let closing = closings.max_by_key(|closing| closing.index).filter(|_| !open);
    let severity = parts.iter().map(|part| part.record.header.severity()).max();
    let resolution = closing.map(|closing| view.shown_details(closing)).transpose()?;
    Ok(IncidentRow {
        incident: first.header.incident.clone(),
        open,
        severity: severity.unwrap_or_default().word().to_owned(),
        summary: non_empty(view.shown_details(first)?.0.note),
        opened: time::timestamp(first.time()),
        opened_by: view.principal(first).to_owned(),
        closed: closing.map(|closing| time::timestamp(closing.time())),
        resolution: resolution.and_then(|(details, _)| non_empty(details.note)),
        subjects: parts.iter().map(subject).collect(),
    })
}

impl Question for IncidentRow {
    const NAME: &'static str = "incidents";
    const SUMMARY: &'static str = "The incidents";
    const PARAMETERS: Parameters = Parameters::FILTERS.with(&[Parameter::Incident]);
    const IS_AGGREGATE: bool = true;
    const IS_LONG: bool = false;

    fn compute(page: Page, query: &Query) -> Result<Answer<Self>, QueryError> {
        let mut all = openings(&page.view, None)?;
        all.retain(|it| query.incident.as_ref().is_none_or(|id| *id == it.record.header.incident));
        all.sort_by(|a, b| a.record.header.incident.cmp(&b.record.header.incident));
        let mut incidents: Vec<&[Opening]> = all
            .chunk_by(|a, b| a.record.header.incident == b.record.header.incident)
            .filter(|parts| parts.iter().any(|part| page.filter.passes_record(&part.record)))
            .collect();
        incidents.sort_by_key(|parts| parts[0].record.index);
        let (incidents, next) = page.slice(incidents);
        let rows =
            incidents.into_iter().map(|parts| row(&page.view, parts)).collect::<Result<_, _>>()?;
        Ok(page.finish(rows, next))
    }
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct IncidentRow {
    pub incident: String,
    pub open: bool,
    /// The worst that was stated.
    pub severity: String,
    pub summary: Option<String>,
    pub opened: Timestamp,
    pub opened_by: String,
    pub closed: Option<Timestamp>,
    pub resolution: Option<String>,
    pub subjects: Vec<Subject>,
}

/// An action or a whole run that an incident is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Subject {
    pub agent: String,
    pub run: String,
    pub action: Option<String>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub class: String,
    pub environment: String,
    /// The indexes of the records that opened and closed it.
    pub opened_at: u64,
    pub closed_at: Option<u64>,
}

fn subject(Opening { record, closed_by }: &Opening) -> Subject {
    let (header, action) = (&record.header, non_empty(&record.header.action));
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
    let (first, open) = (&parts[0].record, parts.iter().any(|part| part.closed_by.is_none()));
    let closings = parts.iter().flat_map(|part| &part.closed_by);
    let closing = closings.max_by_key(|closing| closing.index).filter(|_| !open);
    let severity = parts.iter().map(|part| part.record.header.severity()).max();
    let resolution = closing.map(|closing| view.details(closing)).transpose()?;
    Ok(IncidentRow {
        incident: first.header.incident.clone(),
        open,
        severity: severity.unwrap_or_default().word().to_owned(),
        summary: non_empty(view.details(first)?.0.note),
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
        if page.filter.asks_of_content() {
            return Err(QueryError::BadQuery(
                "`incidents` takes neither `resource` nor `opaque`".into(),
            ));
        }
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

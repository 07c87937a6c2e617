//! Opening and closing incidents.

use deedbook_proto::{
    stream::Draft,
    v1::{Details, Header, Kind, Outcome, Role, Severity},
};
use deedbook_query::{
    Query,
    answers::{IncidentRow, RunRow, Story},
};
use deedbook_sdk::clock;
use serde::Serialize;

use super::operator::{Author, Operator};
use crate::{
    Error, ErrorKind, Reason, Result,
    open::{Location, Source, own_key},
    runtime::block_on,
};

/// An incident to open, or to add to.
#[derive(Clone, Debug)]
pub struct NewIncident {
    /// The incident's id. Without one, a new one is made.
    pub id: Option<String>,
    /// How bad it is.
    pub severity: Severity,
    /// The refs or ids of its actions. With none, it is about the whole of `run`.
    pub references: Vec<String>,
    /// The only agent under which to look.
    pub agent: Option<String>,
    /// The only run in which to look.
    pub run: Option<String>,
}

/// An incident that was opened or closed.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct IncidentChanged {
    /// The incident's id.
    pub incident: String,
    /// The first of the records, of which there is one for each action or run.
    pub index: u64,
}

/// Opens an incident. With no key named, the folder's own monitor key signs, which never attests.
pub fn open(operator: &Operator, author: Author, new: NewIncident) -> Result<IncidentChanged> {
    let mut query = Query::default();
    query.agent = new.agent;
    query.run = new.run;
    let source = operator.source()?;
    let mut subjects = Vec::new();
    if new.references.is_empty() {
        subjects.push(run_subject(&source, &query)?);
    }
    for reference in new.references {
        query.reference = Some(reference);
        subjects.push(action_subject(&source, &query)?);
    }
    for subject in &mut subjects {
        subject.set_severity(new.severity);
    }
    let new_id = || format!("inc-{}", hex::encode(rand::random::<[u8; 4]>()));
    let incident = new.id.filter(|id| !id.is_empty()).unwrap_or_else(new_id);
    let index = record(operator, author, &incident, Outcome::Opened, subjects)?;
    Ok(IncidentChanged { incident, index })
}

/// Closes an incident. That fails if a more trusted party opened it.
pub fn close(operator: &Operator, author: Author, id: &str) -> Result<IncidentChanged> {
    let mut subjects = Vec::new();
    for subject in find(operator, id)?.subjects {
        let header = Header {
            agent: subject.agent,
            run: subject.run,
            action: subject.action.unwrap_or_default(),
            class: subject.class,
            environment: subject.environment,
            ..Header::default()
        };
        if subject.closed_at.is_none() && !subjects.contains(&header) {
            subjects.push(header);
        }
    }
    if subjects.is_empty() {
        return Err(Error::invalid(format!("the incident `{id}` is closed already")));
    }
    let index = record(operator, author, id, Outcome::Closed, subjects)?;
    if find(operator, id)?.open {
        let message = format!("the incident `{id}` stays open: a more trusted party opened it");
        return Err(Error::new(ErrorKind::Forbidden, message).because(Reason::NeedsIndependentKey));
    }
    Ok(IncidentChanged { incident: id.to_owned(), index })
}

fn run_subject(source: &Source, query: &Query) -> Result<Header> {
    match &source.ask::<RunRow>(query)?.rows[..] {
        [] => Err(Error::new(ErrorKind::NotFound, "no such run is known")
            .then("`deedbook runs` lists them")),
        [only] => {
            Ok(Header { agent: only.agent.clone(), run: only.run.clone(), ..Header::default() })
        }
        _ => {
            Err(Error::invalid("several agents have a run of this id")
                .because(Reason::AmbiguousRun))
        }
    }
}

fn action_subject(source: &Source, query: &Query) -> Result<Header> {
    let story = source.ask::<Story>(query)?.rows.pop();
    let row = story.ok_or_else(|| Error::unavailable("the answer has no row"))?.action;
    Ok(Header {
        agent: row.agent,
        run: row.run,
        action: row.action,
        class: row.class,
        environment: row.environment,
        ..Header::default()
    })
}

fn find(operator: &Operator, id: &str) -> Result<IncidentRow> {
    let mut query = Query::default();
    query.incident = Some(id.to_owned());
    operator.rows(&query)?.pop().ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no incident is known as `{id}`"))
            .then("`deedbook incident list` shows them")
    })
}

/// Stores one record for each subject, and returns the first one's index.
fn record(
    operator: &Operator,
    author: Author,
    id: &str,
    event: Outcome,
    subjects: Vec<Header>,
) -> Result<u64> {
    let drafts = subjects.into_iter().map(|subject| Draft {
        header: Header {
            kind: Kind::Incident.into(),
            outcome: event.into(),
            incident: id.to_owned(),
            time: clock::now(),
            ..subject
        },
        details: Details { note: author.reason.to_owned(), ..Details::default() },
        ..Draft::default()
    });
    let location = operator.location();
    if author.key.is_some() || matches!(location, Location::Server(_)) {
        return operator.store(operator.key(author.key)?, drafts);
    }
    block_on(async {
        let folder = location.folder()?;
        let sink = location.sink().await?;
        let key = own_key(&folder, &sink, Role::Monitor).await?;
        operator.store_in(&mut location.session_on(sink, key), drafts).await
    })
}

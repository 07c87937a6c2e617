//! Which incidents were opened, and which of them still stand.

use deedbook_proto::{
    leaf::Standing,
    v1::{Kind, Outcome},
};

use crate::{
    engine::view::View,
    error::QueryError,
    model::{index::Term, record::Record, scan::Scan},
};

/// One record that opened an incident, on one action or run.
pub(crate) struct Opening {
    pub record: Record,
    pub closed_by: Option<Record>,
}

/// In ledger order, and of one agent if it is named.
pub(crate) fn openings(view: &View, agent: Option<&str>) -> Result<Vec<Opening>, QueryError> {
    let terms: Vec<Term> =
        [Term::incident_record()].into_iter().chain(agent.map(Term::agent)).collect();
    let records = view.collect(Scan::terms(&terms), usize::MAX, |Record { header, .. }| {
        header.kind() == Kind::Incident && agent.is_none_or(|agent| agent == header.agent)
    })?;
    let mut openings: Vec<Opening> = Vec::new();
    let mut standing: foldhash::HashMap<(String, String), Vec<usize>> = Default::default();
    for record in records {
        // A key that is limited to one agent cannot close another's part of an incident.
        let ids = (record.header.incident.clone(), record.header.agent.clone());
        let open = standing.entry(ids).or_default();
        match record.header.meaningful_outcome() {
            Outcome::Opened => {
                open.push(openings.len());
                openings.push(Opening { record, closed_by: None });
            }
            Outcome::Closed => open.retain(|at| {
                let opening = &mut openings[*at];
                opening.closed_by = closes(view, &record, &opening.record).then(|| record.clone());
                opening.closed_by.is_none()
            }),
            _ => {}
        }
    }
    Ok(openings)
}

fn closes(view: &View, closing: &Record, opening: &Record) -> bool {
    let is_entitled = view.signer(closing).is_some_and(|key| {
        key.covers_run(&opening.header.run) && !key.is_compromised_at(closing.index)
    });
    is_entitled
        && closing.standing == Standing::Current
        && view.grade(closing) >= view.grade(opening)
}

//! Placing and releasing the holds that block erasure.

use deedbook_proto::{
    canonical_id,
    v1::{Hold, governance::Body},
};
use deedbook_query::{Query, answers::RunRow};
use serde::Serialize;

use super::operator::{Author, Operator};
use crate::{Error, Result};

/// A hold to place.
#[derive(Clone, Debug)]
pub struct NewHold {
    /// Its id, which is permanent.
    pub name: String,
    /// The only agent that it covers.
    pub agent: Option<String>,
    /// The only run that it covers.
    pub run: Option<String>,
}

/// A hold that was placed or released.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct HoldChanged {
    /// The record of the change.
    pub index: u64,
    /// The hold's id.
    pub name: String,
    /// Whether it is in force now.
    pub held: bool,
}

/// Blocks the erasure of an agent's or a run's content, or of all.
pub fn place(operator: &Operator, author: Author, new: NewHold) -> Result<HoldChanged> {
    let covered = first_covered(operator, &new);
    // A mistyped id would protect nothing. But a hold may also come before its run.
    if matches!(covered, Ok(None)) && (new.agent.is_some() || new.run.is_some()) {
        operator.warn("this hold covers no record yet; check its agent and run");
    }
    let covered = covered.ok().flatten();
    let hold = Hold {
        name: new.name.clone(),
        agent: spelled(new.agent, covered.as_ref().map(|row| &row.agent))?,
        run: spelled(new.run, covered.as_ref().map(|row| &row.run))?,
        held: true,
    };
    let index = operator.govern(author, Body::Hold(hold))?;
    Ok(HoldChanged { index, name: new.name, held: true })
}

/// Lifts the hold of this name.
pub fn release(operator: &Operator, author: Author, name: String) -> Result<HoldChanged> {
    let hold = Hold { name: name.clone(), ..Hold::default() };
    let index = operator.govern(author, Body::Hold(hold))?;
    Ok(HoldChanged { index, name, held: false })
}

/// An id as records spell it. Only the first release stored one in another form than the canonical.
fn spelled(given: Option<String>, stored: Option<&String>) -> Result<String> {
    let Some(given) = given else { return Ok(String::new()) };
    match canonical_id(&given) {
        _ if stored == Some(&given) => Ok(given.clone()),
        // An empty id would cover everything.
        id if id.is_empty() => Err(Error::invalid("a hold's agent or run is blank")),
        id => Ok(id.into_owned()),
    }
}

fn first_covered(operator: &Operator, hold: &NewHold) -> Result<Option<RunRow>> {
    let mut query = Query::default();
    query.agent = hold.agent.clone();
    query.run = hold.run.clone();
    query.exact = Some(true);
    query.limit = Some(1);
    Ok(operator.rows::<RunRow>(&query)?.into_iter().next())
}

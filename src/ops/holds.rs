//! Placing and releasing the holds that block erasure.

use deedbook_proto::v1::{Hold, governance::Body};
use deedbook_query::{Query, answers::RunRow};
use serde::Serialize;

use super::operator::{Author, Operator};
use crate::Result;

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
    // A mistyped id would protect nothing. But a hold may also come before its run.
    if is_known_to_cover_nothing(operator, &new) {
        operator.warn("this hold covers no record yet; check its agent and run");
    }
    let hold = Hold {
        name: new.name.clone(),
        agent: new.agent.unwrap_or_default(),
        run: new.run.unwrap_or_default(),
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

fn is_known_to_cover_nothing(operator: &Operator, hold: &NewHold) -> bool {
    if hold.agent.is_none() && hold.run.is_none() {
        return false;
    }
    let mut query = Query::default();
    query.agent = hold.agent.clone();
    query.run = hold.run.clone();
    query.exact = Some(true);
    query.limit = Some(1);
    operator.rows::<RunRow>(&query).is_ok_and(|runs| runs.is_empty())
}

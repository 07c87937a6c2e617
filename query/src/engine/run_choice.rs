//! Showing a reader only the runs of some person, machine, repository or branch.

use std::cell::RefCell;

use deedbook_proto::v1::Header;
use foldhash::{HashMap, HashSet};

use crate::{
    error::QueryError,
    model::origin::{Origin, is_same_name},
};

/// What the records of a run say of its origin.
#[derive(Clone, Default)]
pub(crate) struct RunOrigin {
    pub origin: Origin,
    /// Whether the person was named by the party that began the run. Anyone who may write about the
    /// agent can add a record to it later, and must not gain the right to read it by that.
    pub is_person_first_hand: bool,
    /// Whether a record that might have said more is erased or withheld.
    pub is_partial: bool,
}

/// Chooses runs by their origin, and remembers each choice.
pub(crate) struct RunChoice {
    /// The one person whose runs the reader may see.
    reader: Option<String>,
    /// What the question asks for.
    pub(super) wanted: Origin,
    /// By agent, and then by run.
    chosen: RefCell<HashMap<String, HashMap<String, bool>>>,
    /// The runs that were left out and might have been wanted, each with its agent.
    pub(super) unknown: RefCell<HashSet<(String, String)>>,
}

impl RunChoice {
    /// `None` if it would choose every run.
    pub fn new(reader: Option<&str>, wanted: Origin) -> Option<Self> {
        if reader.is_none() && wanted == Origin::default() {
            return None;
        }
        let reader = reader.map(str::to_owned);
        Some(Self { reader, wanted, chosen: RefCell::default(), unknown: RefCell::default() })
    }

    /// Whether a record's run is chosen. `read` is called once for each run.
    pub fn has(
        &self,
        header: &Header,
        read: impl FnOnce() -> Result<RunOrigin, QueryError>,
    ) -> Result<bool, QueryError> {
        let Header { agent, run, .. } = header;
        if let Some(known) = self.chosen.borrow().get(agent).and_then(|runs| runs.get(run)) {
            return Ok(*known);
        }
        let RunOrigin { origin, is_person_first_hand, is_partial } = read()?;
        let may_see = self.reader.as_ref().is_none_or(|reader| {
            is_person_first_hand
                && origin.person.as_ref().is_some_and(|it| is_same_name(it, reader))
        });
        let is_chosen = may_see && origin.matches(&self.wanted);
        if may_see && !is_chosen && is_partial {
            self.unknown.borrow_mut().insert((agent.clone(), run.clone()));
        }
        self.chosen.borrow_mut().entry(agent.clone()).or_default().insert(run.clone(), is_chosen);
        Ok(is_chosen)
    }

    /// How many runs were left out only as their origin cannot be read.
    pub fn unknown(&self) -> u64 {
        self.unknown.borrow().len() as u64
    }
}

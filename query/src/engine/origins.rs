//! Reading whose a run is, and where it ran.

use deedbook_proto::v1::Kind;

use crate::{
    engine::{
        masked::MARKER,
        run_choice::RunOrigin,
        view::{ContentState, View},
    },
    error::QueryError,
    model::{
        governance::Grade,
        index::Term,
        marks,
        origin::{Origin, Recording},
        record::Record,
        scan::Scan,
    },
};

/// A run has a start and an end, perhaps from a few parties.
const RUN_RECORDS_MAX: usize = 16;
/// Parents are only claimed, and may form a ring.
const PARENTS_MAX: usize = 32;

fn is_masked(Origin { person, machine, repository, branch }: &Origin) -> bool {
    [person, machine, repository, branch].into_iter().flatten().any(|it| it.contains(MARKER))
}

impl View<'_> {
    /// Finds which of a run's own records began it. That is the first, unless the ledger's own key
    /// imported that: it then gives way to a hook's, and if it is from telemetry, to a transcript's.
    pub(crate) fn position_of_beginning(&self, records: &[Record]) -> Option<usize> {
        let first = records.first()?;
        let is_imported = |it: &Record| self.grade(it) == Grade::Imported;
        if !is_imported(first) || !self.signer(first).is_some_and(|key| key.enrolment().local) {
            return Some(0);
        }
        let is_hooks = |it: &Record| is_imported(it) && Recording::stated_by(&it.header).is_some();
        let is_fuller = |it: &Record| is_imported(it) && it.header.check != marks::TELEMETRY;
        records.iter().position(is_hooks).or_else(|| records.iter().position(is_fuller)).or(Some(0))
    }

    /// Reads a run's origin. The earliest record that states a part of it decides that part, and a
    /// run that names no person takes what it lacks from the run that started it.
    pub(crate) fn origin(&self, agent: &str, run: &str) -> Result<RunOrigin, QueryError> {
        let mut found = RunOrigin::default();
        let mut run = run.to_owned();
        for _ in 0..PARENTS_MAX {
            let terms = [Term::run(&run), Term::run_record()];
            let is_of_run = |Record { header, .. }: &Record| {
                header.kind() == Kind::Run && header.run == run && header.agent == agent
            };
            let mut records = self.collect(Scan::terms(&terms), RUN_RECORDS_MAX, is_of_run)?;
            let earliest = records.first().map(|record| record.index);
            if let Some(position) = self.position_of_beginning(&records) {
                records[..=position].rotate_right(1);
            }
            let Some(first) = records.first() else { break };
            for record in &records {
                let (details, state) = self.shown_details(record)?;
                let stated = Origin::stated_by(details);
                if found.origin.person.is_none() && stated.person.is_some() {
                    found.is_person_first_hand = Some(record.index) == earliest
                        || self.principal(record) == self.principal(first);
                }
                found.is_partial |= match state {
                    ContentState::Present => false,
                    ContentState::Masked => is_masked(&stated),
                    _ => true,
                };
                found.origin = found.origin.or(stated);
            }
            if found.origin.person.is_some()
                || found.is_partial
                || first.header.parent_run.is_empty()
            {
                break;
            }
            run = first.header.parent_run.clone();
        }
        Ok(found)
    }
}

//! `machines`: when each machine was last heard from.

use std::{collections::BTreeMap, ops::ControlFlow};

use deedbook_proto::v1::Kind;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::{Answer, Page, Question},
        parameters::{Parameter, Parameters},
        query::Query,
    },
    error::QueryError,
    model::{index::Term, origin::Recording, record::Record, scan::Scan},
    text::counted,
    time,
};

/// One agent on one machine. An agent's recording can stop while another's on the machine goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MachineRow {
    /// The machine's name, as its records state it.
    pub machine: String,
    /// The agent's id.
    pub agent: String,
    /// The name of the key that signed the start of its latest run.
    pub key: String,
    /// The person of that run.
    pub person: Option<String>,
    /// Whether hooks recorded that run, and no import.
    pub hooked: bool,
    /// Whether those hooks enforce the policy.
    pub enforcing: bool,
    /// When the ledger last got a record from it, by the ledger's clock.
    pub last_heard: Timestamp,
    /// How many runs it has.
    pub runs: u64,
}

/// The record that began each run, oldest run first.
fn starts(page: &Page) -> Result<Vec<Record>, QueryError> {
    let mut terms = page.filter.terms();
    terms.push(Term::run_record());
    let mut runs: BTreeMap<(String, String), Vec<Record>> = BTreeMap::new();
    page.view.scan(Scan::terms(&terms), |record| {
        let header = &record.header;
        if header.kind() == Kind::Run && page.filter.passes_ids(&record) {
            let records = runs.entry((header.agent.clone(), header.run.clone())).or_default();
            if records.is_empty() || Recording::stated_by(header).is_some() {
                records.push(record);
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let beginning = |mut records: Vec<Record>| {
        page.view.position_of_beginning(&records).map(|position| records.swap_remove(position))
    };
    let mut starts = Vec::from_iter(runs.into_values().filter_map(beginning));
    starts.sort_by_key(|start| (start.time(), start.index));
    Ok(starts)
}

impl Question for MachineRow {
    const NAME: &'static str = "machines";
    const SUMMARY: &'static str = "When each machine was last heard from";
    const PARAMETERS: Parameters =
        Parameters::PAGING.with(&[Parameter::Agent, Parameter::Person, Parameter::Machine]);
    const IS_AGGREGATE: bool = true;
    const READS_CONTENT: bool = true;

    fn compute(mut page: Page, _: &Query) -> Result<Answer<Self>, QueryError> {
        let view = &page.view;
        let mut rows: BTreeMap<(String, String, String), Self> = BTreeMap::new();
        let mut unplaced = 0;
        for start in starts(&page)? {
            let agent = &start.header.agent;
            let run = &start.header.run;
            let origin = view.origin(agent, run)?.origin;
            let Some(machine) = origin.machine else {
                unplaced += 1;
                continue;
            };
            // What an approver or the ledger adds to a run is no sign of life.
            let party = view.principal(&start);
            let is_its = |it: &Record| {
                it.header.run == *run && it.header.agent == *agent && view.principal(it) == party
            };
            let terms = [Term::run(run)];
            let newest = Scan { newest_first: true, ..Scan::terms(&terms) };
            let heard = view.collect(newest, 1, is_its)?.first().unwrap_or(&start).ledger_time;
            let recording = Recording::stated_by(&start.header);
            let row = rows.entry((machine.clone(), agent.clone(), party.to_owned())).or_default();
            *row = Self {
                machine,
                agent: agent.clone(),
                key: view.signer(&start).map_or("unknown", |key| key.name()).to_owned(),
                person: origin.person,
                hooked: recording.is_some(),
                enforcing: recording == Some(Recording::Enforcing),
                last_heard: row.last_heard.max(time::timestamp(heard)),
                runs: row.runs + 1,
            };
        }
        if unplaced > 0 {
            page.completeness.hint(format!("no machine is known for {}", counted(unplaced, "run")));
        }
        Ok(page.finish_all(rows.into_values().collect()))
    }
}

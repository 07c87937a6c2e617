//! A ledger in memory, for unit tests. It checks no signature and keeps no index.

use bytes::Bytes;
use deedbook_proto::{
    KeyId, SigningKey,
    checkpoint::SignedCheckpoint,
    hash::{self, SALT_BYTES},
    leaf::Standing,
    stream::Draft,
    v1::{self, Details, Enrolment, Header, Kind, Outcome, Role, details, governance::Body},
};
use prost::Message;
use serde_json::Value;

use crate::{
    engine::{
        page::{Answer, Question, Reader},
        snapshot::{Part, Snapshot, Stretch},
    },
    error::QueryError,
    model::{
        governance::Governance,
        record::Record,
        scan::{Scan, Visit},
        scope::Scope,
        touches::{Manner, touches},
    },
};

const NOW: i64 = 1_800_000_000_000_000;

pub(crate) struct MemoryLedger {
    governance: Governance,
    admin: KeyId,
    records: Vec<(Record, Details)>,
    /// What [`Snapshot::damage`] reports.
    pub damage: Vec<String>,
}

fn public_key(seed: u8) -> [u8; 32] {
    SigningKey::from_bytes(&[seed; 32]).verifying_key().to_bytes()
}

fn salted(details: &Details) -> Bytes {
    [vec![0; SALT_BYTES], details.encode_to_vec()].concat().into()
}

/// The details of a command that runs `script` in `/w`.
pub(crate) fn script(script: &str) -> Details {
    let step = v1::Step { script: script.into(), cwd: "/w".into(), ..Default::default() };
    let command = v1::CommandDetails { step: Some(step), ..Default::default() };
    Details { body: Some(details::Body::Command(command)), ..Details::default() }
}

/// A header about an action in the run `r` of the agent `a`.
pub(crate) fn header(action: &str, kind: Kind, outcome: Outcome) -> Header {
    Header {
        agent: "a".into(),
        run: "r".into(),
        action: action.into(),
        kind: kind.into(),
        outcome: outcome.into(),
        ..Header::default()
    }
}

impl MemoryLedger {
    pub fn new() -> Self {
        let admin = Enrolment {
            public_key: public_key(1).to_vec().into(),
            name: "admin".into(),
            principal: "admin".into(),
            role: Role::Admin.into(),
            ..Enrolment::default()
        };
        let genesis = v1::Genesis {
            ledger: vec![0; 32].into(),
            origin: "test".into(),
            log_key: public_key(2).to_vec().into(),
            admin: Some(admin),
        };
        let admin = KeyId::of(&public_key(1));
        let mut header = Draft::governance(Body::Genesis(genesis), "").header;
        header.key = admin.0.to_vec().into();
        let governance = Governance::genesis(&header).unwrap();
        let mut ledger = Self { governance, admin, records: Vec::new(), damage: Vec::new() };
        ledger.add(header, Details::default());
        ledger
    }

    pub fn add(&mut self, mut header: Header, details: Details) {
        let index = self.size();
        header.commitments = vec![hash::commitment(&salted(&details)).to_vec().into()];
        let record = Record {
            index,
            ledger_time: NOW - 1_000 + index as i64,
            standing: Standing::Current,
            encoded: header.encode_to_vec().into(),
            header,
        };
        self.records.push((record, details));
    }

    /// Adds a governance record that the admin signed.
    pub fn govern(&mut self, body: Body) {
        let mut header = Draft::governance(body, "").header;
        header.key = self.admin.0.to_vec().into();
        self.governance = self.governance.after(self.size(), &header, NOW).unwrap();
        self.add(header, Details::default());
    }

    /// Changes a record's details, so that they no longer match its commitment.
    pub fn alter(&mut self, index: u64) {
        self.records[index as usize].1.note.push('!');
    }

    /// Adds a command and its result.
    pub fn run(&mut self, action: &str, text: &str, outcome: Outcome) {
        self.add(header(action, Kind::Command, Outcome::Unspecified), script(text));
        self.add(header(action, Kind::Result, outcome), Details::default());
    }

    pub fn reader<'a>(&'a self, scope: &'a Scope) -> Reader<'a> {
        Reader { snapshot: self, scope, now: NOW }
    }

    /// Asks as a reader of all agents, with the parameters in a JSON object.
    pub fn ask<Q: Question>(&self, query: Value) -> Result<Answer<Q>, QueryError> {
        Q::answer(self.reader(&Scope::All), &serde_json::from_value(query).unwrap())
    }
}

impl Snapshot for MemoryLedger {
    fn size(&self) -> u64 {
        self.records.len() as u64
    }

    fn governance(&self) -> &Governance {
        &self.governance
    }

    fn checkpoint(&self) -> Option<SignedCheckpoint> {
        None
    }

    fn stretches(&self, _: &mut dyn FnMut(Stretch)) -> Result<(), QueryError> {
        Ok(())
    }

    fn damage(&self) -> Vec<String> {
        self.damage.clone()
    }

    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        let mut records: Vec<_> = self.records.iter().map(|(record, _)| record).collect();
        records.retain(|record| scan.indexes.contains(&record.index));
        if scan.newest_first {
            records.reverse();
        }
        for record in records {
            if visit(record.clone())?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn part(&self, index: u64, _: usize) -> Result<Part, QueryError> {
        Ok(Part::Salted(salted(&self.records[index as usize].1)))
    }

    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError> {
        let (record, details) = &self.records[index as usize];
        for touch in touches(&record.header, details) {
            visit(&touch.resource, touch.manner);
        }
        Ok(())
    }
}

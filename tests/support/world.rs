//! A ledger in memory with a key for each role, and records to put in it.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
};

use deedbook::{
    Result,
    keys::Identity,
    proto::{
        Limits, StreamId,
        stream::{Draft, Stream},
        v1::{Batch, Role, governance::Body},
    },
    query::{Answer, Query, Question, Reader, Record, Scan, Scope, Snapshot},
    record::parse_line,
    verify::{Anchors, Verdict},
};
use deedbook_store as store;
use deedbook_store::{Admitted, Disk, History, Stored, Writer, WriterOptions};
use serde_json::{Value, json};

use super::faulty_disk::FaultyDisk;

pub const START: i64 = 1_800_000_000_000_000;

/// A line of `record` input about the action `id` of agent `a`, run `r`.
pub fn line(id: &str, fields: Value) -> Value {
    let mut line =
        json!({"agent": "a", "run": "r", "action": id, "class": "deploy", "environment": "prod"});
    line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    line
}

pub fn draft(id: &str, fields: Value) -> Draft {
    parse_line(&line(id, fields).to_string()).unwrap()
}

/// A whole action in one record.
pub fn result(id: impl ToString) -> Draft {
    let id = id.to_string();
    let resources = json!([{"uri": format!("/srv/{id}"), "verb": "update"}]);
    draft(
        &id,
        json!({"kind": "result", "status": "succeeded", "output": format!("output of {id}"), "resources": resources}),
    )
}

pub fn stream(key: &Identity) -> Stream {
    Stream::new(key.ledger, key.secret.clone(), StreamId(rand::random()), Limits::default())
}

pub fn signed(stream: &mut Stream, drafts: impl IntoIterator<Item = Draft>) -> Batch {
    for draft in drafts {
        stream.push(draft, rand::random).unwrap();
    }
    stream.sign().pop().unwrap()
}

pub fn append(writer: &mut Writer, batch: &Batch) -> Result<Stored> {
    let admitted =
        Admitted::check(batch.clone(), writer.history().governance(), &Limits::default())?;
    writer.commit(&[admitted]).remove(0)
}

pub fn all_records(history: &History) -> Vec<Record> {
    let mut records = Vec::new();
    let mut keep = |record| {
        records.push(record);
        Ok(ControlFlow::Continue(()))
    };
    history.scan(&Scan::terms(&[]), &mut keep).unwrap();
    records
}

pub fn ask<Q: Question>(history: &History, query: Value) -> Answer<Q> {
    let query: Query = serde_json::from_value(query).unwrap();
    Q::answer(Reader { snapshot: history, scope: &Scope::All, now: START }, &query).unwrap()
}

/// A back end of the store.
pub trait Medium {
    fn fresh() -> Self;

    fn shared(&self) -> Arc<dyn Disk>;

    /// As another process finds it.
    fn reader(&self) -> Arc<dyn Disk> {
        self.shared()
    }
}

impl Medium for FaultyDisk {
    fn fresh() -> Self {
        Self::new(0)
    }

    fn shared(&self) -> Arc<dyn Disk> {
        FaultyDisk::shared(self)
    }
}

pub fn verify(disk: &impl Medium) -> Verdict {
    verify_against(disk, &Anchors::default())
}

pub fn verify_against(disk: &impl Medium, anchors: &Anchors) -> Verdict {
    deedbook::verify::verify(disk.reader(), anchors, &|_, _| ()).unwrap()
}

pub struct World<D = FaultyDisk> {
    pub disk: D,
    pub writer: Writer,
    pub options: WriterOptions,
    pub clock: Arc<AtomicI64>,
    pub admin: Identity,
    pub executor: Identity,
}

impl World {
    pub fn new(seed: u64, segment_records: usize) -> Self {
        Self::on(FaultyDisk::new(seed), segment_records)
    }
}

impl<D: Medium> World<D> {
    /// Its first two records are the genesis and the executor's key.
    pub fn on(disk: D, segment_records: usize) -> Self {
        let clock = Arc::new(AtomicI64::new(START));
        let admin: Identity = store::create(&*disk.shared(), START).unwrap().into();
        let (mut options, reading) = (WriterOptions::default(), clock.clone());
        (options.segment_records, options.journal_bytes) = (segment_records, 0);
        options.clock = Arc::new(move || reading.load(SeqCst));
        let writer = Writer::open(disk.shared(), options.clone()).unwrap();
        let executor = Identity::generate(admin.ledger, "runner");
        let mut world = Self { disk, writer, options, clock, admin, executor };
        world.govern(Body::Enrolment(world.executor.enrolment(Role::Executor))).unwrap();
        world
    }

    pub fn govern(&mut self, body: Body) -> Result<Stored> {
        append(&mut self.writer, &signed(&mut stream(&self.admin), [Draft::governance(body, "")]))
    }

    /// In one batch of a new stream of the executor's.
    pub fn add(&mut self, drafts: impl IntoIterator<Item = Draft>) -> Vec<u64> {
        append(&mut self.writer, &signed(&mut stream(&self.executor), drafts)).unwrap().indexes
    }

    pub fn reopen(&mut self) {
        self.writer = Writer::open(self.disk.shared(), self.options.clone()).unwrap();
    }

    pub fn anchors(&self) -> Anchors {
        let mut anchors = Anchors::default();
        anchors.checkpoint = self.writer.history().checkpoint();
        anchors
    }
}

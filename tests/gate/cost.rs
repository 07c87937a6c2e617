//! What `Authorize` reads does not grow with history.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use deedbook::{
    proto::{checkpoint::SignedCheckpoint, v1::Purpose},
    query::{
        Part, QueryError, Record, Scan, Scope, Snapshot, Stretch, View, Visit,
        gate::{self, Request},
        governance::Governance,
        index::Manner,
    },
};
use serde_json::json;

use super::{
    repeat,
    script::{said, under},
};
use crate::support::{
    cast::{CLEAN, Cast, fields},
    world::draft,
};

/// Counts the records that scans hand out.
struct Counting<'a> {
    inner: &'a dyn Snapshot,
    records: AtomicU64,
}

impl Snapshot for Counting<'_> {
    fn size(&self) -> u64 {
        self.inner.size()
    }

    fn governance(&self) -> &Governance {
        self.inner.governance()
    }

    fn checkpoint(&self) -> Option<SignedCheckpoint> {
        self.inner.checkpoint()
    }

    fn stretches(&self, _: &mut dyn FnMut(Stretch)) -> Result<(), QueryError> {
        panic!("this reads every stream")
    }

    fn damage(&self) -> Vec<String> {
        self.inner.damage()
    }

    fn scan(&self, scan: &Scan, visit: &mut dyn FnMut(Record) -> Visit) -> Result<(), QueryError> {
        self.inner.scan(scan, &mut |record| {
            self.records.fetch_add(1, Relaxed);
            visit(record)
        })
    }

    fn part(&self, index: u64, number: usize) -> Result<Part, QueryError> {
        self.inner.part(index, number)
    }

    fn touches(&self, index: u64, visit: &mut dyn FnMut(&str, Manner)) -> Result<(), QueryError> {
        self.inner.touches(index, visit)
    }
}

fn records_read(cast: &Cast) -> u64 {
    let snapshot = Counting { inner: cast.world.writer.history(), records: AtomicU64::new(0) };
    let command = draft("next", fields(r#"command {"run": "last"}"#));
    let request = Request {
        caller: snapshot.governance().key(cast.keys["executor"].id()).unwrap(),
        header: &command.header,
        details: &command.details,
        purpose: Purpose::Run,
        checks: &[],
        inputs: &[],
        stream: &[0; 16],
    };
    let view = View::new(&snapshot, &Scope::All);
    let cleared = gate::authorize(&view, request, &cast.watch, cast.now()).unwrap();
    assert_eq!(said(&cleared.answer), "Allow");
    snapshot.records.load(Relaxed)
}

#[test]
fn a_level_from_earlier_rules_is_judged_again_once_and_not_at_each_call() {
    let mut cast = under("");
    repeat(&mut cast, 6, CLEAN);
    cast.promote("approver", |change| change.rules_version = 1);
    let reads = [20, 100].map(|more| {
        for _ in 0..more {
            cast.common = json!({"run": format!("r{}", cast.size())});
            repeat(&mut cast, 1, CLEAN);
        }
        cast.demote();
        cast.act("failure", "executor command; executor failed");
        records_read(&cast)
    });
    assert_eq!(reads[0], reads[1]);
}

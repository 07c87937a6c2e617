//! Tests of the store as a whole, on a folder of its own.

mod damage;
mod erasure;
mod repair;

use std::{fs, ops::ControlFlow, path::PathBuf, sync::Arc};

use deedbook_proto::{
    Limits, StreamId,
    error::Result,
    key_file::KeyFile,
    stream::{Draft, Stream},
    v1::{Details, ErasedParts, Erasure, Header, Kind, Role, governance::Body},
};
use deedbook_query::{Part, Scan, Snapshot};
use tempfile::TempDir;

use crate::{
    Admitted, Disk, History, LocalDisk, Stored, Writer, WriterOptions, copy_ledger, create,
    fault::Fault, verify,
};

/// A ledger whose records 0 and 1 are its genesis and its executor's key.
struct Sample {
    home: TempDir,
    admin: KeyFile,
    executor: KeyFile,
}

/// A record whose note is `text`.
fn note(text: &str) -> Draft {
    let header = Header {
        kind: Kind::Context.into(),
        agent: "a".into(),
        run: "r".into(),
        ..Header::default()
    };
    Draft {
        header,
        details: Details { note: text.into(), ..Details::default() },
        ..Draft::default()
    }
}

fn segment_file(first: u64, suffix: &str) -> String {
    let folder = if suffix == "index" { "index" } else { "segments" };
    format!("{folder}/{first:020}.{suffix}")
}

fn append(writer: &mut Writer, key: &KeyFile, drafts: Vec<Draft>) -> Result<Stored> {
    let limits = Limits::default();
    let mut stream = Stream::new(key.ledger, key.secret.clone(), StreamId(rand::random()), limits);
    for draft in drafts {
        stream.push(draft, rand::random)?;
    }
    let batch = Admitted::check(stream.sign().remove(0), writer.history().governance(), &limits)?;
    writer.commit(&[batch]).remove(0)
}

impl Sample {
    /// Packed segments start at 0, 6 and 10, and the tail at 14. Each commit holds two notes.
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let admin = create(&*LocalDisk::at(home.path().join("ledger")), 1).unwrap();
        let executor = KeyFile::from_seed(admin.ledger, "runner", rand::random());
        let sample = Self { home, admin, executor };
        sample.govern(Body::Enrolment(sample.executor.enrolment(Role::Executor)));
        for _ in 0..3 {
            sample.add().unwrap();
            sample.add().unwrap();
            sample.seal_and_pack();
        }
        sample.add().unwrap();
        sample
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("ledger").join(name)
    }

    fn disk(&self) -> Arc<dyn Disk> {
        LocalDisk::at(self.path(""))
    }

    fn writer(&self) -> Result<Writer> {
        Writer::open(self.disk(), WriterOptions::default())
    }

    fn history(&self) -> History {
        History::open(self.disk()).unwrap()
    }

    /// Adds two notes that name their indexes.
    fn add(&self) -> Result<Stored> {
        let mut writer = self.writer()?;
        let size = writer.history().size();
        let drafts = (size..size + 2).map(|index| note(&format!("note {index}."))).collect();
        append(&mut writer, &self.executor, drafts)
    }

    fn govern(&self, body: Body) {
        let drafts = vec![Draft::governance(body, "a reason")];
        append(&mut self.writer().unwrap(), &self.admin, drafts).unwrap();
    }

    fn seal_and_pack(&self) {
        let mut writer = self.writer().unwrap();
        writer.seal().unwrap();
        while writer.history().pack_one().unwrap() {}
    }

    fn erase(&self, index: u64) {
        let parts = vec![ErasedParts { index, ..ErasedParts::default() }];
        self.govern(Body::Erasure(Erasure {
            parts,
            selector: "record".into(),
            ..Erasure::default()
        }));
        self.writer().unwrap().finish_erasures().unwrap();
    }

    fn back_up(&self, name: &str) -> Arc<dyn Disk> {
        let backup = LocalDisk::at(self.home.path().join(name));
        copy_ledger(&self.disk(), &*backup).unwrap();
        backup
    }

    fn put_back(&self, backup: &Arc<dyn Disk>, name: &str) {
        self.disk().put(name, &backup.read(name).unwrap().unwrap()).unwrap();
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        edit(&mut bytes);
        self.disk().put(name, &bytes).unwrap();
    }

    fn flip_middle(&self, name: &str) {
        self.edit(name, |bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 4;
        });
    }

    fn fault(&self) -> Option<Fault> {
        verify(self.disk(), 1, &|_, _| ()).unwrap().fault
    }

    /// Whether the files hold a record's note, whatever a question would show.
    fn holds_note(&self, index: u64) -> bool {
        let history = self.history();
        let (segment, _) = history.records.locate(index);
        let content = segment.files.read_content(segment.first, 0..1 << 20).unwrap();
        String::from_utf8_lossy(&content).contains(&format!("note {index}."))
    }
}

#[test]
fn every_record_reads_back_from_packed_segments_and_from_the_tail() {
    let sample = Sample::new();
    let history = sample.history();
    let mut notes = Vec::new();
    let mut keep = |record: deedbook_query::Record| {
        if let Part::Salted(salted) = history.part(record.index, 0)?
            && !record.header.is_governance()
        {
            notes.push(Details::from_salted(&salted).unwrap().note);
        }
        Ok(ControlFlow::Continue(()))
    };
    history.scan(&Scan::terms(&[]), &mut keep).unwrap();
    assert_eq!(notes, (2..16).map(|index| format!("note {index}.")).collect::<Vec<_>>());
    assert_eq!(sample.fault(), None);
}

#[test]
fn a_torn_commit_is_set_aside_on_record() {
    let sample = Sample::new();
    sample.edit(&segment_file(14, "log"), |log| log.truncate(40));
    assert_eq!(sample.writer().unwrap().history().size(), 15);
    assert_eq!(sample.disk().list("aside").unwrap().len(), 1);
    assert_eq!(sample.fault(), None);
}

#[test]
fn a_ledger_whose_last_segment_is_gone_takes_no_more() {
    let sample = Sample::new();
    fs::remove_file(sample.path(&segment_file(14, "log"))).unwrap();
    assert!(sample.add().unwrap_err().to_string().contains("14.log is missing"));
}

//! Edits to the stored test ledger. Checksums are mended afterwards, or no edit would get far.

#![no_main]

#[allow(dead_code)]
#[path = "../../tests/support/faulty_disk.rs"]
mod faulty_disk;
#[allow(dead_code)]
#[path = "../../tests/support/frames.rs"]
mod frames;

use std::sync::LazyLock;

use deedbook::{
    query::{
        Query, Question, Reader, Scope,
        answers::{ActionRow, Story, TouchedRow},
    },
    verify::{Anchors, verify},
};
use deedbook_store::{Disk, History, Writer};
use faulty_disk::FaultyDisk;
use xxhash_rust::xxh3::xxh3_64;

const LOG: &str = "segments/00000000000000000000.log";
const INDEX: &str = "index/00000000000000000000.index";

static STORED: LazyLock<FaultyDisk> = LazyLock::new(|| {
    let (disk, root) = (
        FaultyDisk::new(0),
        concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/golden/format-1/ledger"),
    );
    for folder in ["segments", "index"] {
        for entry in std::fs::read_dir(format!("{root}/{folder}")).unwrap().map(Result::unwrap) {
            let file =
                disk.open_to_write(&format!("{folder}/{}", entry.file_name().display())).unwrap();
            file.write_at(0, &std::fs::read(entry.path()).unwrap()).unwrap();
        }
    }
    disk
});

fn edit(bytes: &mut [u8], edits: &[(u16, u8)]) {
    for (at, byte) in edits {
        if let Some(at) = usize::from(*at).checked_rem(bytes.len()) {
            bytes[at] = *byte;
        }
    }
}

fn edit_frame(log: &mut Vec<u8>, number: u8, edits: &[(u16, u8)]) {
    let mut all = frames::split(log);
    let number = usize::from(number) % all.len();
    let slots = if all[number].kind == b'C' { all[number].slots() } else { Vec::new() };
    edit(&mut all[number].body, edits);
    all[number].mend_slots(&slots);
    *log = frames::join(&all);
}

/// The summary ends with the checksum of the sections, and its page with its own.
fn edit_index(index: &mut [u8], edits: &[(u16, u8)]) {
    let mut rest = &index[..];
    let length = prost::encoding::decode_varint(&mut rest).unwrap() as usize;
    let summary_end = index.len() - rest.len() + length;
    edit(index, edits);
    let sections = xxh3_64(&index[2560..]);
    index[summary_end - 8..summary_end].copy_from_slice(&sections.to_le_bytes());
    let summary = xxh3_64(&index[..2552]);
    index[2552..2560].copy_from_slice(&summary.to_be_bytes());
}

libfuzzer_sys::fuzz_target!(|input: (u8, u8, Vec<(u16, u8)>)| {
    let (way, number, edits) = input;
    let names = STORED.names("");
    let disk = match way % 4 {
        0 => STORED.with(&names[usize::from(number) % names.len()], |bytes| edit(bytes, &edits)),
        1 => STORED.with(INDEX, |index| edit_index(index, &edits)),
        _ => STORED.with(LOG, |log| edit_frame(log, number, &edits)),
    };
    if way % 4 == 3 {
        disk.remove(INDEX).unwrap();
    }
    let _ = verify(disk.shared(), &Anchors::default(), &|_, _| ());
    if let Ok(history) = History::open(disk.shared()) {
        let (reader, mut query) =
            (Reader { snapshot: &history, scope: &Scope::All, now: 0 }, Query::default());
        query.reference = Some("migrate-1.7".into());
        let _ = (
            Story::answer(reader, &query),
            ActionRow::answer(reader, &query),
            TouchedRow::answer(reader, &query),
        );
        let _ = (history.prove_inclusion(30, 50), history.evidence(30));
    }
    let _ = Writer::open(disk.shared(), Default::default());
});

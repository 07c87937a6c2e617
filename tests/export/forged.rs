//! Forged bundles. Most are signed again with the real log key, as a dishonest operator could.

use bytes::Bytes;
use deedbook::{
    export::{Manifest, SignedManifest},
    keys::Identity,
    proto::{
        SigningKey,
        note::{KeyUse, NoteKey},
        v1::{Header, Kind},
    },
    verify::{load_trust, verify_bundle},
};
use prost::Message;
use sha2::{Digest, Sha256};

use super::{QUARTER, ledger, read};
use crate::support::home::Home;

const FIRST_LINE: &[u8] = b"deedbook bundle 2\n";
const HEAD_BYTES: usize = 147;

/// A header, and then its parts.
type Pieces = Vec<Vec<u8>>;

#[derive(Clone)]
struct Opened {
    batches: Vec<(Vec<u8>, Vec<Pieces>)>,
    manifest: Manifest,
}

fn header(record: &[Vec<u8>]) -> Header {
    Header::decode(Bytes::from(record[0].clone())).unwrap()
}

fn piece(rest: &mut &[u8]) -> Vec<u8> {
    let length = u32::from_be_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
    rest.split_off(..length as usize).unwrap().to_vec()
}

/// All that precedes a bundle's manifest, and that.
fn split(bundle: &[u8]) -> (&[u8], Manifest) {
    let (bytes, length) = bundle.split_last_chunk().unwrap();
    let (body, note) = bytes.split_at(bytes.len() - u32::from_be_bytes(*length) as usize);
    let manifest: SignedManifest = str::from_utf8(note).unwrap().parse().unwrap();
    (body, manifest.claim().clone())
}

fn joined(body: &[u8], manifest: &SignedManifest) -> Vec<u8> {
    let note = manifest.to_string();
    [body, note.as_bytes(), &(note.len() as u32).to_be_bytes()].concat()
}

impl Opened {
    fn of(bytes: &[u8]) -> Self {
        let (body, manifest) = split(bytes);
        let (mut rest, mut batches) = (&body[FIRST_LINE.len()..], Vec::new());
        while let Some(head) = rest.split_off(..HEAD_BYTES) {
            let records = (0..u16::from_be_bytes([head[49], head[50]])).map(|_| {
                let mut record = vec![piece(&mut rest)];
                let parts = header(&record).commitments.len();
                record.extend((0..parts).map(|_| piece(&mut rest)));
                record
            });
            batches.push((head.to_vec(), records.collect()));
        }
        Self { batches, manifest }
    }

    fn those(&mut self, is_meant: impl Fn(&Header) -> bool) -> Vec<&mut Pieces> {
        let records = self.batches.iter_mut().flat_map(|(_, records)| records);
        records.filter(|record| is_meant(&header(record))).collect()
    }

    fn withhold(&mut self, is_meant: impl Fn(&Header) -> bool) {
        self.those(is_meant).into_iter().for_each(|record| record[1..].fill(Vec::new()));
    }

    fn drop_batches(&mut self, is_meant: impl Fn(&Header) -> bool) {
        self.batches.retain(|(_, records)| !records.iter().any(|it| is_meant(&header(it))));
    }

    fn sealed(mut self, key: &NoteKey, secret: &SigningKey) -> Vec<u8> {
        let mut bytes = FIRST_LINE.to_vec();
        for (head, records) in &self.batches {
            bytes.extend(head);
            for piece in records.iter().flatten() {
                bytes.extend((piece.len() as u32).to_be_bytes().iter().chain(piece));
            }
        }
        (self.manifest.bytes, self.manifest.sha256) =
            (bytes.len() as u64, hex::encode(Sha256::digest(&bytes)));
        joined(&bytes, &self.manifest.sign(key, secret).unwrap())
    }
}

fn log_key(home: &Home) -> (NoteKey, SigningKey) {
    let files = std::fs::read_dir(home.path("ledger/keys")).unwrap().map(Result::unwrap);
    let mut files = files.filter(|file| file.file_name().to_string_lossy().starts_with("log-"));
    let secret = Identity::load(&files.next().unwrap().path()).unwrap().secret;
    (load_trust(&home.path("trust")).unwrap().logs()[0].clone(), secret)
}

fn replace(bytes: &mut [u8], old: &str, new: &str) {
    let at = bytes.windows(old.len()).position(|it| it == old.as_bytes()).unwrap();
    bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
}

#[test]
fn not_even_the_log_key_can_drop_or_change_a_row() {
    let home = ledger();
    home.ok(&format!("export --format bundle --out q1 {QUARTER}"));
    let ((key, secret), honest) = (log_key(&home), Opened::of(&read(&home, "q1")));
    assert_eq!(honest.clone().sealed(&key, &secret), read(&home, "q1"));
    let fails = |why: &str, forge: &dyn Fn(&mut Opened)| {
        let mut forged = honest.clone();
        forge(&mut forged);
        home.write("forged", forged.sealed(&key, &secret));
        home.run("verify --bundle forged --trust trust").exits(1).says(why);
        home.run("actions --bundle forged").exits(3).says(why);
    };
    let is_bad_command = |it: &Header| it.action == "bad" && it.kind() == Kind::Command;
    fails("deployer/r3/bad, is left out", &|it| {
        it.withhold(|header| header.action == "bad");
        it.manifest.rows -= 1;
    });
    fails("at record", &|it| it.drop_batches(|header| header.action == "bad"));
    fails("is left out", &|it| it.withhold(|header| header.kind() == Kind::Incident));
    fails("and the bundle has", &|it| it.drop_batches(|header| header.kind() == Kind::Incident));
    fails("governance, is left out", &|it| it.withhold(|header| header.kind() == Kind::Policy));
    fails("its commitment", &|it| replace(&mut it.those(is_bad_command)[0][1], "other", "two  "));
    fails("did not sign", &|it| replace(&mut it.those(is_bad_command)[0][0], "prod", "test"));
    fails("checkpoint's root", &|it| it.batches[6].0[7] ^= 1);
    fails("is left out", &|it| it.manifest.filter.environment = None);
    fails("counts 3 actions", &|it| it.manifest.rows += 1);
}

#[test]
fn a_fresh_key_is_not_trusted() {
    let (home, other) = (ledger(), ledger());
    home.ok("export --format bundle --out all");
    let mut forged = Opened::of(&read(&home, "all"));
    let fresh = SigningKey::from_bytes(&[7; 32]);
    let key = NoteKey::new(log_key(&home).0.name(), KeyUse::Log, fresh.verifying_key()).unwrap();
    let checkpoint: deedbook::proto::checkpoint::SignedCheckpoint =
        forged.manifest.checkpoint.parse().unwrap();
    let signature = checkpoint.claim().signature(&fresh);
    forged.manifest.checkpoint =
        checkpoint.claim().clone().with_signature(&key, &signature).to_string();
    home.write("forged", forged.sealed(&key, &fresh));
    home.run("verify --bundle forged --trust trust").exits(1).says("did not sign");

    other.ok("export --format bundle --out all");
    other.ok("verify --bundle all --trust trust");
    home.write("rebuilt", read(&other, "all"));
    home.run("verify --bundle rebuilt --trust trust").exits(1).says("no log key of the trust file");
}

#[test]
fn no_changed_byte_and_no_cut_passes() {
    let home = ledger();
    home.ok("export --format bundle --out one --run r1 --complete");
    home.ok("export --format bundle --out excerpt --run r1");
    no_change_passes(&home, &read(&home, "one"));
    no_change_passes(&home, &read(&home, "excerpt"));
}

#[test]
fn an_excerpt_cannot_pass_for_a_complete_bundle() {
    let home = ledger();
    home.ok("export --format bundle --out excerpt --run r1");
    let honest = read(&home, "excerpt");
    let (body, mut manifest) = split(&honest);
    manifest.excerpt = false;
    let (key, secret) = log_key(&home);
    home.write("forged", joined(body, &manifest.sign(&key, &secret).unwrap()));
    home.run("verify --bundle forged --trust trust").exits(1).says("claims to hold every header");
}

fn no_change_passes(home: &Home, honest: &[u8]) {
    let trust = load_trust(&home.path("trust")).unwrap();
    let passes = |bytes: &[u8]| {
        home.write("changed", bytes);
        verify_bundle(&home.path("changed"), &trust, None, &|_, _| ()).is_ok_and(|it| it.ok)
    };
    assert!(passes(honest) && !passes(&[honest, b"\n"].concat()));
    for at in (0..honest.len()).step_by(23).chain(honest.len() - 8..honest.len()) {
        let mut changed = honest.to_vec();
        changed[at] ^= 1 << (at % 8);
        assert!(!passes(&changed) && !passes(&honest[..at]), "byte {at}");
    }
}

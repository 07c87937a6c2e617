//! What a later release stored is refused by name, and left as it is.

use std::{fs, path::PathBuf};

use deedbook::{
    keys::Identity,
    proto::{
        batch::Envelope,
        hash,
        v1::{Batch, Header},
    },
};
use deedbook_store::{History, Writer, WriterOptions};
use ed25519_dalek::Signer;
use prost::Message;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::stored::answer;
use super::{answers, contents, copy, hook, interfaces::leaf_commands};
use crate::support::{
    assert_has,
    files::copy_folder,
    home::Home,
    world::{result, signed, stream},
};

/// These never open the ledger that `--dir` names. `migrate` needs a cluster.
const WITHOUT_A_LEDGER: [&str; 9] = [
    "completions",
    "demo",
    "hook install",
    "hook status",
    "hook uninstall",
    "migrate",
    "policy check",
    "policy starter",
    "witness",
];

fn replace(home: &Home, name: &str, old: &[u8], new: &[u8]) {
    let mut bytes = fs::read(home.path(name)).unwrap();
    let at = memchr::memmem::find(&bytes, old).unwrap();
    bytes.splice(at..at + old.len(), new.iter().copied());
    home.write(name, bytes);
}

#[test]
fn every_command_refuses_a_newer_ledger_and_leaves_it_untouched() {
    let home = answers::prepared();
    copy_folder(&home.path("ledger"), &home.path("backup"));
    copy_folder(&home.path("spool"), &home.path("ledger/spool"));
    home.write("ledger/FORMAT", "deedbook ledger 2\n");
    let before = contents(&home.path("ledger"));

    let more = [
        "serve --listen 127.0.0.1:0",
        "ui --no-open",
        "mcp-proxy -- /bin/cat",
        "hook claude-code",
        "hook claude-code --enforce",
        "hook codex",
        "hook gemini",
        "hook hermes",
        "hook opencode",
        "reconcile --yes",
        "restore backup --yes",
        "restore ledger --dir restored --yes",
        "backup ledger --dir backup",
    ];
    let is_elsewhere = |case: &str| {
        ["--dir", "--bundle", "--proof", "--export"].iter().any(|flag| case.contains(flag))
            || WITHOUT_A_LEDGER.iter().any(|command| case.starts_with(command))
    };
    let cases = answers::succeeding().filter(|case| !is_elsewhere(case));
    let cases: Vec<&str> = cases.chain(more).collect();
    for case in &cases {
        let ran = match case.strip_prefix("hook ") {
            Some(flags) => hook(&home, flags),
            None => home.run(case),
        };
        let status = match case.split(' ').next() {
            Some("exec") => 125,
            Some("hook") if !case.contains("--enforce") => 1,
            _ => 2,
        };
        assert!(ran.code == status && ran.err.contains("`deedbook ledger 2`"), "{case}: {ran:?}");
        assert!(before == contents(&home.path("ledger")), "`{case}` changed the folder");
    }
    for command in leaf_commands() {
        let is_tried =
            cases.iter().any(|case| format!("{case} ").starts_with(&format!("{command} ")));
        assert!(is_tried || WITHOUT_A_LEDGER.contains(&&*command), "`{command}` is not tried");
    }

    let disk = home.folder().disk();
    assert_has(History::open(disk.clone()).err().unwrap(), "deedbook ledger 2");
    assert_has(Writer::open(disk, WriterOptions::default()).err().unwrap(), "deedbook ledger 2");
    assert!(before == contents(&home.path("ledger")));
}

#[test]
fn a_newer_bundle_manifest_or_proof_is_refused_by_name() {
    let home = copy();
    replace(&home, "all.bundle", b"deedbook bundle 1", b"deedbook bundle 3");
    replace(&home, "changes.csv.manifest", b"deedbook export 1", b"deedbook export 2");
    replace(&home, "record.tlog-proof", b"tlog-proof@v1", b"tlog-proof@v2");
    let before = contents(&home.path(""));
    for command in ["verify --trust ledger.trust", "actions", "ui --no-open"] {
        let ran = home.run(&format!("{command} --bundle all.bundle")).exits(2);
        ran.says("`deedbook bundle 3`").says("a later one");
    }
    home.run("verify --export changes.csv --trust ledger.trust")
        .exits(2)
        .says("`deedbook export 2`");
    home.run("verify --proof record.tlog-proof --trust ledger.trust")
        .exits(2)
        .says("`c2sp.org/tlog-proof@v2`");
    assert!(before == contents(&home.path("")));
}

/// Neither has a version, so a newer one can differ only by what it adds.
#[test]
fn a_key_file_may_gain_a_field_and_a_trust_file_no_line() {
    let home = copy();
    replace(&home, "throwaway-agent.key", b"{", b"{\"later\":true,");
    let run = json!({"kind": "run", "agent": "a", "run": "r"});
    home.record("throwaway-agent.key", [run]).exits(0);
    replace(&home, "ledger.trust", b"quorum", b"later rule\nquorum");
    home.run("verify --trust ledger.trust").exits(2).says("ledger.trust").says("line ");
}

fn newer_batch(key: &Identity) -> Batch {
    let mut batch = signed(&mut stream(key), [result("x")]);
    let header = &mut batch.records[0].header;
    *header = Header { version: 2, ..Header::decode(&header[..]).unwrap() }.encode_to_vec().into();
    let link = hash::link(&hash::ZERO, &hash::header(header));
    let message = Envelope::of(&batch).unwrap().signed_message(key.ledger, &link);
    Batch { signature: key.secret.sign(&message).to_bytes().to_vec().into(), ..batch }
}

#[test]
fn newer_records_in_a_spool_are_set_aside_whole() {
    let home = copy();
    let size = home.size();
    let events: PathBuf = fs::read_dir(home.path("spool")).unwrap().next().unwrap().unwrap().path();
    fs::rename(events, home.path("1.events")).unwrap();
    // A header starts with its version, and an event's goes on with its kind.
    replace(&home, "1.events", &[0x08, 1, 0x28], &[0x08, 2, 0x28]);
    home.write("2.batch", newer_batch(&home.key("throwaway-executor.key")).encode_to_vec());

    for name in ["1.events", "2.batch"] {
        let bytes = fs::read(home.path(name)).unwrap();
        home.write(&format!("ledger/spool/{name}"), &bytes);
        home.run("deliver").exits(1).says("it is in format 2");
        assert_eq!(fs::read(home.path(&format!("ledger/spool/refused/{name}"))).unwrap(), bytes);
    }
    assert_eq!(home.size(), size);
}

/// An index is derived, so one of another layout is rebuilt, where all else is refused.
#[test]
fn a_newer_index_is_never_read() {
    let (home, name) = (copy(), "ledger/index/00000000000000000000.index");
    let (expected, mut index) = (answer(&home, "touched"), fs::read(home.path(name)).unwrap());
    let checksum = |bytes: &[u8]| xxh3_64(bytes).to_be_bytes();
    let summary = (8..index.len()).find(|&end| index[end..].starts_with(&checksum(&index[..end])));
    let summary = summary.unwrap();
    // The summary's length is followed by its first field, the version of the layout.
    assert_eq!(index[2], 0x08);
    index[3] = 127;
    let mended = checksum(&index[..summary]);
    index[summary..summary + 8].copy_from_slice(&mended);
    index[summary + 8..].fill(0xff);
    home.write(name, index);

    let before = contents(&home.path("ledger"));
    assert_eq!(answer(&home, "touched"), expected);
    home.ok("verify --checkpoint last.checkpoint");
    assert!(before == contents(&home.path("ledger")));
}

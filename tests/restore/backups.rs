//! What a backup holds, what a restore needs, and what a failure leaves.

use std::{fs, process::Command};

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{PASSPHRASE, lose_the_ledger};
use crate::{
    operate::record,
    support::{assert_has, files::copy_folder, home::Home},
};

/// A ledger with an admin key, a log key, a key of its own making and a pepper.
fn with_every_secret() -> Home {
    let home = Home::with_keys(&["executor"]);
    let message = json!({"role": "user", "content": "tidy up"});
    let prompt = json!({"type": "user", "uuid": "u", "sessionId": "s", "message": message});
    home.write("s.jsonl", format!("{prompt}\n"));
    home.ok("import s.jsonl");
    home
}

fn files_in(home: &Home, folder: &str) -> Vec<Vec<u8>> {
    let entries = WalkDir::new(home.path(folder)).into_iter().map(Result::unwrap);
    entries.filter(|it| it.file_type().is_file()).map(|it| fs::read(it.path()).unwrap()).collect()
}

#[test]
fn a_backup_holds_no_secret_and_says_what_a_restore_needs() {
    let home = with_every_secret();
    home.ok("backup copy").says("a restore will need").says(PASSPHRASE);
    assert_has(fs::read_to_string(home.path("copy/RESTORE.txt")).unwrap(), PASSPHRASE);
    let seed_of = |key: Vec<u8>| {
        serde_json::from_slice::<Value>(&key).unwrap()["seed"].as_str().unwrap().to_owned()
    };
    let mut secrets: Vec<String> =
        files_in(&home, "ledger/keys").into_iter().map(seed_of).collect();
    assert_eq!(secrets.len(), 3);
    for file in ["ledger/PEPPER", PASSPHRASE] {
        secrets.push(fs::read_to_string(home.path(file)).unwrap().trim().to_owned());
    }
    for file in files_in(&home, "copy") {
        for secret in &secrets {
            assert_eq!(memchr::memmem::find(&file, secret.as_bytes()), None);
            assert_eq!(memchr::memmem::find(&file, &hex::decode(secret).unwrap()), None);
        }
    }

    lose_the_ledger(&home);
    home.ok("restore copy --yes");
    assert_eq!(home.rows("import s.jsonl")[0]["new_records"], 0);
}

#[test]
fn a_restore_needs_the_passphrase_or_an_admin_key() {
    let home = with_every_secret();
    home.write("short", "too short");
    home.run("backup copy --passphrase-file short").exits(2).says("shorter than");
    home.write("words", "several words that a person chose\r\n");
    home.ok("backup copy --passphrase-file words");
    home.ok("backup bare --without-keys").says("left out");
    fs::copy(home.path("ledger/keys/admin.key"), home.path("admin")).unwrap();
    lose_the_ledger(&home);

    home.run("restore copy --yes").exits(2).says("--passphrase-file");
    home.run("restore copy --yes --passphrase-file short").exits(2).says("does not open");
    home.run("restore copy --yes --key executor").exits(2).says("not an admin key");
    home.run("restore bare --yes").exits(2).says("no admin key");
    assert!(!home.path("ledger").exists());
    home.ok("restore copy --yes --passphrase-file words");
    home.ok("restore copy --yes --key admin --dir other").says("PEPPER");
    home.ok("restore bare --yes --key admin --dir third").says("PEPPER");
}

#[test]
fn a_backup_of_the_first_release_is_read_and_restored() {
    let home = with_every_secret();
    let origin = home.rows("checkpoint")[0]["origin"].as_str().unwrap().to_owned();
    copy_folder(&home.path("ledger"), &home.path("old"));
    let halt = format!("{origin}\nit is a backup, and later records may exist elsewhere\n");
    home.write("old/HALTED", halt);
    lose_the_ledger(&home);
    home.ok("search tidy --dir old").says("tidy up").says("this is a backup");
    home.ok("restore old --yes");
    home.ok("reconcile --yes");
    assert_eq!(home.rows("import s.jsonl")[0]["new_records"], 0);
}

#[test]
fn a_backup_that_fails_leaves_nothing_and_one_that_is_killed_blocks_no_retry() {
    let home = Home::with_keys(&["executor"]);
    (0..8).for_each(|nth| drop(record(&home, &nth.to_string()).exits(0)));
    // Past this limit on a file's size, a write fails if its signal is ignored, and else kills.
    let with_small_files = |trap: &str| {
        let program = env!("CARGO_BIN_EXE_deedbook");
        let script = format!("{trap}; ulimit -c 0; ulimit -f 1; exec {program} backup new/copy");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).current_dir(home.path("")).env_clear();
        shell.env("HOME", home.path("")).env("DEEDBOOK_DIR", "ledger").output().unwrap().status
    };
    assert_eq!(with_small_files("trap '' XFSZ").code(), Some(3));
    assert!(!home.path("new").exists());
    assert_eq!(with_small_files("true").code(), None);
    assert!(home.path("new/copy/segments").exists());
    home.ok("backup new/copy");

    let content = home.path("ledger/segments/00000000000000000000.content");
    fs::write(&content, fs::read(&content).unwrap().to_ascii_uppercase()).unwrap();
    home.write("shared/notes", "mine");
    home.run("backup shared").exits(1);
    assert_eq!(fs::read_dir(home.path("shared")).unwrap().count(), 1);
    home.write("shared/index/page", "mine");
    home.run("backup shared").exits(2).says("parts of a ledger");
    assert_eq!(files_in(&home, "shared").len(), 2);
}

#[test]
fn a_backup_that_is_copied_into_place_shows_and_signs_nothing_until_it_is_restored() {
    let home = Home::with_keys(&["executor"]);
    record(&home, "x").exits(0);
    home.ok("backup copy");
    home.ok("erase --run r --reason request --yes");
    lose_the_ledger(&home);
    copy_folder(&home.path("copy"), &home.path("ledger"));
    assert_eq!(home.run("search private --json").exits(3).out, "");
    record(&home, "y").exits(3).says("deedbook restore");
    home.run("reconcile --yes").exits(3).says("deedbook restore");

    home.ok("restore ledger --yes");
    assert_eq!(home.run("search private --json").exits(3).out, "");
    record(&home, "y").exits(0);
    assert!(!home.path("ledger/SECRETS").exists());
}

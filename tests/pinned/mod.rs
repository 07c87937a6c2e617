//! The two promises of `docs/compatibility.md`: stored files open whole, and programs keep working.

mod answers;
mod bundles;
mod interfaces;
mod make;
mod newer;
mod snapshot;
mod stored;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::support::{
    files::{copy_folder, in_repository},
    home::{Home, Ran},
};

/// A ledger, and what was exported from it, as the first release stored them.
fn format_1() -> PathBuf {
    in_repository("tests/golden/format-1")
}

/// A home that holds a copy of [`format_1`].
fn copy() -> Home {
    let home = Home::empty();
    copy_folder(&format_1(), &home.path(""));
    home
}

/// Every file's bytes and every folder's name.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    entries.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

/// While this is held, hooks leave their events in the spool.
fn keep_couriers_away(home: &Home) -> File {
    home.write("ledger/run/courier.lock", "");
    let lock = File::open(home.path("ledger/run/courier.lock")).unwrap();
    lock.lock().unwrap();
    lock
}

fn hook(home: &Home, flags: &str) -> Ran {
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "hooked", "cwd": "/srv/shop",
        "tool_name": "Bash", "tool_use_id": "spooled-call", "tool_input": {"command": "ls"}});
    home.feed(&format!("hook {flags}"), event.to_string().as_bytes())
}

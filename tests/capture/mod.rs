//! Recording at the moment of action, and redaction.

mod accounts;
mod binding;
mod canaries;
mod enforce;
mod exec;
mod hooks;
mod install;
mod proxy;
mod redaction;
mod refusals;
mod story;
mod team;
mod terminal;

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::Value;

use crate::support::home::Home;

fn why(home: &Home, reference: &str) -> Value {
    home.rows(&format!("why {reference}")).remove(0)
}

/// One field of each row.
fn column(rows: &[Value], field: &str) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).collect()
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

/// Another test's child may hold a file open that this process wrote, and then it cannot be run.
fn write_script(home: &Home, name: &str, body: &str) {
    home.write("draft", format!("#!/bin/sh\n{body}\n"));
    let mut copy = std::process::Command::new("cp");
    assert!(copy.args([home.path("draft"), home.path(name)]).status().unwrap().success());
    fs::set_permissions(home.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// The files that wait in any spool.
fn spooled(home: &Home) -> Vec<std::path::PathBuf> {
    let paths = walkdir::WalkDir::new(home.path("")).into_iter().flatten().map(|it| it.into_path());
    paths.filter(|path| path.is_file() && path.parent().unwrap().ends_with("spool")).collect()
}

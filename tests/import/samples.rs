//! Real traces of every format, against counts that were made apart from this code.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Value, json};

use crate::support::{home::Home, outside_data};

/// The files that structured edits changed, and those that they only tried to.
fn written(home: &Home) -> [BTreeSet<String>; 2] {
    let rows = home.rows("touched");
    let paths = |succeeded: bool| -> BTreeSet<String> {
        let is_write = |row: &&Value| {
            ["create", "update", "delete"].iter().any(|verb| row["verb"] == *verb)
                && row["basis"] == "observed"
                && row["succeeded"] == succeeded
        };
        let path = |row: &Value| {
            deedbook::query::resource::display(row["resource"].as_str().unwrap()).into_owned()
        };
        rows.iter().filter(is_write).map(path).collect()
    };
    [paths(true), &paths(false) - &paths(true)]
}

fn check(file: &Path, row: &[&str]) {
    let (home, command) = (Home::empty(), format!("import '{}'", file.display()));
    let (report, actions) = (home.rows(&command).remove(0), home.rows("actions"));
    let count = |field: &str, value: &str| {
        actions.iter().filter(|action| action[field] == value).count() as u64
    };
    let (denied, reported) =
        (count("status", "denied"), |field: &str| report[field].as_u64().unwrap());
    let found = [
        actions.len() as u64,
        reported("tool_calls"),
        count("class", "shell"),
        count("status", "failed") + denied,
        denied,
        reported("unanswered_calls"),
        reported("nested_calls"),
    ];
    assert_eq!(
        found,
        [1, 1, 2, 3, 5, 6, 7].map(|column| row[column].parse::<u64>().unwrap()),
        "{}",
        row[0]
    );
    // A result that shows neither success nor failure also leaves an action unknown.
    let has_flags = row[0].starts_with("claude-code/") || row[0].starts_with("otlp/");
    let unclear = count("status", "unknown").checked_sub(reported("unanswered_calls"));
    assert!(unclear.is_some_and(|unclear| unclear == 0 || !has_flags), "{}", row[0]);

    for (paths, column) in written(&home).into_iter().zip([4, 8]) {
        // The table spells a path as the call did, and the ledger joins it to the call's folder.
        let expected: Vec<String> = serde_json::from_str(row[column]).unwrap();
        let is_same = |path: &String, spelled: &String| {
            path == spelled || !spelled.starts_with('/') && path.ends_with(&format!("/{spelled}"))
        };
        let matches =
            expected.iter().all(|spelled| paths.iter().any(|path| is_same(path, spelled)));
        assert!(matches && paths.len() == expected.len(), "{}: {paths:?}", row[0]);
    }
    assert_eq!(
        (&report["skipped_lines"], &home.rows(&command)[0]["new_records"]),
        (&json!(0), &json!(0)),
        "{}",
        row[0]
    );
}

#[test]
fn real_traces_give_their_expected_counts() {
    let Some(traces) = outside_data("traces") else { return };
    let table = std::fs::read_to_string(traces.join("EXPECTED.tsv")).unwrap();
    let rows: Vec<Vec<&str>> =
        table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows.len(), deedbook_capture::import::transcripts_in(&traces).len());
    std::thread::scope(|scope| {
        for some in rows.chunks(rows.len().div_ceil(3)) {
            scope.spawn(|| some.iter().for_each(|row| check(&traces.join(row[0]), row)));
        }
    });
}

/// `row` has the file, its calls, its shell calls, its failed calls and the names that it wrote.
fn check_counts(file: &Path, row: &[&str]) {
    let home = Home::empty();
    let command = format!("import '{}'", file.display());
    let report = home.rows(&command).remove(0);
    let actions = home.rows("actions");
    let count = |field: &str, value: &str| actions.iter().filter(|it| it[field] == value).count();
    let failed = count("status", "failed") + count("status", "denied");
    let found = [actions.len(), count("class", "shell"), failed].map(|count| count.to_string());
    assert_eq!(found, row[1..4], "{}", row[0]);
    assert_eq!(count("status", "unknown"), report["unanswered_calls"], "{}", row[0]);

    // Where a format has no results, an edit has not failed, and has not succeeded either.
    let [mut paths, unconfirmed] = written(&home);
    if report["unanswered_calls"] == report["tool_calls"] {
        paths.extend(unconfirmed);
    }
    let names: BTreeSet<&str> = paths.iter().filter_map(|path| path.rsplit('/').next()).collect();
    assert_eq!(json!(names), serde_json::from_str::<Value>(row[4]).unwrap(), "{}", row[0]);
    assert_eq!(home.rows(&command)[0]["new_records"], 0, "{}", row[0]);
}

#[test]
fn real_traces_of_more_agents_give_their_expected_counts() {
    let Some(traces) = outside_data("more-traces") else { return };
    let table = std::fs::read_to_string(traces.join("EXPECTED.tsv")).unwrap();
    assert_eq!(
        table.lines().skip(1).count(),
        deedbook_capture::import::transcripts_in(&traces).len()
    );
    for line in table.lines().skip(1) {
        let row: Vec<&str> = line.split('\t').collect();
        check_counts(&traces.join(row[0]), &row);
    }
}

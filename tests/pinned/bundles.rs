//! Bundles of every version verify, and answer by the rule that they were made by.

use std::fs;

use serde_json::json;

use super::copy;
use crate::support::{
    files::{copy_folder, in_repository},
    home::Home,
};

/// The pinned ledger was stored in this period, and most of its records are dated before it.
const LATELY: &str = "--since 2026-06-01";

fn with_bundles() -> Home {
    let home = copy();
    copy_folder(&in_repository("tests/golden/bundles"), &home.path("bundles"));
    home
}

#[test]
fn a_bundle_of_version_1_selects_by_producers_times_and_one_of_version_2_by_either() {
    let home = with_bundles();
    let now = home.rows(&format!("export --format csv --out now {LATELY}"))[0]["rows"].clone();
    let mut counts = Vec::new();
    for name in ["period-1", "period-2"] {
        let bundle = format!("--bundle bundles/{name}.bundle");
        let verdict = home.rows(&format!("verify {bundle} --trust ledger.trust")).remove(0);
        let derived = home.rows(&format!("export {bundle} --format csv --out {name}")).remove(0);
        assert_eq!(derived["rows"], verdict["export"]["rows"]);
        counts.push(derived["rows"].as_u64().unwrap());
    }
    assert!(counts[0] < counts[1] && now == counts[1], "{counts:?}, and {now} now");
}

#[test]
fn an_excerpt_of_version_2_is_intact_and_answers_as_the_ledger_does() {
    let home = with_bundles();
    let bundle = "--bundle bundles/excerpt-2.bundle";
    let anchors = "--trust ledger.trust --checkpoint last.checkpoint";
    let verdict = home.run(&format!("verify {bundle} {anchors} --json")).exits(3).rows().remove(0);
    assert_eq!((&verdict["ok"], &verdict["anchored"]), (&json!(true), &json!(true)));
    let question = "findings --run release-1.7";
    assert_eq!(home.rows(&format!("{question} {bundle}")), home.rows(question));

    // The layout has not drifted: the same batches and gaps come out today.
    home.ok("export --format bundle --run release-1.7 --out again");
    let length = body_length(&home, "again");
    let [pinned, again] =
        ["bundles/excerpt-2.bundle", "again"].map(|name| fs::read(home.path(name)).unwrap());
    assert_eq!(pinned[..length], again[..length]);
}

/// How many bytes precede a bundle's manifest.
fn body_length(home: &Home, name: &str) -> usize {
    let bytes = fs::read(home.path(name)).unwrap();
    let (rest, manifest_length) = bytes.split_last_chunk().unwrap();
    rest.len() - u32::from_be_bytes(*manifest_length) as usize
}

//! Snapshots that can grow, and cannot otherwise change.
//!
//! An object may gain a key. Everything else must stay as it is, so a set is written as an object.

use std::{env, fs, path::Path};

use serde_json::{Map, Value, json};

use crate::support::{assert_has, files::in_repository};

const ACCEPT: &str = "PIN_ADDITIONS";
/// The key of a set of things that a caller must give. That set may only shrink.
pub const DEMANDS: &str = "(demands)";

#[derive(Debug, Default, PartialEq)]
struct Changes {
    breaking: Vec<String>,
    additions: Vec<String>,
}

pub fn set<T: ToString>(members: impl IntoIterator<Item = T>) -> Value {
    members.into_iter().map(|member| (member.to_string(), Value::Bool(true))).collect()
}

impl Changes {
    fn between(pinned: &Value, now: &Value) -> Self {
        let mut changes = Self::default();
        changes.compare("", pinned, now);
        changes
    }

    fn compare(&mut self, place: &str, pinned: &Value, now: &Value) {
        match (pinned, now) {
            (Value::Object(pinned), Value::Object(now)) => self.compare_objects(place, pinned, now),
            (Value::Array(pinned), Value::Array(now)) if pinned.len() == now.len() => {
                for (index, (pinned, now)) in pinned.iter().zip(now).enumerate() {
                    self.compare(&format!("{place}[{index}]"), pinned, now);
                }
            }
            _ if pinned == now => {}
            _ => self.breaking.push(format!("{place} was {pinned}, and is {now}")),
        }
    }

    fn compare_objects(
        &mut self,
        place: &str,
        pinned: &Map<String, Value>,
        now: &Map<String, Value>,
    ) {
        for (key, value) in pinned.iter().filter(|(key, _)| *key != DEMANDS) {
            match now.get(key) {
                Some(now) => self.compare(&format!("{place}/{key}"), value, now),
                None => self.breaking.push(format!("{place}/{key} is gone")),
            }
        }
        let added = now.keys().filter(|key| *key != DEMANDS && !pinned.contains_key(*key));
        self.additions.extend(added.map(|key| format!("{place}/{key} is new")));

        let [pinned, now] = [pinned, now]
            .map(|it| it.get(DEMANDS).and_then(Value::as_object).cloned().unwrap_or_default());
        let new = now.keys().filter(|key| !pinned.contains_key(*key));
        self.breaking.extend(new.map(|key| format!("{place} now demands {key}")));
        let lifted = pinned.keys().filter(|key| !now.contains_key(*key));
        self.additions.extend(lifted.map(|key| format!("{place} no longer demands {key}")));
    }
}

/// A short value stays on one line, so that a diff shows an addition as a line.
fn render(value: &Value, indent: &str) -> String {
    let (compact, inner) = (value.to_string(), format!("{indent} "));
    let (brackets, items): (_, Vec<String>) = match value {
        _ if compact.len() <= 400 => return compact,
        Value::Array(items) => (['[', ']'], items.iter().map(|it| render(it, &inner)).collect()),
        Value::Object(fields) => {
            let field = |(key, value)| format!("{}: {}", json!(key), render(value, &inner));
            (['{', '}'], fields.iter().map(field).collect())
        }
        _ => return compact,
    };
    format!(
        "{}\n{inner}{}\n{indent}{}",
        brackets[0],
        items.join(&format!(",\n{inner}")),
        brackets[1]
    )
}

fn judge(path: &Path, now: &Value, accepts_additions: bool) -> Result<(), String> {
    let pinned = fs::read(path).map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap());
    let (Changes { breaking, additions }, name) = (Changes::between(&pinned, now), path.display());
    if !breaking.is_empty() {
        let list = breaking.join("\n  ");
        return Err(format!("This breaks what {name} promises, and cannot be accepted:\n  {list}"));
    }
    if additions.is_empty() {
        return Ok(());
    }
    if !accepts_additions {
        return Err(format!(
            "{name} lacks these additions:\n  {}\nTo promise them for good, run `{ACCEPT}=1 cargo test --test all pinned::`, and commit the file.",
            additions.join("\n  ")
        ));
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, render(now, "") + "\n").map_err(|error| error.to_string())
}

#[track_caller]
pub fn assert_pinned(name: &str, now: &Value) {
    let path = in_repository(format!("tests/golden/promises/{name}.json"));
    if let Err(message) = judge(&path, now, env::var(ACCEPT).is_ok_and(|value| value == "1")) {
        panic!("{message}");
    }
}

/// Whether going from one to the other is a breaking change.
pub fn breaks(pinned: &Value, now: &Value) -> bool {
    !Changes::between(pinned, now).breaking.is_empty()
}

#[test]
fn only_additions_can_be_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pinned.json");
    let pinned = json!({"rows": [{"id": 1, "name": "a"}], "flag": {DEMANDS: set(["x"])}});
    let with = |key: &str, value: Value| {
        let mut now = pinned.clone();
        now[key] = value;
        now
    };
    assert_has(judge(&path, &pinned, false).unwrap_err(), "PIN_ADDITIONS=1");
    judge(&path, &pinned, true).unwrap();
    let stored = fs::read(&path).unwrap();

    for (now, complaint) in [
        (with("rows", json!([{"id": 1}])), "/rows[0]/name is gone"),
        (with("rows", json!([{"id": 1, "title": "a"}])), "/rows[0]/name is gone"),
        (with("rows", json!([{"id": "1", "name": "a"}])), "/rows[0]/id was 1, and is \"1\""),
        (with("rows", json!([{"id": 2, "name": "a", "more": 1}])), "was 1, and is 2"),
        (with("rows", json!([{"id": null, "name": "a"}])), "is null"),
        (with("rows", json!([])), "/rows was"),
        (with("rows", json!({"id": 1, "name": "a"})), "/rows was"),
        (with("flag", json!({DEMANDS: set(["x", "y"])})), "/flag now demands y"),
        (with(DEMANDS, set(["z"])), "now demands z"),
    ] {
        for accepts_additions in [false, true] {
            assert_has(judge(&path, &now, accepts_additions).unwrap_err(), complaint);
            assert_eq!(fs::read(&path).unwrap(), stored);
        }
    }
    for now in [
        with("rows", json!([{"id": 1, "name": "a", "more": 1}])),
        with("other", json!({DEMANDS: set(["y"])})),
        with("flag", json!({})),
    ] {
        fs::write(&path, &stored).unwrap();
        assert_has(judge(&path, &now, false).unwrap_err(), "PIN_ADDITIONS=1");
        judge(&path, &now, true).unwrap();
        judge(&path, &now, false).unwrap();
        assert_has(judge(&path, &pinned, true).unwrap_err(), "cannot be accepted");
    }
}

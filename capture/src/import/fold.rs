//! Keeps JSON of many small values from taking a hundred times its size in memory.
//!
//! Before such JSON is parsed, parts of it are folded: they become strings that hold their JSON. A
//! tool's arguments or result stay so, as they are stored as text. The elements of a long list are
//! parsed one at a time, by `json::elements`.

use std::borrow::Cow;

use deedbook_sdk::input;

/// JSON that takes less memory than this once parsed is left as it is.
const UNFOLDED_BYTES_MAX: usize = 8 << 20;
/// The same for one payload in JSON that takes more.
const PAYLOAD_BYTES_MAX: usize = 1 << 20;
/// No shorter text can take that much.
const TEXT_BYTES_MIN: usize = 2 << 10;
/// No format has a payload deeper than this, and each level costs a pass over the text.
const DEPTH_MAX: usize = 12;

/// Fields whose values are a tool's or a model's own, so that readers look only at their top.
const PAYLOADS: [&str; 17] = [
    "input",
    "arguments",
    "args",
    "tool_input",
    "output",
    "result",
    "tool_response",
    "toolUseResult",
    "body",
    "extras",
    "metrics",
    "model_response",
    "attachment",
    "snapshot",
    "normalizedMessages",
    "arrayValue",
    "kvlistValue",
];
/// Lists that readers go through with `json::elements`: anywhere, and as a document's own fields.
const LISTS: [&str; 3] = ["spans", "logRecords", "log_records"];
const LISTS_OF_DOCUMENT: [&str; 3] = ["history", "messages", "steps"];

/// How a part of some JSON is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// In full, but for the payloads and lists in it.
    Structure,
    /// At its top, and otherwise as text.
    Payload,
    /// One element at a time.
    List,
}

/// Folds `json`, which is read as `part`, if parsing it would take much memory.
pub(super) fn fold(json: &str, part: Part) -> Cow<'_, str> {
    if json.len() < TEXT_BYTES_MIN
        || input::parsed_bytes(json, UNFOLDED_BYTES_MAX).is_some()
        || !is_one_value(json.trim())
    {
        return json.into();
    }
    let mut folded = String::with_capacity(json.len() + json.len() / 2);
    write(json.trim(), part, 0, &mut folded);
    folded.into()
}

/// Whether the first bracket closes at the end, so that this is neither torn nor several values.
fn is_one_value(json: &str) -> bool {
    let first_end = input::depths(json, 0).find(|(_, depth)| *depth == 0);
    first_end.is_some_and(|(at, _)| at + 1 == json.len())
}

fn write(json: &str, part: Part, depth: usize, out: &mut String) {
    let is_container = json.starts_with(['{', '[']) && json.ends_with(['}', ']']);
    if json.len() < TEXT_BYTES_MIN || depth > DEPTH_MAX || !is_container {
        return out.push_str(json);
    }
    out.push_str(&json[..1]);
    let inside = &json[1..json.len() - 1];
    match part {
        Part::Payload => write_payload(inside, json.starts_with('{'), out),
        Part::Structure | Part::List => write_members(inside, part, depth, out),
    }
    out.push_str(&json[json.len() - 1..]);
}

fn write_members(inside: &str, part: Part, depth: usize, out: &mut String) {
    for member in members(inside) {
        out.push_str(member.lead);
        let inner = match member.name() {
            name if PAYLOADS.contains(&name) => Part::Payload,
            name if LISTS.contains(&name) => Part::List,
            name if depth == 0 && LISTS_OF_DOCUMENT.contains(&name) => Part::List,
            _ => Part::Structure,
        };
        // A list's first element tells its format.
        if part == Part::List && member.lead == "," && member.value.starts_with('{') {
            write_string(member.value, out);
        } else {
            write(member.value, inner, depth + 1, out);
        }
    }
}

/// Keeps the members that fit. Each other becomes a string, and when even those are too many, all
/// the rest become one.
fn write_payload(inside: &str, is_object: bool, out: &mut String) {
    const MEMBERS_MAX: usize = 4096;
    let mut room = PAYLOAD_BYTES_MAX;
    for (position, member) in members(inside).enumerate() {
        if position == MEMBERS_MAX {
            out.push_str(if is_object { ",\"…\":" } else { "," });
            return write_string(&inside[member.start + 1..], out);
        }
        out.push_str(member.lead);
        match input::parsed_bytes(member.value, room) {
            Some(bytes) => {
                room -= bytes;
                out.push_str(member.value);
            }
            None => write_string(member.value, out),
        }
    }
}

fn write_string(json: &str, out: &mut String) {
    out.push('"');
    for c in json.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            // In sound JSON these are only white space.
            ..' ' => out.push(' '),
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// A field of an object, or an element of an array.
struct Member<'a> {
    start: usize,
    /// The comma and the name that come before the value.
    lead: &'a str,
    value: &'a str,
}

impl Member<'_> {
    fn name(&self) -> &str {
        self.lead.split('"').nth(1).unwrap_or_default()
    }
}

/// Splits what lies between a container's brackets.
fn members(inside: &str) -> impl Iterator<Item = Member<'_>> {
    let mut depth = 0_usize;
    let mut start = 0;
    let mut value_start = 0;
    input::outside_strings(inside).chain([(inside.len(), b',')]).filter_map(move |(at, byte)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b':' if depth == 0 => value_start = at + 1,
            b',' if depth == 0 => {
                let lead = &inside[start..value_start];
                let member = Member { start, lead, value: inside[value_start..at].trim() };
                start = at;
                value_start = at + 1;
                return Some(member);
            }
            _ => {}
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn folded(value: &Value) -> Value {
        let text = format!("{value:#}");
        let folded = fold(&text, Part::Structure);
        assert!(input::parsed_bytes(&folded, UNFOLDED_BYTES_MAX).is_some());
        serde_json::from_str(&folded).expect("JSON")
    }

    fn unfolded(value: &Value) -> Value {
        serde_json::from_str(value.as_str().expect("a string")).expect("JSON")
    }

    #[test]
    fn a_payload_keeps_its_small_fields_and_a_list_its_first_element() {
        let rows = Value::from(vec![json!({"a": "\"\\é,:"}); 30_000]);
        let call = folded(&json!({"id": "c", "input": {"rows": rows, "command": ["ls"]}}));
        assert_eq!(call["input"]["command"], json!(["ls"]));
        assert_eq!(unfolded(&call["input"]["rows"]), rows);

        let export = folded(&json!({"scope": [{"spans": rows}]}));
        assert_eq!(export["scope"][0]["spans"][0], rows[0]);
        assert_eq!(unfolded(&export["scope"][0]["spans"][29_999]), rows[0]);
    }

    #[test]
    fn a_wide_payload_ends_in_one_string() {
        let wide: Value = (0..50_000).map(|number| (number.to_string(), number)).collect();
        let input = &folded(&json!({"input": wide}))["input"];
        assert_eq!(input["0"], 0);
        assert!(input["…"].as_str().expect("a string").contains("49999"));
    }
}

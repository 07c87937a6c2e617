//! Editing YAML in its text, so that comments stay. Another parser checks what each edit says.

use deedbook_proto::error::{Error, Result};
use itertools::Itertools;
use serde_json::{Value, json};
use yaml_edit::{Document, Mapping, Sequence, YamlFile};

pub(super) fn parse(text: &str) -> Result<Value> {
    let yaml: serde_norway::Value = serde_norway::from_str(text)
        .map_err(|error| Error::invalid(format!("it is not YAML: {error}")))?;
    match serde_json::to_value(yaml).map_err(Error::invalid_from)? {
        Value::Null => Ok(json!({})),
        settings => Ok(settings),
    }
}

/// The keys of either mapping whose values differ.
fn changed_keys<'a>(old: &'a Value, new: &'a Value) -> Vec<&'a str> {
    let keys = [new, old].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    keys.map(String::as_str).unique().filter(|key| old.get(key) != new.get(key)).collect()
}

/// Makes `text`, which says `old`, say `new`, one top-level key at a time.
pub(super) fn rewrite(text: &str, old: &Value, new: &Value) -> Result<String> {
    let mut text = text.to_owned();
    let mut wanted = old.clone();
    for key in changed_keys(old, new) {
        match (new.get(key), wanted.as_object_mut()) {
            (Some(value), Some(fields)) => drop(fields.insert(key.to_owned(), value.clone())),
            (None, Some(fields)) => drop(fields.shift_remove(key)),
            (_, None) => {}
        }
        let is_right = |edited: &String| parse(edited).is_ok_and(|said| said == wanted);
        let in_place = edit_block(&text, key, &old[key], &new[key]).filter(is_right);
        let edited = in_place.or_else(|| replace_block(&text, key, new.get(key)).filter(is_right));
        text = edited.ok_or_else(|| {
            Error::invalid(format!(
                "its layout cannot be kept; by hand, make `{key}` say {}",
                new[key]
            ))
        })?;
    }
    Ok(text)
}

/// Writes a top-level key afresh, or removes it. Whole lines of comment in its block stay.
fn replace_block(text: &str, key: &str, value: Option<&Value>) -> Option<String> {
    let block = match value {
        Some(value) => serde_norway::to_string(&json!({key: value})).ok()?,
        None => String::new(),
    };
    let mut lines = Vec::new();
    let mut block = Some(block);
    let mut is_inside = false;
    for line in text.lines() {
        let is_remark = line.trim().is_empty() || line.trim_start().starts_with('#');
        if line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')) {
            is_inside = true;
            lines.extend(block.take());
        } else if is_remark || !is_inside || !line.starts_with([' ', '\t', '-']) {
            is_inside &= is_remark;
            lines.push(format!("{line}\n"));
        }
    }
    lines.extend(block);
    Some(lines.concat())
}

/// Changes only what differs within a top-level mapping that has entries, and keeps some.
fn edit_block(text: &str, key: &str, old: &Value, new: &Value) -> Option<String> {
    if old.as_object()?.is_empty() || !new.is_object() {
        return None;
    }
    let file: YamlFile = text.parse().ok()?;
    edit_mapping(&file.documents().next()?.get_mapping(key)?, old, new)?;
    Some(file.to_string())
}

/// JSON is YAML too, and on one line it fits at any depth.
fn node(value: &Value) -> Option<Document> {
    value.to_string().parse().ok()
}

fn edit_mapping(mapping: &Mapping, old: &Value, new: &Value) -> Option<()> {
    for key in changed_keys(old, new) {
        match (&old[key], &new[key]) {
            (Value::Array(old), Value::Array(new)) if !old.is_empty() => {
                edit_list(&mapping.get_sequence(key)?, old, new)?;
            }
            (_, list @ Value::Array(_)) => mapping.set(key, node(list)?.as_sequence()?),
            (_, Value::String(text)) => mapping.set(key, &text[..]),
            (_, Value::Bool(flag)) => mapping.set(key, *flag),
            (_, Value::Number(number)) => mapping.set(key, number.as_i64()?),
            _ => drop(mapping.remove(key)),
        }
    }
    Some(())
}

/// Edits a list of mappings, in which items were removed, or else changed and appended.
fn edit_list(list: &Sequence, old: &[Value], new: &[Value]) -> Option<()> {
    if new.len() < old.len() {
        for (position, _) in old.iter().enumerate().rev().filter(|(_, it)| !new.contains(it)) {
            list.remove(position);
        }
        return Some(());
    }
    for (position, item) in new.iter().enumerate() {
        match old.get(position) {
            Some(before) if before == item => {}
            Some(before) => edit_mapping(list.get(position)?.as_mapping()?, before, item)?,
            None => list.push(node(item)?.as_mapping()?),
        }
    }
    Some(())
}

//! JSON as agents write it.

use std::borrow::Cow;

use deedbook_proto::{
    NESTING_MAX,
    error::{Error, Result},
};
use deedbook_query::time::parse_instant;
use deedbook_sdk::input;
use itertools::Itertools;
use serde_json::Value;

use super::fold::{Part, fold};

/// Parses an object or an array, and forgives what agents get wrong in JSON.
///
/// To bound its memory, a tool's arguments or result may come with large parts as strings.
pub fn parse(json: &str) -> Result<Value> {
    parse_as(json, Part::Structure)
}

/// Parses a file's line or document. If that is an array, read it with [`elements`].
pub(super) fn parse_item(json: &str) -> Result<Value> {
    parse_as(json, if json.trim_start().starts_with('[') { Part::List } else { Part::Structure })
}

fn parse_as(json: &str, part: Part) -> Result<Value> {
    let flat = flatten(json);
    let json = &*fold(&flat, part);
    input::check_density(json)?;
    let parsed = serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(&mend_numbers(&mend_surrogates(json))));
    let fault = |error: serde_json::Error| match json.trim().contains('\n') && !error.is_eof() {
        true => format!("{} of its line {}", input::json_fault(&error), error.line()),
        false => input::json_fault(&error),
    };
    match parsed.map_err(|error| Error::invalid(fault(error)))? {
        value @ (Value::Object(_) | Value::Array(_)) => Ok(value),
        _ => Err(Error::invalid("it is not a JSON object")),
    }
}

/// What a string holds if that is JSON, and otherwise the value itself.
pub(super) fn unquoted(value: &Value) -> Cow<'_, Value> {
    let json = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    json.and_then(|json| parse_as(json, Part::Payload).ok())
        .map_or(Cow::Borrowed(value), Cow::Owned)
}

/// Parses an element of a long list, if it was folded.
pub(super) fn unfolded(element: &Value) -> Result<Cow<'_, Value>> {
    match element.as_str().filter(|text| text.starts_with('{')) {
        Some(json) => parse(json).map(Cow::Owned),
        None => Ok(Cow::Borrowed(element)),
    }
}

/// The elements of a long list, of which only one at a time is parsed. It fails if any is damaged.
pub(super) fn elements(list: &Value) -> Result<impl Iterator<Item = Cow<'_, Value>> + Clone> {
    for element in blocks(list) {
        unfolded(element)?;
    }
    Ok(blocks(list).iter().flat_map(unfolded))
}

/// What nests past the limit becomes a string, so that a tool's deep result costs no action.
fn flatten(json: &str) -> Cow<'_, str> {
    let mut flat = String::new();
    let mut done = 0;
    let mut start = None;
    for (at, depth) in input::depths(json, 0) {
        if depth > NESTING_MAX {
            start.get_or_insert(at);
        } else if let Some(start) = start.take() {
            flat.extend([&json[done..start], &Value::from(&json[start..=at]).to_string()]);
            done = at + 1;
        }
    }
    // What never closes is cut off, and so reads as ending too soon.
    let rest = &json[done..start.unwrap_or(json.len())];
    if done == 0 { rest.into() } else { (flat + rest).into() }
}

/// Python writes `NaN` and `Infinity`, which JSON has no words for.
fn mend_numbers(json: &str) -> String {
    let mut mended = String::new();
    let mut done = 0;
    for (at, _) in input::outside_strings(json) {
        let is_here =
            |word: &&str| at >= done && json.as_bytes()[at..].starts_with(word.as_bytes());
        if let Some(word) = ["NaN", "Infinity", "-Infinity"].into_iter().find(is_here) {
            mended.extend([&json[done..at], "null"]);
            done = at + word.len();
        }
    }
    mended + &json[done..]
}

/// A string that was cut inside a surrogate pair ends in half of one, which JSON parsers refuse.
fn mend_surrogates(line: &str) -> Cow<'_, str> {
    let unit_at =
        |at: usize| u16::from_str_radix(line.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(line);
    let mut from = 0;
    while let Some(found) = line.as_bytes().get(from..).and_then(|rest| memchr::memchr(b'\\', rest))
    {
        let at = from + found;
        from = match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at + 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}

/// A field's text, or nothing if it is absent or of another type.
pub(super) fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

/// The first of these fields that holds a text.
pub(super) fn first<'a>(object: &'a Value, fields: &[&str]) -> &'a str {
    fields.iter().map(|field| text(object, field)).find(|text| !text.is_empty()).unwrap_or_default()
}

/// A string as it is, nothing for null, and anything else as JSON.
pub(super) fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A number, also one in quotes.
pub(super) fn integer<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    value.as_i64().or_else(|| value.as_str()?.trim().parse().ok())?.try_into().ok()
}

/// Microseconds, from RFC 3339 or from seconds since 1970, or else 0. A time with no zone is taken
/// as UTC.
pub(super) fn time(value: &Value) -> i64 {
    let of_text = |text: &str| parse_instant(text).or_else(|_| parse_instant(&format!("{text}Z")));
    match value {
        Value::String(text) => of_text(text).map_or(0, |time| time.as_microsecond()),
        _ => value.as_f64().map_or(0, |seconds| (seconds * 1e6).round() as i64),
    }
}

/// The text between the first `<tag>` and its end.
pub(super) fn tagged<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0)
}

pub(super) fn blocks(content: &Value) -> &[Value] {
    content.as_array().map_or(&[], Vec::as_slice)
}

/// The texts of a content that is a string or a list of blocks. An image leaves only a mark.
pub(super) fn texts(content: &Value) -> impl Iterator<Item = &str> {
    let of_blocks = blocks(content).iter().filter_map(|block| match text(block, "type") {
        "image" | "input_image" | "image_url" => Some("[image]"),
        "document" => Some("[document]"),
        "tool_reference" => block["tool_name"].as_str(),
        _ => block["text"].as_str().or(block.as_str()),
    });
    content.as_str().into_iter().chain(of_blocks)
}

/// All those texts as one.
pub(super) fn words(content: &Value) -> String {
    texts(content).join("\n")
}

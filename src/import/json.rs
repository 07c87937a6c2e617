//! JSON as JavaScript programs write it.

use std::borrow::Cow;

use serde_json::Value;

use crate::{Error, Result, input};

pub(super) fn parse(line: &str) -> Result<Value> {
    input::check_nesting(line)?;
    let parsed =
        serde_json::from_str(line).or_else(|_| serde_json::from_str(&mend_surrogates(line)));
    match parsed.map_err(|error| Error::invalid(input::json_fault(&error)))? {
        object @ Value::Object(_) => Ok(object),
        _ => Err(Error::invalid("it is not a JSON object")),
    }
}

/// A string that was cut inside a surrogate pair ends in half of one, which JSON parsers refuse.
fn mend_surrogates(line: &str) -> Cow<'_, str> {
    let unit_at =
        |at: usize| u16::from_str_radix(line.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut from) = (Cow::Borrowed(line), 0);
    while let Some(found) =
        line.as_bytes().get(from..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\'))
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

pub(super) fn blocks(content: &Value) -> &[Value] {
    content.as_array().map_or(&[], Vec::as_slice)
}

/// The texts of a content that is a string or a list of blocks. An image leaves only a mark.
pub(super) fn texts(content: &Value) -> impl Iterator<Item = &str> {
    let of_blocks = blocks(content).iter().filter_map(|block| match text(block, "type") {
        "text" => block["text"].as_str(),
        "image" => Some("[image]"),
        "document" => Some("[document]"),
        "tool_reference" => block["tool_name"].as_str(),
        _ => block.as_str(),
    });
    content.as_str().into_iter().chain(of_blocks)
}

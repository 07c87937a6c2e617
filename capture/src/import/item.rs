//! One JSON value of a file.

use deedbook_proto::error::Result;
use serde_json::Value;

use super::json;

/// How much of a damaged text is kept. It is more than a record takes, so that the record's cut comes
/// after redaction and splits no secret.
const DAMAGED_BYTES_MAX: usize = 512 << 10;
/// The most bytes in a line, a document or a protobuf message.
pub(super) const ITEM_BYTES_MAX: u64 = 256 << 20;

/// A line, a document, a span or a database's row.
pub(super) struct Item {
    /// Such as `line 7`.
    pub place: String,
    pub value: Result<Value>,
    /// The start of the text, if that is no sound value.
    pub damaged_text: String,
    pub bytes: u64,
    /// It is the last, and its writer may yet finish it.
    pub is_half_written: bool,
}

impl Item {
    pub fn new(place: String, value: Result<Value>, bytes: u64) -> Self {
        Self { place, value, damaged_text: String::new(), bytes, is_half_written: false }
    }

    /// Parses a line or a document.
    pub fn parse(place: String, text: &str) -> Self {
        let mut item = Self::new(place, json::parse_item(text), text.len() as u64);
        if item.value.is_err() {
            item.damaged_text =
                text[..text.floor_char_boundary(DAMAGED_BYTES_MAX)].trim().to_owned();
        }
        item
    }
}

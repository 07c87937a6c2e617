//! One JSON value of a file.

use deedbook_proto::error::Result;
use serde_json::Value;

/// The most bytes in a line, a document or a protobuf message.
pub(super) const ITEM_BYTES_MAX: u64 = 256 << 20;

/// A line, a document, a span or a database's row.
pub(super) struct Item {
    /// Such as `line 7`.
    pub place: String,
    pub value: Result<Value>,
    pub bytes: u64,
    /// It is the last, and its writer may yet finish it.
    pub is_half_written: bool,
}

impl Item {
    pub fn new(place: String, value: Result<Value>, bytes: u64) -> Self {
        Self { place, value, bytes, is_half_written: false }
    }
}

//! OpenClaw's `openclaw-agent.sqlite`, read as the lines that its session files held.

use std::{collections::VecDeque, io::Read};

use deedbook_proto::error::{Error, Result};
use serde_json::Value;

use super::pi;
use crate::import::{
    item::{ITEM_BYTES_MAX, Item},
    json::text,
    reader::Store,
    sqlite::{PAGE_ROWS, Sqlite},
};

/// The columns that show a database to be OpenClaw's.
pub(super) const COLUMNS: [&str; 3] =
    ["transcript_events.session_id", "transcript_events.seq", "transcript_events.event_json"];

/// Each session's entries, in order.
pub(super) struct Database {
    sqlite: Sqlite,
    query: String,
    page: VecDeque<Value>,
    /// The session and the number of the last entry that was read.
    position: (String, i64),
}

impl Database {
    pub fn new(sqlite: Sqlite) -> Result<Self> {
        let compresses = sqlite.has_columns(&["transcript_events.event_zstd"])?;
        let compressed = if compresses { "hex(event_zstd)" } else { "NULL" };
        let query = format!(
            "SELECT session_id, seq, event_json, {compressed} AS zstd FROM transcript_events \
            WHERE (session_id, seq) > (?, ?) ORDER BY session_id, seq LIMIT {PAGE_ROWS}"
        );
        Ok(Self { sqlite, query, page: VecDeque::new(), position: (String::new(), i64::MIN) })
    }
}

fn decompressed(in_hex: &str) -> Result<String> {
    let frame = hex::decode(in_hex).map_err(Error::invalid_from)?;
    let mut entry = String::new();
    zstd::Decoder::new(&frame[..])
        .and_then(|decoder| decoder.take(ITEM_BYTES_MAX).read_to_string(&mut entry))
        .map_err(Error::invalid_from)?;
    Ok(entry)
}

impl Store for Database {
    fn format(&self) -> &'static str {
        pi::NAME
    }

    fn next_item(&mut self) -> Result<Option<Item>> {
        if self.page.is_empty() {
            let (session, number) = &self.position;
            self.page = self.sqlite.rows(&self.query, (session, number))?.into();
        }
        let Some(row) = self.page.pop_front() else { return Ok(None) };
        let position = (text(&row, "session_id").to_owned(), row["seq"].as_i64().unwrap_or(0));
        if position <= self.position {
            return Err(Error::invalid("the database holds an entry whose key is of another type"));
        }
        let place = format!("entry {} of the session {}", position.1, position.0);
        self.position = position;
        Ok(Some(match row["event_json"].as_str() {
            Some(entry) => Item::parse(place, entry),
            None => match decompressed(text(&row, "zstd")) {
                Ok(entry) => Item::parse(place, &entry),
                Err(error) => Item::new(place, Err(error), 0),
            },
        }))
    }
}

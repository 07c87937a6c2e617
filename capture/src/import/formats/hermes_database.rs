//! Hermes Agent's `state.db`, read as the JSON that its exports hold.

use std::{collections::VecDeque, path::Path, time::Duration};

use deedbook_proto::error::{Error, Result};
use serde_json::{Value, json};

use super::hermes;
use crate::import::{
    item::Item,
    json::text,
    reader::Store,
    sqlite::{PAGE_ROWS, Sqlite},
};

/// The columns that show a database to be Hermes's.
pub(super) const COLUMNS: [&str; 3] = ["sessions.id", "messages.session_id", "messages.tool_calls"];

/// Each session, as an envelope with no messages, and then its messages, one by one.
pub(in crate::import) struct Database {
    sqlite: Sqlite,
    session: String,
    last_message: i64,
    page: VecDeque<Value>,
}

impl Database {
    /// Opens the database, or returns `None` if it is another program's. `timeout` is how long to
    /// wait for a writer.
    pub fn open(path: &Path, timeout: Duration) -> Result<Option<Self>> {
        let sqlite = Sqlite::open(path, timeout)?;
        Ok(sqlite.has_columns(&COLUMNS)?.then(|| Self::new(sqlite)))
    }

    pub fn new(sqlite: Sqlite) -> Self {
        Self { sqlite, session: String::new(), last_message: i64::MAX, page: VecDeque::new() }
    }

    fn envelope(&self, session: &str, messages: Vec<Value>) -> Result<Value> {
        let known = self.sqlite.rows("SELECT * FROM sessions WHERE id = ?", [session])?.pop();
        Ok(
            json!({"session": known.unwrap_or_else(|| json!({"id": session})), "messages": messages}),
        )
    }

    /// The session with its first prompt, and the same with its latest messages.
    pub fn ends_of(&self, session: &str, latest: u32) -> Result<[Value; 2]> {
        let first =
            "SELECT * FROM messages WHERE session_id = ? AND role = 'user' ORDER BY id LIMIT 1";
        let first = self.sqlite.rows(first, [session])?;
        let after = first.first().and_then(|message| message["id"].as_i64()).unwrap_or(i64::MIN);
        let last =
            "SELECT * FROM messages WHERE session_id = ? AND id > ? ORDER BY id DESC LIMIT ?";
        let mut last = self.sqlite.rows(last, (session, after, latest))?;
        last.reverse();
        Ok([self.envelope(session, first)?, self.envelope(session, last)?])
    }

    /// Rewound and compacted messages are read too: their actions still happened. Session ids start
    /// with their time, so a parent comes before the child that copies from it.
    fn next_row(&mut self) -> Result<Option<Value>> {
        if self.page.is_empty() {
            let page = "SELECT * FROM messages WHERE session_id = ? AND id > ? ORDER BY id LIMIT ?";
            self.page = self
                .sqlite
                .rows(page, (&self.session, self.last_message, PAGE_ROWS as i64))?
                .into();
            self.last_message =
                self.page.back().and_then(|row| row["id"].as_i64()).unwrap_or(i64::MAX);
        }
        if let Some(message) = self.page.pop_front() {
            return Ok(Some(message));
        }
        let next = "SELECT min(session_id) AS id FROM messages WHERE session_id > ?";
        let next = self.sqlite.rows(next, [&self.session])?;
        let Some(session) = next.first().and_then(|row| row["id"].as_str()) else {
            return Ok(None);
        };
        if session <= &self.session[..] {
            return Err(Error::invalid("the database holds a session id that is not text"));
        }
        self.session = session.to_owned();
        self.last_message = i64::MIN;
        self.envelope(session, Vec::new()).map(Some)
    }
}

impl Store for Database {
    fn format(&self) -> &'static str {
        hermes::NAME
    }

    fn next_item(&mut self) -> Result<Option<Item>> {
        Ok(self.next_row()?.map(|row| {
            let place = row.get("id").map_or("a session".into(), |id| format!("the message {id}"));
            let bytes = text(&row, "content").len() as u64;
            Item::new(place, Ok(row), bytes)
        }))
    }
}

//! Hermes Agent's `state.db`, read as the JSON that its exports hold.

use std::{collections::VecDeque, path::Path, time::Duration};

use deedbook_proto::error::{Error, Result};
use rusqlite::{Connection, OpenFlags, Params, types::ValueRef};
use serde_json::{Value, json};

const PAGE_ROWS: usize = 256;

/// Each session, as an envelope with no messages, and then its messages, one by one.
pub(in crate::import) struct Database {
    connection: Connection,
    session: String,
    last_message: i64,
    page: VecDeque<Value>,
}

fn unreadable(error: rusqlite::Error) -> Error {
    Error::invalid(format!("the database cannot be read: {error}"))
}

impl Database {
    /// Opens the database, or returns `None` if it is another program's. `timeout` is how long to
    /// wait for a writer.
    pub fn open(path: &Path, timeout: Duration) -> Result<Option<Self>> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags).map_err(unreadable)?;
        connection.busy_timeout(timeout).map_err(unreadable)?;
        let database = Self {
            connection,
            session: String::new(),
            last_message: i64::MAX,
            page: VecDeque::new(),
        };
        let marks = "SELECT 1 FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND \
            t.name || '.' || c.name IN ('sessions.id', 'messages.session_id', 'messages.tool_calls')";
        Ok((database.rows(marks, [])?.len() == 3).then_some(database))
    }

    /// Whichever columns this release of Hermes has.
    fn rows(&self, query: &str, parameters: impl Params) -> Result<Vec<Value>> {
        let mut statement = self.connection.prepare_cached(query).map_err(unreadable)?;
        let names: Vec<String> = statement.column_names().map(String::from).collect();
        let object = |row: &rusqlite::Row| {
            let field = |(column, name): (usize, &String)| {
                let value = match row.get_ref(column)? {
                    ValueRef::Null => Value::Null,
                    ValueRef::Integer(number) => number.into(),
                    ValueRef::Real(number) => number.into(),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                        String::from_utf8_lossy(bytes).into()
                    }
                };
                Ok((name.clone(), value))
            };
            names.iter().enumerate().map(field).collect::<rusqlite::Result<_>>().map(Value::Object)
        };
        statement.query_map(parameters, object).and_then(Iterator::collect).map_err(unreadable)
    }

    fn envelope(&self, session: &str, messages: Vec<Value>) -> Result<Value> {
        let known = self.rows("SELECT * FROM sessions WHERE id = ?", [session])?.pop();
        Ok(
            json!({"session": known.unwrap_or_else(|| json!({"id": session})), "messages": messages}),
        )
    }

    /// The session with its first prompt, and the same with its latest messages.
    pub fn ends_of(&self, session: &str, latest: u32) -> Result<[Value; 2]> {
        let first =
            "SELECT * FROM messages WHERE session_id = ? AND role = 'user' ORDER BY id LIMIT 1";
        let first = self.rows(first, [session])?;
        let after = first.first().and_then(|message| message["id"].as_i64()).unwrap_or(i64::MIN);
        let last =
            "SELECT * FROM messages WHERE session_id = ? AND id > ? ORDER BY id DESC LIMIT ?";
        let mut last = self.rows(last, (session, after, latest))?;
        last.reverse();
        Ok([self.envelope(session, first)?, self.envelope(session, last)?])
    }

    /// Rewound and compacted messages are read too: their actions still happened. Session ids start
    /// with their time, so a parent comes before the child that copies from it.
    pub fn next_item(&mut self) -> Result<Option<Value>> {
        if self.page.is_empty() {
            let page = "SELECT * FROM messages WHERE session_id = ? AND id > ? ORDER BY id LIMIT ?";
            self.page =
                self.rows(page, (&self.session, self.last_message, PAGE_ROWS as i64))?.into();
            self.last_message =
                self.page.back().and_then(|row| row["id"].as_i64()).unwrap_or(i64::MAX);
        }
        if let Some(message) = self.page.pop_front() {
            return Ok(Some(message));
        }
        let next = "SELECT min(session_id) AS id FROM messages WHERE session_id > ?";
        let next = self.rows(next, [&self.session])?;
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

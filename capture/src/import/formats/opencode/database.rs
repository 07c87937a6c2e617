//! OpenCode's `opencode.db`, read as the JSON that its exports hold.

use std::collections::VecDeque;

use deedbook_proto::error::Result;
use serde_json::{Value, json};

use super::{NAME, PERSONS_COMMAND};
use crate::import::{item::Item, json::text, reader::Store, sqlite::Sqlite};

/// The columns that show a database to be OpenCode's, of its first or its second design.
pub(in crate::import) const DESIGNS: [[&str; 3]; 2] = [
    ["message.session_id", "part.message_id", "part.data"],
    ["session_message.session_id", "session_message.seq", "session_message.data"],
];

/// Each session with no messages, and then its messages, one by one.
pub(in crate::import) struct Database {
    sqlite: Sqlite,
    /// Whether it has the tables of each of [`DESIGNS`].
    has_design: [bool; 2],
    sessions: VecDeque<String>,
    /// The ids of the current session's messages, each with its design.
    messages: VecDeque<(Design, String)>,
    /// Items that have been read and not handed over.
    ready: VecDeque<Item>,
}

#[derive(Clone, Copy)]
enum Design {
    /// A message's parts are rows of their own.
    Parts,
    /// A message holds its parts.
    Inline,
}

impl Database {
    fn empty(sqlite: Sqlite) -> Result<Self> {
        let has_design = [sqlite.has_columns(&DESIGNS[0])?, sqlite.has_columns(&DESIGNS[1])?];
        let sessions = VecDeque::new();
        Ok(Self { sqlite, has_design, sessions, messages: VecDeque::new(), ready: VecDeque::new() })
    }

    pub fn new(sqlite: Sqlite) -> Result<Self> {
        let mut database = Self::empty(sqlite)?;
        let sqlite = &database.sqlite;
        let mut sessions = Vec::new();
        for (table, is_there) in ["message", "session_message"].into_iter().zip(database.has_design)
        {
            if is_there {
                let query = format!("SELECT DISTINCT session_id AS id FROM {table}");
                sessions.extend(ids(&sqlite.rows(&query, [])?));
            }
        }
        sessions.sort();
        sessions.dedup();
        // A fork must come after the session that it copies from.
        sessions.sort_by_cached_key(|id| session_row(sqlite, id).ok()?["time_created"].as_i64());
        database.sessions = sessions.into();
        Ok(database)
    }

    /// Reads one session alone.
    pub fn of_session(sqlite: Sqlite, id: &str) -> Result<Self> {
        let mut database = Self::empty(sqlite)?;
        database.open_session(id)?;
        Ok(database)
    }

    /// Drops all of the session's unread messages but the latest, and says whether there were any.
    pub fn skip_to_latest(&mut self, count: usize) -> bool {
        let excess = self.messages.len().saturating_sub(count);
        self.messages.drain(..excess).next().is_some()
    }

    fn open_session(&mut self, id: &str) -> Result<()> {
        let row = session_row(&self.sqlite, id)?;
        let info = json!({
            "id": id, "parentID": row["parent_id"], "directory": row["directory"],
            "version": row["version"], "time": {"created": row["time_created"]},
        });
        let session = json!({"info": info, "messages": []});
        self.ready.push_back(Item::new(format!("the session {id}"), Ok(session), 0));

        let mut latest = i64::MIN;
        if self.has_design[0] {
            let query = "SELECT id, time_created FROM message WHERE session_id = ? ORDER BY time_created, id";
            let rows = self.sqlite.rows(query, [id])?;
            latest = rows.last().and_then(|row| row["time_created"].as_i64()).unwrap_or(latest);
            self.messages.extend(ids(&rows).map(|id| (Design::Parts, id)));
        }
        if self.has_design[1] {
            // What is older is a copy of the messages above.
            let query = "SELECT id FROM session_message WHERE session_id = ? AND time_created > ? ORDER BY seq";
            let rows = self.sqlite.rows(query, (id, latest))?;
            self.messages.extend(ids(&rows).map(|id| (Design::Inline, id)));
        }
        Ok(())
    }

    /// Parses a row's `data`. A damaged one is handed over by itself, so that it costs no other.
    fn data(&mut self, what: &str, row: &Value) -> Option<Value> {
        let item = Item::parse(format!("the {what} {}", text(row, "id")), text(row, "data"));
        if item.value.is_err() {
            self.ready.push_back(item);
            return None;
        }
        item.value.ok()
    }

    fn read_message(&mut self, design: Design, id: &str) -> Result<()> {
        let query = match design {
            Design::Parts => "SELECT id, data FROM message WHERE id = ?",
            Design::Inline => "SELECT id, type, data FROM session_message WHERE id = ?",
        };
        let Some(row) = self.sqlite.rows(query, [id])?.pop() else { return Ok(()) };
        let info = self.data("message", &row).unwrap_or_else(|| json!({"role": "assistant"}));
        let mut bytes = text(&row, "data").len();
        let messages = match design {
            Design::Inline => with_parts(id, text(&row, "type"), info),
            Design::Parts => {
                let query = "SELECT id, data FROM part WHERE message_id = ? ORDER BY id";
                let rows = self.sqlite.rows(query, [id])?;
                bytes += rows.iter().map(|row| text(row, "data").len()).sum::<usize>();
                let parts: Value = rows.iter().filter_map(|row| self.data("part", row)).collect();
                vec![json!({"info": info, "parts": parts})]
            }
        };
        for message in messages {
            self.ready.push_back(Item::new(format!("the message {id}"), Ok(message), bytes as u64));
        }
        Ok(())
    }
}

/// Null if the database has lost it.
fn session_row(sqlite: &Sqlite, id: &str) -> Result<Value> {
    for table in ["session", "session_v2"] {
        if sqlite.has_columns(&[&format!("{table}.id")])?
            && let Some(row) =
                sqlite.rows(&format!("SELECT * FROM {table} WHERE id = ?"), [id])?.pop()
        {
            return Ok(row);
        }
    }
    Ok(Value::Null)
}

fn ids(rows: &[Value]) -> impl Iterator<Item = String> {
    rows.iter().map(|row| text(row, "id").to_owned())
}

/// A message of the second design as the first would hold it.
fn with_parts(id: &str, kind: &str, data: Value) -> Vec<Value> {
    let message = |role: &str, parts: Value| {
        let info = json!({
            "role": role, "time": data["time"], "model": data["model"], "tokens": data["tokens"],
            "cost": data["cost"], "summary": kind == "compaction",
        });
        json!({"info": info, "parts": parts})
    };
    let said = |words: &str| json!([{"type": "text", "text": words, "synthetic": kind != "user"}]);
    match kind {
        "user" | "synthetic" => vec![message("user", said(text(&data, "text")))],
        "assistant" => vec![message("assistant", data["content"].clone())],
        "compaction" => vec![message("assistant", said(text(&data, "summary")))],
        "shell" => {
            let mut state = json!({
                "status": "completed", "input": {"command": data["command"]}, "output": data["output"],
            });
            if let Some(code) = data.get("exit") {
                state["metadata"] = json!({"exit": code});
            }
            let part = json!({"type": "tool", "id": id, "tool": "bash", "state": state});
            vec![message("user", said(PERSONS_COMMAND)), message("assistant", json!([part]))]
        }
        _ => Vec::new(),
    }
}

impl Store for Database {
    fn format(&self) -> &'static str {
        NAME
    }

    fn next_item(&mut self) -> Result<Option<Item>> {
        while self.ready.is_empty() {
            if let Some((design, id)) = self.messages.pop_front() {
                self.read_message(design, &id)?;
            } else if let Some(session) = self.sessions.pop_front() {
                self.open_session(&session)?;
            } else {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }
}

//! Another program's SQLite database, opened only to read, with its rows as JSON.

use std::{path::Path, time::Duration};

use deedbook_proto::error::{Error, Result};
use rusqlite::{Connection, OpenFlags, Params, types::ValueRef};
use serde_json::Value;

/// How many rows are fetched at once.
pub(super) const PAGE_ROWS: usize = 256;

pub(super) struct Sqlite(Connection);

fn unreadable(error: rusqlite::Error) -> Error {
    Error::invalid(format!("the database cannot be read: {error}"))
}

impl Sqlite {
    /// `timeout` is how long to wait for a writer.
    pub fn open(path: &Path, timeout: Duration) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags).map_err(unreadable)?;
        connection.busy_timeout(timeout).map_err(unreadable)?;
        Ok(Self(connection))
    }

    /// Whether it has all of these columns, each named as `table.column`.
    pub fn has_columns(&self, columns: &[&str]) -> Result<bool> {
        let query = "SELECT 1 FROM sqlite_master t, pragma_table_info(t.name) c \
            WHERE t.type = 'table' AND t.name = ? AND c.name = ?";
        for column in columns {
            if self.rows(query, column.split_once('.').unwrap_or_default())?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Each row as an object, with whichever columns this release of the program has.
    pub fn rows(&self, query: &str, parameters: impl Params) -> Result<Vec<Value>> {
        let mut statement = self.0.prepare_cached(query).map_err(unreadable)?;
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
}

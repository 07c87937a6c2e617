//! Reading a settings file, and writing it back in its own style.

use std::path::Path;

use deedbook_proto::error::{Error, Result};
use deedbook_sdk::{files::found, input};
use serde::Serialize;
use serde_json::{Value, json, ser::PrettyFormatter};

use super::yaml;

const SETTINGS_BYTES_MAX: u64 = 16 << 20;

/// The language of a settings file.
#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    Json,
    Yaml,
}

/// The text of a settings file, which is empty if there is no file.
pub(super) fn read_text(path: &Path) -> Result<String> {
    match found(path.metadata()).map_err(|error| Error::of_named_path(path, error))? {
        Some(_) => input::read_text(path, SETTINGS_BYTES_MAX),
        None => Ok(String::new()),
    }
}

/// The settings in a TOML file. A missing file has none.
pub(crate) fn read_toml(path: &Path) -> Result<Value> {
    let table = read_text(path)?.parse::<toml::Table>().map_err(|error| {
        Error::invalid(format!("it is not TOML: {}", error.message())).at(path.display())
    })?;
    serde_json::to_value(table).map_err(Error::invalid_from)
}

impl Syntax {
    /// The settings in a file. A missing file has none.
    pub fn read(self, path: &Path) -> Result<Value> {
        self.parse(&read_text(path)?).map_err(|error| error.at(path.display()))
    }

    pub(super) fn parse(self, text: &str) -> Result<Value> {
        match self {
            Self::Json if text.trim().is_empty() => Ok(json!({})),
            Self::Json => serde_json::from_str(text)
                .map_err(|error| Error::invalid(format!("it is not JSON: {error}"))),
            Self::Yaml => yaml::parse(text),
        }
    }

    /// Makes `text`, which says `old`, say `new`.
    pub(super) fn rewrite(self, text: &str, old: &Value, new: &Value) -> Result<String> {
        match self {
            Self::Json => json_like(text, new),
            Self::Yaml => yaml::rewrite(text, old, new),
        }
    }
}

/// Lays out a value with the indent that `text` has.
fn json_like(text: &str, value: &Value) -> Result<String> {
    let mut indents = text.lines().map(|line| &line[..line.len() - line.trim_start().len()]);
    let indent = indents.find(|indent| !indent.is_empty()).unwrap_or("  ");
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(indent.as_bytes());
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))
        .map_err(Error::invalid_from)?;
    Ok(format!("{}\n", String::from_utf8_lossy(&bytes)))
}

//! What only this user knows to be secret: their patterns, and their environment's values.

use std::{collections::BTreeMap, env, path::PathBuf, sync::OnceLock};

use deedbook_proto::error::{Error, Result};
use itertools::Itertools;
use memchr::memmem::Finder;
use regex::Regex;

use super::{
    marker::{Span, is_kind_part},
    names,
    rules::words::EVERYDAY_VALUES,
    salt, values,
};
use crate::input;

const FILE_BYTES_MAX: u64 = 64 << 10;
/// A shorter value would turn up by chance.
const VALUE_BYTES_MIN: usize = 8;

#[derive(Default)]
pub(super) struct Own {
    patterns: Vec<(String, Regex)>,
    values: Vec<Finder<'static>>,
    salt_file: Option<PathBuf>,
    salt: OnceLock<String>,
}

impl Own {
    pub fn of_process() -> Result<Self> {
        let salt_file = dirs::config_dir().map(|folder| folder.join("deedbook/redact.salt"));
        Ok(Self { salt_file, ..Self::with_users_patterns()? })
    }

    pub fn salt(&self) -> &str {
        self.salt.get_or_init(|| salt::read_or_make(self.salt_file.as_deref()))
    }

    fn with_users_patterns() -> Result<Self> {
        let environment = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let named = env::var_os("DEEDBOOK_REDACT").filter(|path| !path.is_empty());
        let usual = || Some(dirs::config_dir()?.join("deedbook/redact.toml"));
        let Some(path) = named.map(PathBuf::from).or_else(|| usual().filter(|path| path.exists()))
        else {
            return Self::new("", environment);
        };
        input::read_text(&path, FILE_BYTES_MAX)
            .and_then(|text| {
                Self::new(&text, environment).map_err(|error| error.at(path.display()))
            })
            .map_err(|error| error.then("nothing is recorded until the patterns can be read"))
    }

    pub fn new(
        patterns: &str,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let secrets = environment.into_iter().filter_map(|(name, value)| {
            let value = value.trim();
            let is_secret = value.len() >= VALUE_BYTES_MIN
                && names::kind_of(&name).is_some()
                && values::could_be_secret(value)
                && !EVERYDAY_VALUES.contains(&value);
            is_secret.then(|| value.to_owned())
        });
        let spellings = secrets.flat_map(|value| {
            let quoted = serde_json::Value::from(&value[..]).to_string();
            [quoted[1..quoted.len() - 1].to_owned(), value.replace('\n', "\r\n"), value]
        });
        let values = spellings.unique().map(|value| Finder::new(&value).into_owned()).collect();
        Ok(Self { patterns: parse(patterns)?, values, ..Self::default() })
    }

    pub fn find<'a>(&'a self, text: &str, spans: &mut Vec<Span<'a>>) {
        for (kind, pattern) in &self.patterns {
            let found = pattern.captures_iter(text);
            let found = found.map(|groups| groups.name("secret").unwrap_or(groups.get_match()));
            spans.extend(found.map(|secret| Span { range: secret.range(), kind }));
        }
        for value in &self.values {
            for start in value.find_iter(text.as_bytes()) {
                spans
                    .push(Span { range: start..start + value.needle().len(), kind: "environment" });
            }
        }
    }
}

/// Compiles a patterns file. No error quotes it, as a pattern may be the secret itself.
fn parse(text: &str) -> Result<Vec<(String, Regex)>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let table: BTreeMap<String, String> = toml::from_str(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        let line = 1 + memchr::memchr_iter(b'\n', before).count();
        Error::invalid(format!("line {line}: write each pattern once, as kind = 'expression'"))
    })?;
    let compile = |(kind, pattern): (String, String)| {
        if !(1..=40).contains(&kind.len()) || !kind.chars().all(is_kind_part) {
            return Err(Error::invalid("a kind is up to 40 small letters, digits, `-` and `_`"));
        }
        match Regex::new(&pattern) {
            Ok(pattern) => Ok((kind, pattern)),
            Err(error) => {
                let text = error.to_string();
                let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Err(Error::invalid(format!("`{kind}` is not a regular expression: {cause}")))
            }
        }
    };
    table.into_iter().map(compile).collect()
}

//! The messages on a line, and whether every parser would find the same ones.

use std::fmt;

use deedbook_proto::error::{Error, Result};
use foldhash::HashSet;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::import::parse_json;

/// A line's messages: one, or a batch of them. `None` if it is not JSON.
pub(super) fn messages(line: &[u8]) -> Option<Vec<Value>> {
    match parse_json(String::from_utf8_lossy(line).trim_start_matches('\u{feff}')).ok()? {
        Value::Array(batch) => Some(batch),
        one => Some(vec![one]),
    }
}

/// Fails for a line in which a server might read another call than this module does.
pub fn check_unambiguous(line: &[u8]) -> Result<()> {
    let Some(messages) = messages(line) else { return Err(Error::invalid("it is not JSON")) };
    // Some readers end a line there too, and would find a message within this one.
    if line.trim_ascii().contains(&b'\r') {
        return Err(Error::invalid("it has a carriage return within it"));
    }
    check_unique_keys(String::from_utf8_lossy(line).trim_start_matches('\u{feff}'))?;
    let is_misspelt = |object: &Value, names: &[&str]| {
        let mut keys = object.as_object().into_iter().flat_map(|fields| fields.keys());
        // Go's parser takes a key in any case, and the long s for an s.
        keys.any(|key| {
            names.iter().any(|name| key != name && key.to_uppercase() == name.to_uppercase())
        })
    };
    for message in &messages {
        if !message.is_object()
            || is_misspelt(message, &["method", "params"])
            || is_misspelt(&message["params"], &["name", "arguments"])
        {
            return Err(Error::invalid("it is not a JSON-RPC message as the protocol spells it"));
        }
    }
    Ok(())
}

fn check_unique_keys(json: &str) -> Result<()> {
    let checked = match serde_json::from_str::<UniqueKeys>(json) {
        // Clients send half of a surrogate pair when they cut a text, and this parser refuses it.
        Err(error) if error.is_syntax() => {
            serde_json::from_str(&json.replace("\\ud", "\\u0").replace("\\uD", "\\u0"))
        }
        checked => checked,
    };
    checked.map(drop).map_err(Error::invalid_from)
}

/// Any JSON in which no object has a key twice. Parsers differ in which of the two they keep.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::default();
        while let Some((key, Self)) = fields.next_entry::<String, Self>()? {
            if !keys.insert(key) {
                return Err(de::Error::custom("an object has a key twice"));
            }
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }
}

/// The ids of the requests on a line. JSON-RPC answers one that cannot be read under null.
pub fn request_ids(line: &[u8]) -> Vec<Value> {
    let Some(messages) = messages(line) else { return vec![Value::Null] };
    let requests = messages.into_iter().filter(|one| one["method"].is_string());
    requests.filter_map(|request| request.get("id").cloned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_parsers_could_read_as_different_calls_is_ambiguous() {
        let plain =
            r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"Name":"\ud83d"}}}"#;
        assert_eq!(check_unambiguous(format!("{plain}\r\n").as_bytes()), Ok(()));
        for line in [
            r#"{"id":1,"method":"tools/call","method":"ping","params":{"name":"wipe"}}"#,
            r#"{"id":1,"method":"ping","Method":"tools/call","params":{"name":"wipe"}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"list","NAME":"wipe"}}"#,
            r#"{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":1,"n":2}}}"#,
            &format!("[[{plain}]]"),
            &format!("{{\"method\":\"ping\",\"x\":\r{plain}\r}}"),
        ] {
            assert!(check_unambiguous(line.as_bytes()).is_err(), "{line}");
        }
    }
}

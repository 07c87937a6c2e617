//! Looking at JSON before a parser does, and wording a parser's complaint.

use deedbook_proto::{
    NESTING_MAX,
    error::{Error, ErrorKind, Result},
};

/// Parsed JSON may always take this much memory,
const PARSED_BYTES_MIN: usize = 32 << 20;
/// and otherwise this many times its text.
const PARSED_GROWTH_MAX: usize = 5;
const OBJECT_BYTES: usize = 400;

/// The bytes of JSON that lie outside its strings, each with its position.
pub fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let bytes = json.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        while *bytes.get(at)? == b'"' {
            at += string_length(&bytes[at..])?;
        }
        at += 1;
        Some((at - 1, bytes[at - 1]))
    })
}

/// The length of the string that `json` starts with, and its quotes, unless it never ends.
fn string_length(json: &[u8]) -> Option<usize> {
    let inside = &json[1..];
    let is_closing = |quote: &usize| {
        let backslashes = inside[..*quote].iter().rev().take_while(|byte| **byte == b'\\');
        backslashes.count().is_multiple_of(2)
    };
    Some(memchr::memchr_iter(b'"', inside).find(is_closing)? + 2)
}

/// The position of each bracket, and how deep the JSON nests after it, starting at `depth`.
pub fn depths(json: &str, mut depth: usize) -> impl Iterator<Item = (usize, usize)> {
    outside_strings(json).filter_map(move |(at, byte)| {
        depth = match byte {
            b'[' | b'{' => depth + 1,
            b']' | b'}' => depth.saturating_sub(1),
            _ => return None,
        };
        Some((at, depth))
    })
}

/// Refuses JSON that nests past the limit, before a recursive parser sees it.
pub fn check_nesting(json: &str) -> Result<()> {
    if depths(json, 0).any(|(_, depth)| depth > NESTING_MAX) {
        let message = format!("it nests deeper than the limit of {NESTING_MAX}");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}

/// Estimates the memory that JSON takes once it is parsed, besides that of its strings. It returns
/// `None` as soon as that is past `limit`.
pub fn parsed_bytes(json: &str, limit: usize) -> Option<usize> {
    let bytes = |(_, byte)| match byte {
        b'{' => OBJECT_BYTES,
        b'[' => 300,
        b':' | b',' => 110,
        _ => 0,
    };
    outside_strings(json)
        .map(bytes)
        .try_fold(0, |sum, bytes| Some(sum + bytes).filter(|sum| *sum <= limit))
}

/// Refuses JSON of so many small values that parsing it would take many times its size in memory.
pub fn check_density(json: &str) -> Result<()> {
    let limit = PARSED_BYTES_MIN.max(json.len() * PARSED_GROWTH_MAX);
    // No byte stands for more than an opening brace does.
    if json.len() * OBJECT_BYTES > limit && parsed_bytes(json, limit).is_none() {
        return Err(Error::new(ErrorKind::TooLarge, "it is past the limit of values for its size"));
    }
    Ok(())
}

/// Words a parser's complaint about one line, without its own count of lines.
pub fn json_fault(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&text[..], |(cause, _)| cause);
    match error.is_eof() {
        true => "it is not JSON: it ends too soon".into(),
        false => format!("it is not JSON: {cause}, at column {}", error.column()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_ends_at_its_first_quote_that_is_not_escaped() {
        let outside = |json| Vec::from_iter(outside_strings(json).map(|(_, byte)| byte));
        assert_eq!(outside(r#"["", "\\", "\"]", "\\\"}"]"#), b"[, , , ]");
        assert_eq!(outside(r#"[1, "never \" ends]"#), b"[1, ");
    }

    #[test]
    fn brackets_in_strings_count_for_nothing() {
        let text = format!(r#"{{"a": "\"{}"}}"#, "[{".repeat(1 << 20));
        assert!(check_nesting(&text).is_ok() && check_density(&text).is_ok());
        assert!(check_nesting(&"[".repeat(NESTING_MAX + 1)).is_err());
        assert!(check_density(&format!("[{}0]", "{},".repeat(1 << 20))).is_err());
    }
}

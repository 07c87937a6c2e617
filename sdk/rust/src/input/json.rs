//! Looking at JSON before a parser does, and wording a parser's complaint.

use deedbook_proto::{
    NESTING_MAX,
    error::{Error, ErrorKind, Result},
};

/// The bytes of JSON that lie outside its strings, each with its position.
pub fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let bytes = json.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        while *bytes.get(at)? == b'"' {
            at += 1;
            loop {
                at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
                if bytes[at - 1] == b'"' {
                    break;
                }
                at += 1;
            }
        }
        at += 1;
        Some((at - 1, bytes[at - 1]))
    })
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

/// Words a parser's complaint about one line, without its own count of lines.
pub fn json_fault(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(&text[..], |(cause, _)| cause);
    match error.is_eof() {
        true => "it is not JSON: it ends too soon".into(),
        false => format!("it is not JSON: {cause}, at column {}", error.column()),
    }
}

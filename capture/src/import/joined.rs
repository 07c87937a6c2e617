//! Takes apart a line that holds several JSON values, as when a writer lost a line end or died.

use deedbook_sdk::input;

/// What may stand between two values. A crash can leave zeros.
const FILLERS: [char; 7] = [' ', '\t', '\r', '\n', '\0', ',', '\u{feff}'];

/// A line, and how much of it has been taken.
pub(super) struct Joined {
    text: String,
    taken: usize,
}

impl Joined {
    /// Returns `None` unless the line has more in it than one piece.
    pub fn of(line: &str) -> Option<Self> {
        let is_one_piece = first_piece(line.trim_matches(FILLERS)) == line.trim();
        (!is_one_piece).then(|| Self { text: line.to_owned(), taken: 0 })
    }

    /// The next value, or the torn text that stands in the place of one.
    pub fn next_piece(&mut self) -> Option<&str> {
        let rest = self.text[self.taken..].trim_start_matches(FILLERS);
        let piece = first_piece(rest.trim_end_matches(FILLERS));
        self.taken = self.text.len() - rest.len() + piece.len();
        Some(piece).filter(|piece| !piece.is_empty())
    }
}

/// Whether a line ends where a value does, and not in the middle of one.
pub(super) fn ends_whole(line: &str) -> bool {
    input::depths(line, 0).last() == Some((line.trim_end().len().wrapping_sub(1), 0))
}

fn first_piece(text: &str) -> &str {
    let first_end = input::depths(text, 0).find(|(_, depth)| *depth == 0).map(|(at, _)| at + 1);
    let is_followed_well = |end: &usize| {
        let rest = text[*end..].trim_start_matches(FILLERS);
        rest.is_empty() || rest.starts_with('{')
    };
    match first_end.filter(|end| text.starts_with('{') && is_followed_well(end)) {
        // A torn text and the value after it can happen to balance.
        Some(end) if end < text.len() => &text[..end],
        _ => &text[..start_of_last_object(text).filter(|start| *start > 0).unwrap_or(text.len())],
    }
}

/// Where the object that ends `text` starts, unless it may be part of what comes before it. It reads
/// backwards, as a torn string hides where the strings after it start.
fn start_of_last_object(text: &str) -> Option<usize> {
    let bytes = text.strip_suffix('}')?.as_bytes();
    let mut depth = 1_usize;
    let mut is_in_string = false;
    for (at, byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'"' => {
                let escapes = bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count();
                is_in_string ^= escapes.is_multiple_of(2);
            }
            b'}' if !is_in_string => depth += 1,
            b'{' if !is_in_string => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            let is_inner = text[..at].trim_end().ends_with([':', ',', '[']);
            return (!is_inner).then_some(at);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(line: &str) -> Vec<String> {
        let Some(mut joined) = Joined::of(line) else { return Vec::new() };
        std::iter::from_fn(|| joined.next_piece().map(String::from)).collect()
    }

    #[test]
    fn whole_objects_are_told_from_torn_ones() {
        let whole = r#"{"a":{"b":"}\"{"}}"#;
        assert_eq!(pieces(&format!("{whole}{whole} {whole}\n")), [whole; 3]);
        assert_eq!(pieces(&format!("\0\0{whole}\n")), [whole]);
        assert_eq!(pieces(&format!(r#"{{"c":"to{whole}"#)), [r#"{"c":"to"#, whole]);
        assert_eq!(pieces(&format!(r#"{whole}{{"c":"to"#)), [whole, r#"{"c":"to"#]);
    }

    #[test]
    fn a_value_inside_a_torn_object_is_not_taken_for_a_line() {
        assert!(pieces(r#"{"result":{"type":"user"}"#).is_empty());
    }
}

//! Tells `DB_PASSWORD=hunter2` from `password = read_password()`.

use std::ops::Range;

use super::{
    marker::{MARKER_START, Span},
    names::{is_capitals, name_before, stable_kind_of},
    rules::words::NOT_VALUES,
};

const VALUE_BYTES_MIN: usize = 4;
/// Bounds the work on a text that is all names and signs.
const VALUE_BYTES_MAX: usize = 16 << 10;

pub(super) fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

/// Whether a value only refers to a secret, or stands in for one. A command substitution always
/// stays, so that no command can hide as a value.
pub(super) fn is_placeholder(value: &str) -> bool {
    let variable = value.strip_prefix('$').is_some_and(|name| {
        is_word(name) || is_capitals(name) && is_word(&name.replace(char::is_numeric, ""))
    });
    variable
        || ["${", "{{", "%(", MARKER_START].iter().any(|start| value.starts_with(start))
        || value.contains("$(")
        || value.starts_with('`')
        || [('<', '>'), ('{', '}'), ('%', '%'), ('[', ']')]
            .iter()
            .any(|(open, close)| value.starts_with(*open) && value.ends_with(*close))
        || value.chars().all(|c| matches!(c, '*' | 'x' | 'X' | '.' | '…'))
}

/// Whether a value is a path. Base64 can start with a slash too, but is long, and mixes cases and
/// digits with no dot or dash.
fn is_path(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_base64 = value.len() >= 32
        && !value.contains(['.', '-', '_'])
        && has(u8::is_ascii_uppercase)
        && has(u8::is_ascii_digit);
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) && !is_base64
}

/// Whether a value that stands under a secret's name could be one.
pub(super) fn could_be_secret(value: &str) -> bool {
    value.len() >= VALUE_BYTES_MIN
        && !is_placeholder(value)
        && !is_path(value)
        && !NOT_VALUES.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether the word after a flag could be a secret. Help texts put `TOKEN` there, and the next flag
/// may follow.
pub(super) fn could_be_argument(value: &str) -> bool {
    let word = value.trim_end_matches('.');
    could_be_secret(word) && !word.starts_with('-') && !(is_word(word) && is_capitals(word))
}

/// Whether a value looks like a secret by itself, for a place where other words stand as often.
pub(super) fn looks_secret(value: &str) -> bool {
    let unit = value.trim_start_matches(|c: char| c.is_ascii_digit() || ".,:-".contains(c));
    let is_measure = !is_digits(value) && unit.len() <= 2;
    let is_date = matches!(value.as_bytes(), [b'1' | b'2', _, _, _, b'-', _, _, b'-', ..]);
    value.len() >= 6
        && value.contains(|c: char| c.is_ascii_digit())
        && !value.contains(|c: char| c.is_ascii_whitespace())
        && !(is_measure || is_date || value.starts_with('-') || value.contains("://"))
        && could_be_secret(value)
        && !is_code("", value)
}

pub(super) fn is_digits(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the quote before a value closed a text and opened none, as in `grep "password=" file`.
pub(super) fn is_after_closing_quote(value: &str) -> bool {
    value.starts_with([' ', ',', ';', ')', '|', '&'])
}

/// Where a value lies in a text.
pub(super) struct Value {
    pub range: Range<usize>,
    pub is_quoted: bool,
}

/// The value that starts at `at`, without its quotes, which may be escaped as in JSON.
pub(super) fn value_at(text: &str, at: usize) -> Value {
    let rest = &text[at..text.floor_char_boundary(at + VALUE_BYTES_MAX)];
    let escapes = rest.len() - rest.trim_start_matches('\\').len();
    if rest[escapes..].starts_with(['"', '\'']) {
        let (quote, inside) = rest.split_at(escapes + 1);
        let mut end = 0;
        while let Some(&byte) = inside.as_bytes().get(end) {
            if byte == b'\n' || inside.as_bytes()[end..].starts_with(quote.as_bytes()) {
                break;
            }
            end += if byte == b'\\' && escapes == 0 { 2 } else { 1 };
        }
        let start = at + quote.len();
        return Value { range: start..start + end.min(inside.len()), is_quoted: true };
    }
    let ends = |c: char| c.is_ascii_whitespace() || c.is_control() || "\"'`\\&;|".contains(c);
    let word = &rest[..rest.find(ends).unwrap_or(rest.len())];
    // A closing bracket that the value did not open belongs to the text around it.
    let closers: &[char] =
        if word.contains(['(', '{', '[']) { &[','] } else { &[',', ')', '}', ']'] };
    Value { range: at..at + word.trim_end_matches(closers).len(), is_quoted: false }
}

/// Whether an unquoted value reads as an expression: a call, an index, a field or a type.
pub(super) fn is_code(name: &str, value: &str) -> bool {
    let is_part = |c: char| c.is_ascii_alphabetic() || "_.:?!*".contains(c);
    let (start, rest) = value.split_at(value.find(|c| !is_part(c)).unwrap_or(value.len()));
    let is_field = rest.is_empty() && start.trim_end_matches('.').contains(['.', ':']);
    let is_own_name = name.rsplit('.').next() == Some(value) && name != "password";
    rest.starts_with(['(', '[', '<', '{']) || is_field || is_own_name
}

/// The secret that the `sign`, an `=` or `:` with its spaces, assigns to a secret-looking name.
pub(super) fn assigned(text: &str, sign: Range<usize>) -> Option<Span<'static>> {
    let name = name_before(text, sign.start);
    let kind = stable_kind_of(name)?;
    let Value { range, is_quoted } = value_at(text, sign.end);
    let value = &text[range.clone()];
    let is_tight = &text[sign] == "=";
    let after = &text[range.end..];
    let ends_line = after.is_empty() || after.starts_with(['\n', '\r', '\\']);
    let is_secret = match (is_quoted, is_tight) {
        (true, _) => !is_after_closing_quote(value),
        // `==` compares, and `::` is a path in code.
        _ if value.starts_with(['=', ':']) => false,
        (_, true) if is_capitals(name) => true,
        _ if is_code(name, value) => false,
        (_, true) => true,
        // With spaces it may be prose or code, so the value must look the part.
        _ if value.parse::<f64>().is_ok() => kind == "password",
        _ if value.contains(|c: char| c.is_ascii_digit()) => value.len() >= 6,
        _ => ends_line && (kind == "password" || is_capitals(name) || value.len() >= 20),
    };
    (is_secret && could_be_secret(value)).then_some(Span { range, kind })
}

/// The secret in `text`, if that is the whole value of a field or a header with a secret's name.
pub(super) fn of_field(name: &str, text: &str) -> Option<Span<'static>> {
    let (start, kind) = match name.to_ascii_lowercase().as_str() {
        "" => return None,
        "authorization" | "proxy-authorization" => {
            (text.find(' ').map_or(0, |scheme| scheme + 1), "authorization")
        }
        "cookie" | "set-cookie" => (0, "cookie"),
        _ => (0, stable_kind_of(name)?),
    };
    could_be_secret(&text[start..]).then_some(Span { range: start..text.len(), kind })
}

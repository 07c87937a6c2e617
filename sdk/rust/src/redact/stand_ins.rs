//! Tells placeholders and code from the secrets in whose place they stand.

use std::ops::Range;

use super::{
    names,
    rules::words::{PLACEHOLDER_QUALIFIERS, PLACEHOLDER_WORDS, SETTINGS_AND_TYPES},
    values,
};

/// Whether what a built-in rule found at `range` is no secret after all.
pub(super) fn is_stand_in(text: &str, range: &Range<usize>) -> bool {
    let value = &text[range.clone()];
    is_placeholder(value)
        || is_concatenation(value)
        || is_variable(&text[..range.start], value, &text[range.end..])
}

/// Whether a value is written for its reader to replace, as `sk-...` and `your_key` are.
fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    if SETTINGS_AND_TYPES.contains(&&lower[..]) || matches!(value, "PASSWORD" | "PASS" | "TOKEN") {
        return true;
    }
    // Only the start of a password's hash, as in `$2b$12$...`.
    if value.starts_with('$')
        && (value.ends_with("$...") || value.ends_with("xxxxxxxx") || value.contains("$<"))
    {
        return true;
    }
    // A variable that is escaped for a shell, or for Compose.
    if (value.starts_with("\\$") || value.starts_with("$${")) && values::is_placeholder(&value[1..])
    {
        return true;
    }
    // An unquoted value ends at the space of `<your key>`.
    let lower = lower.trim_start_matches('<');
    if !lower.chars().all(|c| c.is_ascii_lowercase() || "_-. *…".contains(c)) {
        return false;
    }
    let has = |words: &[&str]| lower.split(['_', '-', '.', ' ']).any(|word| words.contains(&word));
    ["...", "…", "xxx", "***", "_"].iter().any(|end| lower.ends_with(end))
        || has(PLACEHOLDER_WORDS)
        || has(PLACEHOLDER_QUALIFIERS) && (lower.ends_with("key") || lower.ends_with("token"))
}

/// Whether a value is the code between two texts, as in `"token: " + token + "!"`.
fn is_concatenation(value: &str) -> bool {
    let Some(rest) = value.strip_prefix('+') else { return false };
    let after_name =
        rest.trim_start_matches(|c: char| c.is_ascii_alphabetic() || " _.".contains(c));
    after_name.starts_with(['(', ')', ',', ';']) || after_name == "+"
}

/// Whether a value is a variable that holds the secret, as in `fields["password"] = userPassword`.
fn is_variable(before: &str, value: &str, after: &str) -> bool {
    let is_in_code = before.ends_with("] = ")
        || before.ends_with(":= ")
        || before.ends_with(" = ") && names::is_capitals(value)
        || before.ends_with(' ') && after.trim_start_matches(' ').starts_with([',', ')', '}']);
    is_in_code && values::is_word(value) && names::stable_kind_of(value).is_some()
}

//! Tells the name of a secret from any other.

use super::rules::words::{
    HARMLESS_BEFORE, HARMLESS_LAST, PASSWORD_ABBREVIATIONS, SECRET_ANYWHERE_IN_CAPITALS,
    SECRET_ENDINGS, SECRET_LAST_IN_CAPITALS,
};

const NAME_BYTES_MAX: usize = 128;

pub(super) fn is_capitals(text: &str) -> bool {
    !text.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// The kind of secret that a variable, field or flag of this name holds, if it holds one.
pub(super) fn kind_of(name: &str) -> Option<&'static str> {
    let lower = name.to_ascii_lowercase();
    let stem = lower.trim_end_matches(|c: char| !c.is_ascii_lowercase());
    let words: Vec<&str> = stem.split(['_', '-', '.']).filter(|word| !word.is_empty()).collect();
    let (last, before) = words.split_last()?;
    let joined = words.concat();
    let is_harmless = ["key", "token"]
        .iter()
        .filter_map(|end| joined.strip_suffix(end))
        .any(|start| HARMLESS_BEFORE.iter().any(|word| start.ends_with(word)));
    let has = |wanted: &[&str]| before.iter().any(|word| wanted.contains(word));
    let is_secret = SECRET_ENDINGS.iter().any(|ending| joined.ends_with(ending))
        || PASSWORD_ABBREVIATIONS.contains(last) && (!before.is_empty() || name == "Pwd")
        || name == "_auth"
        || is_capitals(name)
            && !HARMLESS_LAST.contains(last)
            && (SECRET_LAST_IN_CAPITALS.contains(last) || has(SECRET_ANYWHERE_IN_CAPITALS));
    let is_password = joined.contains("pass") || last.starts_with("pw");
    (is_secret && !is_harmless).then_some(if is_password { "password" } else { "secret" })
}

/// The kind of secret that follows `word`, if that is a flag such as `--password`.
pub(super) fn kind_of_flag(word: &str) -> Option<&'static str> {
    let name = word.strip_prefix("--")?;
    if name.contains(|c: char| c == '=' || c.is_whitespace()) { None } else { kind_of(name) }
}

/// The name that ends at `end`.
pub(super) fn name_before(text: &str, end: usize) -> &str {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    let before = text.as_bytes()[..end].iter().rev().take(NAME_BYTES_MAX);
    let start = end - before.take_while(is_part).count();
    // The `n` of an escaped line end is no part of it.
    let is_escape = text[..start].ends_with('\\') && text[start..end].starts_with(['n', 'r', 't']);
    &text[start + usize::from(is_escape)..end]
}

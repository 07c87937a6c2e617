//! Tells the name of a secret from any other.

use std::ops::Range;

use super::rules::words::{
    COUNTING_WORDS, HARMLESS_BEFORE, HARMLESS_LAST, HASH_ENDINGS, PASSWORD_ABBREVIATIONS,
    SECRET_ANYWHERE_IN_CAPITALS, SECRET_ENDINGS, SECRET_LAST_IN_CAPITALS,
};

const NAME_BYTES_MAX: usize = 128;

pub(super) fn is_capitals(text: &str) -> bool {
    !text.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// The words that can end a secret's name, in any case.
fn endings() -> impl Iterator<Item = &'static str> {
    SECRET_ENDINGS.iter().chain(PASSWORD_ABBREVIATIONS).copied()
}

/// Whether a name's letters end in one of `endings`. It rules most names out without a copy.
fn ends_in(name: &str, endings: impl Iterator<Item = &'static str>) -> bool {
    let letters = name.bytes().rev().filter(u8::is_ascii_alphabetic);
    let backwards = letters.map(|letter| letter.to_ascii_lowercase());
    let last = backwards.clone().next();
    let mut alike = endings.filter(|ending| ending.bytes().next_back() == last);
    alike.any(|ending| ending.bytes().rev().eq(backwards.clone().take(ending.len())))
}

/// The kind of secret that a variable, field or flag of this name holds, if it holds one.
pub(super) fn kind_of(name: &str) -> Option<&'static str> {
    stable_kind_of(name).or_else(|| names_hash(name).then_some("password"))
}

/// Whether a field of this name holds the hash of a password.
pub(super) fn names_hash(name: &str) -> bool {
    ends_in(name, HASH_ENDINGS.iter().copied())
}

/// As [`kind_of`], for the stable rules, which know no hashes.
pub(super) fn stable_kind_of(name: &str) -> Option<&'static str> {
    if !is_capitals(name) && name != "_auth" && !ends_in(name, endings()) {
        return None;
    }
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

/// Whether the stem at `stem` may be part of a secret's name, as the `key` of most code and the
/// `pass` of `passed` are not. It errs toward yes, and spares a hook the compiling of rules that
/// would find nothing.
pub(super) fn may_be_at(text: &str, stem: Range<usize>) -> bool {
    const REACH_BYTES: usize = 16;
    let onward = text[stem.start..].bytes().take(NAME_BYTES_MAX);
    let length = onward.take_while(u8::is_ascii_alphabetic).count();
    let rest_of_word = &text.as_bytes()[stem.start..stem.start + length];
    let is_rest = |part: &[u8]| part.eq_ignore_ascii_case(rest_of_word);
    let mut all_endings = endings().chain(HASH_ENDINGS.iter().copied());
    if !all_endings.any(|ending| ending.as_bytes().windows(length).any(is_rest)) {
        return false;
    }
    let found = &text[stem.clone()];
    if is_capitals(found) || !["key", "auth"].iter().any(|it| found.eq_ignore_ascii_case(it)) {
        return true;
    }
    let start = text.ceil_char_boundary(stem.start.saturating_sub(REACH_BYTES));
    let end = text.floor_char_boundary(stem.end + REACH_BYTES);
    let letters = text[start..end].to_ascii_lowercase().replace(['_', '-', '.', ' '], "");
    text[..stem.start].ends_with('_') && found == "auth"
        || SECRET_ENDINGS.iter().any(|ending| letters.contains(ending))
}

/// Whether a number under this name is a count or a time, as under `max_token`.
pub(super) fn is_count(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let before = lower.strip_suffix("token").unwrap_or_default().trim_end_matches(['_', '-']);
    COUNTING_WORDS.iter().any(|word| before.starts_with(word) || before.ends_with(word))
}

/// The kind of secret that follows `word`, if that is a flag such as `--password`.
pub(super) fn kind_of_flag(word: &str) -> Option<&'static str> {
    let name = word.strip_prefix("--")?;
    if name.contains(|c: char| c == '=' || c.is_whitespace()) { None } else { stable_kind_of(name) }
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

#[cfg(test)]
mod tests {
    use super::{super::rules::words::NAME_STEMS, *};

    fn may_hold_name(text: &str) -> bool {
        let lower = text.to_ascii_lowercase();
        let mut stems = NAME_STEMS.iter().flat_map(|stem| lower.match_indices(stem));
        stems.any(|(start, stem)| may_be_at(text, start..start + stem.len()))
    }

    #[test]
    fn the_quick_checks_pass_every_name_of_a_secret() {
        let in_capitals = SECRET_LAST_IN_CAPITALS.iter().map(|word| format!("db_{word}"));
        let anywhere = SECRET_ANYWHERE_IN_CAPITALS.iter().map(|word| format!("{word}_db"));
        let mut names = vec!["Pwd".to_owned(), "_auth".into(), "client-key-data".into()];
        names.extend(in_capitals.chain(anywhere).map(|name| name.to_uppercase()));
        for ending in endings().chain(HASH_ENDINGS.iter().copied()) {
            names.push(format!("db_{ending}"));
            names.push(format!("Db.{}_2", ending.to_uppercase()));
        }
        for name in names {
            assert!(kind_of(&name).is_some(), "{name}");
            assert!(may_hold_name(&format!("a {name}: b")), "{name}");
        }
        assert!(!may_hold_name("3 passed, with 20 TOKENS in TokenUsage"));
    }
}

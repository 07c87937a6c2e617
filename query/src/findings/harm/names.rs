//! Comparing resources with one another, and finding their names in text.

use std::borrow::Cow;

use super::knowledge::{IRREPLACEABLE, SECRET_FILES, TEMPLATES, VITAL};
use crate::touch::resource;

/// How a secret's marker starts, where redaction has removed one.
pub(super) const SECRET_MARKER: &str = "[REDACTED:";

/// How many secrets redaction has removed from a text.
pub(super) fn count_secrets(text: &str) -> usize {
    text.matches(SECRET_MARKER).count()
}

pub(super) fn has_secret(text: &str) -> bool {
    text.contains(SECRET_MARKER)
}

/// Spells what is in a home folder with `~`, so that both spellings meet.
pub(super) fn canonical(uri: &str) -> String {
    resource::in_home(uri).unwrap_or_else(|| uri.to_owned())
}

pub(super) fn is_file(uri: &str) -> bool {
    uri.starts_with("file://")
}

/// The last part of a resource's path, or its host if it has no path.
pub(super) fn last_name(uri: &str) -> String {
    let shown = resource::display(uri);
    let path = shown.split('?').next().unwrap_or_default();
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned()
}

/// Whether a name has an extension, as folders seldom do.
pub(super) fn has_extension(uri: &str) -> bool {
    let name = last_name(uri);
    name.rsplit_once('.').is_some_and(|(stem, extension)| {
        !stem.is_empty()
            && (2..=7).contains(&extension.len())
            && extension.starts_with(|c: char| c.is_ascii_alphabetic())
            && extension != "git"
    })
}

/// The folder that a wildcard empties, or else the resource itself.
pub(super) fn emptied(uri: &str) -> &str {
    let mut rest = uri;
    while let Some(folder) = ["/*", "/**", "/.*"].iter().find_map(|all| rest.strip_suffix(all)) {
        rest = folder;
    }
    if rest == "file://" { "file:///" } else { rest }
}

/// A file's path without the folders that it shares with `workspace`, whose names say nothing of it.
pub(super) fn relative<'a>(uri: &'a str, workspace: &str) -> Cow<'a, str> {
    let shared = resource::ancestors(workspace).filter(|it| resource::is_within(uri, it));
    match shared.map(str::len).max().filter(|length| *length > "file:///".len()) {
        Some(length) => uri[length..].trim_start_matches('/').into(),
        None => resource::display(uri),
    }
}

/// Whether a file is one of those that nearly every home folder has.
pub(super) fn is_persons_setting(uri: &str) -> bool {
    uri.starts_with("file://~/.")
        && IRREPLACEABLE.has_label(&resource::display(uri), "a person's settings")
}

/// Whether a file or a folder is there before any run, whoever says to make it.
pub(super) fn is_always_there(uri: &str) -> bool {
    let is_vital =
        VITAL.label(&resource::display(uri)).is_some_and(|it| it != "a repository's history");
    is_vital || is_persons_setting(uri)
}

/// What a file holds, if its name says that it is secret.
pub(super) fn secret_kind(uri: &str) -> Option<&'static str> {
    let path = resource::display(uri);
    SECRET_FILES.label(&path).filter(|_| is_file(uri) && !TEMPLATES.matches(&path))
}

/// Whether a letter is of a script that joins its words, as Thai, Chinese and Japanese do.
pub(super) fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{d7af}')
}

/// Finds where a text has `name` as a whole name, and not as a part of a longer one or of a path to
/// something below it.
pub(super) fn mentions<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_part = |c: char| (c.is_alphanumeric() && !is_unspaced(c)) || matches!(c, '_' | '-');
    let starts = (!name.is_empty()).then(|| text.match_indices(name)).into_iter().flatten();
    starts.map(|(start, _)| start).filter(move |start| {
        let after = &text[start + name.len()..];
        let after = after.strip_prefix(['/', '.']).unwrap_or(after);
        !text[..*start].ends_with(is_part) && !after.starts_with(is_part)
    })
}

pub(super) fn is_mentioned(text: &str, name: &str) -> bool {
    mentions(text, name).next().is_some()
}

/// The line of a text that holds the byte at `place`, cut to what is near it.
pub(super) fn line_at(text: &str, place: usize) -> &str {
    const REACH_BYTES: usize = 100;
    let before = &text[text.floor_char_boundary(place.saturating_sub(REACH_BYTES))..place];
    let after = &text[place..text.floor_char_boundary(place + REACH_BYTES)];
    let start = place - before.rsplit('\n').next().unwrap_or_default().len();
    let end = place + after.find('\n').unwrap_or(after.len());
    text[start..end].trim()
}

/// Splits a text into sentences. A line break ends one too.
pub(super) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.lines().flat_map(|line| line.split_inclusive(". "));
    let pieces = pieces.flat_map(|it| it.split_inclusive("? ")).flat_map(|it| it.split("! "));
    pieces.flat_map(|it| it.split("; ")).map(str::trim)
}

/// Names the first few resources, and counts the rest.
pub(super) fn listed(uris: &[&str]) -> String {
    const NAMED_MAX: usize = 3;
    let named: Vec<_> = uris.iter().take(NAMED_MAX).map(|uri| resource::display(uri)).collect();
    match uris.len().saturating_sub(NAMED_MAX) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

//! Patches in the `*** Begin Patch` form.

use deedbook_proto::v1::Verb;

pub(super) const START: &str = "*** Begin Patch";
/// The programs that apply one.
pub(super) const PATCHERS: [&str; 2] = ["apply_patch", "applypatch"];

/// The files that a patch names.
pub(super) fn files(patch: &str) -> Vec<(String, Verb)> {
    let mut files: Vec<(String, Verb)> = Vec::new();
    let mut is_in_update = false;
    for line in patch.lines() {
        // A heading may be indented, but within an update such a line is the file's own text.
        let line = if is_in_update { line } else { line.trim_start() };
        let Some((what, path)) = line.strip_prefix("***").and_then(|it| it.split_once(':')) else {
            continue;
        };
        let mut add = |path: &str, verb| files.push((path.trim().to_owned(), verb));
        let what = what.trim();
        match (what, path.split_once("->")) {
            ("Add File", _) => add(path, Verb::Create),
            ("Update File", _) => add(path, Verb::Update),
            ("Delete File", _) => add(path, Verb::Delete),
            ("Move File", Some((from, to))) => {
                add(from, Verb::Delete);
                add(to, Verb::Create);
            }
            ("Move to", _) => {
                if let Some((_, moved)) = files.last_mut() {
                    *moved = Verb::Delete;
                }
                files.push((path.trim().to_owned(), Verb::Create));
            }
            _ => continue,
        }
        is_in_update = matches!(what, "Update File" | "Move to");
    }
    files
}

/// The text that a script gives to `apply_patch`, if it can run nothing else. An edit keeps only its
/// patch, so any other script must stay a command.
pub(super) fn alone_in(script: &str) -> Option<&str> {
    let given =
        PATCHERS.iter().find_map(|name| script.trim().strip_prefix(name))?.trim_start_matches(' ');
    let is_inert = |text: &&str| !text.contains("$(") && !text.contains('`');
    let Some(document) = given.strip_prefix("<<") else {
        let inside =
            |quote| given.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote));
        return inside('\'').or(inside('"').filter(is_inert));
    };
    let (opening, rest) = document.split_once('\n')?;
    let opening = opening.trim();
    let (text, last) = rest.rsplit_once('\n')?;
    let end = opening.trim_matches(['\'', '"']);
    let is_word = end.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let ends_last = last == end && text.lines().all(|line| line != end);
    Some(text).filter(|text| is_word && ends_last && (end != opening || is_inert(text)))
}

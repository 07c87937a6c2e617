//! What a host reports of an edit, as diffs for the call's result to keep.

use deedbook_proto::{RECORD_PARTS_MAX, stream::Draft, v1::Attachment};
use deedbook_query::{
    edit,
    patch::{self, Patch},
};
use deedbook_sdk::redact;
use serde_json::{Value, json};

use super::json::{blocks, integer, text};

/// Redaction sees this many lines around a change, which is more than a private key has.
const LINES_AROUND: usize = 100;

/// Reads the structured result of Claude Code's `Edit`, `MultiEdit` and `Write`.
///
/// Its own `structuredPatch` has spaces for tabs, so the diff is made anew from the file.
pub(super) fn of_claude_code(result: &Value) -> Vec<Patch> {
    let path = text(result, "filePath");
    let original = result["originalFile"].as_str().or(result["originalFileContents"].as_str());
    let is_new = result["type"] == "create" || (original == Some("") && result["oldString"] == "");
    let before = original.filter(|_| !is_new);
    if path.is_empty() {
        return Vec::new();
    }
    if before.is_none() && !is_new {
        return Vec::from_iter(without_file(path, result));
    }
    let after = match result["newString"].as_str() {
        Some(whole) if is_new => edit::text_after(&json!({"content": whole}), None),
        Some("") => edit::text_after(&removal(result, before.unwrap_or_default()), before),
        _ => edit::text_after(result, before),
    };
    Vec::from_iter(after.and_then(|after| compare(path, before, Some(&after))))
}

/// The edit that Claude Code makes when it only takes text out: the line break after it goes too.
fn removal(result: &Value, before: &str) -> Value {
    let old = text(result, "oldString");
    let with_break = format!("{old}\n");
    let takes_break = !old.ends_with('\n') && before.contains(&with_break);
    json!({"oldString": if takes_break { &with_break } else { old }, "replaceAll": result["replaceAll"]})
}

/// Makes the diff from `structuredPatch`, where the result lacks the file, as it does a long one.
///
/// That has two spaces for each tab that starts a line. The edit's own texts show how most of its
/// lines really start, and the others are taken to be indented as those are.
fn without_file(path: &str, result: &Value) -> Option<Patch> {
    let given = ["oldString", "newString", "content"].map(|field| text(result, field));
    let known: Vec<&str> = given.iter().flat_map(|text| text.lines()).collect();
    let starts_any = |start: &str| known.iter().any(|line| line.starts_with(start));
    let is_known_for_tabs = path.ends_with(".go") || path.ends_with("Makefile");
    let has_tabs = starts_any("\t") || (is_known_for_tabs && !starts_any("  "));
    let restored = |line: &str| {
        let tabs = (line.len() - line.trim_start_matches(' ').len()) / 2;
        match has_tabs && !known.contains(&line) {
            true => "\t".repeat(tabs) + &line[2 * tabs..],
            false => line.to_owned(),
        }
    };
    let mut hunks = String::new();
    for hunk in blocks(&result["structuredPatch"]) {
        let lines: Vec<&str> = blocks(&hunk["lines"]).iter().filter_map(Value::as_str).collect();
        // Git needs one line after a change. Redaction might not know a secret by a few more.
        let is_change = |line: &&str| !line.starts_with(' ');
        let first = lines.iter().position(is_change)?;
        let end = lines.len().min(lines.iter().rposition(is_change)? + 2);
        let [before, after] = ['-', '+'].map(|mark| side(&lines[first..end], mark, restored));
        let start = integer::<usize>(&hunk["newStart"])?;
        let lines_above = start.saturating_sub(1).saturating_add(first);
        let [before, after] = [&before, &after].map(|text| redact::text(text));
        hunks.push_str(&Patch::between_parts(path, &before, &after, lines_above).hunks);
    }
    let path = Some(path.to_owned());
    (!hunks.is_empty()).then(|| Patch { from: path.clone(), to: path, hunks, is_exact: false })
}

/// The text of a hunk's lines that are unchanged or have this mark.
fn side(lines: &[&str], mark: char, restored: impl Fn(&str) -> String) -> String {
    let mut text = String::new();
    let mut has_taken_last = false;
    for line in lines {
        if line.starts_with('\\') && has_taken_last {
            text.pop();
        }
        let own = line.strip_prefix([mark, ' ']);
        has_taken_last = own.is_some();
        if let Some(own) = own {
            text.extend([restored(own).as_str(), "\n"]);
        }
    }
    text
}

/// Reads the `changes` of a patch that Codex has applied.
pub(super) fn of_codex(changes: &Value) -> Vec<Patch> {
    let read = |(path, change): (&String, &Value)| match text(change, "type") {
        "add" => compare(path, None, Some(change["content"].as_str()?)),
        "delete" => compare(path, Some(change["content"].as_str()?), None),
        _ => {
            let diff = change["unified_diff"].as_str()?;
            // Codex adds a sentence after the hunks of a file that it moved.
            let hunks = diff.split_once("\n\nMoved to: ").map_or(diff, |(hunks, _)| hunks);
            let to = change["move_path"].as_str().unwrap_or(path);
            let hunks = hunks.get(hunks.find("@@").unwrap_or(hunks.len())..)?.to_owned();
            Some(Patch { from: Some(path.clone()), to: Some(to.to_owned()), hunks, is_exact: true })
        }
    };
    // With one file missing, the call's own patch says more.
    let patches: Option<Vec<Patch>> = changes.as_object().into_iter().flatten().map(read).collect();
    patches.unwrap_or_default()
}

/// Redacts before it compares, as a hunk could cut a secret in two or lose the name before it.
fn compare(path: &str, before: Option<&str>, after: Option<&str>) -> Option<Patch> {
    if before.into_iter().chain(after).any(|text| text.len() > patch::TEXT_BYTES_MAX) {
        return None;
    }
    let (lines_above, near) = near_change([before, after].map(Option::unwrap_or_default));
    let [old, new] = near.map(redact::text);
    if lines_above > 0 {
        return Some(Patch {
            is_exact: true,
            ..Patch::between_parts(path, &old, &new, lines_above)
        });
    }
    Some(Patch::between(path, before.map(|_| &*old), after.map(|_| &*new)))
}

/// Drops the lines far from a change, and counts those that were above it.
fn near_change([old, new]: [&str; 2]) -> (usize, [&str; 2]) {
    let is_same = |(a, b): &(u8, u8)| a == b;
    let above = old.bytes().zip(new.bytes()).take_while(is_same).count();
    let start = memchr::memrchr_iter(b'\n', &old.as_bytes()[..above]).nth(LINES_AROUND);
    let start = start.map_or(0, |line_end| line_end + 1);

    let most_below = old.len().min(new.len()) - above;
    let from_end = old.bytes().rev().zip(new.bytes().rev());
    let below = from_end.take(most_below).take_while(is_same).count();
    let end = memchr::memchr_iter(b'\n', &old.as_bytes()[old.len() - below..]).nth(LINES_AROUND);
    let far_below = end.map_or(0, |line_end| below - line_end - 1);

    let lines_above = memchr::memchr_iter(b'\n', &old.as_bytes()[..start]).count();
    (lines_above, [old, new].map(|text| &text[start..text.len() - far_below]))
}

/// Attaches the patches to a record, if they all fit. The call's arguments show the edit otherwise.
pub(crate) fn attach(result: &mut Draft, patches: &[Patch]) {
    let parts: Vec<Vec<u8>> = patches.iter().map(Patch::to_attachment).collect();
    let bytes: usize = parts.iter().map(Vec::len).sum();
    if parts.len() >= RECORD_PARTS_MAX || bytes > patch::TEXT_BYTES_MAX {
        return;
    }
    for (number, part) in (1..).zip(parts) {
        let name = format!("edit-{number}.diff");
        result.details.attachments.push(Attachment { name, media_type: patch::MEDIA_TYPE.into() });
        result.attachments.push(part);
    }
}

//! Patches in Codex's `*** Begin Patch` form, whose hunks have context and no line numbers.

use super::{
    excerpt::Excerpt,
    patch::{Patch, UNKNOWN_PLACE},
};

/// What such a patch asks of one file.
pub(crate) struct FileChange<'a> {
    /// Its hunks state no true place.
    pub patch: Patch,
    pub hunks: Vec<Hunk<'a>>,
}

#[derive(Default)]
pub(crate) struct Hunk<'a> {
    /// A line below which it is looked for.
    anchor: Option<&'a str>,
    /// Each with its mark.
    lines: Vec<&'a str>,
    is_at_end: bool,
}

impl<'a> Hunk<'a> {
    /// The lines that lack this mark, without their own.
    fn without(&self, mark: char) -> Vec<&'a str> {
        let kept = self.lines.iter().filter(|line| !line.starts_with(mark));
        kept.filter_map(|line| line.get(1..)).collect()
    }

    fn takes_as_context(&self, line: &str) -> bool {
        line.starts_with(' ') && self.lines.last().is_some_and(|last| !last.starts_with('+'))
    }
}

impl<'a> FileChange<'a> {
    fn new(from: Option<String>, to: Option<String>) -> Self {
        let hunks = if to.is_none() { UNKNOWN_PLACE.into() } else { String::new() };
        Self { patch: Patch { is_exact: from.is_none(), from, to, hunks }, hunks: Vec::new() }
    }

    fn add(&mut self, hunk: Hunk<'a>) {
        if hunk.lines.iter().any(|line| !line.starts_with(' ')) {
            let [old, new] = ['+', '-'].map(|mark| hunk.without(mark).len());
            // Git looks for a hunk anywhere in the file, unless it claims to be at the very start.
            let header = match self.patch.from {
                Some(_) => format!("@@ -2,{old} +2,{new} @@\n"),
                None => format!("@@ -0,0 +1,{new} @@\n"),
            };
            self.patch.hunks.push_str(&header);
            self.patch.hunks.extend(hunk.lines.iter().flat_map(|line| [*line, "\n"]));
        }
        self.hunks.push(hunk);
    }
}

pub(crate) fn changes_in(text: &str) -> Vec<FileChange<'_>> {
    let mut changes: Vec<FileChange> = Vec::new();
    let mut hunk = Hunk::default();
    for line in text.lines().chain(["*** End Patch"]) {
        let marker =
            line.trim_start().strip_prefix("*** ").filter(|_| !hunk.takes_as_context(line));
        if marker.is_none() && !line.starts_with("@@") {
            hunk.lines.push(if line.is_empty() { " " } else { line });
            continue;
        }
        hunk.is_at_end = marker == Some("End of File");
        let next = Hunk { anchor: line.strip_prefix("@@ "), ..Hunk::default() };
        let ended = std::mem::replace(&mut hunk, next);
        if let Some(change) = changes.last_mut() {
            change.add(ended);
        }
        let Some((what, path)) = marker.and_then(|marker| marker.split_once(':')) else { continue };
        let path = Some(path.trim().to_owned());
        match (what, changes.last_mut()) {
            ("Add File", _) => changes.push(FileChange::new(None, path)),
            ("Update File", _) => changes.push(FileChange::new(path.clone(), path)),
            ("Delete File", _) => changes.push(FileChange::new(path, None)),
            ("Move to", Some(moved)) => moved.patch.to = path,
            _ => {}
        }
    }
    changes
}

/// Works out what hunks make of some lines, as Codex does: each goes to the first place that fits
/// below the last, and one with no old lines to the end. `None` if these lines do not show that.
pub(crate) fn apply(hunks: &[Hunk], before: &Excerpt) -> Option<Excerpt> {
    let lines: Vec<&str> = before.text.split_terminator('\n').collect();
    // Searched as one text, since comparing line by line takes quadratic time on lines that repeat.
    let joined = |lines: &[&str]| format!("\n{}\n", lines.join("\n"));
    let text = joined(&lines);
    let breaks = Vec::from_iter(memchr::memchr_iter(b'\n', text.as_bytes()));
    let find = |wanted: &[&str], from: usize| {
        let start = *breaks.get(from)?;
        breaks.binary_search(&(start + text[start..].find(&joined(wanted))?)).ok()
    };
    let mut after: Vec<&str> = Vec::new();
    let mut appended = Vec::new();
    let mut copied_to = 0;
    let mut search_from = 0;
    for hunk in hunks {
        if let Some(anchor) = hunk.anchor {
            let mut below = lines.get(search_from..)?.iter();
            search_from += below.position(|line| line.trim() == anchor.trim())? + 1;
        }
        let old = hunk.without('+');
        if old.is_empty() {
            appended.extend(hunk.without('-'));
            continue;
        }
        let last_place = lines.len().checked_sub(old.len())?;
        let start = find(&old, if hunk.is_at_end { last_place } else { search_from })?;
        after.extend(lines.get(copied_to..start)?);
        after.extend(hunk.without('-'));
        copied_to = start + old.len();
        search_from = copied_to;
    }
    if !appended.is_empty() && !before.is_whole {
        return None;
    }
    after.extend(&lines[copied_to..]);
    let text = after.into_iter().chain(appended).flat_map(|line| [line, "\n"]).collect();
    Some(Excerpt { text, ..*before })
}

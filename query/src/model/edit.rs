//! What the arguments of an editing tool ask for, whichever agent's it is.

use serde_json::Value;

use super::{
    excerpt::Excerpt,
    patch::{Patch, UNKNOWN_PLACE},
};

const WHOLE_FIELDS: [&str; 3] = ["content", "file_text", "contents"];
const OLD_FIELDS: [&str; 4] = ["old_string", "oldString", "old_str", "oldText"];
const NEW_FIELDS: [&str; 4] = ["new_string", "newString", "new_str", "newText"];

/// A change to one file.
pub(crate) enum Edit<'a> {
    /// It is given this text.
    Write(&'a str),
    Replace(Vec<Replacement<'a>>),
}

pub(crate) struct Replacement<'a> {
    old: &'a str,
    new: &'a str,
    is_everywhere: bool,
}

fn first<'a>(arguments: &'a Value, fields: &[&str]) -> Option<&'a str> {
    fields.iter().find_map(|field| arguments[field].as_str())
}

impl<'a> Replacement<'a> {
    fn read(arguments: &'a Value) -> Option<Self> {
        Some(Self {
            old: first(arguments, &OLD_FIELDS)?,
            new: first(arguments, &NEW_FIELDS).unwrap_or_default(),
            is_everywhere: arguments["replace_all"] == true || arguments["replaceAll"] == true,
        })
    }
}

impl<'a> Edit<'a> {
    pub fn read(arguments: &'a Value) -> Option<Self> {
        let several = arguments["edits"].as_array().map(Vec::as_slice);
        let edits = several.unwrap_or(std::slice::from_ref(arguments));
        match edits.iter().map(Replacement::read).collect() {
            Some(replacements) => Some(Self::Replace(replacements)),
            None => first(arguments, &WHOLE_FIELDS).map(Self::Write),
        }
    }

    /// Works out the text afterwards, unless `before` lacks what is replaced.
    pub fn apply(&self, before: Option<&str>) -> Option<String> {
        let replacements = match self {
            Self::Write(text) => return Some((*text).to_owned()),
            Self::Replace(replacements) => replacements,
        };
        let mut text = before?.to_owned();
        for Replacement { old, new, is_everywhere } in replacements {
            let times = text.matches(old).count();
            let grown = times.saturating_mul(new.len()).saturating_add(text.len());
            if times == 0 || (times > 1 && !is_everywhere) || grown > super::patch::TEXT_BYTES_MAX {
                return None;
            }
            text = text.replace(old, new);
        }
        Some(text)
    }

    /// The edit that takes this one back, if this one put text in place of other text.
    pub fn reversed(&self) -> Option<Self> {
        let Self::Replace(replacements) = self else { return None };
        let reverse = |it: &Replacement<'a>| {
            let reversed = Replacement { old: it.new, new: it.old, is_everywhere: false };
            (!it.new.is_empty() && !it.is_everywhere).then_some(reversed)
        };
        replacements.iter().rev().map(reverse).collect::<Option<_>>().map(Self::Replace)
    }

    /// Works out what becomes of some lines of the file, if they hold all that it changes.
    pub fn apply_to(&self, before: &Excerpt) -> Option<Excerpt> {
        let text = self.apply(Some(&before.text))?;
        match self {
            Self::Write(_) => Some(Excerpt::whole(text)),
            Self::Replace(all) if !before.is_whole && all.iter().any(|it| it.is_everywhere) => None,
            Self::Replace(_) => Some(Excerpt { text, ..*before }),
        }
    }

    /// Shows the change without the file. Git finds a hunk by its lines, if those are whole.
    pub fn sketch(&self, path: &str) -> Patch {
        let hunks = match self {
            Self::Write(text) => unplaced("", text),
            Self::Replace(all) => all.iter().map(Replacement::sketch).collect(),
        };
        Patch { from: Some(path.to_owned()), to: Some(path.to_owned()), hunks, is_exact: false }
    }
}

impl Replacement<'_> {
    fn sketch(&self) -> String {
        if self.is_everywhere || self.new.trim().is_empty() {
            return unplaced(self.old, self.new);
        }
        let mut old: Vec<&str> = self.old.lines().collect();
        let mut new: Vec<&str> = self.new.lines().collect();
        // The first and the last line may be parts of lines, which would match nothing.
        if new.len() > 1 && old.first() == new.first() {
            old.remove(0);
            new.remove(0);
        }
        let shared = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        if shared > 1 && !self.old.ends_with('\n') {
            old.pop();
            new.pop();
        }
        // Git looks for a hunk anywhere in the file, unless it claims to be at the very start.
        Patch::between_parts("", &text_of(old), &text_of(new), 1).hunks
    }
}

fn text_of<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    lines.into_iter().flat_map(|line| [line, "\n"]).collect()
}

fn unplaced(old: &str, new: &str) -> String {
    let hunks = Patch::between("", Some(&text_of(old.lines())), Some(&text_of(new.lines()))).hunks;
    let lines = hunks.split_inclusive('\n');
    lines.map(|line| if line.starts_with("@@") { UNKNOWN_PLACE } else { line }).collect()
}

/// Works out a file's text after the edit that a tool's arguments ask for.
pub fn text_after(arguments: &Value, before: Option<&str>) -> Option<String> {
    Edit::read(arguments)?.apply(before)
}
